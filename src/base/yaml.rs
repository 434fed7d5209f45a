//! YAML with PyYAML's scalars and merge keys, where every value has its exact place.

mod limits;

use std::sync::LazyLock;

use dbt_yaml::Value as Yaml;
use dbt_yaml::mapping::DuplicateKey;
use regex::{Captures, Regex};

use super::{Code, Diagnostic, FileId, Kind, Moment, Span, Value};

pub fn parse(text: &str, file: FileId) -> Result<Value, Diagnostic> {
    limits::check(text).map_err(|limit| limit.exceeded(Span::new(file, 0..0)))?;
    let load = |text: &str| Yaml::from_str(text, |_, _, _| DuplicateKey::Overwrite);
    let mut reader = Reader { text, file, has_masks: false };
    let mut yaml = match load(text) {
        // The parser refuses an integer of more than 64 bits, so it is shown a word of that length.
        Err(error) if error.to_string().contains("128, expected") => {
            reader.has_masks = true;
            load(&LONG_INTEGER.replace_all(text, |found: &Captures<'_>| masked(&found[0])))
        }
        loaded => loaded,
    }
    .map_err(|it| reader.error(&it))?;
    if text.contains("<<") {
        yaml.apply_merge().map_err(|it| reader.error(&it))?;
    }
    reader.value(&yaml)
}

static LONG_INTEGER: LazyLock<Regex> = LazyLock::new(|| regex("[0-9]{19,}"));
static MASKED: LazyLock<Regex> = LazyLock::new(|| regex("[Q-Z]{19,}"));

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// Swaps the digits with the last ten capitals, and back.
fn masked(text: &str) -> String {
    let swap =
        |byte: u8| if byte.is_ascii_digit() { byte - b'0' + b'Q' } else { byte - b'Q' + b'0' };
    text.bytes().map(swap).map(char::from).collect()
}

struct Reader<'a> {
    text: &'a str,
    file: FileId,
    has_masks: bool,
}

impl Reader<'_> {
    fn error(&self, error: &dbt_yaml::Error) -> Diagnostic {
        let start = self.text.floor_char_boundary(error.location().map_or(0, |it| it.index()));
        let word = self.text[start..].split(char::is_whitespace).next().unwrap_or_default();
        let span = Span::new(self.file, start..start + word.len());
        if let Some(limit) = limits::Limit::of(error) {
            return limit.exceeded(span);
        }
        Diagnostic::new(
            Code::YamlSyntax,
            span,
            format!("invalid YAML: {}", error.display_no_mark()),
        )
        .help("check the indentation, and quote a value that starts with `{{` or holds `: `")
    }

    fn value(&self, yaml: &Yaml) -> Result<Value, Diagnostic> {
        let start = self.text.floor_char_boundary(yaml.span().start.index);
        let end = self.text.floor_char_boundary(yaml.span().end.index).max(start);
        let written = &self.text[start..end];
        let scalar_span = || Span::new(self.file, start..start + scalar_len(written));
        let kind = match yaml {
            Yaml::Tagged(tagged, _) => return self.value(&tagged.value),
            Yaml::Sequence(items, _) => {
                Kind::List(items.iter().map(|item| self.value(item)).collect::<Result<_, _>>()?)
            }
            Yaml::Mapping(entries, _) => {
                let entry = |(key, value)| Ok((self.value(key)?, self.value(value)?));
                Kind::Map(entries.iter().map(entry).collect::<Result<_, Diagnostic>>()?)
            }
            Yaml::Null(_) => Kind::Null,
            Yaml::Bool(value, _) => Kind::Bool(*value),
            Yaml::String(text, _) if self.has_masks => {
                let unmask = |found: &Captures<'_>| match written.contains(&found[0]) {
                    true => found[0].to_owned(),
                    false => masked(&found[0]),
                };
                let plain = MASKED.replace_all(text, unmask);
                let is_number = plain != *text && written.starts_with(&*plain);
                match plain.parse::<i64>() {
                    Ok(integer) if is_number => Kind::Int(integer),
                    _ if is_number && plain.parse::<f64>().is_ok() => Kind::Decimal(plain.into()),
                    _ => Kind::Str(plain.into()),
                }
            }
            Yaml::String(text, _) => Kind::Str(text.as_str().into()),
            Yaml::Number(number, _) => match (number.as_i64(), number.as_f64()) {
                (Some(integer), _) => Kind::Int(integer),
                (None, Some(float)) if number.is_f64() => Kind::Float(float),
                _ => Kind::Decimal(number.to_string().into()),
            },
            Yaml::Timestamp(timestamp, _) => match Moment::parse(&timestamp.to_string()) {
                Some(Moment::Date(date)) => Kind::Date(date),
                Some(Moment::Civil(datetime)) => Kind::DateTime(datetime),
                Some(Moment::Utc(datetime)) => Kind::Timestamp(datetime),
                None => Kind::Str(timestamp.to_string().into()),
            },
        };
        // dbt-yaml's spans run on to the next token, past white space and comments.
        let last = match &kind {
            Kind::List(items) => items.iter().map(|it| it.span.range.end()).max(),
            Kind::Map(entries) => entries.iter().map(|(_, it)| it.span.range.end()).max(),
            _ => return Ok(Value::new(kind, scalar_span())),
        };
        let mut last = last.unwrap_or(start).clamp(start, end);
        if written.starts_with(['[', '{']) {
            last += self.text[last..end].find([']', '}']).map_or(0, |closer| closer + 1);
        }
        Ok(Value::new(kind, Span::new(self.file, start..last)))
    }
}

