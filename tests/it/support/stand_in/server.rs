//! Takes each request through its faults and its token to a job, the emulator, or a made-up answer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::response::{Html, IntoResponse, Response};
use http::header::{AUTHORIZATION, CONTENT_TYPE, IF_MATCH};
use http::{HeaderMap, Method, StatusCode};
use serde_json::{Value as Json, json};

use super::reply::{Reply, backend_error, error, schema};
use super::{Backend, CallFault, SeenRequest, Shared, jobs};
use crate::support::http;

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub path: String,
    pub query: HashMap<String, String>,
    pub headers: HeaderMap,
    pub body: Bytes,
}

const ISSUED: &str = "Bearer issued-";

pub async fn handle(
    State(shared): State<Arc<Shared>>,
    request: axum::extract::Request,
) -> Response {
    let (parts, body) = request.into_parts();
    let Ok(body) = axum::body::to_bytes(body, usize::MAX).await else { return dropped() };
    let query = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
    let (path, query) = (parts.uri.path().to_owned(), query.into_owned().collect());
    let request = Request { method: parts.method, path, query, headers: parts.headers, body };
    if request.path == "/token" {
        return issue_token(&shared).into_response();
    }
    let _open = OpenRequest::count(&shared);
    let fault = shared.state.lock().schedule.for_call(&request.line());
    if shared.config.records {
        let (line, query, headers) =
            (request.line(), request.query.clone(), request.headers.clone());
        shared.state.lock().requests.push(SeenRequest { line, query, headers, fault });
    }
    if !shared.config.latency.is_zero() {
        tokio::time::sleep(shared.config.latency).await;
    }
    answer(&shared, request, fault).await
}

async fn answer(shared: &Arc<Shared>, mut request: Request, fault: Option<CallFault>) -> Response {
    let refuse = |error: Json| Reply::error(&error).into_response();
    let token = request.headers.get(AUTHORIZATION).and_then(|header| header.to_str().ok());
    if let Some(token) = token.filter(|token| token.starts_with(ISSUED)) {
        let valid = &mut shared.state.lock().valid_tokens;
        if fault == Some(CallFault::ExpiredToken) {
            valid.remove(token);
        }
        if !valid.contains(token) {
            return refuse(error("authError", "Request had invalid authentication credentials."));
        }
    }
    let is_paged = request.query.get("maxResults").is_some_and(|limit| limit != "0");
    match fault {
        Some(CallFault::DropBefore) => return dropped(),
        Some(CallFault::Unavailable) => return refuse(backend_error()),
        Some(CallFault::BrieflyMissing) => return refuse(error("notFound", "Not found: Job")),
        Some(CallFault::RateLimit) => {
            let message = "Exceeded rate limits: too many api requests per user per method";
            return refuse(error("rateLimitExceeded", message));
        }
        Some(CallFault::Denied(permission)) => {
            let message = format!("Access Denied: User does not have {permission} permission.");
            return refuse(error("accessDenied", message));
        }
        Some(CallFault::ShortPage) if is_paged => {
            request.query.insert("maxResults".into(), "1".into());
        }
        _ => {}
    }
    let mut reply = route(shared, &request).await;
    let page = Html("<html><body>Please try again in 30 seconds.</body></html>");
    match fault {
        Some(CallFault::DropAfter) => return dropped(),
        Some(CallFault::BadGateway) => return (StatusCode::BAD_GATEWAY, page).into_response(),
        Some(CallFault::NotJson) => return page.into_response(),
        Some(CallFault::EmptyPage) if is_paged => {
            // Every token behind the stand-in is an offset.
            let again = request.query.get("pageToken").map_or("0", String::as_str);
            let lists =
                [("rows", "pageToken"), ("jobs", "nextPageToken"), ("tables", "nextPageToken")];
            for (items, token) in lists {
                if reply.body.as_object_mut().and_then(|body| body.remove(items)).is_some() {
                    reply.body[token] = json!(again);
                }
            }
        }
        _ => {}
    }
    reply.into_response()
}

async fn route(shared: &Arc<Shared>, request: &Request) -> Reply {
    let line = request.line();
    let (method, path) = line.split_once(' ').unwrap();
    let path: Vec<&str> = path.split('/').collect();
    match (method, &path[..]) {
        ("POST", ["jobs"]) => jobs::insert(shared, request).await,
        ("GET", ["jobs"]) => jobs::children(shared, request).await,
        (_, [collection @ ("jobs" | "queries"), id, action @ ..]) => {
            let location = request.query.get("location").map(String::as_str);
            let is_in_sight = shared.config.region.is_none_or(|region| location == Some(region));
            let entry = shared.state.lock().jobs.get(*id).filter(|_| is_in_sight).cloned();
            match (entry, *collection, action) {
                (Some(entry), "jobs", ["cancel"]) => entry.cancel(),
                (Some(entry), "jobs", _) => Reply::ok(entry.resource()),
                (Some(entry), ..) => results(shared, request, &entry).await,
                (None, "queries", _) if !shared.config.records => no_rows(),
                (None, ..) => Reply::error(&error("notFound", format!("Not found: Job {id}"))),
            }
        }
        ("GET", ["datasets", dataset, "tables", table, "rowAccessPolicies"])
            if shared.state.lock().table(&format!("{dataset}.{table}")).has_policies =>
        {
            Reply::ok(json!({"rowAccessPolicies": [{"filterPredicate": "TRUE"}]}))
        }
        _ => {
            let mut reply = match shared.config.backend {
                Backend::Nothing(columns) => made_up(request, &path, columns),
                _ => forward(shared, request).await,
            };
            if let (Some(location), Some(region)) =
                (reply.body.get_mut("location"), shared.config.region)
            {
                *location = json!(region);
            }
            if let (["datasets", dataset, "tables", table], Some(partitioning)) =
                (&path[..], reply.body.get_mut("timePartitioning"))
                && let Some(after) =
                    shared.state.lock().table(&format!("{dataset}.{table}")).partition_expiration
            {
                partitioning["expirationMs"] = json!(after.as_millis().to_string());
            }
            if let (["datasets", dataset, "tables", table], Some(Json::String(created))) =
                (&path[..], reply.body.get_mut("creationTime"))
            {
                let age = shared.state.lock().table(&format!("{dataset}.{table}")).extra_age;
                *created = (created.parse::<u128>().unwrap() - age.as_millis()).to_string();
            }
            reply
        }
    }
}

