//! Builds nodes in graph order, each on a thread of its own, `threads` at a time.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::time::Instant;

use super::journal::Journal;
use super::node::{self, Globals};
use super::order::Queue;
use super::{Event, NodeReport, Refusal, Report, STACK_BYTES, Session, Status, results};
use crate::base::{Code, Diagnostic};
use crate::project::{NodeId, RunHook};
use crate::template::LogLevel;

/// `ids` are in order, and have no cycle among their ancestors.
pub(super) fn run(
    session: &Arc<Session>,
    journal: Option<&Journal>,
    ids: &[NodeId],
) -> Result<Report, Refusal> {
    let (project, started) = (session.analysis.project(), Instant::now());
    let (target, local) = (&project.target().name, session.engine.local);
    session.selected.get_or_init(|| match journal {
        Some(journal) => Arc::new(journal.header().nodes.iter().cloned().collect()),
        None => Arc::new(ids.iter().map(|&id| project.declaration(id).unique_id.clone()).collect()),
    });
    session.emit(Event::RunStarted { nodes: ids.len(), target, local });
    session.prepare_gateway();
    let mut schedule = Schedule { session, nodes: Vec::with_capacity(ids.len()) };
    let may_go_on = schedule.hooks(RunHook::Start, Globals::new())
        || project.flag("skip_nodes_if_on_run_start_fails") == Some(false);
    schedule.graph(journal, ids, may_go_on)?;
    if !project.run_hooks(RunHook::End).is_empty() {
        schedule.hooks(RunHook::End, results::globals(project, &schedule.nodes));
    }
    let was_cancelled = session.engine.cancel.is_cancelled();
    let report = Report {
        nodes: schedule.nodes,
        elapsed: started.elapsed(),
        was_cancelled,
        can_be_retried: journal.is_some(),
    };
    if let Some(Err(error)) = (!session.request.dry_run).then(|| results::write(session, &report)) {
        session.log("", LogLevel::Warning, &format!("cannot write the results: {error:#}"));
    }
    Ok(report)
}

struct Schedule<'a> {
    session: &'a Arc<Session>,
    nodes: Vec<NodeReport>,
}

impl Schedule<'_> {
    /// Says whether all succeeded. They stop at the first that does not.
    fn hooks(&mut self, which: RunHook, globals: Globals) -> bool {
        let session = self.session;
        let hooks = session.analysis.project().run_hooks(which).into_iter();
        hooks
            .filter(|_| !session.request.dry_run && !session.stop.is_cancelled())
            .all(|id| self.finish(build(session, None, id, globals.clone())))
    }

    fn graph(
        &mut self,
        journal: Option<&Journal>,
        ids: &[NodeId],
        may_go_on: bool,
    ) -> Result<(), Refusal> {
        let (session, project) = (self.session, self.session.analysis.project());
        let mut queue = Queue::new(project, ids);
        std::thread::scope(|scope| {
            let (sender, ended) = mpsc::channel();
            let mut running = 0;
            loop {
                while let Some((id, is_blocked)) =
                    (running < project.target().threads).then(|| queue.next()).flatten()
                {
                    if ids.binary_search(&id).is_err() {
                        queue.release(id, !is_blocked);
                    } else if is_blocked || !may_go_on || session.stop.is_cancelled() {
                        queue.release(
                            id,
                            self.finish(NodeReport::new(project, id, Status::Skipped)),
                        );
                    } else {
                        let sender = sender.clone();
                        let work = move || {
                            sender.send(build(session, journal, id, Globals::new())).is_ok()
                        };
                        std::thread::Builder::new()
                            .stack_size(STACK_BYTES)
                            .spawn_scoped(scope, work)
                            .map_err(Refusal::usage)?;
                        running += 1;
                    }
                }
                let Some(report) = (running > 0).then(|| ended.recv().ok()).flatten() else {
                    return Ok(());
                };
                running -= 1;
                queue.release(report.id, self.finish(report));
            }
        })
    }

    /// Says whether the node has succeeded.
    fn finish(&mut self, report: NodeReport) -> bool {
        let status = report.status;
        self.session.emit(Event::NodeFinished(&report));
        if status == Status::Error && self.session.request.fail_fast {
            self.session.stop.cancel();
        }
        self.nodes.push(report);
        status == Status::Success
    }
}

/// A panic fails its node, and lets the others finish.
fn build(
    session: &Arc<Session>,
    journal: Option<&Journal>,
    id: NodeId,
    globals: Globals,
) -> NodeReport {
    catch_unwind(AssertUnwindSafe(|| node::build(session, journal, id, globals))).unwrap_or_else(
        |_| {
            let project = session.analysis.project();
            let error = Diagnostic::new(
                Code::RunFailed,
                project.declaration(id).span,
                "dbt-fanout itself failed while it built this node",
            );
            NodeReport { errors: vec![error], ..NodeReport::new(project, id, Status::Error) }
        },
    )
}
