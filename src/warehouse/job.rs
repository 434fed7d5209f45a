//! What the API says of a job.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Failure;
use super::failure::ErrorProto;
use super::schema::{Number, Schema, TableReference};
use crate::base::{Column, TableName};

/// Ours to choose, so that sending a job twice runs it once.
#[derive(Debug, Clone, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct JobRef {
    pub id: String,
    /// Known from the profile, the dataset or the first reply.
    pub location: Option<String>,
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
    /// The table or routine that the statement created or wrote.
    pub destination: Option<TableName>,
    /// How many statements a script ran, if the server says.
    pub child_jobs: Option<u64>,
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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct JobResource {
    #[serde(default)]
    job_reference: Reference,
    status: Status,
    #[serde(default)]
    configuration: Configuration,
    #[serde(default)]
    statistics: Statistics,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reference {
    job_id: Option<String>,
    location: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    state: String,
    error_result: Option<ErrorProto>,
}

#[derive(Default, Deserialize)]
struct Configuration {
    query: Option<Settings>,
    load: Option<Settings>,
    copy: Option<Settings>,
    extract: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Settings {
    query: Option<String>,
    destination_table: Option<TableReference>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Statistics {
    creation_time: Option<Number<u64>>,
    total_bytes_processed: Option<Number<u64>>,
    total_slot_ms: Option<Number<u64>>,
    num_child_jobs: Option<Number<u64>>,
    session_info: Ids,
    transaction_info: Ids,
    query: Figures,
    load: Figures,
    copy: Figures,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ids {
    session_id: Option<String>,
    transaction_id: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Figures {
    statement_type: Option<String>,
    #[serde(alias = "numDmlAffectedRows", alias = "outputRows", alias = "copiedRows")]
    rows: Option<Number<u64>>,
    total_bytes_processed: Option<Number<u64>>,
    total_bytes_processed_accuracy: Option<String>,
    total_bytes_billed: Option<Number<u64>>,
    ddl_target_routine: Option<TableReference>,
    ddl_target_table: Option<TableReference>,
    schema: Option<Schema>,
}

impl JobRef {
    /// A job that has never been sent.
    pub fn fresh(location: Option<String>) -> JobRef {
        JobRef { id: format!("dbt_fanout_{}", uuid::Uuid::new_v4().simple()), location }
    }
}

impl Job {
    /// Whether this statement, if it succeeded, changed something that outlives its script. It is
    /// true when in doubt.
    pub fn writes_permanent_object(&self) -> bool {
        let writes_nothing = matches!(
            self.statement_type.as_deref(),
            Some(
                "SELECT"
                    | "ASSERT"
                    | "BEGIN_TRANSACTION"
                    | "COMMIT_TRANSACTION"
                    | "ROLLBACK_TRANSACTION"
            )
        );
        // Users' own datasets may start with `_` too.
        let is_temporary = self.destination.as_ref().is_some_and(|name| {
            let id = name.dataset.strip_prefix("_script");
            id.is_some_and(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()))
        });
        !writes_nothing && !is_temporary
    }

    /// A job that was never created.
    pub(super) fn refused(reference: JobRef, failure: Failure) -> Job {
        Job {
            reference,
            failure: Some(failure),
            statement_type: None,
            rows_affected: None,
            bytes_processed: None,
            bytes_billed: None,
            slot_ms: None,
            session_id: None,
            transaction_id: None,
            destination: None,
            child_jobs: Some(0),
        }
    }
}

impl JobResource {
    pub fn is_done(&self) -> bool {
        self.status.state == "DONE"
    }

    pub fn is_query(&self) -> bool {
        let Configuration { load, copy, extract, .. } = &self.configuration;
        load.is_none() && copy.is_none() && extract.is_none()
    }

    pub fn created(&self) -> Option<u64> {
        self.statistics.creation_time.map(|it| it.0)
    }

    /// The job's reference, with what the reply leaves out taken from `known`.
    pub fn reference(&self, known: &JobRef) -> JobRef {
        let Reference { job_id, location } = &self.job_reference;
        JobRef {
            id: job_id.as_ref().unwrap_or(&known.id).clone(),
            location: location.as_ref().or(known.location.as_ref()).cloned(),
        }
    }

    pub fn into_job(self, known: &JobRef) -> Job {
        let reference = self.reference(known);
        let JobResource { status, configuration, statistics, .. } = self;
        let settings = configuration.query.or(configuration.load).or(configuration.copy);
        let settings = settings.unwrap_or_default();
        let sql = settings.query.unwrap_or_default();
        let query = statistics.query;
        // The destination of these is only where their result is kept.
        let only_reads = matches!(query.statement_type.as_deref(), Some("SELECT" | "SCRIPT"));
        let written = settings.destination_table.filter(|_| !only_reads);
        let number = |number: Option<Number<u64>>| number.map(|it| it.0);
        Job {
            reference,
            failure: status.error_result.map(|error| Failure::from(error).in_sql(&sql)),
            statement_type: query.statement_type,
            rows_affected: number(query.rows.or(statistics.load.rows).or(statistics.copy.rows)),
            bytes_processed: number(
                query.total_bytes_processed.or(statistics.total_bytes_processed),
            ),
            bytes_billed: number(query.total_bytes_billed),
            slot_ms: number(statistics.total_slot_ms),
            session_id: statistics.session_info.session_id,
            transaction_id: statistics.transaction_info.transaction_id,
            destination: [query.ddl_target_table, query.ddl_target_routine, written]
                .into_iter()
                .find_map(|it| it?.name()),
            child_jobs: number(statistics.num_child_jobs),
        }
    }

    pub fn into_estimate(self) -> Result<Estimate, Failure> {
        if let Some(error) = self.status.error_result {
            return Err(error.into());
        }
        let query = self.statistics.query;
        let bytes = query.total_bytes_processed.or(self.statistics.total_bytes_processed);
        let accuracy = match query.total_bytes_processed_accuracy.as_deref() {
            Some("PRECISE") => Accuracy::Precise,
            Some("LOWER_BOUND") => Accuracy::LowerBound,
            Some("UPPER_BOUND") => Accuracy::UpperBound,
            _ => Accuracy::Unknown,
        };
        let columns = query.schema.unwrap_or_default().columns();
        Ok(Estimate { bytes: bytes.map_or(0, |it| it.0), accuracy, columns })
    }
}
