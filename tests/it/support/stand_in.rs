//! A server in front of the emulator that behaves as BigQuery does where the emulator does not: jobs
//! take time, tables have limits, queries cost bytes, and things go wrong.
//!
//! It owns each job's state, and hands the job to the emulator when its turn comes. A script counts
//! as one statement against a table's limits. Nothing here needs async code of a test.

mod faults;
mod jobs;
mod reply;
mod run;
mod script;
mod server;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value as Json, json};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::faults::{CallFault, Faults, JobFault};
use super::{RUNTIME, emulator};

/// Stops serving when dropped.
pub struct StandIn {
    endpoint: String,
    shared: Arc<Shared>,
    _serving: DropGuard,
}

#[derive(Clone)]
pub struct Config {
    pub backend: Backend,
    /// Added to every request.
    pub latency: Duration,
    /// With this, `jobs.insert` answers RUNNING, and a job runs for at least so long. Without it the
    /// answer waits a second for the job's end, as the emulator's does.
    pub job_time: Option<Duration>,
    /// At most so many DML jobs per table in any such time. BigQuery allows 25 in 10 seconds.
    pub rate_limit: Option<(usize, Duration)>,
    /// A transaction fails if another is open on its table.
    pub rival_transactions: bool,
    /// A single region, in which a job is found only by a request that names it.
    pub region: Option<&'static str>,
    /// What each mention of a permanent table costs.
    pub bytes_per_table: u64,
    pub generated: Option<Generated>,
    /// Whether requests and jobs are remembered, beyond their count.
    pub records: bool,
    pub faults: Faults,
}

#[derive(Clone, PartialEq)]
pub enum Backend {
    Emulator,
    /// The emulator, except that DML jobs succeed without running.
    EmulatorWithoutDml,
    /// Every job succeeds without running. Every dataset exists, and so does every table, with these
    /// INT64 columns, unless there are none.
    Nothing(&'static [&'static str]),
}

/// The result of any query that holds `sql`: one INT64 column, counting from 0.
#[derive(Clone)]
pub struct Generated {
    pub sql: &'static str,
    pub column: &'static str,
    pub rows: usize,
}

#[derive(Debug, Clone)]
pub struct SeenRequest {
    /// The method and the path below the project, such as `GET jobs/ID`.
    pub line: String,
    pub query: HashMap<String, String>,
    pub headers: http::HeaderMap,
    pub fault: Option<CallFault>,
}

/// A job that was created, or a dry run.
#[derive(Debug, Clone)]
pub struct SeenJob {
    /// Empty for a dry run.
    pub id: String,
    pub sql: String,
    pub parameters: Vec<(String, String)>,
    /// As sent, with the labels and the limits.
    pub configuration: Json,
    /// The `dataset.table` of its first DML statement on a permanent table.
    pub writes: Option<String>,
    pub is_done: bool,
    pub error: Option<String>,
}

/// Counts, which are kept with or without `Config::records`.
#[derive(Debug, Clone, Copy, Default)]
pub struct Totals {
    pub jobs: usize,
    /// Jobs that have not ended, be they held, queued or running.
    pub open_jobs: usize,
    pub peak_jobs: usize,
    pub open_requests: usize,
    pub peak_requests: usize,
    pub tokens_issued: usize,
}

struct Shared {
    config: Config,
    upstream: Option<&'static str>,
    state: Mutex<State>,
    held: watch::Sender<Option<JobFilter>>,
}

#[derive(Default)]
struct State {
    totals: Totals,
    requests: Vec<SeenRequest>,
    seen: Vec<SeenJob>,
    jobs: HashMap<String, Arc<jobs::Entry>>,
    tables: HashMap<String, TableState>,
    valid_tokens: HashSet<String>,
    schedule: faults::Schedule,
}

#[derive(Default)]
struct TableState {
    queue: run::Queue,
    recent_writes: Vec<Instant>,
    has_policies: bool,
    partition_expiration: Option<Duration>,
    extra_age: Duration,
}

type JobFilter = Arc<dyn Fn(&SeenJob) -> bool + Send + Sync>;

