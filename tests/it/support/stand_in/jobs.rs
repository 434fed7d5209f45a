//! The requests that create jobs and ask about them.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde_json::{Value as Json, json};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::reply::{Reply, error, schema};
use super::run::{Run, bill};
use super::script::Script;
use super::server::{Request, forward};
use super::{Backend, SeenJob, Shared};

pub struct Entry {
    pub is_generated: bool,
    pub is_for_emulator: bool,
    pub resource: watch::Sender<Json>,
    pub cancel: CancellationToken,
    /// Set for a job that the emulator never saw.
    pub children: OnceLock<Vec<Json>>,
}

pub async fn insert(shared: &Arc<Shared>, request: &Request) -> Reply {
    // An upload has the job as its first part.
    let start = request.body.iter().position(|&byte| byte == b'{').unwrap();
    let mut values = serde_json::Deserializer::from_slice(&request.body[start..]).into_iter();
    let sent: Json = values.next().unwrap().unwrap();
    let (job, script) = read(&sent);
    let config = &shared.config;
    let generated = config.generated.as_ref().filter(|it| job.sql.contains(it.sql));
    let is_for_emulator = generated.is_none()
        && match config.backend {
            Backend::Emulator => true,
            Backend::EmulatorWithoutDml => job.writes.is_none(),
            Backend::Nothing(_) => false,
        };
    if job.configuration["dryRun"] == true {
        return dry_run(shared, request, job, &script).await;
    }

    let (project, location) = (request.project(), config.region.unwrap_or("US"));
    let resource = json!({
        "jobReference": {"projectId": project, "jobId": job.id, "location": location},
        "configuration": job.configuration,
        "status": {"state": "RUNNING"},
    });
    let entry = Arc::new(Entry {
        is_generated: generated.is_some(),
        is_for_emulator,
        resource: watch::Sender::new(resource.clone()),
        cancel: CancellationToken::new(),
        children: OnceLock::new(),
    });
    {
        let mut state = shared.state.lock();
        if state.jobs.contains_key(&job.id) {
            let message = format!("Already Exists: Job {project}:{location}.{}", job.id);
            return Reply::error(&error("duplicate", message));
        }
        state.jobs.insert(job.id.clone(), entry.clone());
        let record = config.records.then(|| state.seen.len());
        state.seen.extend(config.records.then(|| job.clone()));
        state.totals.jobs += 1;
        state.totals.open_jobs += 1;
        state.totals.peak_jobs = state.totals.peak_jobs.max(state.totals.open_jobs);
        let fault = state.schedule.for_job(&job);
        let (shared, entry, request) = (shared.clone(), entry.clone(), request.clone());
        let run = Run { shared, entry, request, job, script, fault };
        let admission = run.admit(&mut state);
        tokio::spawn(run.finish(admission, record));
    }
    if config.job_time.is_some() {
        return Reply::ok(resource);
    }
    entry.ends_within(Duration::from_secs(1)).await;
    Reply::ok(entry.resource())
}

pub async fn children(shared: &Shared, request: &Request) -> Reply {
    let parent = request.query.get("parentJobId");
    let entry = parent.and_then(|id| shared.state.lock().jobs.get(id).cloned());
    match entry.as_ref().map(|entry| (entry.children.get(), entry.is_for_emulator)) {
        Some((Some(children), _)) => Reply::ok(json!({"jobs": children})),
        Some((None, true)) => forward(shared, request).await,
        _ => Reply::ok(json!({})),
    }
}

async fn dry_run(shared: &Shared, request: &Request, job: SeenJob, script: &Script) -> Reply {
    if shared.config.records {
        shared.state.lock().seen.push(SeenJob { is_done: true, ..job });
    }
    let mut reply = match shared.config.backend {
        Backend::Nothing(columns) => Reply::ok(json!({
            "status": {"state": "DONE"},
            "statistics": {"query": {"schema": schema(columns)}},
        })),
        _ => forward(shared, request).await,
    };
    if let Some(statistics) = reply.body.get_mut("statistics") {
        bill(statistics, script.tables_mentioned * shared.config.bytes_per_table);
        statistics["query"]["totalBytesProcessedAccuracy"] = json!(match &script.first_write {
            _ if script.is_script() => "LOWER_BOUND",
            Some(_) => "UPPER_BOUND",
            None => "PRECISE",
        });
    }
    reply
}

fn read(sent: &Json) -> (SeenJob, Script) {
    let text = |value: &Json| value.as_str().unwrap_or_default().to_owned();
    let query = &sent["configuration"]["query"];
    let sql = text(&query["query"]);
    let script = Script::read(&sql);
    let parameters = query["queryParameters"].as_array().into_iter().flatten();
    let parameters = parameters.map(|it| (text(&it["name"]), text(&it["parameterValue"]["value"])));
    let job = SeenJob {
        id: text(&sent["jobReference"]["jobId"]),
        sql,
        parameters: parameters.collect(),
        configuration: sent["configuration"].clone(),
        writes: script.first_write.clone().map(|(_, table)| table),
        is_done: false,
        error: None,
    };
    (job, script)
}

impl Entry {
    pub fn resource(&self) -> Json {
        self.resource.borrow().clone()
    }

    pub fn cancel(&self) -> Reply {
        self.cancel.cancel();
        Reply::ok(json!({"job": self.resource()}))
    }

    pub async fn ends_within(&self, time: Duration) -> bool {
        let mut resource = self.resource.subscribe();
        let done = resource.wait_for(|resource| resource["status"]["state"] == "DONE");
        tokio::time::timeout(time, done).await.is_ok()
    }
}
