//! The life of a job: admitted or refused by its table's limits, held, queued, run, and billed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::Method;
use serde_json::{Value as Json, json};
use tokio::sync::Semaphore;

use super::jobs::Entry;
use super::reply::{Reply, backend_error, error};
use super::script::Script;
use super::server::{Request, forward};
use super::{JobFault, SeenJob, Shared, State};

/// A table's mutating DML.
pub struct Queue {
    running: Arc<Semaphore>,
    outstanding: usize,
    transactions: usize,
}

const RUNNING_PER_TABLE: usize = 2;
const QUEUED_PER_TABLE: usize = 20;
/// What a statement that we put into a script fails with.
const INJECTED: &str = "injected fault";

/// A job on its way.
pub struct Run {
    pub shared: Arc<Shared>,
    pub entry: Arc<Entry>,
    pub request: Request,
    pub job: SeenJob,
    pub script: Script,
    pub fault: Option<JobFault>,
}

impl Default for Queue {
    fn default() -> Queue {
        let running = Arc::new(Semaphore::new(RUNNING_PER_TABLE));
        Queue { running, outstanding: 0, transactions: 0 }
    }
}

impl Run {
    /// The queue that the job has joined, if it needs one, or the error that turns it away.
    pub fn admit(&self, state: &mut State) -> Result<Option<Arc<Semaphore>>, Json> {
        let (config, bytes) = (&self.shared.config, self.bytes());
        let limit = self.job.configuration["query"]["maximumBytesBilled"].as_str();
        if let Some(limit) = limit.filter(|limit| limit.parse::<u64>().unwrap() < bytes) {
            let message = format!(
                "Query exceeded limit for bytes billed: {limit}. {bytes} or higher required."
            );
            return Err(error("bytesBilledLimitExceeded", message));
        }
        let Some(name) = &self.job.writes else { return Ok(None) };
        let table = state.table(name);
        if let Some((allowed, window)) = config.rate_limit {
            table.recent_writes.retain(|at| at.elapsed() < window);
            if table.recent_writes.len() >= allowed {
                let message = "Job exceeded rate limits: Your table exceeded quota for table update \
                               operations.";
                return Err(error("jobRateLimitExceeded", message));
            }
            table.recent_writes.push(Instant::now());
        }
        let queue = &mut table.queue;
        if !self.script.mutates {
            return Ok(None);
        } else if queue.outstanding == RUNNING_PER_TABLE + QUEUED_PER_TABLE {
            let message = format!(
                "Resources exceeded during query execution: Too many DML statements outstanding \
                 against table {name}, limit is {QUEUED_PER_TABLE}."
            );
            return Err(error("resourcesExceeded", message));
        } else if config.rival_transactions && self.has_transaction() && queue.transactions > 0 {
            return Err(self.conflict());
        }
        queue.outstanding += 1;
        queue.transactions += usize::from(self.has_transaction());
        Ok(Some(queue.running.clone()))
    }

    pub async fn finish(
        self,
        admission: Result<Option<Arc<Semaphore>>, Json>,
        record: Option<usize>,
    ) {
        let (statistics, error) = match &admission {
            Ok(queue) => self.execute(queue.as_deref()).await,
            Err(refusal) => self.without_running(Some(refusal.clone())),
        };
        let mut state = self.shared.state.lock();
        if let (Ok(Some(_)), Some(table)) = (admission, &self.job.writes) {
            let queue = &mut state.table(table).queue;
            queue.outstanding -= 1;
            queue.transactions -= usize::from(self.has_transaction());
        }
        state.totals.open_jobs -= 1;
        if let Some(index) = record {
            state.seen[index].is_done = true;
            state.seen[index].error =
                error.as_ref().and_then(|it| it["message"].as_str()).map(Into::into);
        } else if !self.entry.is_generated && !self.entry.is_for_emulator {
            state.jobs.remove(&self.job.id);
        }
        self.entry.resource.send_modify(|resource| {
            resource["statistics"] = statistics;
            resource["status"] = status(error);
        });
    }

