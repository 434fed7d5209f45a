//! What a run tells while it goes on, and when it has ended.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};

use super::Cost;
use crate::base::{Diagnostic, ScalarType, Severity, VariableSet};
use crate::project::{NodeId, NodeKind};
use crate::template::LogLevel;

/// `node` is a node's unique id, or the name of the macro that `run-operation` calls.
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event<'a> {
    RunStarted {
        nodes: usize,
        target: &'a str,
        local: bool,
    },
    NodeStarted {
        node: &'a str,
    },
    /// `done` of the sets had succeeded in the run that this one resumes.
    FanOutStarted {
        node: &'a str,
        sets: usize,
        done: usize,
        workers: usize,
    },
    SetChanged {
        node: &'a str,
        #[serde(flatten)]
        set: &'a SetReport,
    },
    JobStarted {
        node: &'a str,
        step: &'a str,
        job_id: &'a str,
        link: Option<&'a str>,
        #[serde(skip)]
        sql: &'a str,
    },
    Message {
        node: &'a str,
        #[serde(serialize_with = "level_name")]
        level: LogLevel,
        message: &'a str,
    },
    /// The node waits for the observer, which sets `answer` to say yes.
    Question {
        node: &'a str,
        question: &'a str,
        #[serde(skip)]
        answer: &'a std::sync::atomic::AtomicBool,
    },
    NodeFinished(&'a NodeReport),
}

#[derive(Debug, Clone, Default)]
pub struct Report {
    /// In the order in which they ended. Empty if there was nothing to do.
    pub nodes: Vec<NodeReport>,
    pub elapsed: Duration,
    pub was_cancelled: bool,
    /// Whether the run has a record.
    pub can_be_retried: bool,
}

#[derive(Debug, Clone, Serialize)]
pub struct NodeReport {
    pub node: Arc<str>,
    pub name: Arc<str>,
    #[serde(skip)]
    pub id: NodeId,
    #[serde(skip)]
    pub kind: NodeKind,
    pub relation: Option<String>,
    pub status: Status,
    pub started_at: Timestamp,
    pub seconds: f64,
    pub rows: Option<u64>,
    pub bytes_processed: u64,
    pub bytes_billed: u64,
    /// Of the node's last job.
    pub job_id: Option<String>,
    #[serde(serialize_with = "messages")]
    pub errors: Vec<Diagnostic>,
    /// For the summary.
    pub notes: Vec<String>,
    /// Only in a dry run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
    /// Of a test, or of a source's freshness. One that fails has the status `Error`.
    #[serde(skip)]
    pub verdict: Option<crate::plan::Verdict>,
    #[serde(skip)]
    pub sets: Vec<SetReport>,
    #[serde(skip)]
    pub compiled_code: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Success,
    Error,
    /// It never started.
    Skipped,
    Cancelled,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct SetReport {
    pub index: usize,
    #[serde(serialize_with = "values")]
    pub values: VariableSet,
    #[serde(rename = "status")]
    pub state: SetState,
    /// The sets of a batch share a job, and split its bytes evenly.
    pub job_id: Option<Arc<str>>,
    pub attempts: u32,
    pub rows: Option<u64>,
    /// Rows that an overwrite staged outside the set's partition, and did not write.
    pub discarded_rows: u64,
    pub bytes_processed: Option<u64>,
    pub bytes_billed: Option<u64>,
    pub started_at: Option<Timestamp>,
    pub seconds: f64,
    #[serde(serialize_with = "message")]
    pub error: Option<Arc<Diagnostic>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SetState {
    #[default]
    Pending,
    Running,
    /// Its job failed in passing, and another will follow.
    Retrying,
    Success,
    Error,
    Cancelled,
}

/// Counts a fan-out's sets from its events, for a progress report.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    pub sets: usize,
    pub done: usize,
    pub failed: usize,
    running: rustc_hash::FxHashSet<usize>,
}

impl Tally {
    pub fn new(sets: usize, done: usize) -> Tally {
        Tally { sets, done, ..Tally::default() }
    }

    pub fn count(&mut self, set: &SetReport) {
        match set.state {
            SetState::Running | SetState::Retrying => self.running.insert(set.index),
            _ => self.running.remove(&set.index),
        };
        self.done += usize::from(set.state == SetState::Success);
        self.failed += usize::from(set.state == SetState::Error);
    }
}

impl std::fmt::Display for Tally {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}/{} done, {} running, {} failed",
            self.done,
            self.sets,
            self.running.len(),
            self.failed
        )
    }
}

impl Report {
    pub fn status(&self) -> Status {
        match self.nodes.iter().all(|node| node.status == Status::Success) {
            true => Status::Success,
            false if self.was_cancelled => Status::Cancelled,
            false => Status::Error,
        }
    }
}

impl NodeReport {
    /// The status in dbt's words, which depend on the kind of node.
    pub fn dbt_status(&self) -> &'static str {
        let objection =
            self.verdict.as_ref().map(|verdict| verdict.objection.as_ref().map(|it| it.0));
        match (self.status, objection, self.kind == NodeKind::Source) {
            (Status::Skipped, ..) => "skipped",
            (_, Some(None), _) => "pass",
            (_, Some(Some(Severity::Warning)), _) => "warn",
            (_, Some(Some(Severity::Error)), false) => "fail",
            (Status::Success, ..) => "success",
            (_, None, true) => "runtime error",
            _ => "error",
        }
    }

    pub fn count(&self, state: SetState) -> usize {
        self.sets.iter().filter(|set| set.state == state).count()
    }
}

fn values<S: Serializer>(set: &VariableSet, serializer: S) -> Result<S::Ok, S::Error> {
    let mut map = serializer.serialize_map(Some(set.0.len()))?;
    for parameter in &set.0 {
        let (name, text) = (&parameter.name, parameter.value.text());
        match (parameter.value.data_type(), text.parse::<i64>(), text.parse::<f64>()) {
            (ScalarType::Int64, Ok(integer), _) => map.serialize_entry(name, &integer)?,
            (ScalarType::Float64, _, Ok(float)) if float.is_finite() => {
                map.serialize_entry(name, &float)?
            }
            (ScalarType::Bool, ..) => map.serialize_entry(name, &(text == "true"))?,
            _ => map.serialize_entry(name, text)?,
        }
    }
    map.end()
}

fn message<S: Serializer>(
    error: &Option<Arc<Diagnostic>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    error.as_ref().map(|error| &error.message).serialize(serializer)
}

fn messages<S: Serializer>(errors: &[Diagnostic], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(errors.iter().map(|error| &error.message))
}

fn level_name<S: Serializer>(level: &LogLevel, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(match level {
        LogLevel::Debug => "debug",
        LogLevel::Info => "info",
        LogLevel::Warning => "warning",
    })
}
