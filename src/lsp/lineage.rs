//! Which nodes read which: as a call hierarchy, in which a model calls what it reads, and as a graph.

use serde_json::{Value as Json, json};
use tower_lsp_server::jsonrpc::Result;
use tower_lsp_server::ls_types::*;

use super::commands::Choices;
use super::navigation::focus;
use super::snapshot::Snapshot;
use super::structure;
use crate::base::FileId;
use crate::ide::{self, FilePosition, Link};
use crate::project::NodeId;

const DEFAULT_DEPTH: usize = 2;

pub(super) fn prepare(
    snapshot: &Snapshot,
    position: FilePosition,
) -> Option<Vec<CallHierarchyItem>> {
    let id = ide::node_at(&snapshot.analysis, position)?;
    Some(vec![item(snapshot, id, &snapshot.uri(position.file)?)?])
}

/// A file of the project in which the hierarchy began. The item's own may be in a linked package.
pub(super) fn home(item: &CallHierarchyItem) -> Uri {
    let home = item.data.as_ref().and_then(|data| data["home"].as_str()?.parse().ok());
    home.unwrap_or_else(|| item.uri.clone())
}

pub(super) fn readers(
    snapshot: &Snapshot,
    of: &CallHierarchyItem,
) -> Option<Vec<CallHierarchyIncomingCall>> {
    let links = ide::downstream(&snapshot.analysis, node_of(snapshot, of)?);
    let call = |(from, from_ranges)| CallHierarchyIncomingCall { from, from_ranges };
    Some(calls(snapshot, links, &home(of)).map(call).collect())
}

pub(super) fn inputs(
    snapshot: &Snapshot,
    of: &CallHierarchyItem,
) -> Option<Vec<CallHierarchyOutgoingCall>> {
    let links = ide::upstream(&snapshot.analysis, node_of(snapshot, of)?);
    let call = |(to, from_ranges)| CallHierarchyOutgoingCall { to, from_ranges };
    Some(calls(snapshot, links, &home(of)).map(call).collect())
}

pub(super) fn graph(snapshot: &Snapshot, file: Option<FileId>, choices: &Choices) -> Result<Json> {
    let (analysis, project) = (&*snapshot.analysis, snapshot.project());
    let own = snapshot.node(file, choices.node.as_deref());
    let around = if choices.whole == Some(true) { None } else { Some(own.clone()?) };
    let lineage = ide::lineage(analysis, around, choices.depth.unwrap_or(DEFAULT_DEPTH));
    let unique_id = |id: NodeId| &project.declaration(id).unique_id;
    let node = |&id: &NodeId| {
        let target = ide::node_target(analysis, id);
        json!({
            "id": unique_id(id), "name": target.name, "kind": project.kind(id).as_str(),
            "detail": project.node(id).config.materialized(),
            "location": snapshot.location(focus(&target)),
        })
    };
    let edge =
        |&(from, to): &(NodeId, NodeId)| json!({"from": unique_id(from), "to": unique_id(to)});
    Ok(json!({
        "focus": own.ok().map(unique_id),
        "nodes": Json::from_iter(lineage.nodes.iter().map(node)),
        "edges": Json::from_iter(lineage.edges.iter().map(edge)),
    }))
}

fn calls(
    snapshot: &Snapshot,
    links: Vec<Link>,
    home: &Uri,
) -> impl Iterator<Item = (CallHierarchyItem, Vec<Range>)> {
    links.into_iter().filter_map(|link| {
        let ranges = link.at.iter().map(|&span| snapshot.range(span)).collect();
        Some((item(snapshot, link.node, home)?, ranges))
    })
}

fn item(snapshot: &Snapshot, id: NodeId, home: &Uri) -> Option<CallHierarchyItem> {
    let target = ide::node_target(&snapshot.analysis, id);
    Some(CallHierarchyItem {
        kind: structure::kind(target.kind),
        tags: None,
        uri: snapshot.uri(target.span.file)?,
        range: snapshot.range(target.span),
        selection_range: snapshot.range(focus(&target)),
        data: Some(json!({"node": snapshot.project().declaration(id).unique_id, "home": home})),
        name: target.name,
        detail: target.detail,
    })
}

fn node_of(snapshot: &Snapshot, item: &CallHierarchyItem) -> Option<NodeId> {
    let (project, unique_id) = (snapshot.project(), item.data.as_ref()?["node"].as_str()?);
    project.ids().find(|&id| *project.declaration(id).unique_id == *unique_id)
}