impl Default for Config {
    fn default() -> Config {
        Config {
            backend: Backend::Emulator,
            latency: Duration::ZERO,
            job_time: None,
            rate_limit: None,
            rival_transactions: false,
            region: None,
            bytes_per_table: 1 << 30,
            generated: None,
            records: true,
            faults: Faults::default(),
        }
    }
}

impl StandIn {
    pub fn start(config: Config) -> StandIn {
        let upstream = (!matches!(config.backend, Backend::Nothing(_))).then(emulator::endpoint);
        let state = State { schedule: faults::Schedule::new(config.faults), ..State::default() };
        let held = watch::Sender::new(None);
        let shared = Arc::new(Shared { config, upstream, state: Mutex::new(state), held });
        let app = axum::Router::new().fallback(server::handle).with_state(shared.clone());
        let (endpoint, serving) = serve(app);
        StandIn { endpoint, shared, _serving: serving }
    }

    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    /// A target of `profiles.yml`, whose tokens come from here and so can expire.
    pub fn target(&self, dataset: &str) -> Json {
        json!({
            "type": "bigquery", "method": "oauth-secrets", "project": emulator::PROJECT,
            "dataset": dataset, "api_endpoint": self.endpoint,
            "token_uri": format!("{}/token", self.endpoint),
            "client_id": "id", "client_secret": "client-secret", "refresh_token": "refresh-secret",
        })
    }

    /// All but those for tokens, in order of arrival.
    pub fn requests(&self) -> Vec<SeenRequest> {
        self.shared.state.lock().requests.clone()
    }

    /// In order of creation.
    pub fn jobs(&self) -> Vec<SeenJob> {
        self.shared.state.lock().seen.clone()
    }

    pub fn totals(&self) -> Totals {
        self.shared.state.lock().totals
    }

    /// Keeps these jobs RUNNING, with nothing done, until `release` or their cancellation.
    pub fn hold(&self, jobs: impl Fn(&SeenJob) -> bool + Send + Sync + 'static) {
        self.shared.held.send_replace(Some(Arc::new(jobs)));
    }

    pub fn release(&self) {
        self.shared.held.send_replace(None);
    }

    /// Replaces the random faults, and forgets those that were ordered.
    pub fn set_faults(&self, faults: Faults) {
        self.shared.state.lock().schedule = faults::Schedule::new(faults);
    }

    /// Fails the next `times` requests whose `SeenRequest::line` starts with `line`.
    pub fn fail_calls(&self, line: &str, fault: CallFault, times: usize) {
        self.shared.state.lock().schedule.calls.push((line.to_owned(), fault, times));
    }

    /// Fails the next `times` of these jobs.
    pub fn fail_jobs(
        &self,
        jobs: impl Fn(&SeenJob) -> bool + Send + Sync + 'static,
        fault: JobFault,
        times: usize,
    ) {
        self.shared.state.lock().schedule.jobs.push((Arc::new(jobs), fault, times));
    }

    /// `table` is `dataset.table`.
    pub fn add_row_access_policy(&self, table: &str) {
        self.shared.state.lock().table(table).has_policies = true;
    }

    /// Makes `dataset.table` seem to have been created so much earlier.
    pub fn backdate(&self, table: &str, by: Duration) {
        self.shared.state.lock().table(table).extra_age = by;
    }

    /// `table` is `dataset.table`, and partitioned by time.
    pub fn expire_partitions(&self, table: &str, after: Duration) {
        self.shared.state.lock().table(table).partition_expiration = Some(after);
    }
}

impl State {
    fn table(&mut self, name: &str) -> &mut TableState {
        self.tables.entry(name.to_owned()).or_default()
    }
}

/// Serves `app` on a free loopback port until the guard is dropped, and gives its address.
pub fn serve(app: axum::Router) -> (String, DropGuard) {
    use axum::serve::ListenerExt;

    let _runtime = RUNTIME.enter();
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let endpoint = format!("http://{}", socket.local_addr().unwrap());
    let listener = socket.listen(1024).unwrap().tap_io(|stream| _ = stream.set_nodelay(true));
    let stop = CancellationToken::new();
    let server = axum::serve(listener, app).with_graceful_shutdown(stop.clone().cancelled_owned());
    RUNTIME.spawn(server.into_future());
    (endpoint, stop.drop_guard())
}
