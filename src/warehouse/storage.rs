//! The Storage Read and Write APIs: gcp-bigquery-client's generated clients, on a channel of our own.
//!
//! That crate's own channel always leads to Google. Ours does only if the REST calls do too.

mod avro;
mod read;
mod write;

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

pub use gcp_bigquery_client::google::cloud::bigquery::storage::v1 as api;
use tonic::metadata::MetadataMap;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Request, Response, Status};

pub use self::read::Snapshot;
pub use self::write::{Append, Connection, MAX_REQUEST_BYTES, Reply};
use super::transport::{SafeUrl, describe, install_crypto};
use super::{Cause, Client, Failure, backoff};
use crate::base::TableName;

/// Cheap to clone.
#[derive(Clone)]
pub struct Storage {
    client: Client,
    channel: Channel,
    origin: Arc<str>,
    has_connected: Arc<AtomicBool>,
    has_answered: Arc<AtomicBool>,
}

/// Paces the attempts at one thing, and says when to give up.
#[derive(Default)]
pub struct Retries {
    attempts: u32,
    failing_since: Option<Instant>,
}

const PATIENCE_FOR_FIRST_ANSWER: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(600);
/// For one answer, after which the connection counts as broken.
const SILENCE: Duration = Duration::from_secs(300);
const TOKEN_RENEWALS: u32 = 5;

impl Client {
    /// Makes no request. It must be called within the runtime.
    pub fn storage(&self) -> Result<Storage, Failure> {
        let refuse = |message: &str| Failure::new(Cause::Other, message);
        let url = match (&self.profile().storage_endpoint, self.profile().is_google()) {
            (Some(url), false) => url.clone(),
            (None, true) => SafeUrl::constant("https://bigquerystorage.googleapis.com"),
            (Some(_), true) => return Err(refuse("`storage_endpoint` needs `api_endpoint` too")),
            (None, false) => {
                return Err(refuse(
                    "with an endpoint set, the Storage API needs one too: \
                     give the profile a `storage_endpoint`, or pass `--grpc-endpoint`",
                ));
            }
        };
        let origin = url.origin();
        let unusable = |error| refuse(&format!("could not set up gRPC: {}", describe(&error)));
        let mut endpoint = (Endpoint::from_shared(origin.clone()).map_err(unusable)?)
            .connect_timeout(Duration::from_secs(15))
            .http2_keep_alive_interval(Duration::from_secs(60))
            .initial_stream_window_size(8 << 20)
            .initial_connection_window_size(64 << 20);
        if url.url().scheme() == "https" {
            install_crypto();
            let tls = ClientTlsConfig::new().with_native_roots();
            endpoint = endpoint.tls_config(tls).map_err(unusable)?;
        }
        let (channel, origin) = (endpoint.connect_lazy(), origin.into());
        let (has_connected, has_answered) = Default::default();
        Ok(Storage { client: self.clone(), channel, origin, has_connected, has_answered })
    }
}

impl Storage {
    /// Until it has, no call has got as far as the server.
    pub fn has_connected(&self) -> bool {
        self.has_connected.load(Ordering::Relaxed)
    }

    /// Waits before another attempt, or gives `failure` back if that would be of no use.
    pub async fn pause(&self, retries: &mut Retries, failure: Failure) -> Result<(), Failure> {
        let allowed = self.client.profile().retry_deadline.unwrap_or(PATIENCE);
        let patience = match failure.cause {
            Cause::Unreachable if !self.has_answered.load(Ordering::Relaxed) => {
                allowed.min(PATIENCE_FOR_FIRST_ANSWER)
            }
            Cause::Unreachable | Cause::Transient | Cause::Pushback => allowed,
            Cause::Credentials
                if retries.attempts < TOKEN_RENEWALS && self.client.tokens().can_renew() =>
            {
                allowed
            }
            _ => Duration::ZERO,
        };
        let waited = retries.failing_since.get_or_insert_with(Instant::now).elapsed();
        if waited >= patience {
            return Err(failure);
        }
        retries.attempts += 1;
        tokio::time::sleep(backoff(retries.attempts).min(patience - waited)).await;
        Ok(())
    }

