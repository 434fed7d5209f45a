//! The requests that are ours alone. All are offline.

use std::sync::Arc;
use std::time::Instant;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use tower_lsp_server::jsonrpc::{Error, Result};
use tower_lsp_server::ls_types::TextDocumentIdentifier;

use super::commands::Choices;
use super::snapshot::Snapshot;
use super::{Server, compute, failed, lineage, uri};
use crate::analysis::Analysis;
use crate::base::{Diagnostic, FileId, quote};
use crate::plan::{self, Backfill, Preview, PreviewOptions};
use crate::project::NodeId;
use crate::{check, ide};

/// A picker cannot use more, and the preview follows every keystroke.
const LISTED_SETS: usize = 1000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Params {
    text_document: TextDocumentIdentifier,
    #[serde(flatten)]
    choices: Choices,
}

impl Server {
    pub(super) async fn preview(&self, params: Params) -> Result<Json> {
        let (snapshot, file) = self.locate(&params.text_document.uri)?;
        compute(move || preview(&snapshot, file, &params.choices)).await
    }

    pub(super) async fn compile(&self, params: Params) -> Result<Json> {
        let (snapshot, file) = self.locate(&params.text_document.uri)?;
        compute(move || compile(&snapshot, file, &params.choices)).await
    }

    pub(super) async fn lineage(&self, params: Params) -> Result<Json> {
        let (snapshot, file) = self.locate(&params.text_document.uri)?;
        compute(move || lineage::graph(&snapshot, file, &params.choices)).await
    }

    pub(super) async fn project(&self, params: Params) -> Result<Json> {
        Ok(self.locate(&params.text_document.uri).map_or(Json::Null, |it| project(&it.0)))
    }

    pub(super) async fn check(&self) -> Result<Json> {
        let scan = self.write(|workspace| {
            workspace.awaited_at = Instant::now();
            workspace.scans.ask()
        });
        let totals = self.when(|workspace| {
            let mut totals = workspace.projects.iter().map(|project| project.totals);
            let sum = totals.fold_options([0, 0], |a, b| [a[0] + b[0], a[1] + b[1]]);
            sum.filter(|_| workspace.scans.done >= scan)
        });
        let [errors, warnings] = totals.await.ok_or_else(Error::request_cancelled)?;
        self.outbox.flush().await;
        Ok(json!({"errors": errors, "warnings": warnings}))
    }
}

pub(super) fn preview(
    snapshot: &Snapshot,
    file: Option<FileId>,
    choices: &Choices,
) -> Result<Json> {
    let snapshot = &chosen(snapshot, choices);
    let (analysis, id) = (&*snapshot.analysis, snapshot.node(file, choices.node.as_deref())?);
    let options = PreviewOptions {
        set_index: choices.first_set(),
        adapter: choices.adapter == Some(true),
        backfill: Backfill { indexes: None, ..choices.backfill()? },
    };
    let errors = check::node(analysis, id).into_iter().filter(Diagnostic::is_error).collect_vec();
    let preview = match errors[..] {
        [] => plan::preview(analysis, id, &options, None),
        _ => Err(check::sorted(analysis, errors)),
    };
    let (preview, errors) = match preview {
        Ok(preview) => (preview, Vec::new()),
        Err(errors) => {
            (Preview { sql: in_comments(snapshot, &errors), ..Preview::default() }, errors)
        }
    };
    let sets = preview.sets.iter().take(LISTED_SETS);
    let sets: Json =
        sets.map(|it| json!({"index": it.index, "label": it.values.to_string()})).collect();
    let runnables = file.map(|file| ide::runnables(analysis, file)).unwrap_or_default();
    let config = runnables.iter().find(|it| it.node == id).zip(file);
    let range = config.map(|(it, file)| snapshot.text(file).range(it.range)).unwrap_or_default();
    Ok(json!({
        "sql": preview.sql, "name": snapshot.project().declaration(id).name,
        "range": range, "errors": snapshot.errors(&errors),
        "sets": sets, "setCount": preview.sets.len(), "workers": preview.workers,
    }))
}

