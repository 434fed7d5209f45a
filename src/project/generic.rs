//! Generic tests: from an item under `data_tests` to a node with dbt's name, and to its SQL.

use std::sync::Arc;

use itertools::Itertools;

use super::config::{listed, text, updated, without};
use super::index::{Entry, fqn};
use super::python::{self, md5};
use super::{Declaration, Definition, NodeId, NodeKind, Project};
use crate::base::{Code, Diagnostic, FileId, Kind, Reference, Span, Value};
use crate::template::{self, Rendered, Scope, Template};

/// The name under which a test's code finds its rendered arguments.
pub(super) const ARGUMENTS: &str = "_dbt_generic_test_kwargs";

/// The arguments that are configs.
const CONFIGS: &[&str] = &[
    "severity",
    "tags",
    "enabled",
    "where",
    "limit",
    "warn_if",
    "error_if",
    "fail_calc",
    "store_failures",
    "store_failures_as",
    "meta",
    "database",
    "schema",
    "alias",
];

pub struct GenericTest {
    /// The package in `package.test`.
    pub namespace: Option<Arc<str>>,
    /// Such as `not_null`.
    pub name: Arc<str>,
    /// Unrendered, with `model` and `column_name`.
    pub arguments: Value,
    /// The name of the column that it is written under, with quotes if that is to have them.
    pub column: Option<Value>,
    /// Unrendered.
    pub(super) config: Value,
    pub(super) problem: Option<Diagnostic>,
    pub(super) site: Site,
}

/// What tests are written under.
pub(super) struct Subject {
    pub(super) kind: NodeKind,
    pub(super) entry: Entry,
    /// The entry of a table's source.
    pub(super) parent: Value,
    pub(super) reference: Reference,
    pub(super) id: Option<NodeId>,
}

/// A test as it is written.
#[derive(Clone)]
pub(super) struct Site {
    pub(super) subject: Arc<Subject>,
    column: Value,
    written: Value,
}

impl Subject {
    pub(super) fn sites(self, problems: &mut Vec<Diagnostic>) -> Vec<Site> {
        let subject = Arc::new(self);
        let entry = &subject.entry.value;
        let columns = entry.get("columns").into_iter().flat_map(Value::items);
        let mut sites = Vec::new();
        for (owner, column) in columns.map(|it| (it, it)).chain([(entry, &Value::NULL)]) {
            for key in ["data_tests", "tests"] {
                let Some(tests) = owner.get(key) else { continue };
                if tests.as_list().is_none() {
                    problems.push(tests.mismatch(key, "a list of tests"));
                }
                sites.extend(tests.items().iter().map(|written| Site {
                    subject: subject.clone(),
                    column: column.clone(),
                    written: written.clone(),
                }));
            }
        }
        sites
    }

    /// What stands for it in a test's name, and the call that reads it.
    fn name_and_call(&self) -> (String, String) {
        match &self.reference {
            Reference::Source { source, table } => {
                (format!("{source}_{table}"), self.reference.to_string())
            }
            Reference::Ref { name, version: None, .. } => {
                (name.to_string(), self.reference.to_string())
            }
            Reference::Ref { name, version: Some(version), .. } => {
                (format!("{name}_v{version}"), format!("ref('{name}', version='{version}')"))
            }
        }
    }
}

impl Site {
    pub(super) fn file(&self) -> FileId {
        self.subject.entry.resource.file
    }

    pub(super) fn declare(&self, project: &Project) -> Declaration {
        let (package, subject) = (&self.subject.entry.package, &self.subject);
        let (called, given, problem) = match self.split() {
            Ok((called, given)) => (called, given, None),
            Err(problem) => {
                (Value::from("invalid").at(self.written.span), &Value::NULL, Some(problem))
            }
        };
        let column = self.column_name(project);
        let mut given = without(given, &["test_name"]);
        if let Some(column) = &column {
            given = updated(&given, &Value::map([("column_name", column.clone())]));
        }
        if project.flag("require_generic_test_arguments_property").unwrap_or(true) {
            let nested = given.get("arguments").unwrap_or(&Value::NULL);
            given = updated(&without(&given, &["arguments"]), nested);
        }
        let (subject_name, call) = subject.name_and_call();
        let model = Value::from(format!("{{{{ get_where_subquery({call}) }}}}")).at(called.span);
        let is_argument = |(key, _): &&(Value, Value)| {
            let key = key.as_str().unwrap_or_default();
            !CONFIGS.contains(&key) && !["config", "name", "description", "model"].contains(&key)
        };
        let arguments = given.entries().iter().filter(is_argument).cloned();
        let called_text = text(&called);
        let (namespace, name) = match called_text.split_once('.') {
            Some((namespace, name)) => (Some(namespace.into()), name.into()),
            None => (None, called_text),
        };
        let mut test = GenericTest {
            namespace,
            name,
            arguments: Value::map(arguments.chain([("model".into(), model)])),
            column,
            config: config(&given),
            problem,
            site: self.clone(),
        };
        let (short_name, name) = match given.get("name") {
            Some(name) => (name.to_string(), name.to_string()),
            None => test.names(&subject_name),
        };
        if short_name != name && test.config.get("alias").is_none() {
            test.config =
                updated(&test.config, &Value::map([("alias", short_name.as_str().into())]));
        }
        let file = project.path_in(package, self.file());
        let fqn = fqn(package, file.split_once('/').map_or("", |it| it.1), [&name]);
        let path = format!("{short_name}.sql").into();
        Declaration {
            unique_id: format!("test.{}.{name}.{}", package.name, test.hash(&name)).into(),
            properties: given
                .get("description")
                .map(|it| Value::map([("description", it.clone())]))
                .into(),
            definition: Definition::Generic(test.into()),
            ..Declaration::new(NodeKind::Test, package, fqn, called.span, path)
        }
    }

