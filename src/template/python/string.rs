//! The methods of strings. Positions count characters.

use minijinja::Value;

use super::{Args, Py, Seq, View, format, none, slice};
use crate::template::limits;
use crate::template::stop::{Result, fail};

pub(super) const METHODS: &[&str] = &[
    "format",
    "lower",
    "upper",
    "split",
    "startswith",
    "endswith",
    "strip",
    "lstrip",
    "rstrip",
    "replace",
    "join",
    "rsplit",
    "splitlines",
    "find",
    "rfind",
    "index",
    "rindex",
    "count",
    "title",
    "capitalize",
    "casefold",
    "swapcase",
    "zfill",
    "ljust",
    "rjust",
    "center",
    "partition",
    "rpartition",
    "removeprefix",
    "removesuffix",
    "encode",
    "isdigit",
    "isdecimal",
    "isnumeric",
    "isalpha",
    "isalnum",
    "isspace",
    "islower",
    "isupper",
    "istitle",
    "isascii",
    "isidentifier",
];

pub(in crate::template) fn call(text: &str, name: &str, args: Args) -> Result {
    limits::spend(text.len() / 64)?;
    Ok(match name {
        "format" => format::brace_format(text, &args)?.into(),
        "split" | "rsplit" => {
            let [separator, most] = args.bind(name, ["sep?", "maxsplit?"])?;
            let pieces = usize::try_from(most.int_or(-1)?).map_or(usize::MAX, |it| it + 1);
            let separator = separator.given().map(Py::text).transpose()?;
            Seq::list(split(text, separator, pieces, name == "rsplit")?)
        }
        "splitlines" => {
            let [keep_ends] = args.bind(name, ["keepends?"])?;
            Seq::list(split_lines(text, keep_ends.is_true()))
        }
        "strip" | "lstrip" | "rstrip" => {
            let [chars] = args.bind(name, ["chars?"])?;
            let chars = chars.given().map(Py::text).transpose()?;
            let strips = |c: char| chars.map_or(c.is_whitespace(), |chars| chars.contains(c));
            let text = if name == "rstrip" { text } else { text.trim_start_matches(strips) };
            if name == "lstrip" { text } else { text.trim_end_matches(strips) }.into()
        }
        "replace" => {
            let [old, new, count] = args.bind(name, ["old", "new", "count?"])?;
            let (old, new) = (old.text()?, new.text()?);
            let count = usize::try_from(count.int_or(-1)?).unwrap_or(usize::MAX);
            limits::check_text(text.matches(old).take(count).count().saturating_mul(new.len()))?;
            text.replacen(old, new, count).into()
        }
        "join" => {
            let [items] = args.bind(name, ["items"])?;
            let mut joined = String::new();
            for (index, item) in items.items()?.iter().enumerate() {
                joined.extend([if index == 0 { "" } else { text }, item.text()?]);
                limits::check_text(joined.len())?;
            }
            joined.into()
        }
        "startswith" | "endswith" | "find" | "rfind" | "index" | "rindex" | "count" => {
            search(text, name, args)?
        }
        "zfill" | "ljust" | "rjust" | "center" => pad(text, name, args)?.into(),
        "partition" | "rpartition" => {
            let [separator] = args.bind(name, ["sep"])?;
            let separator = separator.text()?;
            let (found, whole) = match name {
                "partition" => (text.split_once(separator), [text, "", ""]),
                _ => (text.rsplit_once(separator), ["", "", text]),
            };
            let parts = found.map_or(whole, |(before, after)| [before, separator, after]);
            Seq::tuple(parts.map(Value::from).into())
        }
        "removeprefix" => {
            text.strip_prefix(args.bind(name, ["prefix"])?[0].text()?).unwrap_or(text).into()
        }
        "removesuffix" => {
            text.strip_suffix(args.bind(name, ["suffix"])?[0].text()?).unwrap_or(text).into()
        }
        "encode" => Value::from_bytes(text.into()),
        _ => args.bind(name, []).map(|[]| without_arguments(text, name))?,
    })
}

pub(in crate::template) fn split_lines(text: &str, keep_ends: bool) -> Vec<&str> {
    let is_break =
        |c| matches!(c, '\n'..='\r' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}');
    let (mut lines, mut rest) = (Vec::new(), text);
    while let Some((at, found)) = rest.match_indices(is_break).next() {
        let end = at + if rest[at..].starts_with("\r\n") { 2 } else { found.len() };
        lines.push(&rest[..if keep_ends { end } else { at }]);
        rest = &rest[end..];
    }
    lines.extend(Some(rest).filter(|rest| !rest.is_empty()));
    lines
}

