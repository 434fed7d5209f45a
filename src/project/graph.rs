//! Which nodes read which.

use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{NodeId, Project};
use crate::base::{Code, Diagnostic};

/// Some nodes and everything upstream of them.
pub struct Graph {
    parents: FxHashMap<NodeId, Vec<NodeId>>,
    children: FxHashMap<NodeId, Vec<NodeId>>,
}

impl Graph {
    /// Of every enabled node. This parses the whole project.
    pub fn whole(project: &Arc<Project>) -> Graph {
        let ids = project.in_parallel(project.ids().collect());
        Graph::upstream_of(project, ids.filter(|&id| project.is_enabled(id)).collect())
    }

    /// Parses `ids` and their ancestors, and no other node.
    pub fn upstream_of(project: &Arc<Project>, ids: Vec<NodeId>) -> Graph {
        let mut parents = FxHashMap::default();
        let mut frontier = ids;
        while !frontier.is_empty() {
            let found: Vec<_> = match frontier[..] {
                [id] => vec![(id, project.parents(id))],
                _ => project.in_parallel(frontier).map(|id| (id, project.parents(id))).collect(),
            };
            frontier = found.iter().flat_map(|(_, parents)| parents).copied().unique().collect();
            parents.extend(found);
            frontier.retain(|id| !parents.contains_key(id));
        }
        let mut children: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (&child, parents) in parents.iter().sorted() {
            parents.iter().for_each(|&parent| children.entry(parent).or_default().push(child));
        }
        Graph { parents, children }
    }

    /// `id` and its ancestors, the nearest first, found on this thread alone.
    pub(super) fn ancestry(project: &Arc<Project>, id: NodeId) -> Vec<NodeId> {
        let (mut found, mut next) = (indexmap::IndexSet::from([id]), 0);
        while let Some(&id) = found.get_index(next) {
            found.extend(project.parents(id));
            next += 1;
        }
        found.into_iter().collect()
    }

    pub fn ids(&self) -> impl Iterator<Item = NodeId> {
        self.parents.keys().copied().sorted()
    }

    pub fn parents(&self, id: NodeId) -> &[NodeId] {
        self.parents.get(&id).map_or(&[], Vec::as_slice)
    }

    pub fn children(&self, id: NodeId) -> &[NodeId] {
        self.children.get(&id).map_or(&[], Vec::as_slice)
    }

    /// `start`, and what is at most `depth` steps from it along `next`.
    pub fn reach<'a>(
        &'a self,
        start: impl IntoIterator<Item = NodeId>,
        next: fn(&'a Graph, NodeId) -> &'a [NodeId],
        depth: usize,
    ) -> FxHashSet<NodeId> {
        let mut reached: FxHashSet<NodeId> = start.into_iter().collect();
        let mut frontier: Vec<NodeId> = reached.iter().copied().collect();
        for _ in 0..depth {
            let neighbours = frontier.iter().flat_map(|&id| next(self, id)).copied();
            frontier = neighbours.filter(|&id| reached.insert(id)).collect();
            if frontier.is_empty() {
                break;
            }
        }
        reached
    }

    /// A finding on each `ref` of each cycle.
    pub fn cycles(&self, project: &Arc<Project>) -> Vec<Diagnostic> {
        let mut findings = Vec::new();
        let mut done = FxHashSet::default();
        for start in self.ids() {
            // The path from `start`, with how many parents of each node have been followed.
            let mut path = indexmap::IndexMap::from([(start, 0)]);
            while let Some((&id, followed)) = path.last_mut() {
                let parent = self.parents(id).get(*followed).filter(|_| !done.contains(&id));
                *followed += 1;
                match parent.map(|parent| (parent, path.get_index_of(parent))) {
                    Some((&parent, None)) => _ = path.insert(parent, 0),
                    Some((_, Some(first))) => {
                        let cycle: Vec<NodeId> = path.keys().skip(first).copied().collect();
                        findings.extend(cycle_findings(project, &cycle));
                    }
                    None => {
                        done.insert(id);
                        path.pop();
                    }
                }
            }
        }
        findings
    }
}

fn cycle_findings(project: &Arc<Project>, cycle: &[NodeId]) -> Vec<Diagnostic> {
    const SHOWN: usize = 8;
    let finding = |(index, &id): (usize, &NodeId)| {
        let declaration = project.declaration(id);
        let around = cycle.iter().cycle().skip(index).take(cycle.len() + 1);
        let mut names = around.clone().take(SHOWN).map(|&id| &*project.declaration(id).name);
        let rest = if cycle.len() >= SHOWN { " → …" } else { "" };
        let message =
            format!("`{}` depends on itself: {}{rest}", declaration.name, names.join(" → "));
        let parent = cycle[(index + 1) % cycle.len()];
        let mut references = project.node(id).references.iter();
        let reference =
            references.find(|(it, at)| project.lookup(&declaration.package, it, *at) == Ok(parent));
        Diagnostic::new(
            Code::DependencyCycle,
            reference.map_or(declaration.span, |it| it.1),
            message,
        )
        .help("remove one of these references; a model reads its own table as `{{ this }}`")
    };
    cycle.iter().enumerate().map(finding).collect()
}