    /// The test's name, and the mapping of its arguments.
    fn split(&self) -> Result<(Value, &Value), Diagnostic> {
        let written = &self.written;
        let (name, given) = match (written.get("test_name"), written.entries()) {
            (Some(name), _) => (name, written),
            (None, [(name, given)]) => (name, given),
            (None, []) => (written, &Value::NULL),
            (None, [_, (second, _), ..]) => {
                let message = format!("`{second}` stands beside the test's name");
                let problem = Diagnostic::new(Code::InvalidValue, second.span, message);
                return Err(problem.help("indent a test's arguments under its name"));
            }
        };
        let is_name =
            |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c));
        if !name.as_str().is_some_and(is_name) {
            return Err(Diagnostic::new(Code::InvalidValue, name.span, "this is no test's name")
                .help("write a name such as `not_null` or `dbt_utils.equality`"));
        }
        match given.kind {
            Kind::Map(_) | Kind::Null => Ok((name.clone(), given)),
            _ => Err(given.mismatch(&name.to_string(), "a mapping of arguments")),
        }
    }

    fn column_name(&self, project: &Project) -> Option<Value> {
        let Subject { entry, parent, .. } = &*self.subject;
        let mut name = self.column.get("name")?.clone();
        if name.as_str().is_some_and(template::has_jinja) {
            // The subject's own parse reports what is wrong here.
            let renderer = project.properties_renderer(&entry.package);
            name = renderer.render(&name, &|_| false, &mut Vec::new());
        }
        let by_quoting =
            [&entry.value, parent].into_iter().find_map(|it| it.get("quoting")?.get("column"));
        let quote = self.column.get("quote").or(entry.value.get("quote_columns")).or(by_quoting);
        let quoted = quote.is_some_and(Value::is_truthy).then(|| format!("`{name}`").into());
        Some(Value::from(quoted.unwrap_or_else(|| text(&name))).at(name.span))
    }
}

/// A config may stand among the arguments or under `config`.
fn config(given: &Value) -> Value {
    let nested = given.get("config").unwrap_or(&Value::NULL);
    let known = CONFIGS.iter().filter_map(|key| given.entry(key).or(nested.entry(key)));
    let others = without(nested, CONFIGS);
    let others = others.entries().iter().filter(|(_, value)| !value.is_null()).cloned();
    Value::map(known.map(|(key, value)| (key.clone(), value.clone())).chain(others))
}

impl GenericTest {
    /// The node that it is written under.
    pub fn subject(&self) -> Option<NodeId> {
        self.site.subject.id
    }

    /// Such as `test_unique` or `dbt_utils.test_equality`.
    pub fn macro_name(&self) -> String {
        match &self.namespace {
            Some(namespace) => format!("{namespace}.test_{}", self.name),
            None => format!("test_{}", self.name),
        }
    }

    pub(super) fn code(&self) -> String {
        format!("{{{{ {}(**{ARGUMENTS}) }}}}", self.macro_name())
    }

    /// Those of its column and, under a source, those of its table and of the source.
    pub(super) fn inherited_tags(&self) -> impl Iterator<Item = &Value> {
        let Site { subject, column, .. } = &self.site;
        let table = Some(&subject.entry.value).filter(|_| subject.kind == NodeKind::Source);
        let owners = [Some(&subject.parent), table, Some(column), column.get("config")];
        owners.into_iter().filter_map(|owner| owner?.get("tags")).flat_map(listed)
    }

