//! Answers a template's questions about the project.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;
use jiff::civil::DateTime;

use super::config::updated;
use super::node::Link;
use super::{Config, Mocks, NodeId, NodeKind, Package, Project, generic, record, state};
use crate::base::{Code, Diagnostic, Kind, Reference, Relation, Span, Value};
use crate::template::{Host, LogLevel, Phase, Rendered, Scope, Warehouse};

/// The host of every template outside YAML.
pub struct Context {
    project: Arc<Project>,
    package: Arc<Package>,
    subject: Option<Subject>,
    phase: Phase,
    surroundings: Surroundings,
}

/// The node being rendered, as far as it is known.
struct Subject {
    id: NodeId,
    config: Config,
    this: Relation,
}

/// What a command adds to the project. The default is the editor's: no warehouse, and no log.
#[derive(Clone, Default)]
pub struct Surroundings {
    /// The answer of `is_incremental()`.
    pub is_incremental: bool,
    pub warehouse: Option<Arc<dyn Warehouse>>,
    pub log: Option<Log>,
    /// Further names for the template, such as `results`.
    pub globals: Vec<(&'static str, Value)>,
    /// For compiling a model under a unit test.
    pub mocks: Option<Arc<Mocks>>,
    /// The start and the end of the batch of a `microbatch` model, in UTC.
    pub window: Option<(DateTime, DateTime)>,
    /// The unique ids of the command's nodes. Without them nothing is deferred.
    pub selected: Option<Arc<BTreeSet<Arc<str>>>>,
}

type Log = Arc<dyn Fn(LogLevel, &str) + Send + Sync>;

impl Project {
    /// Renders a node's code with `execute` on. `None` if it has none, or none that compiles.
    pub fn render(
        self: &Arc<Project>,
        id: NodeId,
        surroundings: &Surroundings,
    ) -> Option<Rendered> {
        let declaration = self.declaration(id);
        let scope =
            |arguments| Context::of_node(self, id, surroundings.clone().with_arguments(arguments));
        match declaration.generic_test() {
            Some(test) if test.problem.is_none() => test.render(declaration.span, scope).ok(),
            _ => Some(self.node(id).template.as_ref()?.render(&scope(None))),
        }
    }
}

impl Surroundings {
    /// With the rendered arguments of a generic test.
    fn with_arguments(mut self, arguments: Option<Value>) -> Surroundings {
        self.globals.extend(arguments.map(|it| (generic::ARGUMENTS, it)));
        self
    }
}

impl Context {
    /// For compiling a node, or one of its hooks.
    pub fn of_node(project: &Arc<Project>, id: NodeId, surroundings: Surroundings) -> Scope {
        let node = project.node(id);
        let this = match surroundings.mocks.as_ref().is_some_and(|it| it.inputs.contains_key(&id)) {
            true => Relation::cte(node.cte_name()),
            false => node.relation.clone(),
        };
        let subject = Subject { id, config: node.config.clone(), this };
        let package = &project.declaration(id).package;
        Context::scope(project, package, Some(subject), Phase::Compile, surroundings)
    }

    /// For a macro that runs on its own.
    pub fn of_package(
        project: &Arc<Project>,
        package: &Arc<Package>,
        surroundings: Surroundings,
    ) -> Scope {
        Context::scope(project, package, None, Phase::Compile, surroundings)
    }

    pub(super) fn parsing(
        project: &Arc<Project>,
        id: NodeId,
        config: Config,
        this: Relation,
        arguments: Option<Value>,
    ) -> Scope {
        let (package, subject) = (&project.declaration(id).package, Subject { id, config, this });
        let surroundings = Surroundings::default().with_arguments(arguments);
        Context::scope(project, package, Some(subject), Phase::Parse, surroundings)
    }

    /// For the macros that name relations.
    pub(super) fn naming(project: &Arc<Project>, package: &Arc<Package>) -> Scope {
        Context::scope(project, package, None, Phase::Parse, Surroundings::default())
    }

    fn scope(
        project: &Arc<Project>,
        package: &Arc<Package>,
        subject: Option<Subject>,
        phase: Phase,
        surroundings: Surroundings,
    ) -> Scope {
        let (macros, name) = (Some(project.macros().clone()), package.name.clone());
        let (project, package) = (project.clone(), package.clone());
        let host = Arc::new(Context { project, package, subject, phase, surroundings });
        Scope { macros, package: name, phase, host }
    }

    fn overridden(&self, section: &str, name: &str) -> Option<Value> {
        self.surroundings.mocks.as_ref()?.overridden(section, name)
    }

