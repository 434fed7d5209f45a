//! Starts jobs and sees them to their end, in as few round trips as the API allows.

use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::client::{Purpose, Refusal, found};
use super::job::JobResource;
use super::{Cause, Client, Estimate, Failure, Job, JobRef, Query, Work, backoff};

/// How often to ask for a job before believing that it is not there. A new one can briefly be
/// missing.
const LOOKS_FOR_A_KNOWN_JOB: u32 = 9;
const LOOKS_FOR_A_POSSIBLE_JOB: u32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// The slowest upload that we wait for.
const BYTES_PER_SECOND: u64 = 50_000;

impl Client {
    /// Starts the job, or attaches to it if it exists, and waits for its end. On `cancel` it stops
    /// the job on the server and still waits, since the job may yet succeed. A job that BigQuery
    /// refused to create is a failed job; `Err` means that its fate is unknown.
    pub async fn run(
        &self,
        job: &JobRef,
        work: &Work,
        cancel: &CancellationToken,
    ) -> Result<Job, Failure> {
        let mut job = self.located(job);
        let inserted = self.call(&self.insertion(&job, work).await?, Purpose::Submit(cancel)).await;
        let Refusal { mut failure, status, may_have_arrived } = match inserted {
            Ok(resource) => return self.finish(&job, resource, cancel).await,
            Err(refusal) => refusal,
        };
        if status == Some(StatusCode::CONFLICT) {
            job.location = job.location.or_else(|| location_in(&failure.message, &job.id));
            let resource = self.known_job(&job, cancel).await?;
            return self.finish(&job, resource, cancel).await;
        }
        if failure.cause == Cause::Unreachable {
            return Err(failure);
        }
        if may_have_arrived {
            if let Some(job) = self.attach(&job, cancel).await? {
                return Ok(job);
            }
            // Without its location, a job in a single region cannot be found.
            if status.is_none() || job.location.is_none() {
                return Err(Failure { cause: Cause::Unreachable, ..failure });
            }
        }
        if let Work::Query(query) = work {
            failure = failure.in_sql(&query.sql);
        }
        Ok(Job::refused(job, failure))
    }

    /// Runs a statement that is safe to repeat, as a new job after each passing fault.
    pub async fn run_repeatable(
        &self,
        sql: &str,
        location: &Option<String>,
    ) -> Result<JobRef, Failure> {
        let (work, never) = (Work::Query(Query::new(sql)), CancellationToken::new());
        let mut attempt = 0;
        loop {
            attempt += 1;
            let job = self.run(&JobRef::fresh(location.clone()), &work, &never).await?;
            let Some(failure) = job.failure else { return Ok(job.reference) };
            let is_passing =
                matches!(failure.cause, Cause::Transient | Cause::Pushback | Cause::Conflict);
            if !is_passing || attempt > self.profile().job_retries {
                return Err(failure);
            }
            tokio::time::sleep(backoff(attempt)).await;
        }
    }

    /// Like `run` for a job that may have been sent before: `None` if it does not exist. To send it
    /// after that, keep its id, in case the first request is still on its way.
    pub async fn attach(
        &self,
        job: &JobRef,
        cancel: &CancellationToken,
    ) -> Result<Option<Job>, Failure> {
        match self.look_up(job, LOOKS_FOR_A_POSSIBLE_JOB, cancel).await? {
            Some(resource) => self.finish(job, resource, cancel).await.map(Some),
            None => Ok(None),
        }
    }

    /// The statements of a script, oldest first.
    pub async fn children(&self, script: &JobRef) -> Result<Vec<Job>, Failure> {
        let request = self.request(Method::GET, &[self.execution_project().await?, "jobs"])?;
        let filter = [("parentJobId", &*script.id), ("projection", "full"), ("maxResults", "1000")];
        let mut resources: Vec<JobResource> = self.list(&request.query(&filter), "jobs").await?;
        resources.reverse();
        resources.sort_by_key(JobResource::created);
        let mut children = Vec::with_capacity(resources.len());
        for resource in resources {
            // The last statement of a cancelled script may still commit.
            children.push(self.finish(script, resource, &CancellationToken::new()).await?);
        }
        Ok(children)
    }

    pub async fn dry_run(&self, query: &Query) -> Result<Estimate, Failure> {
        let mut body = json!({"configuration": query.configuration(self.profile())});
        body["configuration"]["dryRun"] = json!(true);
        // A cached result would be estimated at no bytes.
        body["configuration"]["query"]["useQueryCache"] = json!(false);
        let project = self.execution_project().await?;
        if let Some(location) = &self.profile().location {
            body["jobReference"] = json!({"projectId": project, "location": location});
        }
        let request = self.request(Method::POST, &[project, "jobs"])?.json(&body);
        let resource = self.call(&request, Purpose::Plain).await.map_err(Failure::from);
        resource.and_then(JobResource::into_estimate).map_err(|failure| failure.in_sql(&query.sql))
    }

    /// The job's page in the Cloud console; `None` on another endpoint.
    pub fn job_link(&self, job: &JobRef) -> Option<String> {
        let host = self.profile().endpoint.url().host_str()?;
        let project =
            self.known_execution_project().filter(|_| host.ends_with(".googleapis.com"))?;
        let job = format!("bq:{}:{}", self.located(job).location?, job.id);
        let query = [("project", &*project), ("j", &job), ("page", "queryresults")];
        let link = url::Url::parse_with_params("https://console.cloud.google.com/bigquery", query);
        link.ok().map(String::from)
    }