    /// A call that is safe to repeat.
    async fn call<M: Clone, T, F: Future<Output = Result<Response<T>, Status>>>(
        &self,
        route: (&str, &str),
        message: M,
        send: impl Fn(Channel, Request<M>) -> F,
    ) -> Result<T, Failure> {
        let mut retries = Retries::default();
        loop {
            match self.attempt(route, message.clone(), &send).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => self.pause(&mut retries, failure).await?,
            }
        }
    }

    /// `route` is the field that names the resource, and its value. Outside the US, a call without
    /// it does not find its region.
    async fn attempt<M, T, F: Future<Output = Result<Response<T>, Status>>>(
        &self,
        route: (&str, &str),
        message: M,
        send: impl FnOnce(Channel, Request<M>) -> F,
    ) -> Result<T, Failure> {
        let mut headers = http::HeaderMap::new();
        let mut set = |name: &'static str, value: &str| {
            let invalid = |_| Failure::new(Cause::Other, format!("`{value}` cannot be sent"));
            value.try_into().map(|value| headers.insert(name, value)).map_err(invalid)
        };
        let resource: String = url::form_urlencoded::byte_serialize(route.1.as_bytes()).collect();
        set("x-goog-request-params", &format!("{}={resource}", route.0))?;
        let token = self.client.tokens().get().await?;
        if let Some(token) = &token {
            let quota_project = self.client.profile().quota_project.as_deref();
            if let Some(project) = quota_project.or(token.quota_project.as_deref()) {
                set("x-goog-user-project", project)?;
            }
            headers.insert(http::header::AUTHORIZATION, token.header.clone());
        }
        let metadata = MetadataMap::from_headers(headers);
        let request = Request::from_parts(metadata, Default::default(), message);
        let reply = self.answer(send(self.channel.clone(), request)).await;
        if let (Err(Failure { cause: Cause::Credentials, .. }), Some(token)) = (&reply, &token) {
            self.client.tokens().discard(token).await;
        }
        reply.map(Response::into_inner)
    }

    async fn answer<T>(
        &self,
        reply: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, Failure> {
        let silent = |why: &str| {
            Failure::new(Cause::Unreachable, format!("no answer from {}: {why}", self.origin))
        };
        let reply = tokio::time::timeout(SILENCE, reply).await;
        // A status that has a source was made on this side, by the transport.
        let source = reply.as_ref().ok().and_then(|reply| reply.as_ref().err()?.source());
        let mut causes = std::iter::successors(source, |&error| error.source());
        if !causes.any(|error| error.is::<tonic::ConnectError>()) {
            self.has_connected.store(true, Ordering::Relaxed);
        }
        if let Some(source) = source {
            return Err(silent(&describe(source)));
        }
        let reply = reply.map_err(|_| silent("timed out"))?;
        self.has_answered.store(true, Ordering::Relaxed);
        reply.map_err(|status| failure(status.code(), status.message()))
    }
}

fn failure(code: Code, message: &str) -> Failure {
    let cause = match code {
        Code::Unavailable | Code::Internal | Code::Aborted | Code::Cancelled => Cause::Transient,
        Code::DeadlineExceeded => Cause::Transient,
        Code::ResourceExhausted => Cause::Pushback,
        Code::Unauthenticated => Cause::Credentials,
        Code::PermissionDenied => Cause::AccessDenied,
        Code::NotFound => Cause::NotFound,
        // A new column reaches this API some time after it reaches the table.
        Code::InvalidArgument if message.contains("more fields than BigQuery schema") => {
            Cause::Pushback
        }
        _ => Cause::Other,
    };
    Failure::new(cause, if message.is_empty() { code.description() } else { message })
}

fn path(TableName { project, dataset, table }: &TableName) -> String {
    format!("projects/{project}/datasets/{dataset}/tables/{table}")
}
