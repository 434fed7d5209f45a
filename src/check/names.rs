//! Two nodes must not share a name, nor a table.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::base::{Code, Diagnostic};
use crate::project::{NodeId, Project};

pub(super) fn clashes(
    project: &Arc<Project>,
    ids: impl Iterator<Item = NodeId>,
) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    let (mut by_name, mut by_table) = (FxHashMap::default(), FxHashMap::default());
    for id in ids {
        let (declaration, node) = (project.declaration(id), project.node(id));
        // Models, seeds and snapshots share their names, so their ids count without the kind.
        let kind = if declaration.kind.is_refable() { declaration.kind.as_str() } else { "" };
        let name = &declaration.unique_id[kind.len()..];
        let first = *by_name.entry(name).or_insert(id);
        if first != id {
            let finding = Diagnostic::new(
                Code::DuplicateName,
                declaration.span,
                format!("the project has two nodes named `{}`", declaration.name),
            );
            findings.push(
                finding
                    .related(project.declaration(first).span, "the other one")
                    .help("rename one, or disable it"),
            );
            continue;
        }
        let is_named_for_certain = node.unknown.is_none() && node.errors.is_empty();
        if !declaration.kind.is_refable() || node.is_ephemeral() || !is_named_for_certain {
            continue;
        }
        let first = *by_table.entry(&node.relation.parts).or_insert(id);
        if first != id {
            let other = project.declaration(first);
            let message = format!(
                "`{}` and `{}` would both write {}",
                declaration.name,
                other.name,
                node.table()
            );
            let span = node.config.get("alias").map_or(declaration.span, |alias| alias.span);
            let finding = Diagnostic::new(Code::DuplicateRelation, span, message)
                .related(other.span, "the other one");
            findings.push(finding.help("give one of them another `alias` or `schema`"));
        }
    }
    findings
}

/// `ids`, and the enabled nodes whose name is the name or the table of one of them.
pub(super) fn with_namesakes(
    project: &Arc<Project>,
    ids: impl Iterator<Item = NodeId>,
) -> impl Iterator<Item = NodeId> {
    let names = |id| {
        [Some(project.declaration(id).name.clone()), project.node(id).relation.parts[2].clone()]
    };
    let names: FxHashSet<Arc<str>> = ids.flat_map(names).flatten().collect();
    let mut found: Vec<NodeId> = names.iter().flat_map(|it| project.named(it)).copied().collect();
    found.sort();
    found.into_iter().filter(|&id| project.node(id).is_enabled())
}
