//! Carries out plans: graph order, worker pools, retries, cancellation, and one stream of events.
//!
//! The command line and the language server call this alike. Its functions block, since templates
//! do: call them from a thread that is not one of tokio's or rayon's workers.

mod attempt;
mod budget;
mod changed;
mod compile;
mod estimate;
mod event;
mod gateway;
mod journal;
mod limiter;
mod live;
mod node;
mod order;
mod pool;
mod results;
mod schedule;
mod schemas;
mod session;
mod show;
mod templates;
mod transaction;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

pub use compile::{Compilation, parse};
pub use estimate::{Cost, CostLine, Exactness};
pub use event::{Event, NodeReport, Report, SetReport, SetState, Status, Tally};
pub use schemas::Refreshed;
pub use session::Session;
pub use show::{Shown, Subject};

use crate::analysis::Analysis;
use crate::base::{Code, Diagnostic, Span, Value};
use crate::check;
use crate::plan::{self, Backfill, Preview, PreviewOptions};
use crate::project::{Context, NodeId, NodeKind, Project, RunHook, Selection};
use crate::template::{LogLevel, Rendered};
use journal::Journal;

/// For every thread that renders templates: what those may use, and as much again for their callers.
pub const STACK_BYTES: usize = 2 * crate::template::STACK_SIZE;

/// What one command needs from its surroundings.
#[derive(Clone)]
pub struct Engine {
    pub runtime: tokio::runtime::Handle,
    /// Stops the running jobs on the server, and starts no others.
    pub cancel: CancellationToken,
    pub observer: Arc<dyn Fn(Event<'_>) + Send + Sync>,
    /// Whether the warehouse is the project's emulator.
    pub local: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Run,
    Build,
    Seed,
    Snapshot,
    Test,
    Freshness,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Request {
    pub command: Command,
    pub selection: Selection,
    pub backfill: Backfill,
    /// Validates and estimates, and writes nothing.
    pub dry_run: bool,
    /// For all the jobs of the run together.
    pub max_bytes: Option<u64>,
    pub fail_fast: bool,
    pub store_failures: bool,
    /// Whether a warning fails its node.
    pub warn_error: bool,
}

/// Why a command did nothing.
#[derive(Debug)]
pub enum Refusal {
    /// Errors in what it would run.
    Findings(Vec<Diagnostic>),
    /// It was asked the impossible, or cannot reach a warehouse.
    Usage(Diagnostic),
    Cancelled,
}

impl Command {
    pub fn as_str(self) -> &'static str {
        match self {
            Command::Run => "run",
            Command::Build => "build",
            Command::Seed => "seed",
            Command::Snapshot => "snapshot",
            Command::Test => "test",
            Command::Freshness => "freshness",
        }
    }

    fn takes(self, kind: NodeKind) -> bool {
        match self {
            Command::Run => kind == NodeKind::Model,
            Command::Seed => kind == NodeKind::Seed,
            Command::Snapshot => kind == NodeKind::Snapshot,
            Command::Test => kind.is_test(),
            Command::Freshness => kind == NodeKind::Source,
            Command::Build => {
                kind.is_test()
                    || matches!(
                        kind,
                        NodeKind::Model | NodeKind::Seed | NodeKind::Snapshot | NodeKind::Function
                    )
            }
        }
    }
}

impl Request {
    pub fn new(command: Command, selection: Selection) -> Request {
        Request {
            command,
            selection,
            backfill: Backfill::default(),
            dry_run: false,
            max_bytes: None,
            fail_fast: false,
            store_failures: false,
            warn_error: false,
        }
    }
}

impl Refusal {
    fn usage(message: impl std::fmt::Display) -> Refusal {
        Refusal::Usage(Diagnostic::new(Code::RunFailed, Span::NOWHERE, format!("{message:#}")))
    }
}

impl Engine {
    /// Builds the selected nodes, unless one of them is in error.
    pub fn run(&self, analysis: &Analysis, request: &Request) -> Result<Report, Refusal> {
        let project = analysis.project();
        let selected = request.selection.of_kinds(project, |kind| request.command.takes(kind));
        let selected = selected.map_err(Refusal::usage)?;
        for message in &selected.warnings().collect::<Vec<_>>() {
            if request.warn_error {
                return Err(Refusal::usage(message));
            }
            (self.observer)(Event::Message { node: "", level: LogLevel::Warning, message });
        }
        let mut ids = selected.ids;
        ids.retain(|&id| match project.kind(id) {
            NodeKind::Source => plan::has_freshness(project.node(id)),
            _ => !project.node(id).is_ephemeral() && !project.is_empty(id),
        });
        admit(analysis, &ids, &request.backfill)?;
        if ids.is_empty() {
            return Ok(Report::default());
        }
        let session = Session::open(self, analysis, request)?;
        let journal = match request.dry_run || request.command == Command::Freshness {
            true => None,
            false => Some(
                Journal::create(session.analysis.project(), request, self.local, &ids)
                    .map_err(Refusal::usage)?,
            ),
        };
        schedule::run(&session, journal.as_ref(), &ids)
    }

