//! Keeps the client's findings up to date, on two threads.
//!
//! One checks an edited file at once, at a cost that does not grow with the project. The other
//! waits for a pause, checks whatever went stale a few nodes at a time, and then publishes exactly
//! what `check` would print.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use tower_lsp_server::ls_types::Uri;

use super::snapshot::Snapshot;
use super::{Server, extensions};
use crate::base::{Diagnostic, FileId};
use crate::check;
use crate::project::NodeId;

/// How many nodes are checked before the next look at whether anything has changed.
const STEP: usize = 64;
/// How long after an edit the background work resumes.
const PAUSE: Duration = Duration::from_millis(100);

/// Where the findings in a file came from last time, and so may again.
#[derive(Default)]
pub(super) struct Suspects {
    /// Unique ids, which outlast a `NodeId`.
    nodes: FxHashSet<Arc<str>>,
    outside_nodes: bool,
}

pub(super) fn start(server: &Server) {
    server.spawn("check-edited", |server| {
        loop {
            server.check_urgent_file();
        }
    });
    server.spawn("check-project", |server| {
        loop {
            server.advance();
        }
    });
}

/// The findings in `file`. A node that is new to having one there may be missed, in a large project.
pub(super) fn findings_in(snapshot: &Snapshot, file: FileId) -> Vec<Diagnostic> {
    let (analysis, project) = (&*snapshot.analysis, snapshot.project());
    let mut findings = match project.fatal() {
        Some(fatal) => vec![fatal.clone()],
        None => {
            let (is_small, suspects) = (project.ids().len() <= STEP, snapshot.suspects.get(&file));
            let is_node = snapshot.node(Some(file), None).is_ok();
            let mut ids = project.nodes_in(file).to_vec();
            if !is_node && (is_small || suspects.is_some()) {
                let is_suspect = |&id: &NodeId| {
                    let name = &project.declaration(id).unique_id;
                    is_small || suspects.is_some_and(|it| it.nodes.contains(name))
                };
                ids.extend(project.ids().filter(is_suspect).take(STEP));
            }
            let mut findings =
                ids.into_iter().unique().flat_map(|id| check::node(analysis, id)).collect_vec();
            if is_small || suspects.is_some_and(|it| it.outside_nodes) {
                findings.extend(check::outside_nodes(analysis));
            } else if !is_node {
                findings.extend(project.problems());
            }
            findings
        }
    };
    findings.extend(of_runs(snapshot));
    findings.retain(|finding| snapshot.place(finding).file == file);
    check::sorted(analysis, findings)
}

fn of_runs(snapshot: &Snapshot) -> impl Iterator<Item = Diagnostic> {
    snapshot.failures.values().flat_map(|failure| failure.findings.iter().cloned())
}

enum Step {
    ListNodes,
    Check(Vec<NodeId>),
    Publish(FxHashMap<NodeId, Vec<Diagnostic>>),
}

impl Server {
    fn check_urgent_file(&self) {
        let (snapshot, file) = {
            let mut workspace = self.workspace.lock();
            loop {
                let due = workspace.projects.iter().filter(|project| !project.urgent.is_empty());
                match due.max_by_key(|project| project.changed_at) {
                    Some(project) => break (project.current.clone(), project.urgent[0]),
                    None => self.changed.0.wait(&mut workspace),
                }
            }
        };
        let diagnostics = self.guarded(|| {
            findings_in(&snapshot, file).iter().map(|it| snapshot.diagnostic(it)).collect()
        });
        self.write(|workspace| {
            let Some(index) = workspace.if_current(&snapshot) else { return };
            if let (true, Some(uri)) =
                (workspace.projects[index].urgent.shift_remove(&file), snapshot.uri(file))
            {
                workspace.show(index, uri, diagnostics);
            }
        });
    }