    /// Under `--defer`, the table of the earlier manifest stands in for one that is not built here.
    fn relation(&self, id: NodeId) -> Result<Relation, String> {
        let (node, unique_id) = (self.project.node(id), &self.project.declaration(id).unique_id);
        let Some(selected) = &self.surroundings.selected else { return Ok(node.relation.clone()) };
        let earlier = self.project.deferred_to()?.and_then(|it| it.nodes.get(&**unique_id));
        let Some(table) = earlier.and_then(state::table_of) else {
            return Ok(node.relation.clone());
        };
        let is_favored = self.project.options().invocation.state.is_favored;
        let is_deferred = match (selected.contains(unique_id), self.warehouse()) {
            (false, _) if is_favored => true,
            (_, Some(warehouse)) => warehouse.describe(&node.table())?.is_none(),
            (is_selected, None) => !is_selected,
        };
        let parts =
            if is_deferred { Relation::from(table).parts } else { node.relation.parts.clone() };
        Ok(Relation { parts, ..node.relation.clone() })
    }

    /// Whether a node that is being built reads `id` with no edge to it, and so perhaps too early.
    fn hides_from_graph(&self, id: NodeId) -> bool {
        let reader = self.subject.as_ref().filter(|_| self.warehouse().is_some()).map(|it| it.id);
        self.project.kind(id).is_refable()
            && reader.is_some_and(|reader| {
                self.project.kind(reader).is_refable()
                    && reader != id
                    && !self.project.parents(reader).contains(&id)
            })
    }

    /// `model`.
    fn model(&self, Subject { id, config, this }: &Subject) -> Value {
        if self.phase == Phase::Parse {
            return record::while_parsing(
                &self.project,
                self.project.declaration(*id),
                config,
                this,
            );
        }
        let batch = self.surroundings.window.map(|(start, end)| {
            let format = match config.get("batch_size").and_then(Value::as_str) {
                Some("year") => "%Y",
                Some("month") => "%Y%m",
                Some("hour") => "%Y%m%dT%H",
                _ => "%Y%m%d",
            };
            Value::map([
                ("id", start.strftime(format).to_string().into()),
                ("event_time_start", Kind::Timestamp(start).into()),
                ("event_time_end", Kind::Timestamp(end).into()),
            ])
        });
        updated(&self.project.describe(*id), &Value::map(batch.map(|it| ("batch", it))))
    }

    fn marks_relations(&self) -> bool {
        self.subject.as_ref().is_some_and(|Subject { config, .. }| {
            let is_fan_out = matches!(config.materialized(), Some("incremental_ext" | "script"));
            config.get("mark_relations").and_then(Value::as_bool).unwrap_or(is_fan_out)
        })
    }
}

impl Host for Context {
    fn resolve(&self, reference: &Reference, at: Span) -> Result<Relation, Diagnostic> {
        if let (Phase::Parse, Some(subject)) = (self.phase, &self.subject) {
            // As in dbt, which knows no other node yet.
            return Ok(subject.this.clone());
        }
        if self.phase == Phase::Parse {
            return Ok(Relation::cte(marker(reference)));
        }
        let id = self.project.lookup(&self.package, reference, at)?;
        let (node, mocks) = (self.project.node(id), self.surroundings.mocks.as_ref());
        if mocks.is_some_and(|it| !it.inputs.contains_key(&id)) {
            let message = format!("the unit test gives no rows for `{reference}`");
            let help = format!("add `- input: {reference}` with its `rows` under `given`");
            return Err(Diagnostic::new(Code::MissingKey, at, message).help(help));
        }
        if mocks.is_none() && self.hides_from_graph(id) {
            let message =
                format!("`{reference}` is not reached while parsing, so nothing builds it first");
            let help =
                format!("add the line `-- depends_on: {{{{ {reference} }}}}` outside any `if`");
            return Err(Diagnostic::new(Code::JinjaError, at, message).help(help));
        }
        let filter = self.surroundings.window.zip(node.config.get("event_time"));
        let filter = filter.map(|((start, end), column)| {
            let [start, end] = [start, end].map(|it| it.strftime("%F %T+00:00"));
            let time = format!("cast({column} as timestamp)");
            format!("{time} >= '{start}' and {time} < '{end}'").into()
        });
        if node.is_ephemeral() || mocks.is_some() {
            return Ok(Relation { filter, ..Relation::cte(node.cte_name()) });
        }
        let marker = self.marks_relations().then(|| marker(reference));
        let relation =
            self.relation(id).map_err(|why| Diagnostic::new(Code::RunFailed, at, why))?;
        Ok(Relation { marker, filter, ..relation })
    }

    fn function(
        &self,
        package: Option<&str>,
        name: &str,
        span: Span,
    ) -> Result<Relation, Diagnostic> {
        if self.phase == Phase::Parse {
            return Ok(Relation::cte(name.into()));
        }
        let link = Link {
            kind: NodeKind::Function,
            package: package.map(Arc::from),
            name: name.into(),
            span,
        };
        let id = self.project.follow(&self.package, &link).ok_or_else(|| link.not_found())?;
        Ok(self.project.node(id).relation.clone())
    }