pub(super) fn compile(
    snapshot: &Snapshot,
    file: Option<FileId>,
    choices: &Choices,
) -> Result<Json> {
    let snapshot = &chosen(snapshot, choices);
    let (excerpt, id, _) = excerpt(snapshot, file, choices)?;
    let errors_in = |analysis: &Analysis| match &analysis.project().node(id).errors[..] {
        [] => analysis.compiled(id).errors.clone(),
        errors => errors.to_vec(),
    };
    // Only the whole file's errors have their places in the user's text.
    let errors = &match errors_in(&excerpt) {
        errors if errors.is_empty() => errors,
        _ => errors_in(&snapshot.analysis),
    };
    let compiled = excerpt.compiled(id);
    let sql = match &compiled.unknown {
        _ if !errors.is_empty() => in_comments(snapshot, errors),
        None => compiled.sql.text().to_owned(),
        Some(unknown) => {
            format!("-- A sketch: {}.\n{}", quote::comment(&unknown.reason), compiled.sql.text())
        }
    };
    let name = &snapshot.project().declaration(id).name;
    Ok(json!({"sql": sql, "name": name, "errors": snapshot.errors(errors)}))
}

/// An analysis in which the node's query is the chosen part of it, the node, and the part's name.
pub(super) fn excerpt(
    snapshot: &Snapshot,
    file: Option<FileId>,
    choices: &Choices,
) -> Result<(Arc<Analysis>, NodeId, String)> {
    let id = snapshot.node(file, choices.node.as_deref())?;
    let Some((file, range)) = file.zip(choices.range) else {
        let name = snapshot.project().declaration(id).name.to_string();
        return Ok((snapshot.analysis.clone(), id, name));
    };
    let excerpt = ide::excerpt(&snapshot.analysis, snapshot.span(file, range)).map_err(failed)?;
    Ok((Arc::new(excerpt.analysis), excerpt.node, excerpt.label))
}

pub(super) fn project(snapshot: &Snapshot) -> Json {
    let project = snapshot.project();
    json!({
        "root": uri::from_path(&project.root().directory), "name": project.root().name,
        "target": project.target().name, "targets": targets(snapshot),
        "local": snapshot.local, "hasProfile": project.target().has_profile,
    })
}

/// The parameters of `dbt-fanout/checked`.
pub(super) fn checked(snapshot: &Snapshot, [errors, warnings]: [usize; 2]) -> Json {
    let mut params = project(snapshot);
    (params["errors"], params["warnings"]) = (errors.into(), warnings.into());
    params
}

pub(super) fn targets(snapshot: &Snapshot) -> Vec<String> {
    let project = snapshot.project();
    let name = project.root().settings.get("profile").map(ToString::to_string);
    let profiles = project.files()[project.target().file].yaml().as_ref().ok();
    let name = project.options().env_var("DBT_PROFILE").filter(|it| !it.is_empty()).or(name);
    let outputs =
        profiles.zip(name).and_then(|(profiles, name)| profiles.get(&name)?.get("outputs"));
    outputs.iter().flat_map(|it| it.entries()).map(|(name, _)| name.to_string()).collect()
}

/// The project under another target, or in a full refresh, if `choices` ask for one.
fn chosen(snapshot: &Snapshot, choices: &Choices) -> Snapshot {
    let project = snapshot.project();
    let is_same_target = choices.target.as_ref().is_none_or(|it| **it == *project.target().name);
    if is_same_target && !choices.is_full_refresh() {
        return snapshot.clone();
    }
    snapshot.with(Analysis::new(project.with_options(choices.options(project.options(), "run"))))
}

fn in_comments(snapshot: &Snapshot, errors: &[Diagnostic]) -> String {
    let line = |error: &Diagnostic| {
        let span = snapshot.place(error);
        let (path, line) =
            (snapshot.project().display_path(span.file), snapshot.range(span).start.line);
        format!("-- {}\n", quote::comment(&format!("{path}:{}: {}", line + 1, error.message)))
    };
    format!("-- There is no SQL until this is mended:\n{}", errors.iter().map(line).format(""))
}
