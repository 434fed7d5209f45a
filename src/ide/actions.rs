//! The edits on offer at a place: quick fixes, and refactorings of the file's model.

use itertools::Itertools;
use rayon::prelude::*;

use super::document::{Document, Language};
use super::syntax::{line_end, line_start};
use super::{SourceChange, fixes, properties, to_fan_out};
use crate::analysis::Analysis;
use crate::base::{Diagnostic, Span, TextRange, Value};
use crate::check;
use crate::project::NodeId;

/// A selection may hold thousands of findings, and a menu cannot.
const MAX_FINDINGS: usize = 32;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Action {
    pub title: String,
    pub kind: ActionKind,
    pub change: SourceChange,
    /// What a quick fix mends.
    pub finding: Option<Diagnostic>,
    /// Whether an editor may apply it without showing the others.
    pub is_preferred: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ActionKind {
    QuickFix,
    Refactor,
    /// It writes properties.
    Source,
}

/// The quick fixes are those for the findings on the lines of `span`.
pub fn actions(analysis: &Analysis, span: Span) -> Vec<Action> {
    let Some(document) = Document::open(analysis, span.file) else { return Vec::new() };
    let (text, range) = (document.text, document.clamp(span.range));
    let lines = TextRange::new(line_start(text, range.start()), line_end(text, range.end()));
    let overlaps = |it: Span, range: TextRange| {
        it.file == span.file && it.range.start() <= range.end() && range.start() <= it.range.end()
    };
    let mut findings = Vec::new();
    for id in suspects(&document, |it| overlaps(it, lines)) {
        let found = check::node(analysis, id).into_iter().filter(|it| overlaps(it.span, lines));
        findings.extend(found.map(|finding| (id, finding)));
    }
    findings.sort_by_key(|(_, finding)| (!overlaps(finding.span, range), finding.span));
    let findings = findings.iter().unique_by(|(_, finding)| finding).take(MAX_FINDINGS);
    let mut actions = findings.flat_map(|(id, it)| fixes::of(&document, *id, it)).collect_vec();
    if let Some(id) = document.node_at(range.start()) {
        actions.extend(to_fan_out::action(&document, id));
        actions.extend(properties::action(analysis, id));
    }
    actions.retain(|action| action.change != SourceChange::default());
    actions.into_iter().unique_by(|it| (it.title.clone(), it.change.edits.clone())).collect()
}

/// The nodes that may have a finding at a place that `is_near`.
fn suspects(document: &Document, is_near: impl Fn(Span) -> bool + Sync) -> Vec<NodeId> {
    let project = document.project;
    match document.language {
        Language::Project => {
            let is_configured = |&id: &NodeId| {
                let config = project.node(id).config.to_value();
                let mut parts = config.entries().iter().flat_map(|(key, value)| [key, value]);
                parts.any(|it: &Value| is_near(it.span))
            };
            let ids = project.ids().filter(|&id| project.kind(id).is_refable()).collect();
            let mut found: Vec<NodeId> = project.in_parallel(ids).filter(is_configured).collect();
            // A fan-out's findings depend on its SQL. The others mostly find the same.
            found.sort_by_key(|&id| project.node(id).config.get("execute_ext").is_none());
            found.truncate(MAX_FINDINGS);
            found
        }
        Language::Properties => {
            let is_described = |&id: &NodeId| is_near(project.declaration(id).properties.span);
            let ids = project.nodes_in(document.file.id).iter().copied().filter(is_described);
            let with_tests = ids.take(MAX_FINDINGS).flat_map(|id| project.tests_of(id).chain([id]));
            with_tests.collect()
        }
        _ => document.own_nodes().collect(),
    }
}

impl Action {
    pub(super) fn new(kind: ActionKind, title: impl Into<String>, change: SourceChange) -> Action {
        Action { title: title.into(), kind, change, finding: None, is_preferred: false }
    }
}
