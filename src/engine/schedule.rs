//! Builds nodes in graph order, each on a thread of its own, `threads` at a time.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::time::Instant;

use rustc_hash::{FxHashMap, FxHashSet};

use super::journal::Journal;
use super::{Event, NodeReport, Refusal, Report, STACK_BYTES, Session, Status, node, results};
use crate::base::{Code, Diagnostic};
use crate::project::{Graph, NodeId};
use crate::template::LogLevel;

/// `ids` are in order, and have no cycle among their ancestors.
pub(super) fn run(
    session: &Arc<Session>,
    journal: Option<&Journal>,
    ids: &[NodeId],
) -> Result<Report, Refusal> {
    let (project, started) = (session.analysis.project(), Instant::now());
    let target = project.target();
    session.emit(Event::RunStarted {
        nodes: ids.len(),
        target: &target.name,
        local: session.engine.local,
    });

    // Nodes that are not selected still order those that are, so they pass through the queue too.
    let graph = Graph::upstream_of(project, ids.to_vec());
    let mut queue = Queue::new(&graph);
    let mut nodes = Vec::with_capacity(ids.len());
    let mut finish = |report: NodeReport| {
        session.emit(Event::NodeFinished(&report));
        if report.status == Status::Error && session.request.fail_fast {
            session.stop.cancel();
        }
        nodes.push(report);
    };
    std::thread::scope(|scope| {
        let (sender, ended) = mpsc::channel();
        let mut running = 0;
        loop {
            while let Some(id) =
                (running < target.threads).then(|| queue.ready.pop_front()).flatten()
            {
                let is_blocked = queue.blocked.contains(&id);
                if ids.binary_search(&id).is_err() {
                    queue.release(id, !is_blocked);
                } else if is_blocked || session.stop.is_cancelled() {
                    finish(NodeReport::new(project, id, Status::Skipped));
                    queue.release(id, false);
                } else {
                    let sender = sender.clone();
                    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
                    thread
                        .spawn_scoped(scope, move || {
                            sender.send((id, build(session, journal, id))).is_ok()
                        })
                        .map_err(Refusal::usage)?;
                    running += 1;
                }
            }
            let Some((id, report)) = (running > 0).then(|| ended.recv().ok()).flatten() else {
                return Ok(());
            };
            running -= 1;
            queue.release(id, report.status == Status::Success);
            finish(report);
        }
    })?;
    let report = Report {
        nodes,
        elapsed: started.elapsed(),
        was_cancelled: session.engine.cancel.is_cancelled(),
    };
    if let Some(Err(error)) = journal.map(|_| results::write(session, &report)) {
        session.log("", LogLevel::Warning, &format!("cannot write run_results.json: {error:#}"));
    }
    Ok(report)
}

/// A panic fails its node, and lets the others finish.
fn build(session: &Arc<Session>, journal: Option<&Journal>, id: NodeId) -> NodeReport {
    catch_unwind(AssertUnwindSafe(|| node::build(session, journal, id))).unwrap_or_else(|_| {
        let project = session.analysis.project();
        let error = Diagnostic::new(
            Code::RunFailed,
            project.declaration(id).span,
            "dbt-fanout itself failed while it built this node",
        );
        NodeReport { errors: vec![error], ..NodeReport::new(project, id, Status::Error) }
    })
}

struct Queue<'a> {
    graph: &'a Graph,
    ready: VecDeque<NodeId>,
    /// How many parents each node still waits for.
    waiting: FxHashMap<NodeId, usize>,
    /// Downstream of a node that did not succeed.
    blocked: FxHashSet<NodeId>,
}

impl<'a> Queue<'a> {
    fn new(graph: &'a Graph) -> Queue<'a> {
        let waiting = graph.ids().map(|id| (id, graph.parents(id).len())).collect();
        let ready = graph.ids().filter(|&id| graph.parents(id).is_empty()).collect();
        Queue { graph, ready, waiting, blocked: FxHashSet::default() }
    }

    fn release(&mut self, id: NodeId, has_succeeded: bool) {
        for &child in self.graph.children(id) {
            if !has_succeeded {
                self.blocked.insert(child);
            }
            let waiting = self.waiting.entry(child).or_default();
            *waiting -= 1;
            if *waiting == 0 {
                self.ready.push_back(child);
            }
        }
    }
}