    /// A request about `job`, such as `jobs/ID/cancel`.
    pub(super) async fn job_request(
        &self,
        method: Method,
        collection: &str,
        job: &JobRef,
        action: &[&str],
    ) -> Result<RequestBuilder, Failure> {
        let path = [&[self.execution_project().await?, collection, &job.id], action].concat();
        Ok(self.request(method, &path)?.query(&[("location", self.located(job).location)]))
    }

    fn located(&self, job: &JobRef) -> JobRef {
        let location = job.location.as_ref().or(self.profile().location.as_ref()).cloned();
        JobRef { id: job.id.clone(), location }
    }

    async fn insertion(&self, job: &JobRef, work: &Work) -> Result<RequestBuilder, Failure> {
        let project = self.execution_project().await?;
        let mut body = json!({
            "jobReference": {"projectId": project, "jobId": job.id},
            "configuration": work.configuration(self.profile()),
        });
        if let Some(location) = &job.location {
            body["jobReference"]["location"] = json!(location);
        }
        let timeout = self.profile().creation_timeout;
        let Work::Load { csv, .. } = work else {
            return Ok(self
                .request(Method::POST, &[project, "jobs"])?
                .json(&body)
                .timeout(timeout));
        };
        let boundary = uuid::Uuid::new_v4().simple();
        let head = format!(
            "--{boundary}\r\nContent-Type: application/json; charset=UTF-8\r\n\r\n{body}\r\n\
             --{boundary}\r\nContent-Type: application/octet-stream\r\n\r\n"
        );
        let tail = format!("\r\n--{boundary}--\r\n");
        Ok(self
            .request_under(&["upload"], Method::POST, &[project, "jobs"])?
            .query(&[("uploadType", "multipart")])
            .header(CONTENT_TYPE, format!("multipart/related; boundary={boundary}"))
            .timeout(timeout + Duration::from_secs(csv.len() as u64 / BYTES_PER_SECOND))
            .body([head.as_bytes(), csv, tail.as_bytes()].concat()))
    }

    async fn finish(
        &self,
        known: &JobRef,
        mut resource: JobResource,
        cancel: &CancellationToken,
    ) -> Result<Job, Failure> {
        let job = resource.reference(known);
        let mut is_stopping = false;
        let mut round = 0;
        while !resource.is_done() {
            if cancel.is_cancelled() && !is_stopping {
                is_stopping = self.stop(&job, cancel).await?;
            }
            let wait = self.wait(&job, resource.is_query(), round, cancel.is_cancelled());
            if cancel.is_cancelled() {
                wait.await?;
            } else if let Some(waited) = cancel.run_until_cancelled(wait).await {
                waited?;
            } else {
                round = 0;
                continue;
            }
            round += 1;
            resource = self.known_job(&job, cancel).await?;
        }
        Ok(resource.into_job(&job))
    }

    /// Returns when the job has probably ended. Only `jobs.get` can tell, since a poll reports a
    /// failed job just as it reports a failed call.
    async fn wait(
        &self,
        job: &JobRef,
        is_query: bool,
        round: u32,
        is_cancelled: bool,
    ) -> Result<(), Failure> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Poll {
            job_complete: bool,
        }

        if round > 0 || !is_query {
            tokio::time::sleep(backoff(round + 1).min(LONGEST_PAUSE)).await;
        }
        // A cancelled job ends soon, and must not queue for a poll behind others.
        if !is_query || is_cancelled {
            return Ok(());
        }
        loop {
            let request = self.job_request(Method::GET, "queries", job, &[]).await?;
            // Some servers answer at once, whatever the time-out.
            let pace = tokio::time::sleep(Duration::from_millis(100));
            let poll = self.poll(|wait| request.query(&[("maxResults", 0), ("timeoutMs", wait)]));
            match poll.await {
                Some(Poll { job_complete: false }) => pace.await,
                _ => return Ok(()),
            }
        }
    }

    /// Asks the server to stop the job. `false` means that it must be asked again.
    async fn stop(&self, job: &JobRef, cancel: &CancellationToken) -> Result<bool, Failure> {
        let request = self.job_request(Method::POST, "jobs", job, &["cancel"]).await?;
        let reply =
            self.call::<IgnoredAny>(&request.json(&json!({})), Purpose::Watch(cancel)).await;
        Ok(found(reply)?.is_some())
    }

    async fn known_job(
        &self,
        job: &JobRef,
        cancel: &CancellationToken,
    ) -> Result<JobResource, Failure> {
        self.look_up(job, LOOKS_FOR_A_KNOWN_JOB, cancel).await?.ok_or_else(|| {
            let message =
                format!("the job {} exists but cannot be found: check `location`", job.id);
            Failure::new(Cause::Unreachable, message)
        })
    }

    async fn look_up(
        &self,
        job: &JobRef,
        looks: u32,
        cancel: &CancellationToken,
    ) -> Result<Option<JobResource>, Failure> {
        let request = self.job_request(Method::GET, "jobs", job, &[]).await?;
        for look in 0..looks {
            if look > 0 {
                tokio::time::sleep(backoff(look)).await;
            }
            if let Some(resource) = found(self.call(&request, Purpose::Watch(cancel)).await)? {
                return Ok(Some(resource));
            }
        }
        Ok(None)
    }
}

/// The location in `Already Exists: Job PROJECT:LOCATION.ID`.
fn location_in(message: &str, id: &str) -> Option<String> {
    let (before, _) = message.rsplit_once(&format!(".{id}"))?;
    Some(before.rsplit_once(':')?.1.to_owned())
}
