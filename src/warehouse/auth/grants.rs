//! Exchanges one credential for an access token. Errors quote the server, less the secrets sent.

use std::time::{Duration, Instant};

use reqwest::RequestBuilder;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use serde_json::{Value as Json, json};

use super::{CLOUD_PLATFORM, Secret, TIMEOUT, TokenError};
use crate::warehouse::transport::{SafeUrl, describe};

#[derive(Debug, Clone)]
pub struct RefreshToken {
    pub url: SafeUrl,
    pub client_id: String,
    pub client_secret: Secret<String>,
    pub token: Secret<String>,
}

/// Workload identity federation: a token from Entra, exchanged at Google's token service.
#[derive(Debug, Clone)]
pub struct Federation {
    pub provider_url: SafeUrl,
    /// A form, already encoded.
    pub provider_request: Secret<String>,
    pub audience: String,
    pub exchange_url: SafeUrl,
    pub impersonation: Option<SafeUrl>,
}

pub(super) struct Grant {
    pub token: String,
    pub renew_at: Option<Instant>,
}

/// Which token of a reply is asked for.
#[derive(Clone, Copy)]
pub(super) enum Wanted {
    Access,
    Identity,
}

const HOUR: u64 = 3600;
const RENEWAL_MARGIN: Duration = Duration::from_secs(240);

impl Grant {
    pub fn lasting(token: String) -> Grant {
        Grant { token, renew_at: None }
    }
}

impl RefreshToken {
    pub const DEFAULT_URL: &str = "https://oauth2.googleapis.com/token";

    /// It names no scopes: the token gets those that the user granted, and asking for more fails.
    pub(super) async fn exchange(&self, wanted: Wanted) -> Result<Grant, TokenError> {
        let form = [
            ("grant_type", "refresh_token"),
            ("client_id", &self.client_id),
            ("client_secret", &self.client_secret.0),
            ("refresh_token", &self.token.0),
        ];
        post(&self.url, &[&self.client_secret.0, &self.token.0], wanted, |it| it.form(&form)).await
    }
}

impl Federation {
    pub(super) async fn exchange(&self, scopes: &[String]) -> Result<Grant, TokenError> {
        let form = &self.provider_request.0;
        let secrets: Vec<_> = url::form_urlencoded::parse(form.as_bytes())
            .filter(|(key, _)| matches!(&**key, "client_secret" | "client_assertion" | "password"))
            .map(|(_, value)| value)
            .collect();
        let secrets: Vec<&str> = secrets.iter().map(|it| &**it).chain([form.as_str()]).collect();
        let subject = post(&self.provider_url, &secrets, Wanted::Access, |request| {
            request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form.clone())
        });
        let subject = subject.await?.token;

        let scope = match self.impersonation {
            Some(_) => CLOUD_PLATFORM.to_owned(),
            None => scopes.join(" "),
        };
        let form = [
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
            ("audience", &self.audience),
            ("scope", &scope),
            ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
            ("subject_token_type", "urn:ietf:params:oauth:token-type:jwt"),
            ("subject_token", &subject),
        ];
        let federated =
            post(&self.exchange_url, &[&subject], Wanted::Access, |it| it.form(&form)).await?;
        match &self.impersonation {
            Some(url) => impersonate(url, &federated.token, scopes, &[]).await,
            None => Ok(federated),
        }
    }
}

pub(super) async fn impersonate(
    url: &SafeUrl,
    token: &str,
    scopes: &[String],
    delegates: &[String],
) -> Result<Grant, TokenError> {
    let body = json!({"scope": scopes, "lifetime": format!("{HOUR}s")});
    act_as(url, token, body, delegates, Wanted::Access).await
}

/// Calls the method of the IAM Credentials API at `url`.
pub(super) async fn act_as(
    url: &SafeUrl,
    token: &str,
    mut body: Json,
    delegates: &[String],
    wanted: Wanted,
) -> Result<Grant, TokenError> {
    if !delegates.is_empty() {
        body["delegates"] =
            delegates.iter().map(|email| format!("projects/-/serviceAccounts/{email}")).collect();
    }
    post(url, &[token], wanted, |request| request.bearer_auth(token.trim()).json(&body)).await
}

pub(super) async fn post(
    url: &SafeUrl,
    secrets: &[&str],
    wanted: Wanted,
    fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
) -> Result<Grant, TokenError> {
    let origin = url.origin();
    let client = url.client().map_err(|failure| TokenError::lasting(failure.message))?;
    let request = client.post(url.url().clone()).header(ACCEPT, "application/json");
    let broken = |error: reqwest::Error| TokenError {
        is_passing: !error.is_builder(),
        message: format!("no answer from {origin}: {}", describe(&error.without_url())),
    };
    let asked = Instant::now();
    let response = fill(request.timeout(TIMEOUT)).send().await.map_err(broken)?;
    let status = response.status();
    let body = response.bytes().await.map_err(broken)?;
    let reply: Json = serde_json::from_slice(&body).unwrap_or_default();

    let keys = match wanted {
        Wanted::Access => ["access_token", "accessToken"],
        Wanted::Identity => ["id_token", "token"],
    };
    let token = keys.into_iter().find_map(|key| reply[key].as_str());
    if let Some(token) = token.filter(|_| status.is_success()) {
        // Entra's older endpoint sends the number as a string.
        let seconds = &reply["expires_in"];
        let seconds = seconds.as_u64().or_else(|| seconds.as_str()?.parse().ok());
        let lifetime = Duration::from_secs(seconds.unwrap_or(HOUR));
        let renew_at = asked.checked_add(lifetime - RENEWAL_MARGIN.min(lifetime / 2));
        return Ok(Grant { token: token.to_owned(), renew_at });
    }
    let mut message = format!("{origin} answered {status} with no token");
    for words in [&reply["error"], &reply["error_description"], &reply["error"]["message"]] {
        let Some(words) = words.as_str() else { continue };
        let secrets = secrets.iter().filter(|secret| !secret.is_empty());
        message += ": ";
        message += &secrets.fold(words.to_owned(), |words, it| words.replace(it, "<secret>"));
    }
    let is_garbled = status.is_success() && reply.is_null();
    let is_passing = is_garbled || status.is_server_error() || matches!(status.as_u16(), 408 | 429);
    Err(TokenError { message, is_passing })
}
