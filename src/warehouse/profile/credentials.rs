//! The keys of a target that say who we are.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;

use super::reader::Reader;
use crate::warehouse::auth::{Credentials, Federation, RefreshToken, Secret, Source, key_problem};
use crate::warehouse::transport::SafeUrl;

const METHODS: &[&str] =
    &["oauth", "oauth-secrets", "service-account", "service-account-json", "external-oauth-wif"];
const DEFAULT_SCOPES: [&str; 4] = ["bigquery", "cloud-platform", "drive", "userinfo.email"];

/// Where the keys are wrong or unknown, `reader` has noted that, and the result is never used.
pub(super) fn parse(reader: &Reader) -> Credentials {
    reader.require(&["method"], "add `method: oauth` to use your gcloud login");
    let source = reader.choice("method", METHODS).and_then(|method| match method {
        "oauth-secrets" => secrets(reader),
        "service-account" => key_file(reader),
        "service-account-json" => inline_key(reader),
        "external-oauth-wif" => federation(reader),
        _ => Some(Source::Default),
    });
    let scopes = reader.read(&["scopes"], "a list of strings", |scopes| {
        scopes.as_list()?.iter().map(|scope| scope.as_str().map(str::to_owned)).collect()
    });
    let default_scopes =
        || DEFAULT_SCOPES.map(|scope| format!("https://www.googleapis.com/auth/{scope}")).into();
    Credentials {
        source: source.unwrap_or(Source::Anonymous),
        scopes: scopes.unwrap_or_else(default_scopes),
        impersonation: impersonation(reader),
        delegates: Vec::new(),
    }
}

fn secrets(reader: &Reader) -> Option<Source> {
    let token = reader.text(&["token"]).map(Secret);
    if !reader.has("refresh_token") {
        reader.require(
            &["token"],
            "add `token`, or `refresh_token`, `client_id` and `client_secret`",
        );
        return token.map(Source::Token);
    }
    let help = "a `refresh_token` needs the `client_id` and `client_secret` that it was issued to";
    reader.require(&["client_id"], help);
    reader.require(&["client_secret"], help);
    let url = reader.url("token_uri").unwrap_or(SafeUrl::constant(RefreshToken::DEFAULT_URL));
    let [client_id, client_secret, refresh_token] =
        ["client_id", "client_secret", "refresh_token"].map(|key| reader.text(&[key]));
    let (client_secret, refresh_token) = (Secret(client_secret?), Secret(refresh_token?));
    let refresh = RefreshToken { url, client_id: client_id?, client_secret, token: refresh_token };
    Some(Source::Refresh(refresh, token))
}

fn key_file(reader: &Reader) -> Option<Source> {
    reader.require(&["keyfile"], "add `keyfile:` with the path of the service account's key");
    let path = reader.text(&["keyfile"])?;
    if path.trim_start().starts_with('{') {
        let help = "use `method: service-account-json` and `keyfile_json`";
        reader.reject("keyfile", "holds a key, where its path belongs", help);
    }
    let in_home = path.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    Some(Source::KeyFile(in_home.unwrap_or_else(|| PathBuf::from(path))))
}

fn inline_key(reader: &Reader) -> Option<Source> {
    let help = "give `keyfile_json` the contents of the service account's key file";
    reader.require(&["keyfile_json"], help);
    let expected = "a mapping, or one as JSON or as JSON in base64";
    let mut key = reader.read(&["keyfile_json"], expected, |value| {
        let key = match value.as_str().map(str::trim) {
            Some(text) => {
                let decoded = BASE64_STANDARD.decode(text).unwrap_or_else(|_| text.into());
                serde_json::from_slice(&decoded)
            }
            None => serde_json::to_value(value),
        };
        key.ok().filter(Json::is_object)
    })?;
    if let Some(problem) = key_problem(&key) {
        reader.reject("keyfile_json", &problem, help);
    }
    key["private_key"] = key["private_key"].as_str()?.replace("\\n", "\n").into();
    Some(Source::Key(Secret(key)))
}

fn federation(reader: &Reader) -> Option<Source> {
    let help = "add it, as `//iam.googleapis.com/projects/…/providers/NAME`";
    reader.require(&["workload_pool_provider_path"], help);
    let help = "`token_endpoint` needs `type: entra`, `request_url` and `request_data`";
    reader.require(&["token_endpoint"], help);
    let audience = reader.text(&["workload_pool_provider_path"]);
    let impersonation = reader.url("service_account_impersonation_url");
    let service = reader.url("sts_endpoint");
    let service = service.unwrap_or(SafeUrl::constant("https://sts.googleapis.com"));

    let provider = reader.mapping("token_endpoint")?;
    for keys in [&["type"], &["request_url"], &["request_data"]] {
        provider.require(keys, help);
    }
    provider.choice("type", &["entra"]);
    let (url, request) = (provider.url("request_url"), provider.text(&["request_data"]));
    Some(Source::Federation(Box::new(Federation {
        provider_url: url?,
        provider_request: Secret(request?),
        audience: audience?,
        exchange_url: service.join(["v1", "token"]),
        impersonation,
    })))
}

fn impersonation(reader: &Reader) -> Option<SafeUrl> {
    let account = reader.text(&["impersonate_service_account"])?;
    let service = reader.url("iam_endpoint");
    let service = service.unwrap_or(SafeUrl::constant("https://iamcredentials.googleapis.com"));
    let method = format!("{}:generateAccessToken", account.trim());
    Some(service.join(["v1", "projects", "-", "serviceAccounts", &method]))
}
