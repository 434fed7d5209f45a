//! JSON over HTTP, for the few calls that do not go to BigQuery with the profile's own token.

use std::time::Duration;

use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::Value as Json;

use super::{Error, Result};
use crate::warehouse::{SafeUrl, backoff, describe};

pub(super) struct Api {
    url: SafeUrl,
    http: std::sync::OnceLock<Result<reqwest::Client>>,
}

const ATTEMPTS: u32 = 4;
const TIMEOUT: Duration = Duration::from_secs(300);

impl Api {
    pub fn new(url: &str) -> Result<Api> {
        let url = SafeUrl::parse(url)
            .map_err(|problem| Error::Invalid(format!("an address {problem}")))?;
        Ok(Api { url, http: Default::default() })
    }

    pub fn is_local(&self) -> bool {
        self.url.url().host_str().is_some_and(crate::config::is_loopback)
    }

    pub fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        let http = self.http.get_or_init(|| Ok(self.url.client()?)).clone()?;
        let url =
            if path.is_empty() { self.url.clone() } else { self.url.join(path.iter().copied()) };
        Ok(http.request(method, url.url().clone()).timeout(TIMEOUT))
    }

    /// Sends a request that is safe to repeat, and does so after a passing fault.
    pub async fn send(&self, request: RequestBuilder) -> Result<Json> {
        let origin = self.url.origin();
        let mut attempt = 0;
        loop {
            attempt += 1;
            let copy = request.try_clone().ok_or_else(|| {
                Error::Invalid(format!("a token for {origin} has a control character"))
            })?;
            let answer = async {
                let response = copy.send().await?;
                Ok::<_, reqwest::Error>((response.status(), response.bytes().await?))
            };
            let (status, body) = match answer.await {
                Ok((status, _))
                    if attempt < ATTEMPTS && matches!(status.as_u16(), 429 | 502..=504) =>
                {
                    tokio::time::sleep(backoff(attempt)).await;
                    continue;
                }
                Err(error) if attempt < ATTEMPTS && !error.is_timeout() => {
                    tokio::time::sleep(backoff(attempt)).await;
                    continue;
                }
                Err(error) => {
                    let cause = describe(&error.without_url());
                    return Err(Error::Unavailable(format!("no answer from {origin}: {cause}")));
                }
                Ok(answer) => answer,
            };
            let body: Json = serde_json::from_slice(&body).unwrap_or_default();
            if status.is_success() && body.is_object() {
                return Ok(body);
            }
            let words =
                [&body["error"]["message"], &body["detail"]].into_iter().find(|it| !it.is_null());
            let words =
                words.map(|it| format!(": {}", it.as_str().map_or(it.to_string(), str::to_owned)));
            let message = format!("{origin} answered {status}{}", words.unwrap_or_default());
            return Err(match status {
                StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY => {
                    Error::Invalid(message)
                }
                StatusCode::CONFLICT => Error::FellShort(message),
                _ => Error::Unavailable(message),
            });
        }
    }
}
