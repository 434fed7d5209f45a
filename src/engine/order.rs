//! Which node may start when: after its parents, after its unit tests, and after the tests of what
//! it reads.

use std::collections::VecDeque;
use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::project::{Graph, NodeId, NodeKind, Project};

#[derive(Default)]
pub(super) struct Queue {
    ready: VecDeque<NodeId>,
    /// How many nodes each one still waits for.
    waiting: FxHashMap<NodeId, usize>,
    followers: FxHashMap<NodeId, Vec<NodeId>>,
    /// After a node that did not succeed.
    blocked: FxHashSet<NodeId>,
}

impl Queue {
    /// Nodes that are not selected still order those that are, so they pass through the queue too.
    pub(super) fn new(project: &Arc<Project>, ids: &[NodeId]) -> Queue {
        let graph = Graph::upstream_of(project, ids.to_vec());
        let mut queue = Queue::default();
        for id in graph.ids() {
            let parents = graph.parents(id);
            match project.kind(id) {
                NodeKind::UnitTest => {
                    // It runs before its model, and needs only the tables that the model reads.
                    let model = project.unit_test(id).map(|test| test.model).into_iter();
                    for model in model {
                        graph.parents(model).iter().for_each(|&parent| queue.order(parent, id));
                        queue.order(id, model);
                    }
                }
                kind => {
                    parents.iter().for_each(|&parent| queue.order(parent, id));
                    let guarded = if kind == NodeKind::Test {
                        readers_of_all(&graph, parents)
                    } else {
                        Vec::new()
                    };
                    guarded
                        .into_iter()
                        .filter(|&it| !project.kind(it).is_test())
                        .for_each(|reader| queue.order(id, reader));
                }
            }
        }
        queue.ready = graph.ids().filter(|id| !queue.waiting.contains_key(id)).collect();
        queue
    }

    fn order(&mut self, first: NodeId, then: NodeId) {
        self.followers.entry(first).or_default().push(then);
        *self.waiting.entry(then).or_default() += 1;
    }

    /// A node whose turn it is, and whether one before it has failed.
    pub(super) fn next(&mut self) -> Option<(NodeId, bool)> {
        self.ready.pop_front().map(|id| (id, self.blocked.contains(&id)))
    }

    pub(super) fn release(&mut self, id: NodeId, has_succeeded: bool) {
        for follower in self.followers.remove(&id).unwrap_or_default() {
            if !has_succeeded {
                self.blocked.insert(follower);
            }
            let waiting = self.waiting.entry(follower).or_default();
            *waiting -= 1;
            if *waiting == 0 {
                self.ready.push_back(follower);
            }
        }
    }
}

/// As in dbt, a test holds back only what is downstream of every node that it reads.
fn readers_of_all(graph: &Graph, tested: &[NodeId]) -> Vec<NodeId> {
    if let [only] = tested {
        return graph.children(*only).to_vec();
    }
    let below =
        |&id: &NodeId| graph.reach(graph.children(id).iter().copied(), Graph::children, usize::MAX);
    tested
        .iter()
        .map(below)
        .reduce(|a, b| &a & &b)
        .unwrap_or_default()
        .into_iter()
        .sorted()
        .collect()
}
