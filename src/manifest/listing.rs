//! The lines that `ls` prints.

use std::sync::Arc;

use rayon::prelude::*;
use serde_json::Value as Json;

use crate::project::{Declaration, NodeId, NodeKind, Project};

const DEFAULT_KEYS: &str = "name resource_type package_name original_file_path unique_id alias \
    source_name config tags depends_on";

pub enum Listing<'a> {
    /// What selects the node and no other.
    Selector,
    Name,
    Path,
    /// These keys of its record, which may have dots, or else the usual ones.
    Json(&'a [String]),
}

/// A line for each node, in the order of their unique ids.
pub fn listed(project: &Arc<Project>, mut ids: Vec<NodeId>, listing: &Listing<'_>) -> Vec<String> {
    ids.sort_by_key(|&id| &project.declaration(id).unique_id);
    let line = |id| {
        let node = project.declaration(id);
        match listing {
            Listing::Selector => selector(node),
            Listing::Name => name(node),
            Listing::Path => project.path_in(&node.package, node.span.file),
            Listing::Json(keys) => json(project, id, keys),
        }
    };
    project.in_parallel(ids).map(line).collect()
}

fn name(node: &Declaration) -> String {
    match (node.source_name(), &node.version) {
        (Some(source), _) => format!("{source}.{}", node.name),
        (_, Some(version)) if node.kind == NodeKind::Model => {
            format!("{}.v{}", node.name, version.own)
        }
        _ => node.name.to_string(),
    }
}

fn selector(node: &Declaration) -> String {
    if node.kind.has_code() || node.kind.is_refable() {
        return node.fqn.join(".");
    }
    let version = node.version.as_ref().map(|it| format!("_v{}", it.own)).unwrap_or_default();
    format!("{}:{}.{}{version}", node.kind.as_str(), node.package.name, name(node))
}

fn json(project: &Arc<Project>, id: NodeId, keys: &[String]) -> String {
    let record = serde_json::to_value(project.record(id, None)).unwrap_or_default();
    let default = DEFAULT_KEYS.split(' ').filter(|_| keys.is_empty());
    let keys = keys.iter().flat_map(|it| it.split_whitespace()).chain(default);
    let entry = |key: &str| {
        let value = key.split('.').try_fold(&record, |it, part| it.get(part))?;
        (!value.is_null() || !key.contains('.')).then(|| (key.to_owned(), value.clone()))
    };
    Json::Object(keys.filter_map(entry).collect()).to_string()
}
