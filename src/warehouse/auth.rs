//! Access tokens: fetched on first use, shared by all calls, and renewed before they expire.
//!
//! google-cloud-auth signs keys and reads Google's credential files. The exchanges whose address a
//! profile can set are in `grants`, on our own transport, since that crate would send a request for
//! loopback through a proxy.

mod defaults;
mod grants;
mod identity;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use google_cloud_auth::credentials::AccessTokenCredentials;
use reqwest::header::HeaderValue;
use serde_json::Value as Json;
use tokio::sync::Mutex;

pub(super) use self::defaults::{implied_project, key_problem, metadata_project};
pub(super) use self::grants::{Federation, RefreshToken};
use self::grants::{Grant, Wanted};
use super::transport::{SafeUrl, describe};
use super::{Cause, Failure};

#[derive(Debug, Clone)]
pub(super) struct Credentials {
    pub source: Source,
    pub scopes: Vec<String>,
    /// The `generateAccessToken` address of a service account to act as.
    pub impersonation: Option<SafeUrl>,
    /// The service accounts through which that one is reached, in order.
    pub delegates: Vec<String>,
}

#[derive(Debug, Clone)]
pub(super) enum Source {
    Anonymous,
    Default,
    Token(Secret<String>),
    /// With an access token to use until it is refused.
    Refresh(RefreshToken, Option<Secret<String>>),
    KeyFile(PathBuf),
    Key(Secret<Json>),
    Federation(Box<Federation>),
}

#[derive(Clone)]
pub(super) struct Secret<T>(pub T);

pub(super) struct Tokens {
    credentials: Credentials,
    held: Mutex<Option<Held>>,
}

pub(super) struct Token {
    pub header: HeaderValue,
    /// The one that the credentials' file names.
    pub quota_project: Option<Arc<str>>,
}

pub(super) struct TokenError {
    pub message: String,
    pub is_passing: bool,
}

struct Held {
    supply: Supply,
    quota_project: Option<Arc<str>>,
}

enum Supply {
    Granted(Grant),
    /// These renew themselves.
    Library(AccessTokenCredentials),
}

const CLOUD_PLATFORM: &str = "https://www.googleapis.com/auth/cloud-platform";
const TIMEOUT: Duration = Duration::from_secs(30);

impl Tokens {
    pub fn new(credentials: Credentials) -> Tokens {
        let first = match (&credentials.source, &credentials.impersonation) {
            (Source::Refresh(_, Some(token)), None) => Some(Grant::lasting(token.0.clone()).into()),
            _ => None,
        };
        Tokens { credentials, held: Mutex::new(first) }
    }

    /// `None` for the emulator, which needs none.
    pub async fn get(&self) -> Result<Option<Token>, TokenError> {
        let mut slot = self.held.lock().await;
        let held = match slot.take().filter(|held| !held.is_stale()) {
            Some(held) => held,
            None => match self.credentials.fetch().await? {
                Some(held) => held,
                None => return Ok(None),
            },
        };
        let token = held.token().await?;
        *slot = Some(held);
        Ok(Some(token))
    }

    /// Forgets a token that was refused, unless another call has replaced it already.
    pub async fn discard(&self, refused: &Token) {
        let mut slot = self.held.lock().await;
        if let Some(held) = slot.take()
            && held.token().await.is_ok_and(|token| token.header != refused.header)
        {
            *slot = Some(held);
        }
    }

    pub fn can_renew(&self) -> bool {
        !matches!(self.credentials.source, Source::Anonymous | Source::Token(_))
    }
}

impl Credentials {
    async fn fetch(&self) -> Result<Option<Held>, TokenError> {
        // An identity that only acts as another needs the one scope that lets it ask.
        let to_ask = [CLOUD_PLATFORM.to_owned()];
        let scopes = if self.impersonation.is_some() { &to_ask[..] } else { &self.scopes };
        let own: Held = match &self.source {
            Source::Anonymous => return Ok(None),
            Source::Default => defaults::application_default(scopes).await?,
            Source::Token(token) => Grant::lasting(token.0.clone()).into(),
            Source::Refresh(refresh, _) => refresh.exchange(Wanted::Access).await?.into(),
            Source::KeyFile(path) => defaults::from_file(path, scopes).await?,
            Source::Key(key) => defaults::from_json(key.0.clone(), scopes).await?,
            Source::Federation(federation) => federation.exchange(scopes).await?.into(),
        };
        let Some(url) = &self.impersonation else { return Ok(Some(own)) };
        let token = own.secret().await?;
        Ok(Some(grants::impersonate(url, &token, &self.scopes, &self.delegates).await?.into()))
    }
}

impl Held {
    fn is_stale(&self) -> bool {
        self.renew_at().is_some_and(|at| at <= Instant::now())
    }

    fn renew_at(&self) -> Option<Instant> {
        if let Supply::Granted(grant) = &self.supply { grant.renew_at } else { None }
    }

    async fn secret(&self) -> Result<String, TokenError> {
        let credentials = match &self.supply {
            Supply::Granted(grant) => return Ok(grant.token.clone()),
            Supply::Library(credentials) => credentials,
        };
        match tokio::time::timeout(TIMEOUT, credentials.access_token()).await {
            Ok(Ok(token)) => Ok(token.token),
            Ok(Err(error)) => {
                Err(TokenError { message: describe(&error), is_passing: error.is_transient() })
            }
            Err(_) => Err(TokenError { message: "timed out".to_owned(), is_passing: true }),
        }
    }

    async fn token(&self) -> Result<Token, TokenError> {
        let header = HeaderValue::try_from(format!("Bearer {}", self.secret().await?.trim()));
        let mut header = header.map_err(|_| TokenError::lasting("it has a control character"))?;
        header.set_sensitive(true);
        Ok(Token { header, quota_project: self.quota_project.clone() })
    }
}

impl From<Grant> for Held {
    fn from(grant: Grant) -> Held {
        Held { supply: Supply::Granted(grant), quota_project: None }
    }
}

impl TokenError {
    fn lasting(message: impl Into<String>) -> TokenError {
        TokenError { message: message.into(), is_passing: false }
    }
}

impl From<TokenError> for Failure {
    fn from(TokenError { message, is_passing }: TokenError) -> Failure {
        let cause = if is_passing { Cause::Unreachable } else { Cause::Credentials };
        Failure::new(cause, format!("could not get an access token: {message}"))
    }
}

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

impl fmt::Display for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.source {
            Source::Anonymous => "none needed",
            Source::Default => "application default credentials",
            Source::Token(_) => "an access token, which cannot be renewed",
            Source::Refresh(..) => "a refresh token",
            Source::KeyFile(_) => "a key file",
            Source::Key(_) => "a service account key",
            Source::Federation(_) => "workload identity federation",
        })?;
        self.impersonation.iter().try_for_each(|_| f.write_str(", acting as a service account"))
    }
}
