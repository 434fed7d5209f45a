//! `run_results.json`, in dbt's schema. Each set is under its node's `adapter_response`.

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::{Value as Json, json};

use super::{NodeReport, Report, Session, SetReport, Status};

const SCHEMA: &str = "https://schemas.getdbt.com/dbt/run-results/v6.json";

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
    failures: Option<u64>,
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
    let results = RunResults {
        metadata: json!({
            "dbt_schema_version": SCHEMA,
            "dbt_version": crate::template::DBT_VERSION,
            "generated_at": time(Timestamp::now()),
            "invocation_id": options.invocation.id,
            "invocation_started_at": time(options.invocation.started_at),
            "env": {},
        }),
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
    project.write_artifact("run_results.json", &results)
}

impl NodeResult<'_> {
    fn new(node: &NodeReport) -> NodeResult<'_> {
        let ended = node
            .started_at
            .saturating_add(SignedDuration::from_secs_f64(node.seconds))
            .unwrap_or(node.started_at);
        let messages = node.errors.iter().map(|error| &error.message).chain(&node.notes).join("\n");
        NodeResult {
            status: match node.status {
                Status::Success => "success",
                Status::Error | Status::Cancelled => "error",
                Status::Skipped => "skipped",
            },
            timing: json!([{"name": "execute", "started_at": time(node.started_at), "completed_at": time(ended)}]),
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
            failures: None,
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