    /// The job's statistics, and its error.
    async fn execute(&self, queue: Option<&Semaphore>) -> (Json, Option<Json>) {
        let turn = async {
            let mut held = self.shared.held.subscribe();
            _ = held.wait_for(|held| !held.as_ref().is_some_and(|held| held(&self.job))).await;
            let permit = match queue {
                Some(queue) => queue.acquire().await.ok(),
                None => None,
            };
            if let Some(time) = self.shared.config.job_time.filter(|time| !time.is_zero()) {
                tokio::time::sleep(time).await;
            }
            permit
        };
        let Some(_permit) = self.entry.cancel.run_until_cancelled(turn).await else {
            let message = "Job execution was cancelled: User requested cancellation";
            return self.without_running(Some(error("stopped", message)));
        };

        let failing = format!(" SELECT ERROR('{INJECTED}')");
        let (places, statement, injected): (&[usize], _, _) = match self.fault {
            Some(JobFault::Conflict) if self.has_transaction() && self.entry.is_for_emulator => {
                (&self.script.before_commit, format!("{failing}; "), self.conflict())
            }
            Some(JobFault::AfterCommit)
                if self.script.is_script() && self.entry.is_for_emulator =>
            {
                (&self.script.after_commit, format!(";{failing}"), backend_error())
            }
            Some(JobFault::Conflict) => return self.without_running(Some(self.conflict())),
            Some(JobFault::Error(reason, text)) => {
                return self.without_running(Some(error(reason, text)));
            }
            Some(_) => return self.without_running(Some(backend_error())),
            None if !self.entry.is_for_emulator => return self.without_running(None),
            None => (&[], String::new(), Json::Null),
        };
        let mut request = self.request.clone();
        if !places.is_empty() {
            let mut sql = self.job.sql.clone();
            places.iter().rev().for_each(|&place| sql.insert_str(place, &statement));
            let mut body: Json = serde_json::from_slice(&request.body).unwrap();
            body["configuration"]["query"]["query"] = json!(sql);
            request.body = body.to_string().into();
        }
        let mut reply = self.on_emulator(request).await;
        let error = match reply.status {
            200 => reply.body["status"].get("errorResult").cloned(),
            _ => Some(reply.body["error"]["errors"][0].take()),
        };
        let mut statistics = reply.body["statistics"].take();
        bill(&mut statistics, if error.is_none() { self.bytes() } else { 0 });
        let is_injected = |error: &Json| error["message"].to_string().contains(INJECTED);
        (statistics, error.map(|error| if is_injected(&error) { injected } else { error }))
    }

    /// The emulator's last word on the job.
    async fn on_emulator(&self, mut request: Request) -> Reply {
        let mut reply = forward(&self.shared, &request).await;
        let project = format!("/bigquery/v2/projects/{}", request.project());
        request.query = [("timeoutMs", "100"), ("maxResults", "0")]
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .into();
        request.body.clear();
        let mut ask = async |method, collection: &str, action: &str| {
            request.method = method;
            request.path = format!("{project}/{collection}/{}{action}", self.job.id);
            forward(&self.shared, &request).await
        };
        while reply.status == 200 && reply.body["status"]["state"] != "DONE" {
            if self.entry.cancel.is_cancelled() {
                ask(Method::POST, "jobs", "/cancel").await;
            } else if self.job.sql.is_empty() {
                tokio::time::sleep(Duration::from_millis(20)).await;
            } else {
                ask(Method::GET, "queries", "").await;
            }
            reply = ask(Method::GET, "jobs", "").await;
        }
        reply
    }

    /// Ends the job with nothing done. A script's one child is its first write, which has the error.
    fn without_running(&self, error: Option<Json>) -> (Json, Option<Json>) {
        let mut statistics = json!({"query": {"statementType": self.script.statement_type}});
        bill(&mut statistics, if error.is_none() { self.bytes() } else { 0 });
        let mut children = Vec::new();
        let rows = error.is_none().then_some("1");
        match &self.script.first_write {
            Some((keyword, table)) if self.script.is_script() => {
                let (dataset, table) = table.split_once('.').unwrap();
                let project = self.request.project();
                children.push(json!({
                    "jobReference": {"jobId": format!("script_job_{}_0", self.job.id)},
                    "status": status(error.clone()),
                    "configuration": {"query": {"destinationTable":
                        {"projectId": project, "datasetId": dataset, "tableId": table}}},
                    "statistics": {"query": {"statementType": keyword, "numDmlAffectedRows": rows}},
                }));
            }
            Some(_) => statistics["query"]["numDmlAffectedRows"] = json!(rows),
            None => {}
        }
        if self.script.is_script() {
            statistics["numChildJobs"] = json!(children.len().to_string());
        }
        _ = self.entry.children.set(children);
        (statistics, error)
    }

    fn conflict(&self) -> Json {
        let table = self.job.writes.as_deref().unwrap_or_default();
        let message = match self.has_transaction() {
            true => {
                format!("Transaction is aborted due to concurrent update against table {table}")
            }
            false => {
                format!("Could not serialize access to table {table} due to concurrent update")
            }
        };
        error("invalidQuery", message)
    }

    fn has_transaction(&self) -> bool {
        !self.script.before_commit.is_empty()
    }

    fn bytes(&self) -> u64 {
        self.script.tables_mentioned * self.shared.config.bytes_per_table
    }
}

fn status(error: Option<Json>) -> Json {
    match error {
        Some(error) => json!({"state": "DONE", "errors": [error], "errorResult": error}),
        None => json!({"state": "DONE"}),
    }
}

pub fn bill(statistics: &mut Json, bytes: u64) {
    statistics["totalBytesProcessed"] = json!(bytes.to_string());
    statistics["query"]["totalBytesProcessed"] = json!(bytes.to_string());
    statistics["query"]["totalBytesBilled"] = json!(bytes.to_string());
}
