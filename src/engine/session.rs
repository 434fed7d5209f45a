//! One command's connection to its warehouse, and what its nodes share.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio_util::sync::CancellationToken;

use super::budget::Budget;
use super::limiter::Limiter;
use super::{Engine, Event, Refusal, Request};
use crate::analysis::Analysis;
use crate::base::{Code, Diagnostic, Span, TableName};
use crate::gateway::{self, Gateway};
use crate::project::{Options, Project};
use crate::template::LogLevel;
use crate::warehouse::{Client, Emulator, Failure, Profile};

pub struct Session {
    /// The one that the command was given, unless the credentials had to name the target's project.
    pub analysis: Analysis,
    pub client: Client,
    pub(super) engine: Engine,
    pub(super) request: Request,
    /// Cancelled with the engine's token, or by `--fail-fast`.
    pub(super) stop: CancellationToken,
    pub(super) budget: Option<Budget>,
    /// The unique ids of the nodes of the run, or of the run that is being retried.
    pub(super) selected: OnceLock<Arc<BTreeSet<Arc<str>>>>,
    pub(super) gateway: OnceLock<gateway::Result<Gateway>>,
    limiters: Mutex<FxHashMap<TableName, Arc<Limiter>>>,
    locations: Mutex<FxHashMap<[Arc<str>; 2], Arc<Location>>>,
    _emulator: Option<Emulator>,
}

type Location = OnceLock<Result<Option<String>, Failure>>;

impl Engine {
    /// Starts the project's emulator, or joins it. It runs for as long as someone holds the result.
    pub fn emulator(&self, project: &Project) -> Result<Emulator, Refusal> {
        let directory = project.target_directory().join("local");
        let started =
            self.runtime.block_on(self.cancel.run_until_cancelled(Emulator::start(&directory)));
        started.ok_or(Refusal::Cancelled)?.map_err(Refusal::usage)
    }
}

impl Session {
    pub(super) fn open(
        engine: &Engine,
        analysis: &Analysis,
        request: &Request,
    ) -> Result<Arc<Session>, Refusal> {
        let (project, target) = (analysis.project(), analysis.project().target());
        // A profile that is there and broken would give the emulator's tables other names.
        let output = match (&target.output, engine.local && !target.has_profile) {
            (_, true) => None,
            (output, false) => {
                Some(output.as_ref().map_err(|error| Refusal::Usage(error.clone()))?)
            }
        };
        let emulator = engine.local.then(|| engine.emulator(project)).transpose()?;
        let profile = match (&emulator, output) {
            (None, Some(output)) => Profile::parse(output)
                .map_err(|mut errors| Refusal::Usage(errors.swap_remove(0)))?,
            _ => Profile::local(emulator.as_ref().map_or("", Emulator::endpoint), &target.project),
        };
        let unusable = |failure: Failure| {
            Refusal::Usage(Diagnostic::new(Code::Profile, Span::NOWHERE, failure.message))
        };
        let client = Client::new(profile).map_err(unusable)?;
        let implied = engine.runtime.block_on(client.project()).map_err(unusable)?;
        let analysis = match *implied == *target.project {
            true => analysis.clone(),
            false => Analysis::new(project.with_options(Options {
                default_project: Some(implied.into()),
                ..project.options().clone()
            })),
        };
        Ok(Arc::new(Session {
            analysis,
            client,
            engine: engine.clone(),
            request: request.clone(),
            stop: engine.cancel.child_token(),
            budget: request.max_bytes.map(Budget::new),
            selected: OnceLock::new(),
            gateway: OnceLock::new(),
            limiters: Mutex::default(),
            locations: Mutex::default(),
            _emulator: emulator,
        }))
    }

    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.engine.runtime.block_on(future)
    }

    /// Waits for a call that changes nothing, unless the command is stopped first.
    pub(super) fn ask<T>(
        &self,
        call: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        self.block_on(self.stop.run_until_cancelled(call))
            .unwrap_or_else(|| Err(super::attempt::cancelled()))
    }

    pub(super) fn emit(&self, event: Event<'_>) {
        (self.engine.observer)(event);
    }

    pub(super) fn log(&self, node: &str, level: LogLevel, message: &str) {
        self.emit(Event::Message { node, level, message });
    }

    /// All that write `table` share one.
    pub(super) fn limiter(&self, table: &TableName) -> Arc<Limiter> {
        self.limiters.lock().entry(table.clone()).or_default().clone()
    }

    /// Creates the dataset of `table` unless it exists, and gives the location for jobs there.
    pub(super) fn ensure_dataset(&self, table: &TableName) -> Result<Option<String>, Failure> {
        let key = [table.project.clone(), table.dataset.clone()];
        let location = self.locations.lock().entry(key).or_default().clone();
        location
            .get_or_init(|| self.ask(self.client.ensure_dataset(&table.project, &table.dataset)))
            .clone()
    }
}
