//! Parses and compiles a project without building it. Only the nodes that need a warehouse ask one.

use std::collections::BTreeSet;
use std::sync::Arc;

use rayon::prelude::*;

use super::attempt::Sender;
use super::live::Live;
use super::{Engine, Refusal, STACK_BYTES, node, templates};
use crate::analysis::{self, Analysis, Compiled};
use crate::base::{Diagnostic, Severity};
use crate::check;
use crate::project::{NodeId, Surroundings};

/// What compiling one node came to.
pub enum Compilation {
    Sql(String),
    /// It needs a connection or an environment variable, and was not to have one.
    Skipped(Diagnostic),
    Failed(Vec<Diagnostic>),
}

/// Parses every node, and gives the warnings unless there is an error.
pub fn parse(analysis: &Analysis) -> Result<Vec<Diagnostic>, Refusal> {
    let project = analysis.project();
    let mut findings = check::outside_nodes(analysis);
    findings.par_extend(project.in_parallel(project.ids().collect()).flat_map_iter(|id| {
        let node = project.node(id);
        if !node.errors.is_empty() || !node.is_enabled() {
            return node.errors.clone();
        }
        let unknown = node.unknown.clone().map(node::unknown_error);
        let unknown = unknown.map(|it| Diagnostic { severity: Severity::Warning, ..it });
        [project.reference_problems(id), project.description_problems(id), Vec::from_iter(unknown)]
            .concat()
    }));
    let findings = check::sorted(analysis, findings);
    match findings.iter().any(Diagnostic::is_error) {
        true => Err(Refusal::Findings(findings)),
        false => Ok(findings),
    }
}

impl Engine {
    /// Compiles each of `ids`. Unless it may `introspect`, it opens no connection.
    pub fn compile(
        &self,
        analysis: &Analysis,
        ids: &[NodeId],
        introspect: bool,
    ) -> Result<Vec<Compilation>, Refusal> {
        let project = analysis.project();
        let selected: BTreeSet<_> =
            ids.iter().map(|&id| project.declaration(id).unique_id.clone()).collect();
        let surroundings =
            Surroundings { selected: Some(selected.into()), ..Surroundings::default() };
        let offline = |id| {
            let mut compiled = analysis::compile(project, id, &surroundings);
            let call = compiled.is_incremental.filter(|_| analysis.assumes_incremental(id));
            let reason = "`is_incremental()` needs the warehouse".to_owned();
            let unknown = call.map(|span| crate::template::Unknown { span, reason });
            compiled.unknown = compiled.unknown.or(unknown);
            Compilation::from(compiled)
        };
        let mut outcomes: Vec<_> = project.in_parallel(ids.to_vec()).map(offline).collect();
        let defers = project.options().invocation.state.defer;
        let asks = |it: &Compilation| defers || matches!(it, Compilation::Skipped(_));
        if !introspect || !outcomes.iter().any(asks) {
            return Ok(outcomes);
        }

        let session = self.read_only(analysis)?;
        session.selected.get_or_init(|| surroundings.selected.unwrap_or_default());
        let is_renamed = !Arc::ptr_eq(session.analysis.project(), project);
        let pending = ids.iter().zip(&mut outcomes).filter(|(_, it)| is_renamed || asks(it));
        let queue = parking_lot::Mutex::new(pending);
        let next = || queue.lock().next();
        let work = || {
            while let Some((&id, outcome)) = next() {
                let compiled = Live::new(&session, id, None).compile_own();
                *outcome = compiled.map_or_else(Compilation::Failed, Compilation::from);
            }
        };
        std::thread::scope(|scope| {
            for _ in 0..project.target().threads {
                let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
                thread.spawn_scoped(scope, work).expect("a thread can be started");
            }
        });
        if self.cancel.is_cancelled() { Err(Refusal::Cancelled) } else { Ok(outcomes) }
    }

    /// Compiles a query that belongs to no node.
    pub fn compile_inline(
        &self,
        analysis: &Analysis,
        text: &str,
        introspect: bool,
    ) -> Result<Compilation, Refusal> {
        let none = Surroundings { selected: Some(Arc::default()), ..Surroundings::default() };
        let offline = Compilation::from(analysis::compile_inline(analysis.project(), &none, text));
        let defers = analysis.project().options().invocation.state.defer;
        if !introspect || !(defers || matches!(offline, Compilation::Skipped(_))) {
            return Ok(offline);
        }
        let session = self.read_only(analysis)?;
        let surroundings = templates::surroundings(Sender::new(&session, "inline".into()));
        let compiled = analysis::compile_inline(session.analysis.project(), &surroundings, text);
        Ok(node::runnable(compiled).map_or_else(Compilation::Failed, Compilation::from))
    }
}

impl From<Compiled> for Compilation {
    fn from(compiled: Compiled) -> Compilation {
        match compiled.unknown {
            _ if !compiled.errors.is_empty() => Compilation::Failed(compiled.errors),
            Some(unknown) => Compilation::Skipped(node::unknown_error(unknown)),
            None => Compilation::Sql(compiled.sql.to_string()),
        }
    }
}
