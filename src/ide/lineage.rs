//! Which nodes read which.

use itertools::Itertools;
use rayon::prelude::*;

use super::FilePosition;
use super::document::Document;
use super::names::Referent;
use crate::analysis::Analysis;
use crate::base::{Reference, Span};
use crate::project::{Graph, NodeId, NodeKind};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Link {
    pub node: NodeId,
    /// The calls, which are in the file of whichever node reads the other.
    pub at: Vec<Span>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Lineage {
    pub nodes: Vec<NodeId>,
    /// From what is read to its reader.
    pub edges: Vec<(NodeId, NodeId)>,
}

/// The node that the name at the cursor means, or else the file's own.
pub fn node_at(analysis: &Analysis, position: FilePosition) -> Option<NodeId> {
    let (document, offset) = Document::at(analysis, position)?;
    match document.subject_at(offset).map(|name| name.referent) {
        Some(Referent::Node(id)) => Some(id),
        _ => document.node_at(offset),
    }
}

pub fn upstream(analysis: &Analysis, id: NodeId) -> Vec<Link> {
    let parents = analysis.project().parents(id).into_iter();
    parents.map(|node| Link { node, at: calls(analysis, id, node) }).collect()
}

pub fn downstream(analysis: &Analysis, id: NodeId) -> Vec<Link> {
    let project = analysis.project();
    let is_table = project.kind(id).is_refable() || project.kind(id) == NodeKind::Source;
    let reads_it = |&reader: &NodeId| {
        let node = project.node(reader);
        let is_named = |(it, _): &(Reference, Span)| {
            let (Reference::Ref { name, .. } | Reference::Source { table: name, .. }) = it;
            *name == project.declaration(id).name
        };
        // Resolving every reference of a large project would take far longer.
        let may_read = !is_table || node.references.iter().any(is_named);
        may_read && node.is_enabled() && project.parents(reader).contains(&id)
    };
    let readers = project.in_parallel(project.ids().collect()).filter(reads_it);
    readers.map(|node| Link { node, at: calls(analysis, node, id) }).collect()
}

/// What is within `depth` steps upstream or downstream of `around`, or else the whole graph.
pub fn lineage(analysis: &Analysis, around: Option<NodeId>, depth: usize) -> Lineage {
    let graph = Graph::whole(analysis.project());
    let nodes = match around {
        Some(id) => {
            let [up, down] =
                [Graph::parents, Graph::children].map(|next| graph.reach([id], next, depth));
            up.union(&down).copied().sorted().collect_vec()
        }
        None => graph.ids().collect(),
    };
    let edges =
        nodes.iter().flat_map(|&id| graph.parents(id).iter().map(move |&parent| (parent, id)));
    let edges = edges.filter(|(parent, _)| nodes.binary_search(parent).is_ok()).collect();
    Lineage { nodes, edges }
}

fn calls(analysis: &Analysis, reader: NodeId, read: NodeId) -> Vec<Span> {
    let (project, declaration) = (analysis.project(), analysis.project().declaration(reader));
    let references = project.node(reader).references.iter();
    let references =
        references.filter(|(it, at)| project.lookup(&declaration.package, it, *at) == Ok(read));
    // A `ref` in a macro or in a YAML file has no place in the reader's file.
    let place = |at: Span| if at.file == declaration.span.file { at } else { declaration.span };
    references.map(|(_, at)| place(*at)).unique().collect()
}
