//! `modules.re`, on fancy-regex. Patterns are respelled where the two dialects differ.

use std::fmt::Write;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use fancy_regex::Regex;
use minijinja::Value;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::template::limits;
use crate::template::python::{self, Args, Dict, Native, Py, Seq};
use crate::template::stop::{Result, error, fail};

/// Each flag's names, its value and its letter in a pattern.
const FLAGS: [(&str, &str, i64, &str); 6] = [
    ("I", "IGNORECASE", 2, "i"),
    ("M", "MULTILINE", 8, "m"),
    ("S", "DOTALL", 16, "s"),
    ("U", "UNICODE", 32, ""),
    ("X", "VERBOSE", 64, "x"),
    ("A", "ASCII", ASCII, ""),
];
const ASCII: i64 = 256;
const FUNCTIONS: &[&str] = &[
    "compile",
    "escape",
    "match",
    "search",
    "fullmatch",
    "findall",
    "finditer",
    "sub",
    "subn",
    "split",
];

pub(super) struct Re;

impl Native for Re {
    fn describe(&self) -> &'static str {
        "`modules.re`"
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        FLAGS.iter().find(|it| it.0 == name || it.1 == name).map(|it| it.2.into())
    }

    fn methods(&self) -> &'static [&'static str] {
        FUNCTIONS
    }

    fn call_method(&self, name: &str, mut args: Args) -> Result {
        let source = args.shift().unwrap_or_else(|| args.take("pattern"));
        if name == "escape" {
            let escape = |c| ["\\", ""][usize::from(!"()[]{}?*+-|^$\\.&~# \t\n\r".contains(c))];
            return Ok(String::from_iter(
                source.text()?.chars().map(|c| format!("{}{c}", escape(c))),
            )
            .into());
        }
        let flags_position = match name {
            "compile" => 0,
            "split" => 2,
            "sub" | "subn" => 3,
            _ => 1,
        };
        let is_positional = args.positional.len() > flags_position;
        let flags =
            if is_positional { args.positional.remove(flags_position) } else { args.take("flags") };
        let pattern = match source.native::<Pattern>() {
            Some(pattern) => pattern.clone(),
            None => Pattern { source: source.text()?.into(), flags: flags.int_or(0)? },
        };
        match name {
            "compile" => pattern.regex("", "").map(|_| pattern.into_value()),
            _ => pattern.call_method(name, args),
        }
    }
}

#[derive(Clone)]
struct Pattern {
    source: Arc<str>,
    flags: i64,
}

impl Pattern {
    /// Compiling costs far more than a match, and macros repeat a few patterns many times.
    fn regex(&self, before: &str, after: &str) -> Result<Arc<Regex>> {
        static COMPILED: LazyLock<Mutex<FxHashMap<String, Arc<Regex>>>> =
            LazyLock::new(Mutex::default);
        let letters =
            FLAGS.iter().filter(|it| self.flags & it.2 != 0).map(|it| it.3).collect::<String>();
        let body = respell(&self.source, self.flags & ASCII != 0);
        // In a verbose pattern, a comment would run on over the parenthesis.
        let end = if letters.contains('x') { "\n" } else { "" };
        let pattern = format!("{before}(?{letters}:{body}{end}){after}");
        limits::spend(pattern.len())?;
        if let Some(regex) = COMPILED.lock().get(&pattern) {
            return Ok(regex.clone());
        }
        limits::spend(1_000)?;
        let regex = Regex::new(&pattern)
            .map_err(|cause| error(format!("the pattern is not valid: {cause}")))?;
        let mut compiled = COMPILED.lock();
        if compiled.len() >= 256 {
            compiled.clear();
        }
        Ok(compiled.entry(pattern).or_insert(regex.into()).clone())
    }

