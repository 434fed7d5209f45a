//! What we need of the connection beyond what tower-lsp gives: notifications that keep their order
//! and never block, commands that outlive their cancellation, and an end to all that when the
//! input closes.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::future::{self, BoxFuture};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tower_lsp_server::jsonrpc::{Id, Request, Response};
use tower_lsp_server::ls_types::notification::{Notification, ShowMessage};
use tower_lsp_server::ls_types::{MessageType, ShowMessageParams};
use tower_lsp_server::{ClientSocket, ExitedError, Loopback, LspService};
use tower_service::Service;

use super::{Server, panicked};

tokio::task_local! {
    /// While a command is handled: cancelled with its request, or when the server ends.
    pub(super) static CANCELLED: CancellationToken;
}

/// Sends notifications, from any thread and under any lock.
#[derive(Clone)]
pub(super) struct Outbox(mpsc::UnboundedSender<Item>);

pub(super) struct Outgoing(mpsc::UnboundedReceiver<Item>);

enum Item {
    Notification(Request),
    Flush(oneshot::Sender<()>),
}

impl Outbox {
    pub(super) fn new() -> (Outbox, Outgoing) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Outbox(sender), Outgoing(receiver))
    }

    pub(super) fn notify<N: Notification>(&self, params: N::Params) {
        self.send(N::METHOD, json!(params));
    }

    pub(super) fn send(&self, method: &'static str, params: serde_json::Value) {
        _ = self.0.send(Item::Notification(Request::build(method).params(params).finish()));
    }

    pub(super) fn tell(&self, typ: MessageType, message: impl Into<String>) {
        self.notify::<ShowMessage>(ShowMessageParams { typ, message: message.into() });
    }

    /// Waits until a response can no longer overtake what has been sent so far.
    pub(super) async fn flush(&self) {
        let (sender, flushed) = oneshot::channel();
        _ = self.0.send(Item::Flush(sender));
        _ = flushed.await;
    }
}

/// Cancels `ending` when the input closes, and returns when every request has its answer.
pub(super) async fn serve(
    service: LspService<Server>,
    socket: ClientSocket,
    outgoing: Outgoing,
    ending: &CancellationToken,
) {
    let input = tokio::io::stdin().chain(CancelOnRead(ending.clone()));
    let gate = Gate { service, commands: Arc::default(), ending: ending.clone() };
    tower_lsp_server::Server::new(input, tokio::io::stdout(), Socket(socket, outgoing))
        // A run must never keep an edit, or its own cancellation, waiting.
        .concurrency_level(usize::MAX)
        .serve(gate)
        .await;
}

struct CancelOnRead(CancellationToken);

impl AsyncRead for CancelOnRead {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        _: &mut ReadBuf<'_>,
    ) -> Poll<std::io::Result<()>> {
        self.0.cancel();
        Poll::Ready(Ok(()))
    }
}

struct Socket(ClientSocket, Outgoing);

impl Loopback for Socket {
    type RequestStream = BoxStream<'static, Request>;
    type ResponseSink = <ClientSocket as Loopback>::ResponseSink;

    fn split(self) -> (Self::RequestStream, Self::ResponseSink) {
        let Socket(socket, Outgoing(mut items)) = self;
        let (requests, responses) = socket.split();
        let notifications = stream::poll_fn(move |context| {
            loop {
                match ready!(items.poll_recv(context)) {
                    Some(Item::Flush(flushed)) => _ = flushed.send(()),
                    Some(Item::Notification(request)) => return Poll::Ready(Some(request)),
                    None => return Poll::Ready(None),
                }
            }
        });
        (stream::select(requests, notifications).boxed(), responses)
    }
}

/// Keeps a panic to its own message. It also cancels commands in place of tower-lsp, which would
/// answer at once, while their jobs are still running.
struct Gate {
    service: LspService<Server>,
    commands: Arc<Mutex<HashMap<Id, CancellationToken>>>,
    ending: CancellationToken,
}

impl Gate {
    fn cancelled_command(&self, request: &Request) -> Option<CancellationToken> {
        let params = request.params().filter(|_| request.method() == "$/cancelRequest")?;
        let id = serde_json::from_value(params["id"].clone()).ok()?;
        self.commands.lock().get(&id).cloned()
    }
}

impl Service<Request> for Gate {
    type Response = Option<Response>;
    type Error = ExitedError;
    type Future = BoxFuture<'static, Result<Option<Response>, ExitedError>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), ExitedError>> {
        self.service.poll_ready(context)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        if let Some(command) = self.cancelled_command(&request) {
            command.cancel();
            return future::ok(None).boxed();
        }
        let (id, commands) = (request.id().cloned(), self.commands.clone());
        let cancelled = self.ending.child_token();
        match (request.method(), &id) {
            ("workspace/executeCommand", Some(id)) => {
                commands.lock().insert(id.clone(), cancelled.clone());
            }
            ("exit", _) => self.ending.cancel(),
            _ => {}
        }
        let handled = CANCELLED.scope(cancelled, self.service.call(request));
        let answer = async move {
            let answer = AssertUnwindSafe(handled).catch_unwind().await;
            id.as_ref().map(|id| commands.lock().remove(id));
            answer.unwrap_or_else(|_| Ok(id.map(|id| Response::from_error(id, panicked()))))
        };
        answer.boxed()
    }
}
