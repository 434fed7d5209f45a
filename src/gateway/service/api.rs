//! The JSON routes under `/v1`.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use serde::{Deserialize, Deserializer};
use serde_json::{Value as Json, json};

use super::{Answer, Problem, Service, Shared, granting, registering};
use crate::base::TableName;
use crate::gateway::names::{self, pooler_of};
use crate::gateway::records::{Checkpoint, Log, Registry, Run, RunEvent};
use crate::gateway::store::{NewRun, RunSummary};
use crate::gateway::{
    DEFAULT_GROUP, PoolRequest, Pooled, Relation, Result, Time, full_name, pool_size,
};

pub(super) type Reply = Answer<axum::Json<Json>>;
pub(super) type Body<T> = std::result::Result<axum::Json<T>, JsonRejection>;
pub(super) type InPath<T> = std::result::Result<Path<T>, PathRejection>;
pub(super) type TablePath = (String, String, String);
type InQuery<T> = std::result::Result<Query<T>, QueryRejection>;

#[derive(Default, Deserialize)]
struct PoolBody {
    relations: Option<Vec<Relation>>,
    end_ts: Option<Time>,
    #[serde(default)]
    worker_pool_size: i64,
    invocation_id: Option<String>,
    schedule_group: Option<String>,
}

#[derive(Deserialize)]
struct Span {
    project: String,
    dataset: String,
    table: String,
    start: Time,
    end: Time,
    #[serde(default, deserialize_with = "flag")]
    ensure_fresh: Option<bool>,
}

#[derive(Deserialize)]
struct Filter {
    limit: Option<i64>,
    status: Option<String>,
    schedule_group: Option<String>,
    #[serde(default, deserialize_with = "flag")]
    enabled_only: Option<bool>,
}

#[derive(Deserialize)]
struct TableBody {
    project: String,
    dataset: String,
    table: String,
    schedule_group: Option<String>,
}

pub(super) fn routes() -> Router<Arc<Service>> {
    Router::new()
        .route("/v1/pool", post(pool))
        .route("/v1/pool/scheduled", post(scheduled))
        .route("/v1/partitions", get(partitions))
        .route("/v1/tables", get(tables))
        .route("/v1/tables/{project}/{dataset}/{table}", get(table))
        .route("/v1/tables/register", post(register))
        .route("/v1/tables/unregister", post(unregister))
        .route("/v1/register/preview", post(registering::preview))
        .route("/v1/register", post(registering::register))
        .route("/v1/runs", get(runs))
        .route("/v1/runs/{id}", get(run))
        .route("/v1/permissions", get(permissions))
        .route("/v1/permissions/grant", post(granting::grant))
}

async fn pool(State(service): Shared, body: Body<PoolBody>) -> Reply {
    service.pool(body?.0, "api").await
}

/// Cloud Scheduler may send no body, and calls any body `application/octet-stream`.
async fn scheduled(State(service): Shared, body: Bytes) -> Reply {
    let body: Option<PoolBody> = match body.trim_ascii() {
        b"" => None,
        text => serde_json::from_slice(text).map_err(Problem::malformed)?,
    };
    service.pool(PoolBody { relations: None, ..body.unwrap_or_default() }, "scheduled").await
}

async fn partitions(service: Shared, span: InQuery<Span>) -> Reply {
    let Span { project, dataset, table, start, end, ensure_fresh } = span?.0;
    let table = names::table_name(&project, &dataset, &table)?;
    start.precedes(end)?;
    Ok(json!(service.pooler.look_up(&table, start, end, ensure_fresh.unwrap_or(true)).await?)
        .into())
}

async fn tables(service: Shared, filter: InQuery<Filter>) -> Reply {
    let Filter { enabled_only, schedule_group, .. } = filter?.0;
    let tables =
        service.pooler.store.tables(enabled_only == Some(true), schedule_group.as_deref()).await?;
    Ok(json!({"tables": tables, "count": tables.len()}).into())
}

async fn table(service: Shared, path: InPath<TablePath>, filter: InQuery<Filter>) -> Reply {
    let (registry, checkpoint, logs) = service.table(path?.0, filter?.limit(50)?).await?;
    Ok(json!({"registry": registry, "checkpoint": checkpoint, "logs": logs, "count": logs.len()})
        .into())
}

async fn register(service: Shared, body: Body<TableBody>) -> Reply {
    let body = body?.0;
    let (table, group) = (body.name()?, body.schedule_group.as_deref().unwrap_or(DEFAULT_GROUP));
    names::validate_group(group)?;
    service.pooler.store.register(&table, group).await?;
    Ok(enrolment(&table, true, ("schedule_group", json!(group))))
}

async fn unregister(service: Shared, body: Body<TableBody>) -> Reply {
    let table = body?.name()?;
    let updated = service.pooler.store.unregister(&table).await?;
    Ok(enrolment(&table, false, ("updated", json!(updated))))
}

