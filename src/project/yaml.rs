//! YAML as dbt reads it: PyYAML's scalars and merge keys, and Jinja in strings.

use std::sync::Arc;

use dbt_yaml::Value as Yaml;
use dbt_yaml::mapping::DuplicateKey;

use super::{Options, Package, Project};
use crate::base::{Code, Diagnostic, FileId, Kind, Moment, Span, Value};
use crate::template::{self, Host, Phase, Scope, Template};

pub fn parse(text: &str, file: FileId) -> Result<Value, Diagnostic> {
    // As in dbt, so that a block of text at the end of a file has no last line break.
    let text = text.trim_end();
    let reader = Reader { text, file };
    let mut yaml =
        Yaml::from_str(text, |_, _, _| DuplicateKey::Overwrite).map_err(|it| reader.error(&it))?;
    if text.contains("<<") {
        yaml.apply_merge().map_err(|it| reader.error(&it))?;
    }
    reader.value(&yaml)
}

/// Reads a mapping from the command line or from an editor's settings.
pub fn parse_mapping(text: &str) -> Result<Value, String> {
    let value = parse(text, Span::NOWHERE.file).map_err(|error| error.message)?;
    match value.kind {
        Kind::Map(_) | Kind::Null => Ok(value),
        _ => Err(format!("expected a mapping such as `{{key: value}}`, got {}", value.describe())),
    }
}

struct Reader<'a> {
    text: &'a str,
    file: FileId,
}

impl Reader<'_> {
    fn error(&self, error: &dbt_yaml::Error) -> Diagnostic {
        let start = self.text.floor_char_boundary(error.location().map_or(0, |it| it.index()));
        let word = self.text[start..].split(char::is_whitespace).next().unwrap_or_default();
        let span = Span::new(self.file, start..start + word.len());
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

/// Renders the Jinja in the strings of a YAML file.
pub(super) struct Renderer {
    host: Arc<YamlHost>,
}

#[derive(Clone)]
struct YamlHost {
    options: Arc<Options>,
    /// `None` in `profiles.yml`.
    target: Option<Value>,
    /// Searched in order, after the command line's.
    vars: Vec<Value>,
    /// Only descriptions may call `doc`.
    docs: Option<(Arc<Project>, Arc<Package>)>,
}

impl Project {
    pub(super) fn properties_renderer(&self, package: &Package) -> Renderer {
        let vars = self.vars_for(package).cloned().collect();
        Renderer::new(&self.setup.options, Some(&self.target().context), vars)
    }
}

impl Renderer {
    pub(super) fn new(
        options: &Arc<Options>,
        target: Option<&Value>,
        vars: Vec<Value>,
    ) -> Renderer {
        let host = YamlHost { options: options.clone(), target: target.cloned(), vars, docs: None };
        Renderer { host: host.into() }
    }

    pub(super) fn with_docs(mut self, project: &Arc<Project>, package: &Arc<Package>) -> Renderer {
        Arc::make_mut(&mut self.host).docs = Some((project.clone(), package.clone()));
        self
    }

    fn scope(&self) -> Scope {
        Scope {
            macros: None,
            package: Arc::default(),
            phase: Phase::Compile,
            host: self.host.clone(),
        }
    }

    /// Renders prose, which stays as it is written if a part of it is unknown.
    pub(super) fn text(&self, text: &str, span: Span) -> Result<Arc<str>, Diagnostic> {
        let rendered = Template::compile(text, span)?.render(&self.scope());
        let text = if rendered.unknown.is_some() { text } else { &rendered.text };
        rendered.error.map_or(Ok(text.into()), Err)
    }

    /// Leaves alone whatever is under a key for which `is_late` holds. A string that cannot be
    /// rendered becomes unknown.
    pub(super) fn render(
        &self,
        value: &Value,
        is_late: &dyn Fn(&str) -> bool,
        errors: &mut Vec<Diagnostic>,
    ) -> Value {
        if !has_jinja(value, is_late) {
            return value.clone();
        }
        let kind = match &value.kind {
            Kind::Str(text) => return self.string(text, value.span, errors),
            Kind::List(items) => {
                Kind::List(items.iter().map(|item| self.render(item, is_late, errors)).collect())
            }
            _ => {
                let entry = |(key, value): &(Value, Value)| match key.as_str() {
                    Some(name) if is_late(name.trim_start_matches(['+', ' '])) => {
                        (key.clone(), value.clone())
                    }
                    _ => (key.clone(), self.render(value, is_late, errors)),
                };
                Kind::Map(value.entries().iter().map(entry).collect())
            }
        };
        Value::new(kind, value.span)
    }

    fn string(&self, text: &str, span: Span, errors: &mut Vec<Diagnostic>) -> Value {
        if let Some(plain) = text.strip_suffix('\n').filter(|it| !template::has_jinja(it)) {
            return Value::from(plain).at(span);
        }
        let rendered =
            Template::compile(text, span).map(|template| template.evaluate(&self.scope()));
        match rendered.and_then(|it| it.error.map_or(Ok((it.value, it.unknown)), Err)) {
            Ok((value, None)) => return placed(value, span),
            Ok((_, Some(_))) => {}
            Err(error) => errors.push(error),
        }
        Value::new(Kind::Unknown, span)
    }
}

/// Whether rendering changes `value`. Jinja also drops the last line break of a plain string.
pub(super) fn has_jinja(value: &Value, is_late: &dyn Fn(&str) -> bool) -> bool {
    let is_due = |key: &Value| !key.as_str().is_some_and(is_late);
    value.as_str().is_some_and(|it| template::has_jinja(it) || it.ends_with('\n'))
        || value.items().iter().any(|item| has_jinja(item, is_late))
        || value.entries().iter().any(|(key, value)| is_due(key) && has_jinja(value, is_late))
}

/// `value` with all its parts at the string that it was rendered from.
fn placed(value: Value, span: Span) -> Value {
    let place = |value: &Value| placed(value.clone(), span);
    let kind = match value.kind {
        Kind::List(items) => Kind::List(items.iter().map(place).collect()),
        Kind::Map(entries) => {
            Kind::Map(entries.iter().map(|(k, v)| (place(k), place(v))).collect())
        }
        scalar => scalar,
    };
    Value::new(kind, span)
}

impl Host for YamlHost {
    fn var(&self, name: &str) -> Option<Value> {
        super::context::find_var(std::iter::once(self.options.vars.value()).chain(&self.vars), name)
    }

    fn env_var(&self, name: &str) -> Option<String> {
        self.options.env_var(name)
    }

    fn doc(&self, package: Option<&str>, name: &str) -> Option<Arc<str>> {
        let (project, from) = self.docs.as_ref()?;
        Some(project.doc(from, package, name)?.text.clone())
    }

    fn allows_secrets(&self) -> bool {
        self.target.is_none()
    }

    fn global(&self, name: &str) -> Option<Value> {
        if name == "target" { self.target.clone() } else { self.options.invocation.global(name) }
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
    fn scalars_have_pyyamls_types() {
        let value = parse_mapping("{a: 2026-09-01, b: 2026-09-01 23:00:00-05:00, c: no}").unwrap();
        assert_eq!(value.get("a").unwrap().describe(), "a date");
        assert_eq!(value.get("b").unwrap().to_string(), "2026-09-02 04:00:00+00:00");
        assert_eq!(value.get("c").unwrap().as_bool(), Some(false));
    }
}
