//! A command that reaches a warehouse: its thread, its progress and its cancellation.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tower_lsp_server::jsonrpc::Result;
use tower_lsp_server::ls_types::notification::Progress;
use tower_lsp_server::ls_types::*;

use super::commands::Call;
use super::transport::CANCELLED;
use super::{Server, failed, panicked};
use crate::engine::{Engine, Event};
use crate::project::Project;

/// How often progress is reported.
const TICK: Duration = Duration::from_millis(100);
/// How long a client may take to accept a progress token, before we go on without.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Job {
    pub(super) id: u64,
    pub(super) uri: Uri,
    pub(super) cancel: CancellationToken,
    /// The file that it builds, the target, and whether on the emulator.
    writes: Option<(Arc<std::path::Path>, Arc<str>, bool)>,
    progress: ProgressToken,
}

/// A job's place among the running ones, until this is dropped.
pub(super) struct Registered {
    pub(super) job: Job,
    server: Server,
    /// Whether the client made the progress token.
    is_token_known: bool,
    local: bool,
}

/// How far a job has come: a line for people, and a percentage.
pub(super) type Headway = (String, Option<u32>);

impl Server {
    /// With `writes_to`, the name of a target, it is refused while the file is being built there.
    pub(super) fn register(&self, call: &Call, writes_to: Option<Arc<str>>) -> Result<Registered> {
        static LAST_ID: AtomicU64 = AtomicU64::new(1);
        let id = LAST_ID.fetch_add(1, Ordering::Relaxed);
        let path = call.file.map(|file| call.snapshot.project().files()[file].path.clone());
        let own_token = || ProgressToken::String(format!("dbt-fanout/{id}"));
        let job = Job {
            id,
            uri: call.arguments.uri.clone(),
            cancel: CANCELLED.get(),
            writes: path.zip(writes_to).map(|(path, target)| (path, target, call.is_local())),
            progress: call.token.clone().unwrap_or_else(own_token),
        };
        let mut workspace = self.workspace.lock();
        if job.writes.is_some() && workspace.jobs.iter().any(|it| it.writes == job.writes) {
            return Err(failed("this model is already running: wait for it, or cancel it"));
        }
        workspace.jobs.push(job.clone());
        let (is_token_known, local) = (call.token.is_some(), call.is_local());
        Ok(Registered { job, server: self.clone(), is_token_known, local })
    }

    /// Gives how many jobs there were.
    pub(super) fn cancel(&self, is_meant: impl Fn(&Job) -> bool) -> usize {
        let workspace = self.workspace.lock();
        workspace.jobs.iter().filter(|job| is_meant(job)).inspect(|job| job.cancel.cancel()).count()
    }

    pub(super) async fn cancel_progress(&self, params: WorkDoneProgressCancelParams) {
        self.cancel(|job| job.progress == params.token);
    }

    /// Keeps the project's emulator up after the command that uses it now.
    pub(super) fn keep_warm(&self, engine: &Engine, project: &Project) {
        // A new lease each time, since the last one may be on an emulator that has crashed.
        if let Ok(emulator) = engine.emulator(project) {
            let old = self.emulators.lock().insert(project.target_directory(), emulator);
            drop(old);
        }
    }

    /// Has the client ask again for all that it shows, after a change that it cannot know of.
    pub(super) fn refresh_decorations(&self) {
        let (abilities, client) = (self.workspace.lock().client, self.client.clone());
        self.refresh_lenses();
        tokio::spawn(async move {
            if abilities.refreshes_hints {
                _ = client.inlay_hint_refresh().await;
            }
            if abilities.refreshes_tokens {
                _ = client.semantic_tokens_refresh().await;
            }
        });
    }

    fn refresh_lenses(&self) {
        if self.workspace.lock().client.refreshes_lenses {
            let client = self.client.clone();
            tokio::spawn(async move { client.code_lens_refresh().await });
        }
    }
}

impl Registered {
    /// Does `work` on a thread of its own, and meanwhile reports whatever `headway` gives.
    pub(super) async fn carry_out<T: Send + 'static>(
        &self,
        title: String,
        observer: impl Fn(Event<'_>) + Send + Sync + 'static,
        mut headway: impl FnMut() -> Option<Headway>,
        work: impl FnOnce(&Server, Engine) -> T + Send + 'static,
    ) -> Result<T> {
        let server = &self.server;
        let engine = Engine {
            runtime: tokio::runtime::Handle::current(),
            cancel: self.job.cancel.clone(),
            observer: Arc::new(observer),
            local: self.local,
        };
        let (sender, mut result) = oneshot::channel();
        let at_work = server.at_work.clone().read_owned().await;
        server.spawn("command", move |server| {
            let _at_work = at_work;
            _ = sender.send(work(&server, engine));
        });
        server.refresh_lenses();

        let has_progress = self.is_token_known || self.create_token().await;
        let report = |progress: WorkDoneProgress| {
            let (token, value) =
                (self.job.progress.clone(), ProgressParamsValue::WorkDone(progress));
            if has_progress {
                server.outbox.notify::<Progress>(ProgressParams { token, value });
            }
        };
        let cancellable = Some(true);
        let begin =
            WorkDoneProgressBegin { title, cancellable, message: None, percentage: Some(0) };
        report(WorkDoneProgress::Begin(begin));
        let result = loop {
            let ended = tokio::time::timeout(TICK, &mut result).await;
            if let Some((message, percentage)) = headway() {
                let message = Some(message);
                report(WorkDoneProgress::Report(WorkDoneProgressReport {
                    cancellable,
                    message,
                    percentage,
                }));
            }
            if let Ok(result) = ended {
                break result;
            }
        };
        report(WorkDoneProgress::End(WorkDoneProgressEnd { message: None }));
        result.map_err(|_| panicked())
    }

    async fn create_token(&self) -> bool {
        if !self.server.workspace.lock().client.progress {
            return false;
        }
        let created = self.server.client.create_work_done_progress(self.job.progress.clone());
        let created =
            self.server.ending.run_until_cancelled(tokio::time::timeout(PATIENCE, created));
        matches!(created.await, Some(Ok(Ok(()))))
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        self.server.workspace.lock().jobs.retain(|job| job.id != self.job.id);
        self.server.refresh_lenses();
    }
}
