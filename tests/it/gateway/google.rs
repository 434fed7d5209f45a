//! A mock of the Google services that give tokens, publish their keys, and hold IAM policies.

use std::sync::{Arc, LazyLock};

use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use http::{HeaderMap, Uri};
use parking_lot::Mutex;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair, RsaPublicKeyComponents};
use rsa::pkcs8::{EncodePrivateKey, LineEnding};
use serde_json::{Value as Json, json};
use tokio_util::sync::DropGuard;

use crate::support::stand_in::serve;

pub const ROBOT: &str = "robot@keys.iam.gserviceaccount.com";

pub struct Google {
    pub url: String,
    /// The bearer and the body of each `setIamPolicy`.
    pub policies: Arc<Mutex<Vec<(String, Json)>>>,
    _serving: DropGuard,
}

/// Made for this run, so that the repository holds none. It is Google's key and the robot's.
static KEY: LazyLock<(String, RsaKeyPair)> = LazyLock::new(|| {
    let key = rsa::PrivateKey::new(&mut getrandom::SysRng, 2048).unwrap();
    let pair = RsaKeyPair::from_pkcs8(key.to_pkcs8_der().unwrap().as_bytes()).unwrap();
    (key.to_pkcs8_pem(LineEnding::LF).unwrap().to_string(), pair)
});

/// The robot's ID token, with `changes` to its claims.
pub fn id_token(audience: &str, changes: Json) -> String {
    let mut claims = json!({
        "iss": "https://accounts.google.com", "aud": audience, "email": ROBOT, "email_verified": true,
        "exp": jiff::Timestamp::now().as_second() + 3600,
    });
    claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let parts = [json!({"alg": "RS256", "kid": "one"}), claims];
    let signed = parts.map(|part| BASE64.encode(part.to_string())).join(".");
    let mut signature = [0; 256];
    let random = ring::rand::SystemRandom::new();
    KEY.1.sign(&RSA_PKCS1_SHA256, &random, signed.as_bytes(), &mut signature).unwrap();
    format!("{signed}.{}", BASE64.encode(signature))
}

impl Google {
    pub fn start() -> Google {
        let policies = Arc::new(Mutex::new(Vec::new()));
        let seen = policies.clone();
        let handler = async move |uri: Uri, headers: HeaderMap, body: String| {
            if uri.path().ends_with(":setIamPolicy") {
                let bearer = headers["authorization"].to_str().unwrap().to_owned();
                seen.lock().push((bearer, serde_json::from_str(&body).unwrap()));
            }
            ([("Metadata-Flavor", "Google")], answer(&uri, &body))
        };
        let (url, _serving) = serve(axum::Router::new().fallback(handler));
        Google { url, policies, _serving }
    }

    /// The robot's key file, whose tokens come from here.
    pub fn key(&self) -> Json {
        json!({
            "type": "service_account", "project_id": "keys", "client_email": ROBOT, "private_key": KEY.0,
            "private_key_id": "one", "token_uri": format!("{}/token", self.url),
        })
    }
}

fn answer(uri: &Uri, body: &str) -> Response {
    let field = |form: &str, name: &str| {
        let mut fields = url::form_urlencoded::parse(form.as_bytes());
        fields.find(|(key, _)| key == name).map(|(_, value)| value.into_owned()).unwrap_or_default()
    };
    let reply = match uri.path() {
        "/certs" => {
            let RsaPublicKeyComponents::<Vec<u8>> { n, e } = KEY.1.public().into();
            json!({"keys": [{"kid": "one", "n": BASE64.encode(n), "e": BASE64.encode(e)}]})
        }
        "/token" => {
            let assertion = field(body, "assertion");
            let claims =
                BASE64.decode(assertion.split('.').nth(1).unwrap().trim_end_matches('=')).unwrap();
            let claims: Json = serde_json::from_slice(&claims).unwrap();
            match claims["target_audience"].as_str() {
                Some(audience) => json!({"id_token": id_token(audience, json!({}))}),
                None => json!({"access_token": claims["scope"], "expires_in": 3600}),
            }
        }
        path if path.ends_with("/identity") => {
            return id_token(&field(uri.query().unwrap(), "audience"), json!({})).into_response();
        }
        path if path.ends_with("/email") => return ROBOT.into_response(),
        path if path.ends_with(":generateIdToken") => {
            let asked: Json = serde_json::from_str(body).unwrap();
            json!({"token": id_token(asked["audience"].as_str().unwrap(), json!({}))})
        }
        path if path.ends_with("IamPolicy") => {
            json!({"etag": "e", "bindings": [{"role": "roles/owner", "members": ["user:owner@a.test"]}]})
        }
        _ => json!({"access_token": "machine", "token_type": "Bearer", "expires_in": 3600}),
    };
    axum::Json(reply).into_response()
}