    fn advance(&self) {
        let (snapshot, step) = self.next_step();
        let project = snapshot.project();
        match step {
            Step::ListNodes => {
                let ids =
                    self.guarded(|| project.ids().filter(|_| project.fatal().is_none()).collect());
                let mut workspace = self.workspace.lock();
                let Some(index) = workspace.if_current(&snapshot) else { return };
                let project = &mut workspace.projects[index];
                (project.unchecked, project.current.is_unread) = (Some(ids), false);
                drop(workspace);
                // All went stale, perhaps through a file or a setting that is not on the screen.
                if !snapshot.open.is_empty() {
                    self.refresh_decorations();
                }
            }
            Step::Check(ids) => {
                let check = |id| {
                    self.guarded(|| {
                        snapshot.analysis.watch(id);
                        check::node(&snapshot.analysis, id)
                    })
                };
                let found: Vec<_> =
                    self.guarded(|| project.in_parallel(ids.clone()).map(check).collect());
                let mut workspace = self.workspace.lock();
                let Some(index) = workspace.if_current(&snapshot) else { return };
                let project = &mut workspace.projects[index];
                for id in &ids {
                    project.unchecked.as_mut().map(|unchecked| unchecked.remove(id));
                    project.findings.remove(id);
                }
                project.findings.extend(ids.into_iter().zip(found).filter(|it| !it.1.is_empty()));
            }
            Step::Publish(of_nodes) => self.publish_all(&snapshot, of_nodes),
        }
    }

    fn next_step(&self) -> (Snapshot, Step) {
        let mut workspace = self.workspace.lock();
        loop {
            let is_typing = workspace.projects.iter().any(|project| !project.urgent.is_empty());
            let due = workspace.projects.iter().filter(|it| it.totals.is_none() && !is_typing);
            let Some(project) = due.max_by_key(|it| (!it.current.open.is_empty(), it.changed_at))
            else {
                self.changed.0.wait(&mut workspace);
                continue;
            };
            if project.changed_at.elapsed() < PAUSE && project.changed_at > workspace.awaited_at {
                let resumes_at = project.changed_at + PAUSE;
                self.changed.0.wait_until(&mut workspace, resumes_at);
                continue;
            }
            let step = match &project.unchecked {
                None => Step::ListNodes,
                Some(ids) if ids.is_empty() => Step::Publish(project.findings.clone()),
                Some(ids) => Step::Check(ids.iter().copied().take(STEP).collect()),
            };
            return (project.current.clone(), step);
        }
    }

    fn publish_all(&self, snapshot: &Snapshot, of_nodes: FxHashMap<NodeId, Vec<Diagnostic>>) {
        let outside = self.guarded(|| check::outside_nodes(&snapshot.analysis));
        let mut suspects: FxHashMap<FileId, Suspects> = FxHashMap::default();
        for finding in &outside {
            suspects.entry(snapshot.place(finding).file).or_default().outside_nodes = true;
        }
        for (&id, findings) in &of_nodes {
            let name = &snapshot.project().declaration(id).unique_id;
            for finding in findings {
                suspects.entry(finding.span.file).or_default().nodes.insert(name.clone());
            }
        }
        let all = of_nodes.into_values().flatten().chain(outside).chain(of_runs(snapshot));
        let all = check::sorted(&snapshot.analysis, all.collect());
        let errors = all.iter().filter(|finding| finding.is_error()).count();
        let totals = [errors, all.len() - errors];
        let by_file = all.iter().map(|it| (snapshot.place(it).file, snapshot.diagnostic(it)));
        let by_uri: FxHashMap<Uri, _> = (by_file.into_group_map().into_iter())
            .filter_map(|(file, diagnostics)| Some((snapshot.uri(file)?, diagnostics)))
            .collect();
        self.write(|workspace| {
            let Some(index) = workspace.if_current(snapshot) else { return };
            let project = &mut workspace.projects[index];
            (project.current.suspects, project.totals) = (Arc::new(suspects), Some(totals));
            let mended = project.shown.keys().filter(|uri| !by_uri.contains_key(uri));
            let mended = mended.map(|uri| (uri.clone(), Vec::new())).collect_vec();
            for (uri, diagnostics) in mended.into_iter().chain(by_uri) {
                workspace.show(index, uri, diagnostics);
            }
            let target = snapshot.project().target();
            if let (Err(problem), false) = (&target.output, target.has_profile || snapshot.local)
                && !snapshot.open.is_empty()
                && snapshot.project().fatal().is_none()
            {
                workspace.warn_once(format!(
                    "dbt-fanout cannot reach BigQuery: {}. Add it, or set `profilesDir`. \
                     Editing, previews and local runs work without it.",
                    problem.message
                ));
            }
            if snapshot.client.is_plugin {
                self.outbox.send("dbt-fanout/checked", extensions::checked(snapshot, totals));
            }
        });
    }
}
