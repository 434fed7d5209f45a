//! `run_results.json` and `sources.json`, in dbt's schemas. Each set is under its node's
//! `adapter_response`.

use std::sync::Arc;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::{Value as Json, json};

use super::node::Globals;
use super::{Command, NodeReport, Report, Session, SetReport, Status};
use crate::base::Value;
use crate::project::{NodeKind, Project};

#[derive(Serialize)]
struct RunResults<'a> {
    metadata: Json,
    results: Vec<NodeResult<'a>>,
    elapsed_time: f64,
    args: Json,
}

#[derive(Serialize)]
struct NodeResult<'a> {
    status: &'static str,
    timing: Json,
    thread_id: &'static str,
    execution_time: f64,
    adapter_response: AdapterResponse<'a>,
    message: Option<String>,
    failures: Option<i64>,
    unique_id: &'a str,
    compiled: Option<bool>,
    compiled_code: Option<&'a str>,
    relation_name: Option<&'a str>,
    batch_results: (),
}

#[derive(Serialize)]
struct AdapterResponse<'a> {
    rows_affected: Option<u64>,
    bytes_processed: u64,
    bytes_billed: u64,
    job_id: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    sets: &'a [SetReport],
}

pub(super) fn write(session: &Session, report: &Report) -> anyhow::Result<()> {
    let project = session.analysis.project();
    let (options, request) = (project.options(), &session.request);
    let metadata = |schema: &str| {
        json!({
            "dbt_schema_version": format!("https://schemas.getdbt.com/dbt/{schema}.json"),
            "dbt_version": crate::template::DBT_VERSION,
            "generated_at": time(Timestamp::now()),
            "invocation_id": options.invocation.id,
            "invocation_started_at": time(options.invocation.started_at),
            "env": {},
        })
    };
    if request.command == Command::Freshness {
        let sources = report.nodes.iter().filter(|node| node.kind == NodeKind::Source);
        let results = sources.map(|source| freshness(project, source)).collect_vec();
        let sources = json!({
            "metadata": metadata("sources/v3"),
            "results": results,
            "elapsed_time": report.elapsed.as_secs_f64(),
        });
        return project.write_artifact("sources.json", &sources);
    }
    let results = RunResults {
        metadata: metadata("run-results/v6"),
        results: report.nodes.iter().map(NodeResult::new).collect(),
        elapsed_time: report.elapsed.as_secs_f64(),
        args: json!({
            "which": request.command,
            "select": request.selection.select,
            "exclude": request.selection.exclude,
            "target": project.target().name,
            "full_refresh": options.invocation.full_refresh,
        }),
    };
    project.write_artifact("run_results.json", &results)?;
    let compiled = report.nodes.iter().filter(|node| node.kind.has_code());
    let compiled = compiled.filter_map(|node| Some((node.id, node.compiled_code.as_deref()?)));
    crate::manifest::write(project, &compiled.collect())
}

fn freshness(project: &Arc<Project>, source: &NodeReport) -> Json {
    let result = NodeResult::new(source);
    let Some([loaded, checked]) = source.verdict.as_ref().and_then(|verdict| verdict.freshness)
    else {
        return json!({"unique_id": source.node, "error": result.message, "status": result.status});
    };
    json!({
        "unique_id": source.node,
        "max_loaded_at": format!("{loaded}+00:00"),
        "snapshotted_at": format!("{checked:.6}+00:00"),
        "max_loaded_at_time_ago_in_s": checked.duration_since(loaded).as_secs_f64(),
        "status": result.status,
        "criteria": project.node(source.id).config.get("freshness"),
        "adapter_response": result.adapter_response,
        "timing": result.timing,
        "thread_id": result.thread_id,
        "execution_time": result.execution_time,
    })
}

/// What an `on-run-end` hook can see of the run.
pub(super) fn globals(project: &Arc<Project>, nodes: &[NodeReport]) -> Globals {
    let nodes = || nodes.iter().filter(|node| node.kind != NodeKind::Operation);
    let result = |node: &NodeReport| {
        let fields = Value::from(&json!(NodeResult::new(node)));
        Value::map(
            fields.entries().iter().cloned().chain([("node".into(), project.describe(node.id))]),
        )
    };
    let built = nodes().filter(|node| node.status == Status::Success && node.relation.is_some());
    let datasets = built
        .map(|node| project.node(node.id).table())
        .map(|it| [it.project, it.dataset])
        .unique()
        .collect_vec();
    vec![
        ("results", Value::list(nodes().map(result))),
        ("schemas", Value::list(datasets.iter().map(|[_, dataset]| dataset.clone()).unique())),
        ("database_schemas", Value::list(datasets.into_iter().map(Value::list))),
    ]
}

impl NodeResult<'_> {
    fn new(node: &NodeReport) -> NodeResult<'_> {
        let ended = node
            .started_at
            .saturating_add(SignedDuration::from_secs_f64(node.seconds))
            .unwrap_or(node.started_at);
        let messages = node.errors.iter().map(|error| &error.message).chain(&node.notes).join("\n");
        NodeResult {
            status: node.dbt_status(),
            timing: json!([{
                "name": "execute",
                "started_at": time(node.started_at),
                "completed_at": time(ended),
            }]),
            thread_id: "main",
            execution_time: node.seconds,
            adapter_response: AdapterResponse {
                rows_affected: node.rows,
                bytes_processed: node.bytes_processed,
                bytes_billed: node.bytes_billed,
                job_id: node.job_id.as_deref(),
                sets: &node.sets,
            },
            message: if node.status == Status::Cancelled {
                Some("cancelled".into())
            } else {
                Some(messages).filter(|it| !it.is_empty())
            },
            failures: node.verdict.as_ref().map(|verdict| verdict.failures),
            unique_id: &node.node,
            compiled: node.compiled_code.as_ref().map(|_| true),
            compiled_code: node.compiled_code.as_deref(),
            relation_name: node.relation.as_deref(),
            batch_results: (),
        }
    }
}

/// Python reads no more than microseconds.
fn time(moment: Timestamp) -> String {
    format!("{moment:.6}")
}
