//! Who the credentials are, and their tokens for services other than BigQuery.

use std::time::Instant;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value as Json, json};

use super::grants::{self, Wanted};
use super::{CLOUD_PLATFORM, Credentials, RefreshToken, Secret, Source, TokenError, defaults};
use crate::warehouse::transport::SafeUrl;
use crate::warehouse::{Client, Failure};

impl Client {
    /// The service account that calls are made as; `None` for a person, or a bare token.
    pub async fn service_account(&self) -> Option<String> {
        let credentials = self.profile().credentials.unwrapped().ok()?;
        if let Some(url) = &credentials.impersonation {
            let method = url.url().path_segments()?.next_back()?;
            let method = percent_encoding::percent_decode_str(method).decode_utf8_lossy();
            return Some(method.rsplit_once(':')?.0.to_owned());
        }
        match &credentials.source {
            Source::Key(key) => key.0["client_email"].as_str().map(str::to_owned),
            Source::Default => {
                defaults::ask_machine("instance/service-accounts/default/email", &[]).await
            }
            _ => None,
        }
    }

    /// A new OAuth access token for `scope`, and when it is to be replaced if that is known.
    pub async fn access_token(&self, scope: &str) -> Result<(String, Option<Instant>), Failure> {
        let credentials = self.profile().credentials.unwrapped()?;
        // A key otherwise signs a token itself, which only Google's APIs accept, and no database.
        if let (Some(key), None) = (credentials.key(), &credentials.impersonation) {
            let grant = exchange_key(key, ("scope", scope), Wanted::Access).await?;
            return Ok((grant.token, grant.renew_at));
        }
        let scoped = Credentials { scopes: vec![scope.to_owned()], ..credentials };
        let held =
            scoped.fetch().await?.ok_or_else(|| TokenError::lasting("there are no credentials"))?;
        Ok((held.secret().await?.trim().to_owned(), held.renew_at()))
    }

    /// A new ID token for `audience`; `None` if these credentials cannot give one. A person's token
    /// has their OAuth client as its audience, as those of `gcloud auth print-identity-token` do.
    pub async fn id_token(&self, audience: &str) -> Result<Option<String>, Failure> {
        let mut credentials = self.profile().credentials.unwrapped()?;
        if let Some(url) = credentials.impersonation.take() {
            let url = url.url().as_str().replace(":generateAccessToken", ":generateIdToken");
            let url = SafeUrl::parse(&url).map_err(TokenError::lasting)?;
            credentials.scopes = vec![CLOUD_PLATFORM.to_owned()];
            let Some(own) = credentials.fetch().await? else { return Ok(None) };
            let (own, body) =
                (own.secret().await?, json!({"audience": audience, "includeEmail": true}));
            let grant = grants::act_as(&url, &own, body, &credentials.delegates, Wanted::Identity);
            return Ok(Some(grant.await?.token));
        }
        Ok(match (&credentials.source, credentials.key()) {
            (_, Some(key)) => Some(
                exchange_key(key, ("target_audience", audience), Wanted::Identity).await?.token,
            ),
            (Source::Refresh(refresh, _), _) => {
                Some(refresh.exchange(Wanted::Identity).await?.token)
            }
            (Source::Default, _) => {
                let query = [("audience", audience), ("format", "full")];
                defaults::ask_machine("instance/service-accounts/default/identity", &query).await
            }
            _ => None,
        })
    }
}

impl Credentials {
    /// The same credentials with their file read, and the account that they act as in `impersonation`.
    /// `Source::Default` is then the machine's own account.
    fn unwrapped(&self) -> Result<Credentials, TokenError> {
        let mut credentials = self.clone();
        let file = match &self.source {
            Source::Default => defaults::default_file(),
            Source::KeyFile(path) => Some(path.clone()),
            _ => None,
        };
        if let Some(path) = file {
            credentials.source = Source::Key(Secret(defaults::read(&path)?));
        }
        if credentials.impersonation.is_some() {
            return Ok(credentials);
        }
        match &mut credentials.source {
            Source::Federation(federation) => {
                credentials.impersonation = federation.impersonation.take()
            }
            Source::Key(Secret(json)) => {
                let url = json
                    .as_object_mut()
                    .and_then(|it| it.remove("service_account_impersonation_url"));
                let url = url.as_ref().and_then(Json::as_str).map(SafeUrl::parse).transpose();
                credentials.impersonation = url.map_err(|problem| {
                    TokenError::lasting(format!("`service_account_impersonation_url` {problem}"))
                })?;
                if json["type"] == "impersonated_service_account" {
                    let chain = json["delegates"].as_array().into_iter().flatten();
                    let emails = chain.filter_map(|it| it.as_str()?.rsplit('/').next());
                    credentials.delegates = emails.map(str::to_owned).collect();
                    *json = json["source_credentials"].take();
                }
                if json["type"] == "authorized_user" {
                    credentials.source = Source::Refresh(defaults::refresh_token(json)?, None);
                }
            }
            _ => {}
        }
        Ok(credentials)
    }

    fn key(&self) -> Option<&Json> {
        let Source::Key(Secret(key)) = &self.source else { return None };
        key["private_key"].is_string().then_some(key)
    }
}

/// Has a service account's key vouch for a request with one claim of its own.
async fn exchange_key(
    key: &Json,
    (claim, value): (&str, &str),
    wanted: Wanted,
) -> Result<grants::Grant, TokenError> {
    let url = SafeUrl::parse(key["token_uri"].as_str().unwrap_or(RefreshToken::DEFAULT_URL));
    let url = url.map_err(|problem| TokenError::lasting(format!("`token_uri` {problem}")))?;
    let now = jiff::Timestamp::now().as_second();
    let claims = json!({
        "iss": key["client_email"], "aud": RefreshToken::DEFAULT_URL, "iat": now, "exp": now + 3600, claim: value,
    });
    let assertion = sign(key, &claims)
        .ok_or_else(|| TokenError::lasting("`private_key` is not an RSA private key in PEM"))?;
    let form =
        [("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"), ("assertion", &assertion)];
    grants::post(&url, &[&assertion], wanted, |request| request.form(&form)).await
}

fn sign(key: &Json, claims: &Json) -> Option<String> {
    let pair = match PrivateKeyDer::from_pem_slice(key["private_key"].as_str()?.as_bytes()).ok()? {
        PrivateKeyDer::Pkcs1(der) => RsaKeyPair::from_der(der.secret_pkcs1_der()),
        der => RsaKeyPair::from_pkcs8(der.secret_der()),
    };
    let (pair, header) = (pair.ok()?, json!({"alg": "RS256", "typ": "JWT"}));
    let signed =
        [&header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; pair.public().modulus_len()];
    let random = ring::rand::SystemRandom::new();
    pair.sign(&RSA_PKCS1_SHA256, &random, signed.as_bytes(), &mut signature).ok()?;
    Some(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
}
