//! The language server: the protocol, and no logic of its own.
//!
//! One lock guards the [`Workspace`]. Handlers start in the order of their messages, and take the
//! lock before they first wait: a notification to change the workspace, a request to take a
//! snapshot. So a request sees the edits that came before it and no others. Analysis happens on
//! snapshots, off the lock, and a finding is published only if its snapshot is still current.
//!
//! Protocol types and UTF-16 positions go no further than this module.

mod capabilities;
mod checker;
mod commands;
mod completion;
mod disk;
mod edits;
mod extensions;
mod failures;
mod feed;
mod format;
mod job;
mod lenses;
mod lineage;
mod loaded;
mod navigation;
mod reads;
mod run;
mod server;
mod settings;
mod snapshot;
mod structure;
mod text;
mod transport;
mod uri;
mod workspace;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashMap;
use tokio::sync::{Notify, RwLock, Semaphore};
use tokio_util::sync::CancellationToken;
use tower_lsp_server::jsonrpc::{Error, ErrorCode, Result};
use tower_lsp_server::ls_types::Uri;
use tower_lsp_server::{Client, LspService};

use crate::base::FileId;
use crate::engine::STACK_BYTES;
use crate::warehouse::Emulator;
use snapshot::Snapshot;
use transport::Outbox;
use workspace::Workspace;

/// Serves one client on standard input and output, until it leaves or `stop` is cancelled. By then
/// no job of ours is running. Answers whether the client asked for the shutdown.
///
/// The runtime's threads, and the calling one, need [`STACK_BYTES`].
pub async fn serve(stop: CancellationToken) -> bool {
    let (outbox, outgoing) = Outbox::new();
    let (service, socket) = LspService::build(|client| Server::new(client, outbox, &stop))
        .custom_method("dbt-fanout/preview", Server::preview)
        .custom_method("dbt-fanout/compile", Server::compile)
        .custom_method("dbt-fanout/lineage", Server::lineage)
        .custom_method("dbt-fanout/project", Server::project)
        .custom_method("dbt-fanout/check", Server::check)
        .custom_method("window/workDoneProgress/cancel", Server::cancel_progress)
        .finish();
    let server = service.inner().clone();
    stop.run_until_cancelled(transport::serve(service, socket, outgoing, &server.ending)).await;
    server.end().await;
    server.was_shut_down.load(Ordering::Relaxed)
}

/// Cloning gives another handle on the same server.
#[derive(Clone)]
struct Server(Arc<Shared>);

struct Shared {
    client: Client,
    outbox: Outbox,
    workspace: Mutex<Workspace>,
    /// These wake the threads and the tasks that wait for a change of the workspace.
    changed: (Condvar, Notify),
    /// Cancels every command.
    ending: CancellationToken,
    /// Each thread that may have jobs on a warehouse holds a read lock.
    at_work: Arc<RwLock<()>>,
    /// Leases that keep each project's emulator warm.
    emulators: Mutex<FxHashMap<PathBuf, Emulator>>,
    was_shut_down: AtomicBool,
}

impl std::ops::Deref for Server {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Server {
    fn new(client: Client, outbox: Outbox, stop: &CancellationToken) -> Server {
        Server(Arc::new(Shared {
            client,
            workspace: Mutex::new(Workspace::new(outbox.clone())),
            outbox,
            changed: Default::default(),
            ending: stop.child_token(),
            at_work: Arc::default(),
            emulators: Mutex::default(),
            was_shut_down: AtomicBool::new(false),
        }))
    }

    fn write<T>(&self, change: impl FnOnce(&mut Workspace) -> T) -> T {
        let result = change(&mut self.workspace.lock());
        self.changed.0.notify_all();
        self.changed.1.notify_waiters();
        result
    }

    /// Waits until `ready` finds something, or gives nothing if the server is ending.
    async fn when<T>(&self, ready: impl Fn(&Workspace) -> Option<T>) -> Option<T> {
        loop {
            let changed = self.changed.1.notified();
            if let Some(found) = ready(&self.workspace.lock()) {
                return Some(found);
            }
            self.ending.run_until_cancelled(changed).await?;
        }
    }

    /// The file as it is now, in the project that it belongs to.
    fn locate(&self, uri: &Uri) -> Result<(Snapshot, Option<FileId>)> {
        let opened = self.workspace.lock().opened(uri);
        let located = opened.or_else(|| self.write(|workspace| workspace.locate(uri)));
        located.ok_or_else(|| failed("this file is in no dbt project"))
    }

    /// Starts a thread on which templates may be rendered.
    fn spawn(&self, name: &str, work: impl FnOnce(Server) + Send + 'static) {
        let (server, runtime) = (self.clone(), tokio::runtime::Handle::current());
        let thread = std::thread::Builder::new().name(name.into()).stack_size(STACK_BYTES);
        let work = move || {
            let _context = runtime.enter();
            work(server);
        };
        thread.spawn(work).expect("a thread can be started");
    }

    /// Does background work that no request is waiting for, and survives its panic.
    fn guarded<T: Default>(&self, work: impl FnOnce() -> T) -> T {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
            self.workspace.lock().warn_once(format!("{PANICKED}, so findings may be missing."));
            T::default()
        })
    }

    /// Stops every command, waits until its jobs have stopped, and lets the emulators go.
    async fn end(&self) {
        self.ending.cancel();
        drop(self.at_work.write().await);
        let emulators = std::mem::take(&mut *self.emulators.lock());
        _ = tokio::task::spawn_blocking(|| drop(emulators)).await;
    }
}

const PANICKED: &str = "dbt-fanout itself failed (the server's log has the details)";

/// Answers a request off the thread that reads messages. Only a few are worked on at once, so that
/// those which a fast typist's editor cancels are never begun.
async fn compute<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    static TURNS: Semaphore = Semaphore::const_new(6);
    let turn = TURNS.acquire().await;
    let work = move || {
        let _turn = turn;
        work()
    };
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| Err(panicked()))
}

/// LSP's `RequestFailed`: the request was well formed, and cannot be granted.
fn failed(message: impl Into<String>) -> Error {
    Error { code: ErrorCode::ServerError(-32803), message: message.into().into(), data: None }
}

fn panicked() -> Error {
    Error { message: PANICKED.into(), ..Error::internal_error() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_fails_only_its_request() {
        for _ in 0..10 {
            assert_eq!(compute::<()>(|| panic!("a fault")).await, Err(panicked()));
        }
        assert_eq!(compute(|| Ok(1)).await, Ok(1));
    }
}
