//! Answers in the API's format, and the errors that they carry.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde_json::{Value as Json, json};

pub struct Reply {
    pub status: u16,
    pub body: Json,
}

impl Reply {
    pub fn ok(body: Json) -> Reply {
        Reply { status: 200, body }
    }

    /// A failed call. A poll for a failed job gets one too.
    pub fn error(error: &Json) -> Reply {
        let status = match error["reason"].as_str().unwrap_or_default() {
            "authError" => 401,
            "accessDenied" | "rateLimitExceeded" | "quotaExceeded" => 403,
            "notFound" => 404,
            "duplicate" => 409,
            "backendError" => 503,
            _ => 400,
        };
        let error = json!({"code": status, "message": error["message"], "errors": [error]});
        Reply { status, body: json!({"error": error}) }
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        match StatusCode::from_u16(self.status).unwrap() {
            StatusCode::NO_CONTENT => StatusCode::NO_CONTENT.into_response(),
            status => (status, axum::Json(self.body)).into_response(),
        }
    }
}

pub fn error(reason: &str, message: impl Into<String>) -> Json {
    json!({"reason": reason, "message": message.into()})
}

pub fn backend_error() -> Json {
    error("backendError", "Error encountered during execution. Retrying may solve the problem.")
}

pub fn schema(columns: &[&str]) -> Json {
    let fields = columns.iter().map(|name| json!({"name": name, "type": "INTEGER"}));
    json!({"fields": Json::from_iter(fields)})
}