    /// At most `most` matches, or all for zero.
    fn find(&self, method: &str, text: &Value, most: i64) -> Result<Vec<Match>> {
        let before = if method.ends_with("match") { r"\A" } else { "" };
        let regex = self.regex(before, if method == "fullmatch" { r"\z" } else { "" })?;
        let text: Arc<str> = text.text()?.into();
        let (mut matches, mut at) = (Vec::new(), 0);
        limits::spend(text.len() / 16)?;
        while at <= text.len() && (most == 0 || (matches.len() as i64) < most) {
            let found =
                regex.captures_from_pos(&text, at).map_err(|cause| error(cause.to_string()))?;
            let Some(captures) = found else { break };
            let groups: Vec<_> = captures.iter().map(|group| group.map(|it| it.range())).collect();
            limits::spend(4 + groups.len())?;
            let found = Match { regex: regex.clone(), text: text.clone(), groups };
            at = found.whole().end;
            if found.whole().is_empty() {
                at += text[at..].chars().next().map_or(1, char::len_utf8);
            }
            matches.push(found);
        }
        Ok(matches)
    }

    fn substitute(&self, name: &str, args: Args) -> Result {
        let [replacement, text, count] = args.bind(name, ["repl", "string", "count?"])?;
        let matches = self.find(name, &text, count.int_or(0)?)?;
        let (text, mut out, mut at) = (text.text()?, String::new(), 0);
        for found in &matches {
            out.push_str(&text[at..found.whole().start]);
            at = found.whole().end;
            match replacement.as_str() {
                Some(template) => found.expand(template, &mut out)?,
                None => out.push_str(
                    python::call(&replacement, Args::of([found.clone().into_value()]))?.text()?,
                ),
            }
            limits::check_text(out.len())?;
        }
        let out = Value::from(out + &text[at..]);
        Ok(if name == "subn" { Seq::tuple(vec![out, matches.len().into()]) } else { out })
    }
}

impl Native for Pattern {
    fn describe(&self) -> &'static str {
        "a pattern"
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        (name == "pattern").then(|| self.source.clone().into())
    }

    fn methods(&self) -> &'static [&'static str] {
        &FUNCTIONS[2..]
    }

    fn call_method(&self, name: &str, args: Args) -> Result {
        if name.starts_with("sub") {
            return self.substitute(name, args);
        }
        if name == "split" {
            let [text, most] = args.bind(name, ["string", "maxsplit?"])?;
            let (mut pieces, mut at) = (Vec::new(), 0);
            for found in self.find(name, &text, most.int_or(0)?)? {
                pieces.push(found.text[at..found.whole().start].into());
                pieces.extend(found.inner_groups(&python::none()));
                at = found.whole().end;
            }
            pieces.push(Value::from(&text.text()?[at..]));
            return Ok(Seq::list(pieces));
        }
        let [text] = args.bind(name, ["string"])?;
        let mut matches = self.find(name, &text, i64::from(!name.starts_with("find")))?.into_iter();
        Ok(match name {
            "finditer" => Seq::generator(matches.map(Native::into_value).collect()),
            "findall" => Seq::list(matches.map(|found| match found.groups.len() {
                len @ (1 | 2) => found.group(len - 1).unwrap_or("").into(),
                _ => Seq::tuple(found.inner_groups(&"".into())),
            })),
            _ => matches.next().map(Native::into_value).into(),
        })
    }
}

#[derive(Clone)]
struct Match {
    regex: Arc<Regex>,
    text: Arc<str>,
    groups: Vec<Option<Range<usize>>>,
}

impl Match {
    fn whole(&self) -> Range<usize> {
        self.groups[0].clone().unwrap_or_default()
    }

    fn group(&self, index: usize) -> Option<&str> {
        Some(&self.text[self.groups.get(index)?.clone()?])
    }

    fn inner_groups(&self, default: &Value) -> Vec<Value> {
        (1..self.groups.len())
            .map(|it| self.group(it).map_or(default.clone(), Value::from))
            .collect()
    }

    /// The group of that number or name.
    fn index(&self, group: &str) -> Result<usize> {
        let named = || self.regex.capture_names().position(|name| name == Some(group));
        let index = group.parse().ok().or_else(named).filter(|&index| index < self.groups.len());
        Ok(index.ok_or_else(|| error(format!("the pattern has no group `{group}`")))?)
    }

