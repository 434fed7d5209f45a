//! Findings for a project: the errors of the layers below, and the rules that need compiled SQL.

mod columns;
mod fan_out;
mod keys;
mod names;
mod parameters;

use rayon::prelude::*;

pub use keys::CONFIG_KEYS;

use crate::analysis::{self, Analysis, Compiled};
use crate::base::{Code, Diagnostic, Fix, Severity};
use crate::config::Materialization;
use crate::project::{Graph, NodeId, NodeKind, Surroundings};
use crate::sql;

/// Everything, in order of place.
pub fn project(analysis: &Analysis) -> Vec<Diagnostic> {
    let of_nodes = nodes(analysis, analysis.project().ids().collect());
    sorted(analysis, [of_nodes, outside_nodes(analysis)].concat())
}

/// What the nodes `ids` show, wherever the culprit is written.
pub fn nodes(analysis: &Analysis, ids: Vec<NodeId>) -> Vec<Diagnostic> {
    sorted(
        analysis,
        analysis.project().in_parallel(ids).flat_map_iter(|id| node(analysis, id)).collect(),
    )
}

/// What no single node shows. This parses the whole project.
pub fn outside_nodes(analysis: &Analysis) -> Vec<Diagnostic> {
    let project = analysis.project();
    if let Some(fatal) = project.fatal() {
        return vec![fatal.clone()];
    }
    let graph = Graph::whole(project);
    let mut findings = project.problems();
    findings.extend_from_slice(project.docs_problems());
    findings.extend(graph.cycles(project));
    findings.extend(names::clashes(project, graph.ids()));
    if let Ok(output) = &project.target().output {
        findings.extend(crate::config::GatewayConfig::parse(output).findings);
    }
    // Offline work needs no profile, but one that is there and broken changes every table's name.
    if let (true, Err(problem)) = (project.target().has_profile, &project.target().output) {
        let span = problem.span.or(project.root().settings.span);
        findings.push(Diagnostic { severity: Severity::Warning, span, ..problem.clone() });
    }
    findings
}

/// Why the nodes `ids` must not be run, if they must not. These are errors, whatever `check` calls them.
pub fn refusals(analysis: &Analysis, ids: &[NodeId]) -> Vec<Diagnostic> {
    let project = analysis.project();
    let selected = project.in_parallel(ids.to_vec());
    let mut findings: Vec<Diagnostic> =
        selected.flat_map_iter(|id| check_node(analysis, id, Purpose::Run)).collect();
    let graph = Graph::upstream_of(project, ids.to_vec());
    findings.extend(project.problems());
    findings.extend(graph.cycles(project));
    findings.extend(names::clashes(project, names::with_namesakes(project, graph.ids())));
    for id in graph.ids() {
        let (node, is_selected) = (project.node(id), ids.binary_search(&id).is_ok());
        // A broken node upstream may have another name than it seems to.
        if is_selected || graph.children(id).iter().any(|child| ids.binary_search(child).is_ok()) {
            findings.extend(node.errors.iter().cloned());
            let unknown = node.unknown.as_ref().map(|it| (it.span, it.reason.as_str()));
            let has_config = is_selected && has_config(project.kind(id));
            let unset = has_config.then(|| analysis.config(id).unknown).flatten();
            let unset =
                unset.map(|span| (span, "this needs an environment variable that is not set"));
            findings.extend(
                unknown
                    .or(unset)
                    .map(|(span, reason)| Diagnostic::new(Code::JinjaError, span, reason)),
            );
        }
    }
    findings.retain(|finding| finding.is_error() || finding.code == Code::Unsupported);
    findings.iter_mut().for_each(|finding| finding.severity = Severity::Error);
    sorted(analysis, findings)
}

/// What one node shows, wherever the culprit is written.
pub fn node(analysis: &Analysis, id: NodeId) -> Vec<Diagnostic> {
    check_node(analysis, id, Purpose::Report)
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Report,
    /// Leaves the names in the SQL to BigQuery, whose tables may differ from the project's models.
    Run,
}

/// Whether a materialization builds nodes of this kind.
fn has_config(kind: NodeKind) -> bool {
    kind.is_refable() || kind == NodeKind::Test
}

