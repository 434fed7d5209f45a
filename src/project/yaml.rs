//! YAML as dbt reads it, with Jinja in its strings.

use std::sync::Arc;

use super::{Options, Package, Project};
use crate::base::{Diagnostic, FileId, Kind, Span, Value};
use crate::template::{self, Host, Phase, Scope, Template};

pub fn parse(text: &str, file: FileId) -> Result<Value, Diagnostic> {
    // As in dbt, so that a block of text at the end of a file has no last line break.
    crate::base::yaml::parse(text.trim_end(), file)
}

/// Reads a mapping from the command line or from an editor's settings.
pub fn parse_mapping(text: &str) -> Result<Value, String> {
    let value = parse(text, Span::NOWHERE.file).map_err(|error| error.message)?;
    match value.kind {
        Kind::Map(_) | Kind::Null => Ok(value),
        _ => Err(format!("expected a mapping such as `{{key: value}}`, got {}", value.describe())),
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
                let entry = |(key, value): &(Value, Value)| match under(key, is_late) {
                    Some(is_late) => (key.clone(), self.render(value, is_late, errors)),
                    None => (key.clone(), value.clone()),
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
    let is_due =
        |(key, value): &(Value, Value)| under(key, is_late).is_some_and(|it| has_jinja(value, it));
    value.as_str().is_some_and(|it| template::has_jinja(it) || it.ends_with('\n'))
        || value.items().iter().any(|item| has_jinja(item, is_late))
        || value.entries().iter().any(is_due)
}

/// `None` if what is under `key` is rendered late, and else the test for the keys in there.
fn under<'a>(key: &Value, is_late: &'a dyn Fn(&str) -> bool) -> Option<&'a dyn Fn(&str) -> bool> {
    match key.as_str().unwrap_or_default().trim_start_matches(['+', ' ']) {
        // These have the user's own names as keys, such as a column called `description`.
        "column_types" | "labels" | "variable_set_values" | "rows" | "overrides" => {
            Some(&|_| false)
        }
        name => (!is_late(name)).then_some(is_late),
    }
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
