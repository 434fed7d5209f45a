//! Each way to authenticate, against a mock of every service involved.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use axum::response::{IntoResponse, Redirect, Response};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use dbt_fanout::warehouse::{Cause, Client, Failure};
use http::{HeaderMap, StatusCode, Uri};
use parking_lot::Mutex;
use serde_json::{Value as Json, json};
use tokio_util::sync::DropGuard;

use super::{client_for, role, this_test};
use crate::support::block_on;
use crate::support::stand_in::serve;

/// Each token that it grants is named after what was given for it. As BigQuery, it lists one dataset,
/// which is named after the request's credentials.
struct Google {
    url: String,
    paths: Arc<Mutex<Vec<String>>>,
    _serving: DropGuard,
}

impl Google {
    fn start() -> Google {
        let paths = Arc::new(Mutex::new(Vec::new()));
        let seen = paths.clone();
        let handler = async move |uri: Uri, headers: HeaderMap, body: String| {
            seen.lock().push(uri.path().to_owned());
            ([("Metadata-Flavor", "Google")], answer(uri.path(), &headers, &body))
        };
        let (url, _serving) = serve(axum::Router::new().fallback(handler));
        Google { url, paths, _serving }
    }

    fn client(&self, keys: Json) -> Client {
        client_for(json!({"dataset": "d", "api_endpoint": self.url}), keys)
    }

    fn refresh(&self, path: &str) -> Json {
        json!({
            "method": "oauth-secrets", "type": "bigquery", "token_uri": format!("{}{path}", self.url),
            "client_id": "id", "client_secret": "hunter2", "refresh_token": "r&1",
        })
    }
}

fn answer(path: &str, headers: &HeaderMap, body: &str) -> Response {
    let header = |name| headers.get(name).map_or("", |it| it.to_str().unwrap());
    let bearer = header("authorization").trim_start_matches("Bearer ");
    let field = |name: &str| {
        let mut form = url::form_urlencoded::parse(body.as_bytes());
        form.find(|(key, _)| key == name).map(|(_, value)| value).unwrap_or_default()
    };
    let grant = |token: String, seconds: u32| {
        let issued_token_type = "urn:ietf:params:oauth:token-type:access_token";
        axum::Json(json!({
            "access_token": token, "token_type": "Bearer", "expires_in": seconds,
            "issued_token_type": issued_token_type,
        }))
        .into_response()
    };
    let refusal = |status, error: Json| (status, axum::Json(error)).into_response();
    match path {
        "/token" => grant(format!("user({})", field("refresh_token")), 3600),
        "/brief" => grant("brief".into(), 0),
        "/entra" => grant(format!("entra({})", field("client_secret")), 3600),
        "/v1/token" => {
            grant(format!("sts({},{})", field("audience"), field("subject_token")), 3600)
        }
        "/moved" => Redirect::temporary("/token").into_response(),
        "/revoked" => refusal(
            StatusCode::BAD_REQUEST,
            json!({"error": "invalid_grant", "error_description": field("client_secret")}),
        ),
        "/computeMetadata/v1/project/project-id" => "machines".into_response(),
        _ if path.starts_with("/computeMetadata") => grant("machine".into(), 3600),
        _ if path.contains("/forbidden@") => refusal(
            StatusCode::FORBIDDEN,
            json!({"error": {"message": "Permission 'iam.serviceAccounts.getAccessToken' denied"}}),
        ),
        _ if path.ends_with(":generateAccessToken") => {
            let account = path.rsplit('/').next().unwrap().split('@').next().unwrap();
            axum::Json(json!({"accessToken": format!("{account}({bearer})")})).into_response()
        }
        _ if bearer == "stale" => StatusCode::UNAUTHORIZED.into_response(),
        _ => {
            let name = format!("{bearer} {}", header("x-goog-user-project"));
            let dataset = json!({"datasetReference": {"datasetId": name.trim()}});
            axum::Json(json!({"datasets": [dataset]})).into_response()
        }
    }
}