    /// A name that fits a table, and the full one.
    fn names(&self, subject: &str) -> (String, String) {
        let arguments = self.arguments.entries().iter().filter(|it| it.0.as_str() != Some("model"));
        let sorted = arguments.sorted_by_key(|(key, _)| key.as_str()).map(|(_, value)| value);
        let parts = sorted.flat_map(|value| match &value.kind {
            Kind::Map(entries) => entries.iter().map(|(_, value)| value).collect(),
            Kind::List(items) => items.iter().collect(),
            _ => vec![value],
        });
        let is_kept = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let clean = |part: &Value| -> String {
            let text = python::str(part);
            let runs = text.chars().dedup_by(|&a, &b| !is_kept(a) && !is_kept(b));
            runs.map(|c| if is_kept(c) { c } else { '_' }).collect()
        };
        let source = (self.site.subject.kind == NodeKind::Source).then_some("source");
        let stem = [self.namespace.as_deref(), source, Some(&self.name), Some(subject)];
        let stem = stem.into_iter().flatten().join("_");
        let full = format!("{stem}_{}", parts.map(clean).join("__"));
        match full.chars().count() {
            ..64 => (full.clone(), full),
            _ => (format!("{stem:.30}_{}", md5(&full)), full),
        }
    }

    /// The end of its unique id.
    fn hash(&self, name: &str) -> String {
        fn write(out: &mut String, value: &Value) {
            match &value.kind {
                Kind::Map(entries) => {
                    let sorted =
                        entries.iter().sorted_by_key(|(key, _)| (key.as_int(), key.as_str()));
                    python::write_items(out, ['{', '}'], sorted, |out, (key, value)| {
                        python::write_repr(out, key);
                        out.push_str(": ");
                        write(out, value);
                    });
                }
                Kind::List(items) => python::write_items(out, ['[', ']'], items.iter(), write),
                _ => python::write_quoted(out, &python::str(value)),
            }
        }
        let mut hashed = format!("{name}{{'kwargs': ");
        write(&mut hashed, &self.arguments);
        let namespace = self.namespace.as_deref().unwrap_or("None");
        hashed.push_str(&format!(", 'name': '{}', 'namespace': '{namespace}'}}", self.name));
        md5(&hashed).split_off(22)
    }

    /// Renders the arguments, and then the call. `scope` makes a scope that has the arguments.
    pub(super) fn render(
        &self,
        at: Span,
        scope: impl Fn(Option<Value>) -> Scope,
    ) -> Result<Rendered, Diagnostic> {
        let (mut renders, plain) = (Vec::new(), scope(None));
        let mut arguments = Vec::new();
        for (key, value) in self.arguments.entries() {
            let is_literal = key.as_str() == Some("column_name") && value.as_str().is_some();
            let value =
                if is_literal { value.clone() } else { evaluate(value, &plain, &mut renders)? };
            arguments.push((key.clone(), value));
        }
        let mut rendered =
            Template::compile(&self.code(), at)?.render(&scope(Some(Value::map(arguments))));
        for earlier in renders.into_iter().rev() {
            rendered.references.splice(..0, earlier.references);
            rendered.macros.extend(earlier.macros);
            // With a bad argument, what the test's macro made of it says nothing.
            rendered.error = earlier.error.or(rendered.error.filter(|_| earlier.unknown.is_none()));
            rendered.unknown = earlier.unknown.or(rendered.unknown);
        }
        Ok(rendered)
    }
}

fn evaluate(
    value: &Value,
    scope: &Scope,
    renders: &mut Vec<Rendered>,
) -> Result<Value, Diagnostic> {
    let mut inner = |value| evaluate(value, scope, renders);
    let kind = match &value.kind {
        Kind::List(items) => Kind::List(items.iter().map(inner).collect::<Result<_, _>>()?),
        Kind::Map(entries) => {
            let entries =
                entries.iter().map(|(key, value)| inner(value).map(|it| (key.clone(), it)));
            Kind::Map(entries.collect::<Result<_, _>>()?)
        }
        Kind::Str(text) if is_call(text) || template::has_jinja(text) => {
            let code = if is_call(text) { &format!("{{{{ {text} }}}}") } else { &**text };
            let rendered = Template::compile(code, value.span)?.evaluate(scope);
            let kind = rendered.value.kind.clone();
            renders.push(rendered);
            kind
        }
        other => other.clone(),
    };
    Ok(Value::new(kind, value.span))
}

/// Such as `ref('orders')`, which an argument may be without braces.
fn is_call(text: &str) -> bool {
    text.trim().split_once('(').is_some_and(|(name, rest)| {
        matches!(name.trim_end(), "env_var" | "ref" | "var" | "source" | "doc")
            && rest.len() > 1
            && rest.ends_with(')')
            && !rest.contains('\n')
    })
}