/// The length of the scalar that `written` starts with.
fn scalar_len(written: &str) -> usize {
    match written.chars().next() {
        Some(quote @ ('"' | '\'')) => {
            let mut rest = written.char_indices().skip(1).peekable();
            while let Some((index, c)) = rest.next() {
                if c == '\\' && quote == '"' {
                    rest.next();
                } else if c == quote && rest.next_if(|&(_, next)| next == '\'').is_none() {
                    return index + 1;
                }
            }
            written.len()
        }
        Some('|' | '>') => written.trim_end_matches([' ', '\r', '\n', '-']).len(),
        _ => {
            let line = written.lines().next().unwrap_or_default();
            let plain = line.split(" #").next().unwrap_or_default();
            let plain = plain.split(": ").next().unwrap_or_default();
            plain.trim_end_matches([' ', '\t', ':', ',']).len()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn leaves<'a>(text: &'a str, value: &Value, found: &mut Vec<&'a str>) {
        found.push(&text[value.span.range]);
        value.items().iter().for_each(|item| leaves(text, item, found));
        value.entries().iter().flat_map(|(k, v)| [k, v]).for_each(|it| leaves(text, it, found));
    }

    #[test]
    fn spans_are_tight() {
        let text = "é: [1 , 'it''s' , {n: \"a\\\"\"} ]  # c\r\n\r\nb:\r\n  - x y # d\r\n  - 2026-09-01\r\n";
        let mut found = Vec::new();
        leaves(text, &parse(text, FileId(0)).unwrap(), &mut found);
        let list = "[1 , 'it''s' , {n: \"a\\\"\"} ]";
        let block = "- x y # d\r\n  - 2026-09-01";
        let quoted = "\"a\\\"\"";
        assert_eq!(
            found[1..],
            [
                "é",
                list,
                "1",
                "'it''s'",
                "{n: \"a\\\"\"}",
                "n",
                quoted,
                "b",
                block,
                "x y",
                "2026-09-01"
            ]
        );
    }

    #[test]
    fn an_integer_may_have_any_length() {
        let (digits, word) = ("12345678901234567890123", "Z".repeat(20));
        let value =
            parse(&format!("[-{digits}, '{digits}', id {digits}, {word}]"), FileId(0)).unwrap();
        let texts = [digits.to_owned(), format!("id {digits}"), word].map(Value::from);
        assert_eq!(value.items()[0].kind, Kind::Decimal(format!("-{digits}").into()));
        assert_eq!(value.items()[1..], texts);
    }

    #[test]
    fn scalars_have_pyyamls_types() {
        let value =
            parse("{a: 2026-09-01, b: 2026-09-01 23:00:00-05:00, c: no}", FileId(0)).unwrap();
        assert_eq!(value.get("a").unwrap().describe(), "a date");
        assert_eq!(value.get("b").unwrap().to_string(), "2026-09-02 04:00:00+00:00");
        assert_eq!(value.get("c").unwrap().as_bool(), Some(false));
    }
}