/// The token that reaches BigQuery, and any quota project.
fn identity(client: &Client) -> Result<String, Failure> {
    Ok(block_on(client.datasets("p"))?.remove(0))
}

/// A key made for this run, so that the repository holds none.
fn service_account_key() -> Json {
    let arguments = ["genpkey", "-algorithm", "RSA", "-pkeyopt", "rsa_keygen_bits:2048"];
    let output = Command::new("openssl").args(arguments).output().expect("this test needs openssl");
    json!({
        "type": "service_account", "project_id": "keys", "client_email": "robot@keys.test",
        "private_key": String::from_utf8(output.stdout).unwrap(),
    })
}

#[test]
fn a_token_is_sent_as_it_is_and_cannot_be_renewed() {
    let google = Google::start();
    let with = |token| identity(&google.client(json!({"method": "oauth-secrets", "token": token})));
    assert_eq!(with("plain\n").unwrap(), "plain");
    assert_eq!(with("stale").unwrap_err().cause, Cause::Credentials);
    assert_eq!(google.paths.lock().len(), 2);
}

#[test]
fn a_refresh_token_renews_a_token_that_is_refused_or_old() {
    let google = Google::start();
    let grants = |path: &str| google.paths.lock().iter().filter(|it| *it == path).count();
    let mut keys = google.refresh("/token");
    keys["token"] = json!("stale");
    let (lasting, brief) = (google.client(keys), google.client(google.refresh("/brief")));
    for _ in 0..3 {
        assert_eq!(identity(&lasting).unwrap(), "user(r&1)");
        assert_eq!(identity(&brief).unwrap(), "brief");
    }
    assert_eq!((grants("/token"), grants("/brief")), (1, 3));
}

#[test]
fn a_refused_grant_shows_no_secret_and_no_redirect_is_followed() {
    let google = Google::start();
    let failure = identity(&google.client(google.refresh("/revoked"))).unwrap_err();
    assert_eq!(failure.cause, Cause::Credentials);
    assert!(failure.message.ends_with("invalid_grant: <secret>"), "{failure}");
    assert!(identity(&google.client(google.refresh("/moved"))).is_err());
    assert_eq!(*google.paths.lock(), ["/revoked", "/moved"]);
}

#[test]
fn a_key_signs_tokens_from_a_file_or_inline_in_any_spelling() {
    let (google, key) = (Google::start(), service_account_key());
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("\u{feff}{key:#}").replace('\n', "\r\n")).unwrap();
    let mut escaped = key.clone();
    escaped["private_key"] = json!(key["private_key"].as_str().unwrap().replace('\n', "\\n"));
    let inline = |key: Json| json!({"method": "service-account-json", "keyfile_json": key});
    for keys in [
        json!({"method": "service-account", "keyfile": file.path()}),
        inline(escaped),
        inline(json!(key.to_string())),
        inline(json!(BASE64_STANDARD.encode(key.to_string()))),
    ] {
        let client = google.client(keys);
        let token = identity(&client).unwrap();
        let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap()).unwrap();
        let claims: Json = serde_json::from_slice(&claims).unwrap();
        assert_eq!(claims["iss"], "robot@keys.test");
        assert!(claims["scope"].as_str().unwrap().contains("/auth/bigquery "));
        assert_eq!(client.profile().project().as_deref(), Some("keys"));
    }
}

