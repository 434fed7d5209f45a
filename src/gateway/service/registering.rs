//! Registers a table, or those of a dataset, once the service has seen that it can read them.

use axum::http::StatusCode;
use futures_util::StreamExt;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::api::{Body, Reply};
use super::{Answer, Problem, Service, Shared};
use crate::base::{RelationKind, TableName};
use crate::gateway::permission::{Advised, Need, Role};
use crate::gateway::{DEFAULT_GROUP, Error, Result, names, pooler};
use crate::warehouse::Cause;

#[derive(Deserialize)]
pub(super) struct Wanted {
    pub target: String,
    pub tables: Option<Vec<String>>,
    pub schedule_group: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Found {
    pub project: String,
    pub dataset: String,
    pub table: Option<String>,
    pub tables: Vec<String>,
    sa_email: Option<String>,
    needs: [(); 0],
}

#[derive(Serialize)]
pub(super) struct Registered {
    pub project: String,
    pub dataset: String,
    pub registered: usize,
    failed: usize,
    pub errors: Vec<Rejected>,
    pub needs: Vec<Advised<Need>>,
}

#[derive(Serialize)]
pub(super) struct Rejected {
    pub table: String,
    pub error: String,
    needs: Vec<Advised<Need>>,
}

const AT_ONCE: usize = 16;

pub(super) async fn preview(service: Shared, wanted: Body<Wanted>) -> Reply {
    Ok(json!(service.find(&wanted?.target).await?).into())
}

pub(super) async fn register(
    service: Shared,
    wanted: Body<Wanted>,
) -> Answer<(StatusCode, axum::Json<Registered>)> {
    let done = service.register(wanted?.0).await?;
    let status = match (done.failed, done.registered, done.needs.len()) {
        (0, ..) => StatusCode::OK,
        (_, 0, 1..) => StatusCode::FORBIDDEN,
        _ => StatusCode::MULTI_STATUS,
    };
    Ok((status, done.into()))
}

impl Service {
    /// The tables that `project.dataset` or `project.dataset.table` means.
    pub(super) async fn find(&self, target: &str) -> Answer<Found> {
        let (project, dataset, table) = names::parse_target(target)?;
        let name = names::table_name(&project, &dataset, table.as_deref().unwrap_or("any"))?;
        let tables = match &table {
            Some(table) => {
                pooler::definition(&self.pooler.client, &name).await.map(|_| vec![table.clone()])
            }
            None => self.tables_beside(&name).await,
        };
        match tables {
            Ok(tables) => Ok(Found {
                project,
                dataset,
                table,
                tables,
                sa_email: self.pooler.account().await,
                needs: [],
            }),
            Err(error) if error.cause() == Some(Cause::AccessDenied) => {
                let needs = Vec::from_iter(
                    self.pooler.record_refusal(&name, Role::DataViewer, &error).await,
                );
                let message = error.to_string();
                Err(Problem(
                    StatusCode::FORBIDDEN,
                    json!({"detail": message, "message": message, "needs": needs}),
                ))
            }
            Err(error) => Err(error.into()),
        }
    }

    pub(super) async fn tables_beside(&self, name: &TableName) -> Result<Vec<String>> {
        let missing =
            || Error::Invalid(format!("there is no dataset {}.{}", name.project, name.dataset));
        let listed =
            self.pooler.client.tables(&name.project, &name.dataset).await?.ok_or_else(missing)?;
        let tables = listed.into_iter().filter(|(_, kind)| *kind == RelationKind::Table);
        Ok(tables.map(|(name, _)| name.table.to_string()).sorted().collect())
    }

    pub(super) async fn register(&self, wanted: Wanted) -> Answer<Registered> {
        let group = wanted.schedule_group.as_deref().unwrap_or(DEFAULT_GROUP);
        names::validate_group(group)?;
        let Found { project, dataset, table, tables, .. } = self.find(&wanted.target).await?;
        let chosen = wanted.tables.filter(|chosen| table.is_none() || !chosen.is_empty());
        let tables = chosen.unwrap_or(tables).into_iter().unique().collect_vec();
        if tables.is_empty() {
            return Err(Problem::new(StatusCode::BAD_REQUEST, "there are no tables to register"));
        }
        let work = tables
            .iter()
            .map(|table| self.register_one([&project, &dataset, table], group))
            .collect_vec();
        let outcomes: Vec<_> = futures_util::stream::iter(work).buffered(AT_ONCE).collect().await;
        let errors = outcomes.into_iter().flatten().collect_vec();
        let needs = errors
            .iter()
            .flat_map(|it| &it.needs)
            .unique_by(|it| &it.record.grant)
            .cloned()
            .collect();
        Ok(Registered {
            project,
            dataset,
            registered: tables.len() - errors.len(),
            failed: errors.len(),
            errors,
            needs,
        })
    }

    async fn register_one(
        &self,
        [project, dataset, table]: [&String; 3],
        group: &str,
    ) -> Option<Rejected> {
        let mut needs = Vec::new();
        let register = async {
            let name = names::table_name(project, dataset, table)?;
            if let Err(error) = pooler::definition(&self.pooler.client, &name).await {
                needs.extend(self.pooler.record_refusal(&name, Role::DataViewer, &error).await);
                return Err(error);
            }
            self.pooler.store.register(&name, group).await
        };
        let error = register.await.err()?.to_string();
        Some(Rejected { table: table.clone(), error, needs })
    }
}
