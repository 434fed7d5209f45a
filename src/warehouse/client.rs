//! The one way to call the API: with credentials, within its limits, and again after a passing fault.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use reqwest::header::AUTHORIZATION;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::{OnceCell, Semaphore};
use tokio_util::sync::CancellationToken;

use super::auth::{self, Tokens};
use super::failure::ErrorProto;
use super::transport::describe;
use super::{Cause, Failure, Profile};

/// Cheap to clone.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    profile: Profile,
    http: reqwest::Client,
    tokens: Tokens,
    default_project: OnceCell<String>,
    calls: Semaphore,
    polls: Semaphore,
    /// Until the API has answered once, a fault more likely lies in the profile than in passing.
    has_answered: AtomicBool,
}

/// Together these stay within the 100 streams of one HTTP/2 connection, and so within the API's 300
/// concurrent requests. Long polls have their own share, so that they never delay a cancellation.
const CONCURRENT_CALLS: usize = 32;
const CONCURRENT_POLLS: usize = 64;

const PATIENCE_TO_CONNECT_FIRST: Duration = Duration::from_secs(2);
const PATIENCE_FOR_FIRST_ANSWER: Duration = Duration::from_secs(30);
const PATIENCE_AFTER_CANCEL: Duration = Duration::from_secs(10);
const TOKEN_RENEWALS: u32 = 5;

/// A call that did not succeed.
pub(super) struct Refusal {
    pub failure: Failure,
    /// `None` if the API itself gave no verdict.
    pub status: Option<StatusCode>,
    /// Whether some attempt may have taken effect unseen.
    pub may_have_arrived: bool,
}