#[test]
fn a_bad_key_file_is_named_but_not_quoted() {
    let (google, file) = (Google::start(), tempfile::NamedTempFile::new().unwrap());
    for (text, problem) in [
        (r#"{"private_key": "hunter2"#, "not JSON"),
        (r#"{"private_key": "hunter2"}"#, "no `client_email`"),
        (r#"{"private_key": "hunter2", "client_email": "e"}"#, "private key"),
        (r#"{"type": "external_account", "token_url": "http://sts.test"}"#, "plain HTTP"),
    ] {
        fs::write(&file, text).unwrap();
        let client = google.client(json!({"method": "service-account", "keyfile": file.path()}));
        let Failure { cause, message, .. } = identity(&client).unwrap_err();
        assert!(message.contains(problem) && !message.contains("hunter2"), "{message}");
        assert!(message.contains(file.path().to_str().unwrap()), "{message}");
        assert_eq!(cause, Cause::Credentials);
    }
}

#[test]
fn federation_and_impersonation_chain_their_tokens() {
    let google = Google::start();
    let mut keys = json!({
        "method": "external-oauth-wif", "workload_pool_provider_path": "//pool",
        "sts_endpoint": google.url, "iam_endpoint": google.url,
        "token_endpoint": {
            "type": "entra", "request_url": format!("{}/entra", google.url),
            "request_data": "grant_type=client_credentials&client_secret=s",
        },
    });
    let mut with = |key: &str, value: String| {
        keys[key] = json!(value);
        identity(&google.client(keys.clone()))
    };
    assert_eq!(with("project", "p".into()).unwrap(), "sts(//pool,entra(s))");
    let url = format!("{}/first@p.test:generateAccessToken", google.url);
    assert_eq!(
        with("service_account_impersonation_url", url).unwrap(),
        "first(sts(//pool,entra(s)))"
    );
    let mut acting_as = |account: &str| with("impersonate_service_account", account.into());
    assert_eq!(acting_as("second@p.test").unwrap(), "second(first(sts(//pool,entra(s))))");
    let role = acting_as("forbidden@p.test").unwrap_err().missing_role();
    assert_eq!(role, Some("roles/iam.serviceAccountTokenCreator"));
}

/// Each case runs in a process whose whole environment points at the mock.
#[test]
fn default_credentials_come_from_a_file_or_the_machine() {
    if let Some(url) = role() {
        let client =
            client_for(json!({"method": "oauth", "dataset": "d"}), json!({"api_endpoint": url}));
        let identity = identity(&client).unwrap_or_else(|failure| failure.message);
        return println!("\nfound {identity} in {:?}", block_on(client.project()).ok());
    }
    let (google, proxy, home) = (Google::start(), Google::start(), tempfile::tempdir().unwrap());
    let found = |variables: &[(&str, &str)]| {
        let mut command = this_test("");
        let system = std::env::var_os("SYSTEMROOT").map(|root| ("SYSTEMROOT", root));
        command.env_clear().envs(system).envs(variables.iter().copied());
        command.env("TEST_ROLE", &google.url).env("CLOUDSDK_CONFIG", home.path());
        command.env("GCE_METADATA_HOST", google.url.trim_start_matches("http://"));
        let output = String::from_utf8(command.output().unwrap().stdout).unwrap();
        output.lines().find_map(|line| line.strip_prefix("found ")).expect(&output).to_owned()
    };
    let write = |name: &str, text: &str| {
        let path = home.path().join(name);
        fs::create_dir_all(Path::parent(&path).unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path.to_str().unwrap().to_owned()
    };
    let proxied = ("HTTP_PROXY", &*proxy.url);
    assert_eq!(found(&[proxied]), r#"machine in Some("machines")"#);

    let mut user = google.refresh("/token");
    (user["type"], user["quota_project_id"]) = (json!("authorized_user"), json!("quota"));
    write("application_default_credentials.json", &user.to_string());
    assert_eq!(found(&[proxied]), "user(r&1) quota in None");
    write("configurations/config_default", "[compute]\nproject = no\n[core]\nproject = gclouds\n");
    assert_eq!(found(&[]), r#"user(r&1) quota in Some("gclouds")"#);

    let external = json!({
        "type": "external_account", "audience": "//pool", "subject_token_type": "jwt",
        "token_url": format!("{}/v1/token", google.url),
        "credential_source": {"file": write("subject", "ci")},
    });
    let file = write("external.json", &external.to_string());
    let named = [("GOOGLE_APPLICATION_CREDENTIALS", &*file), ("GOOGLE_CLOUD_PROJECT", "named")];
    assert_eq!(found(&named), r#"sts(//pool,ci) in Some("named")"#);
    assert!(found(&[named[0], proxied]).contains("to a proxy over plain HTTP"));
    assert_eq!(proxy.paths.lock().len(), 0);
}
