//! Google's credential files, and what application default credentials find in the environment.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use google_cloud_auth::credentials::service_account::AccessSpecifier;
use google_cloud_auth::credentials::{
    external_account, external_account_authorized_user, impersonated, mds, service_account,
};
use serde_json::Value as Json;

use super::{Credentials, Held, RefreshToken, Secret, Source, Supply, TokenError, Wanted};
use crate::warehouse::transport::{SafeUrl, describe, install_crypto, plain_client};
use crate::warehouse::{Cause, Failure};

/// The project that credentials imply, as far as files and the environment tell.
pub fn implied_project(credentials: &Credentials) -> Option<String> {
    let project_of = |json: &Json| json["project_id"].as_str().map(str::to_owned);
    let of_key = match &credentials.source {
        Source::Key(key) => project_of(&key.0),
        Source::KeyFile(path) => read(path).ok().as_ref().and_then(project_of),
        _ => None,
    };
    of_key
        .or_else(|| variable("GOOGLE_CLOUD_PROJECT"))
        .or_else(|| variable("GCLOUD_PROJECT"))
        .or_else(|| project_of(&read(&default_file()?).ok()?))
        .or_else(gcloud_project)
}

/// The project of the Google Cloud machine that we run on, if the credentials are that machine's.
pub async fn metadata_project(credentials: &Credentials) -> Result<String, Failure> {
    let is_machine = matches!(credentials.source, Source::Default) && default_file().is_none();
    let project = if is_machine { ask_machine("project/project-id", &[]).await } else { None };
    let message = "the profile has no `project`, and its credentials imply none";
    project.ok_or_else(|| Failure::new(Cause::Credentials, message))
}

/// `None` if there is no metadata server, or it has no answer.
pub(super) async fn ask_machine(path: &str, query: &[(&str, &str)]) -> Option<String> {
    let host = variable("GCE_METADATA_HOST");
    let host = host.as_deref().unwrap_or("metadata.google.internal");
    let url = format!("http://{host}/computeMetadata/v1/{path}");
    let request = plain_client().ok()?.get(url).query(query).header("Metadata-Flavor", "Google");
    let response = request.timeout(Duration::from_secs(5)).send().await.ok()?;
    let is_google = response.headers().contains_key("Metadata-Flavor");
    response.error_for_status().ok().filter(|_| is_google)?.text().await.ok()
}

/// What keeps `key` from being a service account's key.
pub fn key_problem(key: &Json) -> Option<String> {
    let fields = ["client_email", "private_key"];
    fields.iter().find(|&field| !key[field].is_string()).map(|field| format!("has no `{field}`"))
}

pub(super) async fn application_default(scopes: &[String]) -> Result<Held, TokenError> {
    let mut held = match default_file() {
        Some(path) => from_file(&path, scopes).await?,
        None => from_machine(scopes).await?,
    };
    let quota_project = variable("GOOGLE_CLOUD_QUOTA_PROJECT").map(Into::into);
    held.quota_project = quota_project.or(held.quota_project);
    Ok(held)
}

pub(super) async fn from_file(path: &Path, scopes: &[String]) -> Result<Held, TokenError> {
    let held = async { from_json(read(path)?, scopes).await }.await;
    // People do paste the key itself where its path belongs.
    let path = path.display().to_string();
    let is_key = path.len() > 500 || path.contains(['{', '\n']);
    let path = if is_key { "the key file's path, which looks like a key" } else { &path };
    held.map_err(|error| TokenError { message: format!("{path}: {}", error.message), ..error })
}

pub(super) async fn from_json(mut json: Json, scopes: &[String]) -> Result<Held, TokenError> {
    install_crypto();
    let quota_project = json["quota_project_id"].as_str().map(Into::into);
    let kind = json["type"].as_str().unwrap_or("service_account").to_owned();
    if kind == "authorized_user" {
        return Ok(Held {
            quota_project,
            ..refresh_token(&json)?.exchange(Wanted::Access).await?.into()
        });
    }
    check_urls(&json)?;
    let built = match kind.as_str() {
        "service_account" => {
            if let Some(problem) = key_problem(&json) {
                return Err(TokenError::lasting(format!("the key {problem}")));
            }
            // The crate requires these, and dbt does not.
            for field in ["private_key_id", "project_id"] {
                json[field] = json[field].as_str().unwrap_or_default().into();
            }
            service_account::Builder::new(json)
                .with_access_specifier(AccessSpecifier::from_scopes(scopes))
                .build_access_token_credentials()
        }
        "external_account" => external_account::Builder::new(json)
            .with_scopes(scopes)
            .build_access_token_credentials(),
        "external_account_authorized_user" => {
            external_account_authorized_user::Builder::new(json).build_access_token_credentials()
        }
        "impersonated_service_account" => {
            impersonated::Builder::new(json).with_scopes(scopes).build_access_token_credentials()
        }
        _ => return Err(TokenError::lasting("the credentials are of an unknown `type`")),
    };
    // The crate's own message can quote a field's value.
    let invalid = |_| TokenError::lasting(format!("these are not valid `{kind}` credentials"));
    let held = Held { supply: Supply::Library(built.map_err(invalid)?), quota_project };
    match held.secret().await {
        // A key signs its own tokens, and the parser's error can quote a line of it.
        Err(_) if kind == "service_account" => {
            Err(TokenError::lasting("`private_key` is not an RSA private key in PEM"))
        }
        token => token.map(|_| held),
    }
}