/// What a call is for, which decides when to stop repeating it.
#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    Plain,
    Submit(&'a CancellationToken),
    Watch(&'a CancellationToken),
}

/// The end of one attempt.
enum Fault {
    /// It did not take effect: there was no connection, or no token to be had for now.
    Unsent(Failure),
    /// It may have taken effect.
    Lost(Failure),
    Throttled(StatusCode, Failure),
    Unauthorized(Failure),
    Final(Option<StatusCode>, Failure),
}

/// The wait before attempt number `attempt` (from 1): exponential, capped, with jitter.
pub fn backoff(attempt: u32) -> Duration {
    let ceiling = Duration::from_millis(100 << attempt.saturating_sub(1).min(9));
    ceiling.min(Duration::from_secs(32)).mul_f64(0.5 + fastrand::f64() / 2.0)
}

impl Client {
    /// Makes no request. Credentials are fetched with the first call.
    pub fn new(profile: Profile) -> Result<Client, Failure> {
        if let Some(key) = profile.unknown_value {
            let message = format!("the profile's `{key}` needs a variable that is not set");
            return Err(Failure::new(Cause::Credentials, message));
        }
        Ok(Client(Arc::new(Shared {
            http: profile.endpoint.client()?,
            tokens: Tokens::new(profile.credentials.clone()),
            profile,
            default_project: OnceCell::new(),
            calls: Semaphore::new(CONCURRENT_CALLS),
            polls: Semaphore::new(CONCURRENT_POLLS),
            has_answered: AtomicBool::new(false),
        })))
    }

    pub fn profile(&self) -> &Profile {
        &self.0.profile
    }

    /// The profile's project, or else the one that its credentials or the metadata server imply.
    pub async fn project(&self) -> Result<&str, Failure> {
        let find = async || match self.profile().project() {
            Some(project) => Ok(project),
            None => auth::metadata_project(&self.profile().credentials).await,
        };
        Ok(self.0.default_project.get_or_try_init(find).await?)
    }

    /// The project that jobs run in.
    pub async fn execution_project(&self) -> Result<&str, Failure> {
        match &self.profile().execution_project {
            Some(project) => Ok(project),
            None => self.project().await,
        }
    }

    /// `execution_project`, once a call has needed it or if no request is needed to find it.
    pub(super) fn known_execution_project(&self) -> Option<String> {
        let known = self.profile().execution_project.as_ref().or(self.0.default_project.get());
        known.cloned().or_else(|| self.profile().project())
    }

    pub(super) fn tokens(&self) -> &Tokens {
        &self.0.tokens
    }

    /// A request for `projects/…path`.
    pub(super) fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder, Failure> {
        self.request_under(&[], method, path)
    }

    pub(super) fn request_under(
        &self,
        prefix: &[&str],
        method: Method,
        path: &[&str],
    ) -> Result<RequestBuilder, Failure> {
        // These would name another resource.
        if let Some(name) = path.iter().find(|name| matches!(**name, "" | "." | "..")) {
            return Err(Failure::new(Cause::Other, format!("`{name}` is not a name in BigQuery")));
        }
        let segments = [prefix, &["bigquery", "v2", "projects"], path].concat();
        let url = self.profile().endpoint.join(segments).url().clone();
        let request = self.0.http.request(method, url).query(&[("prettyPrint", "false")]);
        Ok(request.timeout(Duration::from_secs(120)))
    }

    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        request: &RequestBuilder,
        purpose: Purpose<'_>,
    ) -> Result<T, Refusal> {
        let mut may_have_arrived = false;
        let mut failing_since = None;
        let (mut attempts, mut renewals) = (0, 0);
        loop {
            let permit = self.0.calls.acquire().await;
            if matches!(purpose, Purpose::Submit(cancel) if cancel.is_cancelled())
                && !may_have_arrived
            {
                let failure = Failure::new(Cause::Cancelled, "cancelled before it was sent");
                return Err(Refusal { failure, status: None, may_have_arrived });
            }
            let fault = match self.attempt(request).await {
                Ok(reply) => return Ok(reply),
                Err(fault) => fault,
            };
            drop(permit);

            may_have_arrived |= matches!(fault, Fault::Lost(_));
            let refusal = |status, failure| Err(Refusal { failure, status, may_have_arrived });
            let patience = self.patience(purpose, &fault);
            let failure = match fault {
                Fault::Final(status, failure) => return refusal(status, failure),
                Fault::Unauthorized(_)
                    if renewals < TOKEN_RENEWALS && self.tokens().can_renew() =>
                {
                    renewals += 1;
                    continue;
                }
                Fault::Unauthorized(failure) => {
                    return refusal(Some(StatusCode::UNAUTHORIZED), failure);
                }
                // The engine answers a table's limit with fewer jobs at once.
                Fault::Throttled(status, failure)
                    if matches!(purpose, Purpose::Submit(_))
                        && failure.message.contains("table") =>
                {
                    return refusal(Some(status), failure);
                }
                Fault::Throttled(_, failure) => Failure { cause: Cause::Unreachable, ..failure },
                Fault::Unsent(failure) | Fault::Lost(failure) => failure,
            };
            attempts += 1;
            let waited = failing_since.get_or_insert_with(Instant::now).elapsed();
            if waited >= patience {
                return refusal(None, failure);
            }
            let pause = tokio::time::sleep(backoff(attempts).min(patience - waited));
            match purpose {
                Purpose::Submit(cancel) | Purpose::Watch(cancel) if !cancel.is_cancelled() => {
                    _ = cancel.run_until_cancelled(pause).await;
                }
                _ => pause.await,
            }
        }
    }

    /// One long poll, for which `request` is told how many milliseconds the server may take. With
    /// more jobs than polls at once, each gets a short turn.
    pub(super) async fn poll<T: DeserializeOwned>(
        &self,
        request: impl FnOnce(u64) -> RequestBuilder,
    ) -> Option<T> {
        let _permit = self.0.polls.acquire().await;
        let wait = if self.0.polls.available_permits() == 0 { 1 } else { 10 };
        self.attempt(&request(wait * 1000).timeout(Duration::from_secs(wait + 20))).await.ok()
    }

    /// Every page of a list, whose items are under `key`.
    pub(super) async fn list<T: DeserializeOwned>(
        &self,
        request: &RequestBuilder,
        key: &str,
    ) -> Result<Vec<T>, Failure> {
        let (mut items, mut token) = (Vec::new(), None);
        loop {
            let request = copy(request)?.query(&[("pageToken", token)]);
            let mut page: serde_json::Map<_, _> = self.call(&request, Purpose::Plain).await?;
            if let Some(listed) = page.remove(key).filter(|listed| !listed.is_null()) {
                items.extend(Vec::<T>::deserialize(listed).map_err(|error| {
                    Failure::new(Cause::Other, format!("could not read a list of {key}: {error}"))
                })?);
            }
            token = page.get("nextPageToken").and_then(|it| it.as_str()).map(str::to_owned);
            if token.as_ref().is_none_or(String::is_empty) {
                return Ok(items);
            }
        }
    }

    fn patience(&self, purpose: Purpose<'_>, fault: &Fault) -> Duration {
        let default = if matches!(purpose, Purpose::Submit(_)) { 2400 } else { 600 };
        let allowed = self.profile().retry_deadline.unwrap_or(Duration::from_secs(default));
        allowed.min(match (purpose, fault, self.0.has_answered.load(Ordering::Relaxed)) {
            (_, Fault::Unsent(_), false) => PATIENCE_TO_CONNECT_FIRST,
            (Purpose::Submit(cancel) | Purpose::Watch(cancel), ..) if cancel.is_cancelled() => {
                PATIENCE_AFTER_CANCEL
            }
            (.., false) => PATIENCE_FOR_FIRST_ANSWER,
            (.., true) => Duration::MAX,
        })
    }

    async fn attempt<T: DeserializeOwned>(&self, request: &RequestBuilder) -> Result<T, Fault> {
        let mut request = copy(request).map_err(|failure| Fault::Final(None, failure))?;
        let token = self.tokens().get().await.map_err(|error| match error.is_passing {
            true => Fault::Unsent(error.into()),
            false => Fault::Final(None, error.into()),
        })?;
        if let Some(token) = &token {
            request = request.header(AUTHORIZATION, token.header.clone());
            let quota_project = self.profile().quota_project.as_deref();
            if let Some(project) = quota_project.or(token.quota_project.as_deref()) {
                request = request.header("x-goog-user-project", project);
            }
        }
        let origin = || self.profile().endpoint.origin();
        let broken = |error: reqwest::Error| {
            let (is_invalid, is_unsent) = (error.is_builder(), error.is_connect());
            let message =
                format!("no answer from {}: {}", origin(), describe(&error.without_url()));
            match (is_invalid, is_unsent) {
                (true, _) => Fault::Final(None, Failure::new(Cause::Other, message)),
                (_, true) => Fault::Unsent(Failure::new(Cause::Unreachable, message)),
                _ => Fault::Lost(Failure::new(Cause::Unreachable, message)),
            }
        };
        let response = request.send().await.map_err(broken)?;
        let status = response.status();
        let body = response.bytes().await.map_err(broken)?;
        if !status.is_success() {
            if let (StatusCode::UNAUTHORIZED, Some(token)) = (status, &token) {
                self.tokens().discard(token).await;
            }
            let fault = fault(status, &body, &origin());
            if matches!(fault, Fault::Final(Some(_), _) | Fault::Throttled(..)) {
                self.0.has_answered.store(true, Ordering::Relaxed);
            }
            return Err(fault);
        }
        let body: &[u8] = if status == StatusCode::NO_CONTENT { b"{}" } else { &body };
        let reply = serde_json::from_slice(body).map_err(|error| {
            let message = format!("could not read the answer from {}: {error}", origin());
            Fault::Lost(Failure::new(Cause::Unreachable, message))
        })?;
        self.0.has_answered.store(true, Ordering::Relaxed);
        Ok(reply)
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Failure {
        refusal.failure
    }
}

/// `None` for what does not exist.
pub(super) fn found<T>(result: Result<T, impl Into<Failure>>) -> Result<Option<T>, Failure> {
    match result.map_err(Into::into) {
        Err(Failure { cause: Cause::NotFound, .. }) => Ok(None),
        result => result.map(Some),
    }
}

/// Our bodies are in memory, so only a request that could not be built has no copy.
pub(super) fn copy(request: &RequestBuilder) -> Result<RequestBuilder, Failure> {
    request.try_clone().ok_or_else(|| Failure::new(Cause::Other, "could not build a request"))
}

fn fault(status: StatusCode, body: &[u8], origin: &str) -> Fault {
    #[derive(Deserialize)]
    struct Reply {
        error: Error,
    }
    #[derive(Deserialize)]
    struct Error {
        message: String,
        #[serde(default)]
        errors: Vec<ErrorProto>,
    }

    // What is not in the API's format comes from something on the way, whose 404 proves nothing.
    let error = serde_json::from_slice::<Reply>(body).ok().map(|reply| reply.error);
    let verdict = error.is_some().then_some(status);
    let (reason, message) = match error {
        Some(Error { message, errors }) => {
            (errors.into_iter().next().unwrap_or_default().reason, message)
        }
        None => (String::new(), format!("{origin} answered {status}")),
    };
    // The emulator's own errors would only come again.
    let is_lasting = reason == "dontRetry" || status == StatusCode::NOT_IMPLEMENTED;
    let is_passing = matches!(reason.as_str(), "backendError" | "internalError");
    let is_throttled = reason == "rateLimitExceeded" || status == StatusCode::TOO_MANY_REQUESTS;
    let has_reason = !reason.is_empty();
    let failure = Failure::from(ErrorProto { reason, message });
    let cause = match status.as_u16() {
        401 => return Fault::Unauthorized(Failure { cause: Cause::Credentials, ..failure }),
        _ if is_throttled => {
            return Fault::Throttled(status, Failure { cause: Cause::Pushback, ..failure });
        }
        code if !is_lasting && (is_passing || code == 408 || code >= 500) => {
            return Fault::Lost(Failure { cause: Cause::Unreachable, ..failure });
        }
        413 => Cause::TooComplex,
        403 if verdict.is_some() && !has_reason => Cause::AccessDenied,
        404 if verdict.is_some() && !has_reason => Cause::NotFound,
        _ => failure.cause,
    };
    Fault::Final(verdict, Failure { cause, ..failure })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_grows_to_a_cap_with_jitter() {
        for (attempt, ceiling) in [(0, 100), (1, 100), (4, 800), (10, 32_000), (u32::MAX, 32_000)] {
            let waits: Vec<_> = (0..50).map(|_| backoff(attempt).as_millis()).collect();
            assert!(waits.iter().all(|wait| (ceiling / 2..=ceiling).contains(wait)));
            assert!(waits.iter().any(|&wait| wait != waits[0]));
        }
    }

    #[test]
    fn only_the_api_can_say_that_something_does_not_exist() {
        let cause = |body: &str| match fault(StatusCode::NOT_FOUND, body.as_bytes(), "") {
            Fault::Final(_, failure) => Some(failure.cause),
            _ => None,
        };
        assert_eq!(cause(r#"{"error": {"message": "Not found"}}"#), Some(Cause::NotFound));
        assert_eq!(cause("<html>Not Found</html>"), Some(Cause::Other));
    }
}
