//! Who may call. Every route but the health check passes through here.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use axum::extract::Request;
use axum::http::header::WWW_AUTHENTICATE;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};
use serde_json::Value as Json;
use tokio::sync::Mutex;

use super::{Answer, Problem, Shared};
use crate::config::is_loopback;
use crate::gateway::google::Api;
use crate::gateway::{Error, Result};

pub const GOOGLE_KEYS: &str = "https://www.googleapis.com/oauth2/v3/certs";

pub enum Access {
    /// Only this machine can connect.
    Loopback,
    Tokens(Box<Callers>),
    /// Something in front checks callers, such as Cloud Run's IAM or IAP.
    Proxy,
}

/// Anyone with a Google account can get a token for any audience, so the callers are named too.
pub struct Callers {
    audiences: Vec<String>,
    /// Addresses, or `@domain`.
    allowed: Vec<String>,
    source: Api,
    keys: Mutex<Option<(Json, Instant)>>,
}

const KEY_LIFE: Duration = Duration::from_secs(3600);
/// Tokens that name unknown keys fetch the keys at most this often.
const KEY_PAUSE: Duration = Duration::from_secs(30);
const LEEWAY_SECONDS: i64 = 60;

impl Access {
    /// Refuses to leave a service that others can reach unguarded.
    pub fn on(address: IpAddr, callers: Option<Callers>, trusts_proxy: bool) -> Result<Access> {
        match callers {
            Some(callers) => Ok(Access::Tokens(callers.into())),
            None if trusts_proxy => Ok(Access::Proxy),
            None if address.is_loopback() => Ok(Access::Loopback),
            None => Err(Error::Invalid(format!(
                "on {address}, anyone who can reach this machine could call the service\n\
                 help: verify ID tokens with `--audience URL --allow EMAIL`, or pass `--trust-proxy` \
                 if Cloud Run's IAM or IAP checks callers"
            ))),
        }
    }
}

impl Callers {
    pub fn new(audiences: Vec<String>, allowed: Vec<String>, keys_url: &str) -> Result<Callers> {
        Ok(Callers { audiences, allowed, source: Api::new(keys_url)?, keys: Mutex::default() })
    }

    async fn admit(&self, headers: &HeaderMap) -> Answer<()> {
        let refuse = |why: &str| Problem::new(StatusCode::UNAUTHORIZED, why);
        let header = text(headers, "authorization").and_then(|it| it.split_once(' '));
        let (_, token) = (header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")))
            .ok_or_else(|| refuse("send a Google ID token as `Authorization: Bearer …`"))?;
        let claims = self
            .verified(token.trim())
            .await?
            .ok_or_else(|| refuse("the token is not signed by Google"))?;
        let claim = |name: &str| claims[name].as_str().unwrap_or_default();
        let now = jiff::Timestamp::now().as_second();
        if !matches!(claim("iss"), "accounts.google.com" | "https://accounts.google.com") {
            return Err(refuse("the token is not issued by Google"));
        } else if claims["exp"].as_i64().is_none_or(|expiry| expiry < now - LEEWAY_SECONDS) {
            return Err(refuse("the token has expired"));
        } else if !self
            .audiences
            .iter()
            .any(|it| it.trim_end_matches('/') == claim("aud").trim_end_matches('/'))
        {
            return Err(refuse("the token is for another audience"));
        }
        let email = claim("email").to_ascii_lowercase();
        let is_named = |allowed: &String| match allowed.trim().to_ascii_lowercase() {
            domain if domain.starts_with('@') => email.ends_with(&domain),
            address => email == address,
        };
        match claims["email_verified"] == true && self.allowed.iter().any(is_named) {
            true => Ok(()),
            false => Err(Problem::new(
                StatusCode::FORBIDDEN,
                format!("{email:?} may not call this service"),
            )),
        }
    }

    /// The claims of a token with a good signature. The algorithm is ours to choose, not the token's.
    async fn verified(&self, token: &str) -> Result<Option<Json>> {
        let decode = |part: &str| BASE64_URL_SAFE_NO_PAD.decode(part.trim_end_matches('=')).ok();
        let parse = |part: &str| serde_json::from_slice::<Json>(&decode(part)?).ok();
        let [header, claims, signature] = token.split('.').collect::<Vec<_>>()[..] else {
            return Ok(None);
        };
        let Some(fields) = parse(header) else { return Ok(None) };
        let key = self.key(&fields["kid"]).await?;
        let verify = |key: Json| {
            let key = RsaPublicKeyComponents {
                n: decode(key["n"].as_str()?)?,
                e: decode(key["e"].as_str()?)?,
            };
            let signed = format!("{header}.{claims}");
            key.verify(&RSA_PKCS1_2048_8192_SHA256, signed.as_bytes(), &decode(signature)?).ok()?;
            parse(claims)
        };
        Ok(key.and_then(verify))
    }

    async fn key(&self, id: &Json) -> Result<Option<Json>> {
        let find =
            |keys: &Json| keys["keys"].as_array()?.iter().find(|key| key["kid"] == *id).cloned();
        let mut held = self.keys.lock().await;
        if let Some((keys, since)) = &*held {
            let key = find(keys);
            if since.elapsed() < if key.is_some() { KEY_LIFE } else { KEY_PAUSE } {
                return Ok(key);
            }
        }
        let keys = self.source.send(self.source.request(Method::GET, &[])?).await?;
        Ok(find(&held.insert((keys, Instant::now())).0))
    }
}

pub(super) async fn guard(service: Shared, request: Request, next: Next) -> Response {
    let (headers, forbid) =
        (request.headers(), |why| Err(Problem::new(StatusCode::FORBIDDEN, why)));
    let only_shows = request.method() == Method::GET && !request.uri().path().starts_with("/v1/");
    let verdict = match &service.settings.access {
        // A browser lends its place on this machine, or its proxy's cookie, to any page that it shows.
        _ if !only_shows && is_from_another_site(headers) => {
            forbid("another site's page may not call this service")
        }
        Access::Loopback if !names_loopback(headers) => {
            forbid("call this service as localhost, or start it with `--trust-proxy`")
        }
        Access::Tokens(callers) => callers.admit(headers).await,
        Access::Loopback | Access::Proxy => Ok(()),
    };
    match verdict {
        Ok(()) => next.run(request).await,
        Err(problem @ Problem(StatusCode::UNAUTHORIZED, _)) => {
            ([(WWW_AUTHENTICATE, "Bearer")], problem).into_response()
        }
        Err(problem) => problem.into_response(),
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn is_from_another_site(headers: &HeaderMap) -> bool {
    match (text(headers, "sec-fetch-site"), text(headers, "origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => {
            origin.split_once("://").map(|(_, host)| host) != text(headers, "host")
        }
        (None, None) => false,
    }
}

/// Another name for 127.0.0.1 would be a site that has pointed its own DNS here.
fn names_loopback(headers: &HeaderMap) -> bool {
    let authority =
        text(headers, "host").and_then(|host| host.parse::<http::uri::Authority>().ok());
    authority.is_some_and(|it| is_loopback(it.host()))
}
