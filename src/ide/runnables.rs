//! What can be run from a file, and where its lenses go.

use super::document::{Document, Language, text_at};
use super::parameters::execute_ext;
use crate::analysis::Analysis;
use crate::base::{FileId, Span, TextRange, Value, counted};
use crate::config::{
    self, EXECUTE_EXT_KEYS, FanOut, NodeConfig, OverwriteMode, Partitioned, PoolSize, SetSource,
};
use crate::project::{NodeId, NodeKind};

/// More lenses than this would bury the file.
const MAX_SET_LENSES: usize = 200;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Runnable {
    pub node: NodeId,
    /// The `config()` call, the node's name in YAML, or else the start of the file.
    pub range: TextRange,
    /// Such as `12 sets · 4 workers · merge on id`.
    pub summary: String,
    /// The sets that are written out in this file, each at a place of its own.
    pub sets: Vec<RunnableSet>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RunnableSet {
    /// Its place among the sets as they were given, from 0.
    pub index: usize,
    pub range: TextRange,
    /// Such as `store=1, region='us'`.
    pub label: String,
}

pub fn runnables(analysis: &Analysis, file: FileId) -> Vec<Runnable> {
    let Some(document) = Document::open(analysis, file) else { return Vec::new() };
    let project = analysis.project();
    let runnable = |&node: &NodeId| {
        let declaration = project.declaration(node);
        let range = if document.language == Language::Properties {
            // Every model has its lens in its own file. Here it is for the sets.
            declaration.properties.get("config")?.get("execute_ext")?;
            declaration.properties.get("name")?.span.range
        } else {
            let mut calls = document.config_calls().map(|call| document.tree[call].range);
            let call = calls.find(|call| document.node_at(call.start()) == Some(node));
            call.and_then(|it| document.tree.tag_at(it.start()))
                .map_or(declaration.span.range, |it| it.range)
        };
        let is_built = declaration.kind.is_refable() || declaration.kind == NodeKind::Test;
        (is_built && !declaration.is_upstream() && project.node(node).is_enabled()).then(|| {
            Runnable {
                node,
                range,
                summary: summary(analysis, node),
                sets: written_sets(analysis, node, file),
            }
        })
    };
    project.nodes_in(file).iter().filter_map(runnable).collect()
}

/// Where the set numbered `index` is written, or else where the sets come from.
pub fn set_span(analysis: &Analysis, id: NodeId, index: usize) -> Option<Span> {
    let execute_ext = execute_ext(analysis, id)?;
    let set = execute_ext.get("variable_set_values").and_then(|sets| sets.items().get(index));
    let source = EXECUTE_EXT_KEYS.iter().find_map(|key| Some(execute_ext.entry(key)?.0));
    let mut places = set.into_iter().chain(source).map(|it| it.span);
    places.find(|&span| text_at(analysis.project(), span).is_some())
}

pub(super) fn summary(analysis: &Analysis, id: NodeId) -> String {
    let (node, parsed) = (analysis.project().node(id), analysis.config(id));
    if !node.errors.is_empty() || parsed.findings.iter().any(|finding| finding.is_error()) {
        return "invalid config".to_owned();
    }
    let Some(config) = &parsed.config else {
        return node.config.materialized().unwrap_or("unknown config").to_owned();
    };
    let written = config.summary();
    let Some(fan_out) = config.fan_out() else { return written.replacen(", ", " · ", 1) };
    let strategy = written.split_once(", ").map_or(&*written, |(_, strategy)| strategy);
    let count = set_count(config, fan_out);
    let sets = match (count, &fan_out.source) {
        (Some(count), _) => counted(count, "set"),
        (_, SetSource::Relation(_)) => "sets from a relation".to_owned(),
        _ => "sets from a query".to_owned(),
    };
    let threads = analysis.project().target().threads;
    let workers = match config.overwrite().map(|it| it.mode) {
        Some(OverwriteMode::Consistency) => counted(1, "worker"),
        _ if count.is_none() && fan_out.pool == PoolSize::OnePerSet => {
            "a worker for each".to_owned()
        }
        _ => counted(fan_out.pool.workers(threads, count.unwrap_or(usize::MAX)), "worker"),
    };
    format!("{sets} · {workers} · {strategy}")
}

/// Without those that an overwrite skips.
fn set_count(config: &NodeConfig, fan_out: &FanOut) -> Option<usize> {
    let SetSource::Values(sets) = &fan_out.source else { return None };
    Some(config.overwrite().map_or(sets.len(), |overwrite| {
        let meanings = config::bucket_sets(sets.iter(), overwrite.partition.granularity);
        meanings.filter(|it| matches!(it, Partitioned::Replaces(_))).count()
    }))
}

fn written_sets(analysis: &Analysis, id: NodeId, file: FileId) -> Vec<RunnableSet> {
    let fan_out = analysis.config(id).config.as_ref().and_then(NodeConfig::fan_out);
    let Some(SetSource::Values(sets)) = fan_out.map(|it| &it.source) else { return Vec::new() };
    let written = execute_ext(analysis, id).and_then(|it| it.get("variable_set_values"));
    let written = written.map_or(&[][..], Value::items);
    // Sets that Jinja computes share the place of their expression.
    if written.windows(2).any(|pair| pair[0].span == pair[1].span) {
        return Vec::new();
    }
    let sets = sets.iter().zip(written).enumerate().filter(|(_, (_, it))| it.span.file == file);
    sets.take(MAX_SET_LENSES)
        .map(|(index, (set, written))| RunnableSet {
            index,
            range: written.span.range,
            label: set.to_string(),
        })
        .collect()
}