    fn expand(&self, template: &str, out: &mut String) -> Result<()> {
        let mut rest = template;
        while let Some((before, after)) = rest.split_once('\\') {
            out.push_str(before);
            limits::check_text(out.len())?;
            let digits = after.bytes().take(2).take_while(u8::is_ascii_digit).count();
            let numbered = Some(after.split_at(digits)).filter(|_| digits > 0);
            if let Some((group, tail)) =
                numbered.or(after.strip_prefix("g<").and_then(|it| it.split_once('>')))
            {
                out.push_str(self.group(self.index(group)?).unwrap_or(""));
                rest = tail;
                continue;
            }
            let mut chars = after.chars();
            match chars.next() {
                Some('n') => out.push('\n'),
                Some('r') => out.push('\r'),
                Some('t') => out.push('\t'),
                Some('\\') => out.push('\\'),
                Some(c) if !c.is_ascii_alphabetic() => out.extend(['\\', c]),
                _ => fail!("the replacement has a backslash that escapes nothing"),
            }
            rest = chars.as_str();
        }
        out.push_str(rest);
        Ok(())
    }
}

impl Native for Match {
    fn describe(&self) -> &'static str {
        "a match"
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        (name == "string").then(|| self.text.clone().into())
    }

    fn methods(&self) -> &'static [&'static str] {
        &["group", "groups", "groupdict", "start", "end", "span"]
    }

    fn call_method(&self, name: &str, args: Args) -> Result {
        let text_of = |group: &Value| Ok(self.group(self.index(&group.or(0).str()?)?).into());
        if name == "group" && args.positional.len() > 1 {
            return args.positional.iter().map(text_of).collect::<Result<_>>().map(Seq::tuple);
        }
        let [argument] =
            args.bind(name, [if name.starts_with("group") { "default?" } else { "group?" }])?;
        Ok(match name {
            "group" => text_of(&argument)?,
            "groups" => Seq::tuple(self.inner_groups(&argument.or(()))),
            "groupdict" => {
                let groups =
                    self.regex.capture_names().skip(1).zip(self.inner_groups(&argument.or(())));
                Dict::from_named(groups.filter_map(|(name, text)| Some((name?, text))))
            }
            _ => {
                let range = &self.groups[self.index(&argument.or(0).str()?)?];
                let position = |at: usize| Value::from(self.text[..at].chars().count());
                let [start, end] = range
                    .as_ref()
                    .map_or([-1, -1].map(Value::from), |it| [it.start, it.end].map(position));
                match name {
                    "start" => start,
                    "end" => end,
                    _ => Seq::tuple(vec![start, end]),
                }
            }
        })
    }

    fn item(&self, key: &Value) -> Option<Value> {
        Some(self.group(self.index(&key.str().ok()?).ok()?).into())
    }
}

/// Python's pattern in fancy-regex's spelling.
fn respell(pattern: &str, is_ascii: bool) -> String {
    let (mut out, mut chars) = (String::new(), pattern.chars().peekable());
    // Inside a class, the length of `out` where its first member goes.
    let mut class: Option<usize> = None;
    while let Some(c) = chars.next() {
        let mut literal = |c: char| _ = write!(out, "\\x{{{:x}}}", c as u32);
        match (c, class) {
            ('\\', _) => match chars.next() {
                Some('Z') => out.push_str(r"\z"),
                Some('w') if is_ascii => out.push_str("[0-9A-Za-z_]"),
                Some('W') if is_ascii => out.push_str("[^0-9A-Za-z_]"),
                Some('d') if is_ascii => out.push_str("[0-9]"),
                Some(c) if !c.is_ascii_alphanumeric() => literal(c),
                escaped => out.extend(['\\'].into_iter().chain(escaped)),
            },
            ('[' | '&' | '~' | ' ' | '#', Some(_)) => literal(c),
            ('[', None) => {
                out.extend([c].into_iter().chain(chars.next_if_eq(&'^')));
                class = Some(out.len());
            }
            (']', Some(first)) if first == out.len() => out.push_str(r"\]"),
            (']', Some(_)) => {
                out.push(c);
                class = None;
            }
            // Python's `$` also matches before a last newline.
            ('$', None) => out.push_str(r"(?:$|(?=\n\z))"),
            _ => out.push(c),
        }
    }
    out
}
