//! Every statement that is sent to PostgreSQL. Values travel as parameters.
//!
//! Only writes create the tables. To a read, a table that does not exist is empty.

mod log;
mod runs;
mod schema;

use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{Json, ToSql};
use tokio_postgres::{GenericClient, Row};

pub(super) use self::log::{Position, TableLock, Trust};
pub(super) use self::runs::{NewRun, RunSummary};
use super::database::{Connection, Connections};
use super::records::{Checkpoint, NewCheckpoint, Registry};
use super::{Result, full_name};
use crate::base::TableName;
use crate::config::Database;
use crate::warehouse::Client;

pub struct Store {
    connections: Connections,
    auto_migrate: bool,
    ensured: OnceCell<()>,
}

pub const DEFAULT_GROUP: &str = "default";

type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

impl Store {
    pub(super) fn new(database: Database, client: &Client) -> Result<Store> {
        let connections = Connections::new(database.server, database.schema, client)?;
        Ok(Store { connections, auto_migrate: database.auto_migrate, ensured: OnceCell::new() })
    }

    /// The success of `name` that finished last.
    pub async fn checkpoint(&self, name: &TableName) -> Result<Option<Checkpoint>> {
        let sql = "SELECT * FROM dbt_model_log WHERE full_target_table_name = $1 AND success = TRUE \
                   ORDER BY node_finished_at DESC NULLS LAST, id DESC LIMIT 1";
        Ok(self.records(sql, &[&full_name(name)]).await?.pop())
    }

    /// The names of checkpoints that start with these two parts.
    pub(super) async fn checkpoints_in(
        &self,
        project: &str,
        dataset: &str,
    ) -> Result<Vec<TableName>> {
        let sql = "SELECT DISTINCT target_table_name FROM dbt_model_log WHERE target_database = $1 AND target_schema = $2";
        let name = |row: &Row| {
            Ok(TableName {
                project: project.into(),
                dataset: dataset.into(),
                table: row.try_get::<_, &str>(0)?.into(),
            })
        };
        self.read(sql, &[&project, &dataset]).await?.iter().map(name).collect()
    }

    /// Gives the new row's id.
    pub async fn set_checkpoint(&self, checkpoint: &NewCheckpoint) -> Result<i64> {
        insert_checkpoint(&*self.writer().await?, checkpoint).await
    }

    /// Writes all of `checkpoints` or none.
    pub(super) async fn set_checkpoints(&self, checkpoints: &[NewCheckpoint]) -> Result<()> {
        let mut connection = self.writer().await?;
        let transaction = connection.transaction().await?;
        for checkpoint in checkpoints {
            insert_checkpoint(&transaction, checkpoint).await?;
        }
        Ok(transaction.commit().await?)
    }

    pub(super) async fn register(&self, table: &TableName, group: &str) -> Result<()> {
        let sql = "INSERT INTO change_tracking_registry (full_table_name, project, dataset, table_name, schedule_group) \
                   VALUES ($1, $2, $3, $4, $5) ON CONFLICT (full_table_name) DO UPDATE \
                   SET enabled = TRUE, unregistered_at = NULL, schedule_group = $5, updated_at = CURRENT_TIMESTAMP";
        let values: Parameters =
            &[&full_name(table), &&*table.project, &&*table.dataset, &&*table.table, &group];
        self.writer().await?.execute(sql, values).await?;
        Ok(())
    }

    pub(super) async fn unregister(&self, table: &TableName) -> Result<bool> {
        let sql = "UPDATE change_tracking_registry \
                   SET enabled = FALSE, unregistered_at = CURRENT_TIMESTAMP, updated_at = CURRENT_TIMESTAMP \
                   WHERE full_table_name = $1";
        Ok(self.writer().await?.execute(sql, &[&full_name(table)]).await? > 0)
    }

    pub(super) async fn tables(
        &self,
        enabled_only: bool,
        group: Option<&str>,
    ) -> Result<Vec<Registry>> {
        let sql = "SELECT * FROM change_tracking_registry \
                   WHERE (NOT $1 OR (enabled AND unregistered_at IS NULL)) \
                   AND ($2::text IS NULL OR schedule_group = $2) ORDER BY full_table_name";
        self.records(sql, &[&enabled_only, &group]).await
    }

    /// The tables that are pooled on the schedule of `group`.
    pub(super) async fn group(&self, group: &str) -> Result<Vec<TableName>> {
        Ok(self.tables(true, Some(group)).await?.iter().map(Registry::name).collect())
    }

    pub(super) async fn table(&self, table: &TableName) -> Result<Option<Registry>> {
        let sql = "SELECT * FROM change_tracking_registry WHERE full_table_name = $1";
        Ok(self.records(sql, &[&full_name(table)]).await?.pop())
    }

    async fn writer(&self) -> Result<Connection<'_>> {
        self.ensure_once().await?;
        self.connections.get().await
    }

    pub(super) async fn ensure_once(&self) -> Result<()> {
        self.ensured.get_or_try_init(async || self.ensure().await.map(drop)).await.copied()
    }

    async fn read(&self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        match self.connections.get().await?.query(sql, parameters).await {
            Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => Ok(Vec::new()),
            rows => Ok(rows?),
        }
    }

    /// The rows of `sql`, read by the names of their columns.
    async fn records<T: DeserializeOwned>(
        &self,
        sql: &str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<T>> {
        let rows =
            self.read(&format!("SELECT to_json(found) FROM ({sql}) found"), parameters).await?;
        rows.iter().map(|row| Ok(row.try_get::<_, Json<T>>(0)?.0)).collect()
    }
}

async fn insert_checkpoint(client: &impl GenericClient, new: &NewCheckpoint) -> Result<i64> {
    // An earlier writer's clock may have been ahead of the database's. COALESCE looks only if it must.
    let sql = "INSERT INTO dbt_model_log (invocation_id, target_database, target_schema, target_table_name, \
                 full_target_table_name, run_started_at, node_started_at, node_finished_at, delta_start_time, \
                 delta_end_time, success, full_refresh) \
               VALUES ($1, $2, $3, $4, $5::text, $6, $7, COALESCE($8, GREATEST(LOCALTIMESTAMP, ( \
                 SELECT max(node_finished_at) + INTERVAL '1 microsecond' FROM dbt_model_log \
                 WHERE full_target_table_name = $5 AND success = TRUE))), $9, $10, $11, $12) RETURNING id";
    let TableName { project, dataset, table } = &new.name;
    let [run_started, node_started, finished, start, end] = [
        new.run_started_at,
        new.node_started_at,
        new.node_finished_at,
        new.delta_start_time,
        new.delta_end_time,
    ]
    .map(|time| time.map(|it| it.0));
    let values: Parameters = &[
        &new.invocation_id,
        &&**project,
        &&**dataset,
        &&**table,
        &full_name(&new.name),
        &run_started,
        &node_started,
        &finished,
        &start,
        &end,
        &new.success,
        &new.full_refresh,
    ];
    Ok(client.query_one(sql, values).await?.try_get(0)?)
}