async fn from_machine(scopes: &[String]) -> Result<Held, TokenError> {
    install_crypto();
    let built = mds::Builder::default().with_scopes(scopes).build_access_token_credentials();
    let built = built.map_err(|error| TokenError::lasting(describe(&error)))?;
    let held = Held { supply: Supply::Library(built), quota_project: None };
    held.secret().await.map_err(|error| {
        let message = format!(
            "there is no file of default credentials, and no metadata server gave a token ({})\n\
             help: run `gcloud auth application-default login`",
            error.message
        );
        TokenError { message, ..error }
    })?;
    Ok(held)
}

pub(super) fn refresh_token(json: &Json) -> Result<RefreshToken, TokenError> {
    let field = |name: &str| {
        let missing = || TokenError::lasting(format!("the credentials have no `{name}`"));
        json[name].as_str().map(str::to_owned).ok_or_else(missing)
    };
    let url = json["token_uri"].as_str().unwrap_or(RefreshToken::DEFAULT_URL);
    Ok(RefreshToken {
        url: SafeUrl::parse(url).map_err(|it| TokenError::lasting(format!("`token_uri` {it}")))?,
        client_id: field("client_id")?,
        client_secret: Secret(field("client_secret")?),
        token: Secret(field("refresh_token")?),
    })
}

/// Refuses a file that would have google-cloud-auth send credentials over plain HTTP.
fn check_urls(json: &Json) -> Result<(), TokenError> {
    let proxies = ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];
    let has_proxy = proxies.iter().any(|name| variable(name).is_some());
    for json in [json, &json["source_credentials"]] {
        for key in ["token_uri", "token_url", "service_account_impersonation_url"] {
            let Some(url) = json[key].as_str() else { continue };
            let problem = match SafeUrl::parse(url) {
                Ok(url) if has_proxy && url.url().scheme() == "http" => {
                    "would send credentials to a proxy over plain HTTP"
                }
                Ok(_) => continue,
                Err(problem) => problem,
            };
            return Err(TokenError::lasting(format!("`{key}` {problem}")));
        }
    }
    Ok(())
}

pub(super) fn read(path: &Path) -> Result<Json, TokenError> {
    let text = fs::read_to_string(path).map_err(|error| TokenError::lasting(error.to_string()))?;
    match serde_json::from_str(text.trim_start_matches('\u{feff}')) {
        Ok(json @ Json::Object(_)) => Ok(json),
        Ok(_) => Err(TokenError::lasting("this is not a JSON object")),
        Err(error) => Err(TokenError::lasting(format!("this is not JSON: {error}"))),
    }
}

pub(super) fn default_file() -> Option<PathBuf> {
    variable("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from).or_else(|| {
        let path = gcloud_directory()?.join("application_default_credentials.json");
        path.exists().then_some(path)
    })
}

fn gcloud_directory() -> Option<PathBuf> {
    variable("CLOUDSDK_CONFIG").map(PathBuf::from).or_else(|| match cfg!(windows) {
        true => Some(PathBuf::from(variable("APPDATA")?).join("gcloud")),
        false => Some(env::home_dir()?.join(".config/gcloud")),
    })
}

/// What `gcloud config get project` would print, a second later.
fn gcloud_project() -> Option<String> {
    if let Some(project) = variable("CLOUDSDK_CORE_PROJECT") {
        return Some(project);
    }
    let directory = gcloud_directory()?;
    let active = variable("CLOUDSDK_ACTIVE_CONFIG_NAME")
        .or_else(|| fs::read_to_string(directory.join("active_config")).ok());
    let file = format!("configurations/config_{}", active.as_deref().unwrap_or("default").trim());
    let settings = fs::read_to_string(directory.join(file)).ok()?;
    let core = settings.lines().skip_while(|line| line.trim() != "[core]").skip(1);
    core.take_while(|line| !line.starts_with('[')).find_map(|line| {
        let (key, value) = line.split_once('=')?;
        (key.trim() == "project").then(|| value.trim().to_owned())
    })
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