fn without_arguments(text: &str, name: &str) -> Value {
    let all = |test: fn(char) -> bool| Value::from(!text.is_empty() && text.chars().all(test));
    let has = |test: fn(char) -> bool| text.chars().any(test);
    match name {
        "lower" => text.to_lowercase().into(),
        "casefold" => text.to_uppercase().to_lowercase().into(),
        "upper" => text.to_uppercase().into(),
        "title" => recase(text, |before, _| !before.is_some_and(is_cased)).into(),
        "capitalize" => recase(text, |before, _| before.is_none()).into(),
        "swapcase" => recase(text, |_, c| c.is_lowercase()).into(),
        "isdigit" | "isdecimal" => all(|c| c.is_ascii_digit()),
        "isnumeric" => all(char::is_numeric),
        "isalpha" => all(char::is_alphabetic),
        "isalnum" => all(char::is_alphanumeric),
        "isspace" => all(char::is_whitespace),
        "islower" => (has(char::is_lowercase) && !has(char::is_uppercase)).into(),
        "isupper" => (has(char::is_uppercase) && !has(char::is_lowercase)).into(),
        "istitle" => {
            (has(is_cased) && without_arguments(text, "title").as_str() == Some(text)).into()
        }
        "isascii" => text.is_ascii().into(),
        _ if text.starts_with(char::is_numeric) => false.into(),
        _ => all(|c| c.is_alphanumeric() || c == '_'),
    }
}

fn is_cased(c: char) -> bool {
    c.is_lowercase() || c.is_uppercase()
}

/// `is_upper` is given the character before, and the character itself.
fn recase(text: &str, is_upper: impl Fn(Option<char>, char) -> bool) -> String {
    let (mut recased, mut before) = (String::with_capacity(text.len()), None);
    for c in text.chars() {
        if is_upper(before.replace(c), c) {
            recased.extend(c.to_uppercase());
        } else {
            recased.extend(c.to_lowercase());
        }
    }
    recased
}

fn split<'a>(
    text: &'a str,
    separator: Option<&str>,
    most: usize,
    from_end: bool,
) -> Result<Vec<&'a str>> {
    let most = most.min(limits::MAX_ITEMS + 1);
    let mut pieces: Vec<&str> = match separator {
        Some("") => fail!("the separator is empty"),
        Some(separator) if from_end => text.rsplitn(most, separator).collect(),
        Some(separator) => text.splitn(most, separator).collect(),
        None => {
            let trim = if from_end { str::trim_end } else { str::trim_start };
            let (mut pieces, mut rest) = (Vec::new(), trim(text));
            while !rest.is_empty() {
                let cut = match from_end {
                    _ if pieces.len() + 1 == most => None,
                    true => rest.rsplit_once(char::is_whitespace).map(|(rest, word)| (word, rest)),
                    false => rest.split_once(char::is_whitespace),
                };
                let (word, after) = cut.unwrap_or((rest, ""));
                pieces.push(word);
                rest = trim(after);
            }
            pieces
        }
    };
    if from_end {
        pieces.reverse();
    }
    Ok(pieces)
}

fn search(whole: &str, name: &str, args: Args) -> Result {
    let [wanted, start, end] = args.bind(name, ["sub", "start?", "end?"])?;
    let (window, skipped);
    let text = if start.given().or(end.given()).is_some() {
        window = slice(&whole.into(), &start, &end, &none())?;
        skipped = slice(&whole.into(), &none(), &start.int_or(0)?.into(), &none())?.length()?;
        window.text()?
    } else {
        skipped = 0;
        whole
    };
    let found = match name {
        "startswith" | "endswith" => {
            let choices =
                if let View::Seq(seq) = wanted.view() { seq.to_vec() } else { vec![wanted] };
            let choices = choices.iter().map(Py::text).collect::<Result<Vec<_>>>()?;
            let fits =
                |it| if name == "startswith" { text.starts_with(it) } else { text.ends_with(it) };
            return Ok(choices.into_iter().any(fits).into());
        }
        "count" => return Ok(text.matches(wanted.text()?).count().into()),
        "find" | "index" => text.find(wanted.text()?),
        _ => text.rfind(wanted.text()?),
    };
    match found {
        Some(at) => Ok((skipped + text[..at].chars().count()).into()),
        None if name.ends_with("find") => Ok((-1).into()),
        None => fail!("{} is not in the string", wanted.repr()?),
    }
}

fn pad(text: &str, name: &str, args: Args) -> Result<String> {
    let [width, fill] = args.bind(name, ["width", "fillchar?"])?;
    let width = width.int()?.max(0) as usize;
    let (fill, room) = (fill.or(" "), width.saturating_sub(text.chars().count()));
    if fill.text()?.chars().count() != 1 {
        fail!("`{name}` fills with exactly one character");
    }
    limits::check_text(room)?;
    let left = match name {
        "zfill" => {
            let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
            return Ok([sign, &"0".repeat(room), digits].concat());
        }
        "ljust" => 0,
        "rjust" => room,
        _ => room / 2 + (room & width & 1),
    };
    Ok([&fill.text()?.repeat(left), text, &fill.text()?.repeat(room - left)].concat())
}