async fn results(shared: &Shared, request: &Request, entry: &jobs::Entry) -> Reply {
    let number = |key: &str| request.query.get(key).map(|text| text.parse::<usize>().unwrap());
    let timeout = Duration::from_millis(number("timeoutMs").unwrap_or(10_000) as u64);
    if !entry.ends_within(timeout).await {
        return Reply::ok(json!({"jobComplete": false}));
    }
    if let Some(error) = entry.resource()["status"].get("errorResult") {
        return Reply::error(error);
    }
    let limit = number("maxResults").unwrap_or(usize::MAX);
    match &shared.config.generated {
        _ if limit == 0 => no_rows(),
        Some(generated) if entry.is_generated => {
            let start = number("pageToken").unwrap_or(0);
            let end = generated.rows.min(start + limit.min(20_000));
            Reply::ok(json!({
                "jobComplete": true,
                "schema": schema(&[generated.column]),
                "rows": Json::from_iter((start..end).map(|n| json!({"f": [{"v": n.to_string()}]}))),
                "pageToken": (end < generated.rows).then(|| end.to_string()),
            }))
        }
        _ if entry.is_for_emulator => forward(shared, request).await,
        _ => no_rows(),
    }
}

fn no_rows() -> Reply {
    Reply::ok(json!({"jobComplete": true, "totalRows": "0"}))
}

fn made_up(request: &Request, path: &[&str], columns: &[&str]) -> Reply {
    match path {
        _ if request.method == Method::DELETE => Reply { status: 204, body: Json::Null },
        ["datasets", dataset] => {
            Reply::ok(json!({"datasetReference": {"datasetId": dataset}, "location": "US"}))
        }
        ["datasets", _, "tables", table] if columns.is_empty() => {
            Reply::error(&error("notFound", format!("Not found: Table {table}")))
        }
        ["datasets", dataset, "tables", table] => Reply::ok(json!({
            "tableReference": {"projectId": request.project(), "datasetId": dataset, "tableId": table},
            "type": "TABLE",
            "creationTime": "1",
            "schema": schema(columns),
        })),
        _ => Reply::ok(json!({})),
    }
}

pub async fn forward(shared: &Shared, request: &Request) -> Reply {
    let url = format!("{}{}", shared.upstream.unwrap(), request.path);
    let mut upstream = http().request(request.method.clone(), url).query(&request.query);
    for name in [CONTENT_TYPE, IF_MATCH] {
        if let Some(value) = request.headers.get(&name) {
            upstream = upstream.header(name, value);
        }
    }
    // The emulator closes its connection after an internal error, which the next request may meet.
    let Ok(response) = upstream.body(request.body.clone()).send().await else {
        return Reply::error(&backend_error());
    };
    Reply { status: response.status().as_u16(), body: response.json().await.unwrap_or_default() }
}

fn issue_token(shared: &Shared) -> Reply {
    let mut state = shared.state.lock();
    state.totals.tokens_issued += 1;
    let header = format!("{ISSUED}{}", state.totals.tokens_issued);
    let token = header.strip_prefix("Bearer ");
    let reply = json!({"access_token": token, "token_type": "Bearer", "expires_in": 3600});
    state.valid_tokens.insert(header);
    Reply::ok(reply)
}

/// A body that fails makes the server break the connection.
fn dropped() -> Response {
    let failure = std::future::ready(Err::<Bytes, _>(std::io::Error::other("dropped")));
    Response::new(Body::from_stream(futures_util::stream::once(failure)))
}

impl Request {
    pub fn project(&self) -> &str {
        self.below_projects().0
    }

    fn line(&self) -> String {
        format!("{} {}", self.method, self.below_projects().1)
    }

    fn below_projects(&self) -> (&str, &str) {
        let rest = self.path.split_once("/projects/").unwrap_or_default().1;
        rest.split_once('/').unwrap_or((rest, ""))
    }
}

/// Counts a request until it is answered or its client goes away.
struct OpenRequest<'a>(&'a Shared);

impl OpenRequest<'_> {
    fn count(shared: &Shared) -> OpenRequest<'_> {
        let totals = &mut shared.state.lock().totals;
        totals.open_requests += 1;
        totals.peak_requests = totals.peak_requests.max(totals.open_requests);
        OpenRequest(shared)
    }
}

impl Drop for OpenRequest<'_> {
    fn drop(&mut self) {
        self.0.state.lock().totals.open_requests -= 1;
    }
}