fn check_node(analysis: &Analysis, id: NodeId, purpose: Purpose) -> Vec<Diagnostic> {
    let project = analysis.project();
    let (declaration, node) = (project.declaration(id), project.node(id));
    if declaration.is_upstream() {
        return Vec::new();
    }
    let mut findings = node.errors.clone();
    // After a failed render the config is only a part of what the user wrote.
    if !findings.is_empty() || !node.is_enabled() {
        return findings;
    }
    findings.extend(project.reference_problems(id));
    findings.extend(project.description_problems(id));
    match declaration.kind {
        NodeKind::Model | NodeKind::Seed => {}
        _ if !project.is_enabled(id) => return findings,
        NodeKind::UnitTest => {
            return findings.into_iter().chain(project.unit_test(id).err()).collect();
        }
        kind if has_config(kind) => {}
        kind if kind.has_code() => {
            return [findings, analysis.compiled(id).errors.clone()].concat();
        }
        _ => return findings,
    }
    let parsed = analysis.config(id);
    if node.unknown.is_none() {
        findings.extend_from_slice(&parsed.findings);
    }
    if purpose == Purpose::Report && declaration.kind.is_refable() {
        keys::check(analysis, id, &mut findings);
    }
    match parsed.config.as_ref().map(|config| &config.materialization) {
        Some(Materialization::Seed(seed)) => {
            findings
                .extend(analysis::seed::read(&project.files()[declaration.span.file], seed).err());
        }
        _ if declaration.generic_test().is_some() => {
            findings.extend_from_slice(&analysis.compiled(id).errors);
        }
        _ => check_sql(analysis, id, purpose, &mut findings),
    }
    for finding in &mut findings {
        finding.span = finding.span.or(declaration.span);
        // Once for the project, and not for each of its thousands of tests.
        if (finding.code, declaration.kind) == (Code::Unsupported, NodeKind::Test)
            && finding.span == declaration.span
        {
            let names = ["materialization_test_bigquery", "materialization_test_default"];
            let custom = names.iter().find_map(|it| project.macros().get(&project.root().name, it));
            finding.span = custom.map_or(finding.span, |it| it.block.name_span);
        }
    }
    findings
}

fn check_sql(analysis: &Analysis, id: NodeId, purpose: Purpose, findings: &mut Vec<Diagnostic>) {
    let (project, compiled) = (analysis.project(), analysis.compiled(id));
    fan_out::check_pool(analysis, id, findings);
    let is_sound = check_compiled(analysis, id, compiled, purpose, findings);
    let mut first_run = None;
    match (compiled.is_incremental, project.node(id).config.materialized()) {
        (Some(_), Some("incremental")) if analysis.assumes_incremental(id) => {
            let first_run =
                first_run.insert(analysis::compile(project, id, &Surroundings::default()));
            let mut own = Vec::new();
            check_compiled(analysis, id, first_run, purpose, &mut own);
            own.retain(|own| !findings.iter().any(|it| (it.span, it.code) == (own.span, own.code)));
            // Many a model is never meant to be rebuilt, and its ordinary runs must go on.
            findings.extend(own.into_iter().map(|finding| Diagnostic {
                severity: Severity::Warning,
                message: format!("on a first run or a full refresh, {}", finding.message),
                ..finding
            }));
        }
        (Some(call), Some("incremental_ext")) => findings.push(
            Diagnostic::new(
                Code::IsIncrementalUnsupported,
                call,
                "`is_incremental()` is always false in an `incremental_ext` model",
            )
            .help("filter by the set's `@parameter` instead"),
        ),
        _ => {}
    }
    if is_sound {
        columns::check_config(analysis, id, first_run.as_ref(), findings);
    }
}

/// Gives whether the SQL is known in full, and free of syntax errors.
fn check_compiled(
    analysis: &Analysis,
    id: NodeId,
    compiled: &Compiled,
    purpose: Purpose,
    findings: &mut Vec<Diagnostic>,
) -> bool {
    findings.extend_from_slice(&compiled.errors);
    if !compiled.errors.is_empty() || compiled.unknown.is_some() {
        return false;
    }
    parameters::check(analysis, id, compiled, findings);
    let before = findings.len();
    findings.extend(syntax_errors(compiled));
    let is_sound = findings.len() == before;
    if is_sound && purpose == Purpose::Report {
        let semantics =
            sql::Semantics::for_lints(compiled.sql.text(), &analysis.catalog(id, compiled));
        columns::check_names(compiled, &semantics, findings);
        fan_out::check_reads(analysis, id, &semantics, findings);
        fan_out::check_staging(analysis, id, &semantics, findings);
    }
    is_sound
}

fn syntax_errors(compiled: &Compiled) -> impl Iterator<Item = Diagnostic> {
    [Some(&compiled.sql), compiled.set_query.as_ref()].into_iter().flatten().flat_map(|text| {
        sql::syntax_errors(text.text()).into_iter().map(|error| {
            let span = text.locate(error.range).unwrap_or(crate::base::Span::NOWHERE);
            let rewrites = error.rewrites.into_iter().filter(|it| text.is_verbatim(it.0));
            let rewrites = rewrites.filter_map(|(range, new)| Some((text.locate(range)?, new)));
            let finding = Diagnostic::new(Code::SqlSyntax, span, error.message).help(error.help);
            finding.fix(Fix::Rewrite(rewrites.collect()))
        })
    })
}

/// By path and place, each once: a mistake in `dbt_project.yml` is found by every node under it.
pub fn sorted(analysis: &Analysis, mut findings: Vec<Diagnostic>) -> Vec<Diagnostic> {
    let files = analysis.project().files();
    let key =
        |it: &Diagnostic| (files.get(it.span.file).map(|file| &file.path), it.span.range, it.code);
    findings.sort_by(|a, b| key(a).cmp(&key(b)).then_with(|| a.cmp(b)));
    findings.dedup_by(|a, b| key(a) == key(b) && a.message == b.message);
    findings
}
