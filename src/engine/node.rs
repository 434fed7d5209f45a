//! Builds one node, from its beginning or from where an earlier run left it.

use std::sync::Arc;
use std::time::Instant;

use sha2::{Digest, Sha256};

use super::estimate::Estimator;
use super::journal::{Entry, Journal, NodeRecord, hex};
use super::live::Live;
use super::{Event, NodeReport, Session, SetState, Status};
use crate::analysis::{Analysis, Compiled};
use crate::base::{Code, Diagnostic, Severity, Value};
use crate::config::Materialization;
use crate::plan::{self, Model, Repeat, Site, Statement};
use crate::project::{NodeId, NodeKind, Project, Surroundings};
use crate::sql;
use crate::template::Unknown;

pub(super) type Globals = Vec<(&'static str, Value)>;

/// `globals` are further names for the node's templates.
pub(super) fn build(
    session: &Arc<Session>,
    journal: Option<&Journal>,
    id: NodeId,
    globals: Globals,
) -> NodeReport {
    let (mut site, started) = (Live::new(session, id, journal), Instant::now());
    session.emit(Event::NodeStarted { node: &site.report.node });
    let analysis = &session.analysis;
    let built = match analysis.project().kind(id) {
        NodeKind::Source => plan::freshness(analysis, id, &mut site).map_err(|error| vec![error]),
        NodeKind::UnitTest => plan::unit_test(analysis, id, &mut site).map_err(|error| vec![error]),
        NodeKind::Operation => operation(&mut site, id, globals).map_err(|error| vec![error]),
        _ => materialize(&mut site, journal, id),
    };
    let (span, report) = (site.span(), &mut site.report);
    if let Err(errors) = built {
        // What fails only because the run is being stopped is no error of the node's.
        let is_stopped = session.stop.is_cancelled() && report.count(SetState::Error) == 0;
        report.status = if is_stopped { Status::Cancelled } else { Status::Error };
        report.errors.extend(errors.into_iter().filter(|_| !is_stopped));
    }
    if let Some((severity, message)) =
        report.verdict.as_mut().and_then(|verdict| verdict.objection.as_mut())
    {
        *severity = if session.request.warn_error { Severity::Error } else { *severity };
        let finding = Diagnostic::new(Code::RunFailed, span, format!("{}: {message}", report.name));
        report.errors.push(Diagnostic { severity: *severity, ..finding });
        report.status = if *severity == Severity::Error { Status::Error } else { report.status };
    }
    // Without this line a retry goes through the node's steps, and finds each of them done.
    _ = site.record.append(&Entry::Finished(site.report.status));
    NodeReport { seconds: started.elapsed().as_secs_f64(), ..site.report }
}

/// An `on-run-start` or `on-run-end` hook.
fn operation(site: &mut Live<'_>, id: NodeId, globals: Globals) -> plan::Result<()> {
    let sql = site.compile(id, Surroundings { globals, ..Surroundings::default() })?.sql;
    if sql::is_empty(sql.text()) {
        Ok(())
    } else {
        site.scratch(&Statement::new("hook", sql, Repeat::IfUntouched))
    }
}

fn materialize(
    site: &mut Live<'_>,
    journal: Option<&Journal>,
    id: NodeId,
) -> Result<(), Vec<Diagnostic>> {
    let session = site.session().clone();
    let (analysis, request) = (&session.analysis, &session.request);
    let parsed = analysis.config(id);
    let config = parsed.config.as_ref().ok_or_else(|| parsed.findings.clone())?;
    if let Some(journal) = journal {
        let (earlier, fingerprint) =
            (journal.take(&site.report.node).unwrap_or_default(), fingerprint(analysis, id));
        if config.accumulates() && earlier.fingerprint == fingerprint {
            site.record.earlier = earlier;
        } else {
            site.record.earlier =
                NodeRecord { generation: earlier.generation + 1, ..NodeRecord::default() };
            site.record
                .append(&Entry::Started { fingerprint })
                .map_err(|failure| vec![site.failed(&failure)])?;
        }
    }
    let compiled = site.compile_own()?;
    site.report.compiled_code = Some(compiled.sql.to_string()).filter(|sql| !sql.is_empty());
    let model = Model {
        analysis,
        id,
        config,
        compiled: &compiled,
        backfill: &request.backfill,
        store_failures: request.store_failures,
    };
    let writes = if let Materialization::Test(test) = &config.materialization {
        model.stored_failures(test).is_some()
    } else {
        true
    };
    if writes && !request.dry_run {
        let location = session.ensure_dataset(&analysis.project().node(id).table());
        site.sender.location = location.map_err(|failure| vec![site.failed(&failure)])?;
    }
    let built = super::changed::build(site, &model, |model, site| match request.dry_run {
        true => plan::materialize(model, &mut Estimator::new(site)),
        false => plan::materialize(model, site),
    });
    built.map_err(|error| vec![error])
}

/// With a warehouse, only an environment variable can still be unknown.
pub(super) fn runnable(compiled: Compiled) -> Result<Compiled, Vec<Diagnostic>> {
    match (&compiled.errors[..], compiled.unknown.clone()) {
        ([], None) => Ok(compiled),
        ([], Some(unknown)) => Err(vec![unknown_error(unknown)]),
        _ => Err(compiled.errors),
    }
}

pub(super) fn unknown_error(unknown: Unknown) -> Diagnostic {
    Diagnostic::new(Code::JinjaError, unknown.span, unknown.reason)
}

/// A node that has written some of its rows can be finished only as the same node. One that has
/// written none just starts again, so mending a typo and retrying works.
pub(super) fn check_unchanged(
    session: &Session,
    journal: &Journal,
    id: NodeId,
) -> Result<(), Diagnostic> {
    let (analysis, declaration) = (&session.analysis, session.analysis.project().declaration(id));
    let accumulates = declaration.kind.is_refable()
        && analysis.config(id).config.as_ref().is_some_and(|config| config.accumulates());
    let has_changed = |earlier: &NodeRecord| {
        accumulates && earlier.has_written() && earlier.fingerprint != fingerprint(analysis, id)
    };
    if journal.inspect(&declaration.unique_id, has_changed) == Some(true) {
        let message = format!(
            "`{}` has changed since the run, which has written some of its rows",
            declaration.name
        );
        return Err(Diagnostic::new(Code::RunFailed, declaration.span, message)
            .help("undo the change and retry, run the sets that are left with `--set`, or start a new run"));
    }
    Ok(())
}

/// Changes with whatever changes the rows that the node writes: its text, its macros, vars and
/// config.
fn fingerprint(analysis: &Analysis, id: NodeId) -> String {
    let project = analysis.project();
    let (node, compiled, file) =
        (project.node(id), analysis.compiled(id), project.declaration(id).span.file);
    let mut hash = Sha256::new();
    let mut add = |text: &str| hash.update(Sha256::digest(text));
    // A file's line ends depend on who checked it out.
    add(&project.files()[file].text().map_or(String::new(), |text| text.replace('\r', "")));
    add(&node.relation.to_string());
    for sql in [Some(&compiled.sql), compiled.sql_header.as_ref(), compiled.set_query.as_ref()] {
        add(&sql.map_or(String::new(), |sql| sql.text().replace('\r', "")));
    }
    // Sets that the model's own Jinja computes may follow from today's date. The run's are
    // recorded.
    let is_computed = |key: &Value, value: &Value| {
        key.as_str() == Some("variable_set_values") && value.span.file == file
    };
    for (key, value) in node.config.to_value().entries() {
        let own = value.entries().iter().filter(|(key, value)| !is_computed(key, value)).cloned();
        add(&format!(
            "{key}={}",
            if value.as_map().is_some() { Value::map(own) } else { value.clone() }
        ));
    }
    hex(&hash.finalize())
}

impl NodeReport {
    pub(super) fn new(project: &Arc<Project>, id: NodeId, status: Status) -> NodeReport {
        let declaration = project.declaration(id);
        NodeReport {
            node: declaration.unique_id.clone(),
            id,
            name: declaration.source_name().map_or(declaration.name.clone(), |source| {
                format!("{source}.{}", declaration.name).into()
            }),
            kind: declaration.kind,
            relation: declaration.kind.is_refable().then(|| project.node(id).relation.to_string()),
            status,
            started_at: jiff::Timestamp::now(),
            seconds: 0.0,
            rows: None,
            bytes_processed: 0,
            bytes_billed: 0,
            job_id: None,
            errors: Vec::new(),
            notes: Vec::new(),
            cost: None,
            verdict: None,
            sets: Vec::new(),
            compiled_code: None,
        }
    }
}
