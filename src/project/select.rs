//! `--select` and `--exclude`.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::{Graph, NodeId, NodeKind, Project};

/// Each string holds one selector or several, apart by spaces. No `select` at all means every node.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Selection {
    pub select: Vec<String>,
    pub exclude: Vec<String>,
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.select.is_empty() && self.exclude.is_empty()
    }

    /// The enabled nodes selected, in order.
    pub fn resolve(&self, project: &Arc<Project>) -> Result<Vec<NodeId>, String> {
        let mut selected: Vec<NodeId> = match self.select[..] {
            [] => Graph::whole(project).ids().collect(),
            _ => union(project, &self.select)?.into_iter().collect(),
        };
        let excluded = union(project, &self.exclude)?;
        selected.retain(|id| !excluded.contains(id));
        selected.sort();
        Ok(selected)
    }
}

fn union(project: &Arc<Project>, selectors: &[String]) -> Result<FxHashSet<NodeId>, String> {
    let mut union = FxHashSet::default();
    for selector in selectors.iter().flat_map(|it| it.split_whitespace()) {
        let name = selector.trim_matches('+');
        if name.contains([':', ',', '*', '@', '+']) {
            return Err(format!("`{selector}` is not a name with an optional `+` on either side"));
        }
        let is_wanted =
            |&id: &NodeId| project.kind(id) != NodeKind::Source && project.is_enabled(id);
        let named: Vec<NodeId> = project.named(name).iter().copied().filter(is_wanted).collect();
        if selector.starts_with('+') {
            union.extend(Graph::upstream_of(project, named.clone()).ids());
        }
        if selector.ends_with('+') {
            union.extend(Graph::whole(project).reach(named.clone(), Graph::children, usize::MAX));
        }
        union.extend(named);
    }
    Ok(union)
}
