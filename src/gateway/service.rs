//! The pooler as an HTTP service: the adapter's routes, and pages for people.

mod access;
mod api;
mod calendar;
mod environment;
mod granting;
mod pages;
mod registering;

use std::sync::Arc;

use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value as Json, json};
use tokio::net::TcpListener;
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;

pub use self::access::{Access, Callers, GOOGLE_KEYS};
pub use self::environment::account_from_environment;
use super::pooler::Pooler;
use super::{Error, Gateway, Result};
use crate::config::PoolSize;
use crate::warehouse::Cause;

pub struct Settings {
    pub access: Access,
    /// For a request that names none.
    pub workers: PoolSize,
    pub group: String,
    /// By default that of the credentials.
    pub account: Option<String>,
    /// Where a project's IAM policy is.
    pub resource_manager: String,
    /// Gets a line for each run.
    pub log: fn(&str),
}

pub struct Service {
    pooler: Arc<Pooler>,
    settings: Settings,
    /// Each run holds it for reading, so that a shutdown can wait for those whose callers have left.
    runs: Arc<RwLock<()>>,
}

/// An answer other than 200. Its body has at least a `detail`.
struct Problem(StatusCode, Json);

type Answer<T> = std::result::Result<T, Problem>;
type Shared = axum::extract::State<Arc<Service>>;

impl Service {
    /// It pools in process, whatever the gateway's `pooler_url`. The tables are created if missing.
    pub async fn start(gateway: &Gateway, settings: Settings) -> Result<Service> {
        let pooler = gateway.pooler()?.clone();
        super::names::validate_group(&settings.group)?;
        let account = match &settings.account {
            Some(account) => account.clone(),
            // A person's credentials do not say whose they are.
            None => pooler.client.service_account().await.unwrap_or("YOUR_EMAIL".into()),
        };
        _ = pooler.account.set(Some(account));
        pooler.store.ensure_once().await?;
        Ok(Service { pooler, settings, runs: Arc::default() })
    }

    /// After `stop` it takes no more requests, and returns when those under way have ended.
    pub async fn serve(
        self,
        listener: TcpListener,
        stop: CancellationToken,
    ) -> std::io::Result<()> {
        let service = Arc::new(self);
        let health = axum::routing::get(async || axum::Json(json!({"status": "ok"})));
        let router = (api::routes().merge(pages::routes()))
            .fallback(async || Problem::new(StatusCode::NOT_FOUND, "there is no such route"))
            .layer(axum::middleware::from_fn_with_state(service.clone(), access::guard))
            .route("/health", health.clone())
            .route("/healthz", health);
        let server = axum::serve(listener, router.with_state(service.clone()));
        server.with_graceful_shutdown(stop.cancelled_owned()).await?;
        drop(service.runs.write().await);
        Ok(())
    }
}

impl Problem {
    fn new(status: StatusCode, detail: impl ToString) -> Problem {
        Problem(status, json!({"detail": detail.to_string()}))
    }

    fn malformed(detail: impl ToString) -> Problem {
        Problem::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    }

    fn detail(&self) -> &str {
        self.1["detail"].as_str().unwrap_or_default()
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Problem {
        let status = match (&error, error.cause()) {
            (Error::Invalid(_), _) | (_, Some(Cause::NotFound)) => StatusCode::BAD_REQUEST,
            (Error::FellShort(_), _) => StatusCode::CONFLICT,
            (Error::Warehouse(_), _) => StatusCode::BAD_GATEWAY,
            (Error::Unavailable(_), _) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Problem::new(status, error)
    }
}

impl From<JsonRejection> for Problem {
    fn from(rejection: JsonRejection) -> Problem {
        match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => Problem::new(status, rejection.body_text()),
            _ => Problem::malformed(rejection.body_text()),
        }
    }
}

impl From<QueryRejection> for Problem {
    fn from(rejection: QueryRejection) -> Problem {
        Problem::malformed(rejection.body_text())
    }
}

impl From<PathRejection> for Problem {
    fn from(rejection: PathRejection) -> Problem {
        Problem::malformed(rejection.body_text())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.0, axum::Json(self.1)).into_response()
    }
}