    fn var(&self, name: &str) -> Option<Value> {
        let given = self.project.options().vars.value();
        let maps = std::iter::once(given).chain(self.project.vars_for(&self.package));
        self.overridden("vars", name).or_else(|| find_var(maps, name))
    }

    fn env_var(&self, name: &str) -> Option<String> {
        let overridden = self.overridden("env_vars", name).map(|it| it.to_string());
        overridden.or_else(|| self.project.options().env_var(name))
    }

    fn macro_override(&self, package: &str, name: &str) -> Option<Value> {
        let mocks = self.surroundings.mocks.as_ref()?;
        mocks
            .overridden("macros", &format!("{package}.{name}"))
            .or(mocks.overridden("macros", name))
    }

    fn config(&self, key: &str) -> Option<Value> {
        self.subject.as_ref()?.config.get(key).cloned()
    }

    fn global(&self, name: &str) -> Option<Value> {
        if let Some((_, value)) = self.surroundings.globals.iter().find(|it| it.0 == name) {
            return Some(value.clone());
        }
        let target = self.project.target();
        Some(match (name, &self.subject) {
            ("target", _) => target.context.clone(),
            ("project_name", _) => self.project.root().name.clone().into(),
            ("this", Some(subject)) => subject.this.clone().into(),
            ("database", Some(subject)) => subject.this.parts[0].clone().into(),
            ("schema", Some(subject)) => subject.this.parts[1].clone().into(),
            ("database", None) => target.project.clone().into(),
            ("schema", None) => target.dataset.clone().into(),
            ("model", Some(subject)) => self.model(subject),
            ("graph", _) if self.phase == Phase::Compile => self.project.graph().clone(),
            ("invocation_args_dict", _) => {
                let options = self.project.options();
                let vars = updated(&Value::NULL, options.vars.value());
                let given = [("vars", vars), ("target", target.name.clone().into())];
                updated(&options.invocation.global(name)?, &Value::map(given))
            }
            ("selected_resources", _) => {
                Value::list(self.surroundings.selected.as_ref()?.iter().cloned())
            }
            ("dbt_metadata_envs", _) => {
                let variables = self.project.options().custom_env().into_iter();
                Value::map(variables.map(|(name, value)| (name, value.into())))
            }
            ("config.dependencies", _) => Value::map(self.project.packages().iter().map(|it| {
                (
                    it.name.clone(),
                    Value::map([("version", it.settings.get("version").cloned().into())]),
                )
            })),
            // What `on-run-end` sees: nothing under `compile`, and who knows what before a command.
            ("results" | "schemas" | "database_schemas", Some(subject))
                if self.project.kind(subject.id) == NodeKind::Operation =>
            {
                match self.surroundings.selected {
                    Some(_) => Value::list::<Value>([]),
                    None => Kind::Unknown.into(),
                }
            }
            _ => return self.project.options().invocation.global(name),
        })
    }

    fn missing_packages(&self) -> Option<Diagnostic> {
        self.project.setup.missing_packages.clone()
    }

    fn is_incremental(&self) -> Result<bool, String> {
        let overridden = self.macro_override("dbt", "is_incremental");
        Ok(overridden.map_or(self.surroundings.is_incremental, |it| it.is_truthy()))
    }

    fn log(&self, level: LogLevel, message: &str) {
        self.surroundings.log.iter().for_each(|log| log(level, message));
    }

    fn warehouse(&self) -> Option<&dyn Warehouse> {
        self.surroundings.warehouse.as_deref()
    }
}

impl Project {
    /// The maps of vars that the nodes of `package` see, the strongest first.
    pub(super) fn vars_for<'a>(&'a self, package: &'a Package) -> impl Iterator<Item = &'a Value> {
        self.root().vars_for(&package.name).chain(package.vars_for(&package.name))
    }
}

/// Unlike a config, a var that is null is set.
pub(super) fn find_var<'a>(maps: impl Iterator<Item = &'a Value>, name: &str) -> Option<Value> {
    let mut entries = maps.flat_map(Value::entries);
    entries.find(|(key, _)| key.as_str() == Some(name)).map(|(_, value)| value.clone())
}

/// Such as `ref:orders`, in letters, digits and underscores.
fn marker(reference: &Reference) -> Arc<str> {
    let (kind, parts) = match reference {
        Reference::Ref { package, name, version } => {
            let version = version.as_ref().map(|version| format!("v{version}").into());
            ("ref", [package.clone(), Some(name.clone()), version])
        }
        Reference::Source { source, table } => {
            ("source", [Some(source.clone()), Some(table.clone()), None])
        }
    };
    let clean = |part: Arc<str>| {
        let words = part.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        words.filter(|word| !word.is_empty()).join("_").trim_matches('_').to_owned()
    };
    format!("{kind}:{}", parts.into_iter().flatten().map(clean).join(":")).into()
}
