//! BigQuery's REST API, its credentials, and the local emulator.
//!
//! A call that fails in passing is repeated here, which is always safe because we choose job ids. A
//! *job* that fails is never run again here: only the engine knows whether that is safe.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::base::{Column, Diagnostic, RelationKind, Rows, TableName, Value, VariableSet};

/// A target of `profiles.yml`, parsed. Its `Debug` shows no secret.
#[derive(Debug, Clone)]
pub struct Profile {
    /// How many times a failed job may be run again.
    pub job_retries: u32,
    pub location: Option<String>,
}

impl Profile {
    /// `output` is the target's rendered mapping.
    pub fn parse(output: &Value) -> Result<Profile, Vec<Diagnostic>> {
        todo!()
    }

    /// For the emulator: no credentials.
    pub fn local(endpoint: &str, project: &str) -> Profile {
        todo!()
    }
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Client;

/// Ours to choose, so that sending a job twice runs it once.
#[derive(Debug, Clone, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct JobRef {
    pub id: String,
    /// Known from the profile, the dataset or the first reply.
    pub location: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Query {
    pub sql: Arc<str>,
    pub parameters: VariableSet,
    /// Made legal on the way.
    pub labels: Vec<(String, String)>,
    /// Lowers the profile's limit.
    pub maximum_bytes_billed: Option<u64>,
    pub session: Session,
}

#[derive(Debug, Clone, Default)]
pub enum Session {
    #[default]
    None,
    Create,
    Join(String),
}

pub enum Work {
    Query(Query),
    /// Replaces `to` atomically. Either name may have a `$partition` suffix.
    Copy {
        from: TableName,
        to: TableName,
    },
    /// Replaces the table's rows and columns with CSV that has no header.
    Load {
        table: TableName,
        columns: Vec<Column>,
        csv: Vec<u8>,
    },
}

/// A job that has ended.
#[derive(Debug, Clone)]
pub struct Job {
    pub reference: JobRef,
    pub failure: Option<Failure>,
    /// Such as `SELECT`, `MERGE`, `SCRIPT` or `COMMIT_TRANSACTION`.
    pub statement_type: Option<String>,
    pub rows_affected: Option<u64>,
    pub bytes_processed: Option<u64>,
    pub bytes_billed: Option<u64>,
    pub slot_ms: Option<u64>,
    pub session_id: Option<String>,
    pub transaction_id: Option<String>,
    /// The table that the statement created or wrote.
    pub destination: Option<TableName>,
}

/// Why a job or a call failed, in BigQuery's words.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub cause: Cause,
    pub message: String,
    /// The line and column in the SQL sent, from 1.
    pub position: Option<(u32, u32)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// The table's DML queue or a rate limit: try a new job, with fewer at once.
    Pushback,
    /// A concurrent change, or a fault of the service: try a new job.
    Transient,
    Syntax,
    /// An unknown name or a wrong type, which does not depend on the data.
    Analysis,
    /// The query is too long or too complex.
    TooComplex,
    BytesLimit,
    Credentials,
    AccessDenied,
    NotFound,
    Cancelled,
    /// No answer came before the deadline, so a job may or may not have run.
    Unreachable,
    Other,
}

#[derive(Debug, Clone)]
pub struct Estimate {
    pub bytes: u64,
    pub accuracy: Accuracy,
    pub columns: Vec<Column>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Accuracy {
    Precise,
    LowerBound,
    UpperBound,
    Unknown,
}

impl Client {
    /// Makes no request. Credentials are fetched with the first call.
    pub fn new(profile: Profile) -> Result<Client, Failure> {
        todo!()
    }

    /// Starts the job, or attaches to it if it exists, and waits for its end. On `cancel` it stops
    /// the job on the server and still waits, since the job may yet succeed. A job that BigQuery
    /// refused to create is a failed job; `Err` means that its fate is unknown.
    pub async fn run(
        &self,
        job: &JobRef,
        work: &Work,
        cancel: &CancellationToken,
    ) -> Result<Job, Failure> {
        todo!()
    }

    /// Like `run` for a job that may have been sent before: `None` if it does not exist.
    pub async fn attach(
        &self,
        job: &JobRef,
        cancel: &CancellationToken,
    ) -> Result<Option<Job>, Failure> {
        todo!()
    }

    /// The statements of a script, oldest first.
    pub async fn children(&self, script: &JobRef) -> Result<Vec<Job>, Failure> {
        todo!()
    }

    pub async fn rows(&self, job: &JobRef, limit: Option<usize>) -> Result<Rows, Failure> {
        todo!()
    }

    pub async fn dry_run(&self, query: &Query) -> Result<Estimate, Failure> {
        todo!()
    }

    pub async fn table(&self, name: &TableName) -> Result<Option<crate::base::Table>, Failure> {
        todo!()
    }

    /// Succeeds if there is no such table.
    pub async fn delete_table(&self, name: &TableName) -> Result<(), Failure> {
        todo!()
    }

    /// Creates the dataset unless it exists, and gives its location.
    pub async fn ensure_dataset(
        &self,
        project: &str,
        dataset: &str,
    ) -> Result<Option<String>, Failure> {
        todo!()
    }

    /// `None` if there is no such dataset.
    pub async fn tables(
        &self,
        project: &str,
        dataset: &str,
    ) -> Result<Option<Vec<(TableName, RelationKind)>>, Failure> {
        todo!()
    }

    pub async fn datasets(&self, project: &str) -> Result<Vec<String>, Failure> {
        todo!()
    }

    pub async fn has_row_access_policies(&self, name: &TableName) -> Result<bool, Failure> {
        todo!()
    }

    /// The job's page in the Cloud console; `None` on another endpoint.
    pub fn job_link(&self, job: &JobRef) -> Option<String> {
        todo!()
    }
}

/// The wait before attempt number `attempt` (from 1): exponential, capped, with jitter.
pub fn backoff(attempt: u32) -> Duration {
    todo!()
}

/// A lease on the project's emulator, which stops when the last process lets go of it or dies.
pub struct Emulator;

impl Emulator {
    /// Joins the emulator that keeps its data in `directory`, starting it if none is running.
    pub async fn start(directory: &Path) -> anyhow::Result<Emulator> {
        todo!()
    }

    pub fn endpoint(&self) -> &str {
        todo!()
    }
}
