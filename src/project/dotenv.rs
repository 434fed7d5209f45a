//! The project's `.env` file, read as Python's dotenv reads it: a backslash or a `$` in a path or a
//! password stays as it is, and only `${NAME}` is replaced.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::File;
use crate::base::{Code, Diagnostic, Severity, Span};

/// A value may name earlier ones, so a few lines could otherwise fill the memory.
const MAX_VALUE_BYTES: usize = 1 << 20;

static LINE: LazyLock<Regex> = LazyLock::new(|| {
    let quoted = r#"'(?<single>(?:\\'|[^'])*)'|"(?<double>(?:\\(?s:.)|[^"\\])*)""#;
    let plain = r#"(?<plain>[^'"\r\n \t][^\r\n]*?)??"#;
    let setting =
        format!(r"(?:export[ \t]+)?(?<key>[^=# \t\r\n]+)[ \t]*=[ \t]*?(?:{quoted}|{plain})");
    let pattern =
        format!(r"\A[ \t]*(?:#[^\r\n]*|{setting}(?:[ \t]+#[^\r\n]*)?)?[ \t]*(?:\r\n?|\n|\z)");
    Regex::new(&pattern).expect("the pattern is valid")
});

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([^}:]*)(?::-([^}]*))?\}").expect("the pattern is valid"));

/// `outer` gives the variables that are already set. No finding shows a value or has a place in the
/// file, since its line would be printed: they are at `anchor`.
pub(super) fn read(
    file: &File,
    anchor: Span,
    outer: impl Fn(&str) -> Option<String>,
    problems: &mut Vec<Diagnostic>,
) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    let text = match file.exists().then(|| file.text()) {
        Some(Ok(text)) => &**text,
        Some(Err(problem)) => {
            let message = format!(".env: {}", problem.message);
            problems.push(Diagnostic { span: anchor, message, ..problem.clone() });
            ""
        }
        None => "",
    };
    let mut rest = text;
    while !rest.is_empty() {
        let found = LINE.captures(rest);
        let known = |name: &str| outer(name).or_else(|| variables.get(name).cloned());
        match found.as_ref().map(|line| (line.name("key"), value(line, known))) {
            Some((Some(key), Some(value))) => _ = variables.insert(key.as_str().into(), value),
            Some((None, _)) => {}
            _ => {
                let line = text[..text.len() - rest.len()].matches('\n').count() + 1;
                let why = if found.is_some() { "longer than 1 MiB" } else { "not `NAME=value`" };
                let message = format!("line {line} of .env is {why}, and is left out");
                let problem = Diagnostic::new(Code::InvalidValue, anchor, message);
                let problem = problem.help("close its quotes, or start it with `#`");
                problems.push(Diagnostic { severity: Severity::Warning, ..problem });
                if problems.len() > 100 {
                    break;
                }
            }
        }
        let line_end = rest.find('\n').map_or(rest.len(), |at| at + 1);
        rest = &rest[found.map_or(line_end, |line| line[0].len())..];
    }
    variables
}

/// `None` if it is too long.
fn value(line: &Captures<'_>, known: impl Fn(&str) -> Option<String>) -> Option<String> {
    let text = match ["single", "double", "plain"].map(|it| line.name(it).map(|it| it.as_str())) {
        [Some(single), ..] => return Some(unescaped(single, "\\'")),
        [_, Some(double), _] => unescaped(double, "\\'\"nrt"),
        [.., plain] => plain.unwrap_or_default().to_owned(),
    };
    let mut length = text.len();
    let expanded = VARIABLE.replace_all(&text, |found: &Captures<'_>| {
        let default = || found.get(2).map_or(String::new(), |it| it.as_str().to_owned());
        let value = (length <= MAX_VALUE_BYTES).then(|| known(&found[1]).unwrap_or_else(default));
        value.inspect(|value| length += value.len()).unwrap_or_default()
    });
    (length <= MAX_VALUE_BYTES).then(|| expanded.into_owned())
}

fn unescaped(text: &str, escapes: &str) -> String {
    let text = text.replace("\r\n", "\n");
    let (mut out, mut chars) = (String::new(), text.chars().peekable());
    while let Some(c) = chars.next() {
        out.push(match chars.next_if(|&next| c == '\\' && escapes.contains(next)) {
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            escaped => escaped.unwrap_or(c),
        });
    }
    out
}