    /// Goes on with the last run, or with the last that had a node of `selection`.
    ///
    /// That run's target, vars and flags hold, so `project` gives only where things are, its
    /// unsaved texts, and whatever of those the user has set anew.
    pub fn retry(&self, project: &Arc<Project>, selection: &Selection) -> Result<Report, Refusal> {
        let wanted = match selection.select[..] {
            [] if selection.selector.is_none() => Vec::new(),
            _ => selection.resolve(project).map_err(Refusal::usage)?,
        };
        let wanted: Vec<&str> =
            wanted.iter().map(|&id| &*project.declaration(id).unique_id).collect();
        let Some(journal) = Journal::reopen(project, &wanted).map_err(Refusal::usage)? else {
            return Ok(Report::default());
        };
        let header = journal.header();
        let engine = Engine { local: header.local, ..self.clone() };
        let analysis = Analysis::new(project.reload(header.options(project.options())));
        let session = Session::open(&engine, &analysis, &header.request)?;
        let project = session.analysis.project();
        header.check_target(project, self.local).map_err(|error| Refusal::Findings(vec![error]))?;
        let ids =
            journal.unfinished(project, &wanted).map_err(|error| Refusal::Findings(vec![error]))?;
        admit(&session.analysis, &ids, &header.request.backfill).or_else(
            |refusal| match refusal {
                // The fan-out that the backfill was for may be among the nodes that have succeeded.
                Refusal::Usage(_) => Ok(()),
                other => Err(other),
            },
        )?;
        let changed: Vec<Diagnostic> = ids
            .iter()
            .filter_map(|&id| node::check_unchanged(&session, &journal, id).err())
            .collect();
        if !changed.is_empty() {
            return Err(Refusal::Findings(changed));
        }
        schedule::run(&session, Some(&journal), &ids)
    }

    /// A preview with the sets and the columns that the warehouse has. It writes nothing.
    pub fn preview(
        &self,
        analysis: &Analysis,
        id: NodeId,
        options: &PreviewOptions,
    ) -> Result<Preview, Refusal> {
        changed::admit(analysis, &[id], &options.backfill)?;
        let session = self.read_only(analysis)?;
        let mut site = live::Live::new(&session, id, None);
        let compiled = site.compile_own().map_err(Refusal::Findings)?;
        changed::preview(&mut site, id, &compiled, options).map_err(Refusal::Findings)
    }

    /// Calls a macro, given as `name` or `package.name`. `arguments` is a map.
    pub fn run_operation(
        &self,
        analysis: &Analysis,
        name: &str,
        arguments: &Value,
    ) -> Result<Value, Refusal> {
        let find = |project: &Project| match name.split_once('.') {
            Some((package, name)) => project.macros().get(package, name).cloned(),
            None => project
                .macros()
                .resolve(&project.root().name, name)
                .or(project.macros().iter().find(|it| &*it.name == name))
                .cloned(),
        };
        let Some(called) = find(analysis.project()) else {
            let project = analysis.project();
            let missing = Diagnostic::new(
                Code::JinjaError,
                Span::NOWHERE,
                format!("there is no macro `{name}`"),
            );
            let missing = missing.suggest(
                name,
                project.macros().iter().map(|it| &*it.name),
                "name a macro of the project or of a package",
            );
            return Err(Refusal::Findings([project.problems(), vec![missing]].concat()));
        };
        let session =
            Session::open(self, analysis, &Request::new(Command::Run, Selection::default()))?;
        let project = session.analysis.project();
        let package = project
            .packages()
            .iter()
            .find(|it| it.name == called.package)
            .unwrap_or(project.root());
        let scope = Context::of_package(
            project,
            package,
            templates::surroundings(attempt::Sender::new(&session, name.into())),
        );
        let named: Vec<_> = arguments
            .entries()
            .iter()
            .map(|(name, value)| (name.to_string().into(), value.clone()))
            .collect();
        let Rendered { value, error, unknown, .. } = called.call(&[], &named, &scope);
        match error.or(unknown.map(node::unknown_error)) {
            _ if self.cancel.is_cancelled() => Err(Refusal::Cancelled),
            Some(error) => Err(Refusal::Findings(vec![error])),
            None => Ok(value),
        }
    }

    /// A session in which templates may query, and may not write.
    pub fn read_only(&self, analysis: &Analysis) -> Result<Arc<Session>, Refusal> {
        Session::open(
            self,
            analysis,
            &Request { dry_run: true, ..Request::new(Command::Run, Selection::default()) },
        )
    }
}

/// Finds, offline, every reason not to run `ids`.
fn admit(analysis: &Analysis, ids: &[NodeId], backfill: &Backfill) -> Result<(), Refusal> {
    use rayon::prelude::*;
    let hooks =
        [RunHook::Start, RunHook::End].into_iter().flat_map(|it| analysis.project().run_hooks(it));
    let mut findings = check::refusals(
        analysis,
        &itertools::sorted(ids.iter().copied().chain(hooks)).collect::<Vec<_>>(),
    );
    let is_fan_out = |id: &NodeId| {
        analysis.project().kind(*id) == NodeKind::Model
            && analysis.config(*id).config.as_ref().is_some_and(|it| it.fan_out().is_some())
    };
    if findings.is_empty() {
        changed::admit(analysis, ids, backfill)?;
    }
    if findings.is_empty() && (backfill.is_partial() || backfill.batch.is_some()) {
        let fan_outs: Vec<NodeId> = ids.iter().copied().filter(is_fan_out).collect();
        if fan_outs.is_empty() {
            return Err(Refusal::usage(
                "`--set`, `--range` and `--batch` need a selected model with `execute_ext`",
            ));
        }
        findings = analysis
            .project()
            .in_parallel(fan_outs)
            .flat_map_iter(|id| plan::rehearse(analysis, id, backfill))
            .collect();
    }
    if findings.is_empty() { Ok(()) } else { Err(Refusal::Findings(findings)) }
}
