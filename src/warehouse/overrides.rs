//! Connection settings from a command line, laid over a profile or over nothing.
//!
//! Once they name an endpoint, nothing goes to Google: not a row, and not a request for a token.

use serde_json::Value as Json;

use super::auth::{Credentials, Secret, Source, key_problem};
use super::transport::SafeUrl;
use super::{Emulator, Profile};

#[derive(Default)]
pub struct Overrides {
    /// Where jobs and read sessions run, and tables are that name no project.
    pub project: Option<String>,
    /// The same, if neither the profile nor its credentials name one.
    pub fallback_project: Option<String>,
    pub http_endpoint: Option<String>,
    pub grpc_endpoint: Option<String>,
    pub iam_endpoint: Option<String>,
    /// The text of a credentials file.
    pub credentials: Option<String>,
    pub impersonate: Option<String>,
    pub delegates: Vec<String>,
}

impl Overrides {
    /// Without a profile, the identity is that of the application default credentials. No message
    /// repeats a value, which may be a secret.
    pub fn apply(&self, profile: Option<Profile>) -> Result<Profile, String> {
        let mut profile = profile.unwrap_or_else(|| {
            let defaults = Profile::defaults();
            let credentials = Credentials { source: Source::Default, ..defaults.credentials };
            Profile { credentials, ..defaults }
        });
        if profile.credentials.scopes.is_empty() {
            profile.credentials.scopes =
                vec!["https://www.googleapis.com/auth/cloud-platform".into()];
        }
        let is_redirected = self.redirect(&mut profile)?;
        if let Some(text) = &self.credentials {
            profile.credentials.source = key(text, is_redirected)?;
        }
        if let Some(account) = &self.impersonate {
            let service = match url("--iam-endpoint", &self.iam_endpoint)? {
                Some(service) => service,
                None if profile.is_google() => {
                    SafeUrl::constant("https://iamcredentials.googleapis.com")
                }
                None => {
                    return Err("with an endpoint set, impersonation needs `--iam-endpoint`".into());
                }
            };
            if matches!(profile.credentials.source, Source::Anonymous) {
                return Err("with an endpoint set, impersonation needs `--keyfile`".into());
            }
            let method = format!("{}:generateAccessToken", account.trim());
            profile.credentials.impersonation =
                Some(service.join(["v1", "projects", "-", "serviceAccounts", &method]));
        }
        if !self.delegates.is_empty() {
            if profile.credentials.impersonation.is_none() {
                return Err("delegates need a service account to impersonate".into());
            }
            profile.credentials.delegates = self.delegates.clone();
        }
        if let Some(project) = &self.project {
            (profile.project, profile.execution_project) = (Some(project.clone()), None);
        } else if profile.project().is_none() {
            profile.project = self.fallback_project.clone();
        }
        Ok(profile)
    }

    /// The profile's credentials are for the profile's endpoints, so they stay behind.
    fn redirect(&self, profile: &mut Profile) -> Result<bool, String> {
        let http = url("--http-endpoint", &self.http_endpoint)?;
        let grpc = url("--grpc-endpoint", &self.grpc_endpoint)?;
        if http.is_none() && grpc.is_none() {
            return Ok(false);
        }
        if http.is_none() && profile.is_google() {
            return Err(
                "`--grpc-endpoint` needs `--http-endpoint`, or Google would be asked".into()
            );
        }
        profile.endpoint = http.unwrap_or_else(|| profile.endpoint.clone());
        profile.storage_endpoint = grpc.or(profile.storage_endpoint.take());
        profile.credentials.source = Source::Anonymous;
        profile.credentials.impersonation = None;
        Ok(true)
    }
}

impl Profile {
    /// For both APIs of the emulator.
    pub fn of_emulator(emulator: &Emulator, project: &str) -> Profile {
        let storage_endpoint = SafeUrl::parse(emulator.storage_endpoint()).ok();
        Profile { storage_endpoint, ..Profile::local(emulator.endpoint(), project) }
    }

    /// Whether the REST API is at its usual address.
    pub fn is_google(&self) -> bool {
        self.endpoint == Profile::defaults().endpoint
    }
}

fn url(flag: &str, text: &Option<String>) -> Result<Option<SafeUrl>, String> {
    let parse = |text: &str| {
        // Emulators are named as `localhost:9060`, and speak no TLS.
        let plain =
            SafeUrl::parse(&format!("http://{text}")).ok().filter(|_| !text.contains("://"));
        plain.map_or_else(|| SafeUrl::parse(text), Ok)
    };
    text.as_deref().map(parse).transpose().map_err(|problem| format!("`{flag}` {problem}"))
}

/// A service account's key signs its own tokens. Any other kind asks Google for them.
fn key(text: &str, is_redirected: bool) -> Result<Source, String> {
    let key = serde_json::from_str::<Json>(text.trim_start_matches('\u{feff}')).ok();
    let key = key.filter(Json::is_object).ok_or("the credentials are not a JSON object")?;
    let is_service_account = key["type"].as_str().is_none_or(|kind| kind == "service_account")
        && key_problem(&key).is_none();
    if is_redirected && !is_service_account {
        return Err("with an endpoint set, the credentials must be a service account's key".into());
    }
    Ok(Source::Key(Secret(key)))
}