fn enrolment(name: &TableName, enabled: bool, (key, value): (&str, Json)) -> axum::Json<Json> {
    let TableName { project, dataset, table } = name;
    axum::Json(json!({
        "full_table_name": full_name(name), "project": project, "dataset": dataset, "table": table,
        "enabled": enabled, key: value,
    }))
}

async fn runs(service: Shared, filter: InQuery<Filter>) -> Reply {
    let runs = service.pooler.store.runs(filter?.limit(100)?).await?;
    Ok(json!({"runs": runs, "count": runs.len()}).into())
}

async fn run(service: Shared, id: InPath<i64>) -> Reply {
    let (run, events) = service.run(id?.0).await?;
    Ok(json!({"run": run, "events": events, "count": events.len()}).into())
}

async fn permissions(service: Shared, filter: InQuery<Filter>) -> Reply {
    let filter = filter?.0;
    let issues = service
        .pooler
        .store
        .issues(filter.status.as_deref().unwrap_or("open"), filter.limit(200)?)
        .await?;
    let issues: Vec<_> =
        issues.into_iter().map(|issue| issue.grant.clone().advise(issue)).collect();
    Ok(json!({"issues": issues, "count": issues.len()}).into())
}

impl Service {
    async fn pool(self: Arc<Service>, body: PoolBody, trigger: &'static str) -> Reply {
        let group = body
            .schedule_group
            .filter(|it| !it.is_empty())
            .unwrap_or_else(|| self.settings.group.clone());
        names::validate_group(&group)?;
        names::validate_invocation(body.invocation_id.as_deref().unwrap_or_default())?;
        let workers = match body.worker_pool_size {
            0 => self.settings.workers,
            size => pool_size(size).map_err(Problem::malformed)?,
        };
        let tables = match body.relations.filter(|relations| !relations.is_empty()) {
            Some(relations) => relations.iter().map(Relation::table_name).collect::<Result<_>>()?,
            None => self.pooler.store.group(&group).await?,
        };
        let request =
            PoolRequest { tables, workers, end: body.end_ts, invocation_id: body.invocation_id };
        // On a task of its own, it is finished and recorded even if the caller leaves.
        let running = self.runs.clone().read_owned().await;
        let task =
            tokio::spawn(async move { (self.record(&request, trigger, &group).await, running).0 });
        let (results, run) = task
            .await
            .map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error))??;
        Ok(json!({"results": results, "count": results.len(), "run": run}).into())
    }

    async fn record(
        &self,
        request: &PoolRequest,
        trigger: &str,
        group: &str,
    ) -> Result<(Vec<Pooled>, RunSummary)> {
        let (store, invocation_id) = (&self.pooler.store, request.invocation_id.as_deref());
        let id = store
            .start_run(&NewRun { tables: request.tables.len(), invocation_id, trigger, group })
            .await?;
        let outcome = self.pooler.pool(request).await;
        let run = store.finish_run(id, &outcome).await?;
        (self.settings.log)(&json!(run).to_string());
        Ok((outcome?, run))
    }

    pub(super) async fn table(
        &self,
        (project, dataset, table): TablePath,
        limit: i64,
    ) -> Answer<(Registry, Option<Checkpoint>, Vec<Log>)> {
        let missing = || {
            Problem::new(
                StatusCode::NOT_FOUND,
                format!("{project}.{dataset}.{table} is not registered"),
            )
        };
        let (store, name) = (
            &self.pooler.store,
            names::table_name(&project, &dataset, &table).map_err(|_| missing())?,
        );
        let registry = store.table(&name).await?.ok_or_else(missing)?;
        Ok((registry, store.checkpoint(&pooler_of(&name)).await?, store.logs(&name, limit).await?))
    }

    pub(super) async fn run(&self, id: i64) -> Answer<(Run, Vec<RunEvent>)> {
        let missing = || Problem::new(StatusCode::NOT_FOUND, format!("there is no run {id}"));
        self.pooler.store.run(id).await?.ok_or_else(missing)
    }
}

impl TableBody {
    fn name(&self) -> Result<TableName> {
        names::table_name(&self.project, &self.dataset, &self.table)
    }
}

impl Filter {
    fn limit(&self, default: i64) -> Answer<i64> {
        let limit = Some(self.limit.unwrap_or(default)).filter(|limit| (1..=500).contains(limit));
        limit.ok_or_else(|| Problem::malformed("`limit` is from 1 to 500"))
    }
}

/// In the spellings that the adapter's service takes, such as Python's `True`.
fn flag<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Option<bool>, D::Error> {
    match String::deserialize(deserializer)?.to_lowercase().as_str() {
        "true" | "1" | "yes" | "on" => Ok(Some(true)),
        "false" | "0" | "no" | "off" => Ok(Some(false)),
        _ => Err(serde::de::Error::custom("expected `true` or `false`")),
    }
}
