//! A table's log of windows, and the lock under which it grows.

use jiff::SignedDuration;
use jiff::civil::DateTime;
use tokio_postgres::Row;
use tokio_postgres::types::Json;

use super::{Parameters, Store, insert_checkpoint};
use crate::base::TableName;
use crate::gateway::database::Connection;
use crate::gateway::lookup::Covered;
use crate::gateway::names::pooler_of;
use crate::gateway::records::{Layout, Log};
use crate::gateway::{NewCheckpoint, Pooled, Result, Time, full_name};

/// How far a table has been pooled, and what it was like then.
#[derive(Debug, Clone)]
pub(in crate::gateway) struct Position {
    pub watermark: Time,
    pub layout: Layout,
    pub has_history: bool,
    /// `None` if the adapter wrote the checkpoint.
    pub trust: Option<Trust>,
    finished: Option<DateTime>,
}

/// That the history of one incarnation of a table is whole from some time on. The contract has no
/// columns for this, so it takes a checkpoint's two times of starting, which the adapter sets alike.
#[derive(Debug, Clone, Copy)]
pub(in crate::gateway) struct Trust {
    pub created: Time,
    pub since: Time,
}

/// It commits on the session that holds the lock, so a pooler that has lost it commits nothing.
pub(in crate::gateway) struct TableLock<'a> {
    connection: Connection<'a>,
    table: &'a TableName,
    /// When the lock was taken.
    pub position: Option<Position>,
    /// Of the latest checkpoint.
    finished: Option<DateTime>,
}

const POSITION: &str = "\
    SELECT c.delta_end_time, c.node_finished_at, c.run_started_at, c.node_started_at, \
      r.change_history_enabled, COALESCE(to_json(r), '{}') \
    FROM (SELECT * FROM dbt_model_log WHERE full_target_table_name = $1 AND success = TRUE \
      AND delta_end_time IS NOT NULL ORDER BY node_finished_at DESC NULLS LAST, id DESC LIMIT 1) c \
    LEFT JOIN change_tracking_registry r ON r.full_table_name = $2";

const ADVANCING: &str =
    "full_table_name = $1 AND status IN ('ok', 'initial', 'out_of_range', 'unpartitioned')";

impl Store {
    pub(in crate::gateway) async fn lock<'a>(
        &'a self,
        table: &'a TableName,
    ) -> Result<TableLock<'a>> {
        self.ensure_once().await?;
        let connection = self.connections.lock(&full_name(table)).await?;
        let row = connection
            .query_opt(POSITION, &[&full_name(&pooler_of(table)), &full_name(table)])
            .await?;
        let position = row.as_ref().map(Position::read).transpose()?;
        Ok(TableLock {
            connection,
            table,
            finished: position.as_ref().and_then(|it| it.finished),
            position,
        })
    }

    pub(in crate::gateway) async fn position(&self, table: &TableName) -> Result<Option<Position>> {
        let rows = self.read(POSITION, &[&full_name(&pooler_of(table)), &full_name(table)]).await?;
        rows.first().map(Position::read).transpose()
    }

    /// The furthest that the table has been pooled. Unlike its position, this is one step in an index.
    pub(in crate::gateway) async fn watermark(&self, table: &TableName) -> Result<Option<Time>> {
        let sql = "SELECT max(delta_end_time) FROM dbt_model_log WHERE full_target_table_name = $1 AND success = TRUE";
        let rows = self.read(sql, &[&full_name(&pooler_of(table))]).await?;
        Ok(rows
            .first()
            .map(|row| row.try_get::<_, Option<DateTime>>(0))
            .transpose()?
            .flatten()
            .map(Time))
    }

    /// The windows that end after `start`, up to the first that reaches `end`. Both bounds are on one
    /// indexed column, so the time this takes does not grow with the log.
    pub(in crate::gateway) async fn covering(
        &self,
        table: &TableName,
        start: Time,
        end: Time,
    ) -> Result<Vec<Covered>> {
        let sql = format!(
            "SELECT delta_start_time, delta_end_time, partition_granularity, partition_ids \
             FROM change_tracking_log WHERE {ADVANCING} AND delta_end_time > $2 AND delta_end_time <= COALESCE(( \
               SELECT delta_end_time FROM change_tracking_log WHERE {ADVANCING} AND delta_end_time >= $3 \
               ORDER BY delta_end_time LIMIT 1), $3)"
        );
        let covered = |row: &Row| {
            let ids: Option<Vec<Option<String>>> = row.try_get(3)?;
            Ok(Covered {
                start: Time(row.try_get(0)?),
                end: Time(row.try_get(1)?),
                granularity: row.try_get(2)?,
                ids: ids.and_then(|ids| ids.into_iter().collect()),
            })
        };
        self.read(&sql, &[&full_name(table), &start.0, &end.0]).await?.iter().map(covered).collect()
    }

    /// The newest first.
    pub(in crate::gateway) async fn logs(&self, table: &TableName, limit: i64) -> Result<Vec<Log>> {
        let sql = "SELECT * FROM change_tracking_log WHERE full_table_name = $1 ORDER BY pooled_at DESC, id DESC LIMIT $2";
        self.records(sql, &[&full_name(table), &limit]).await
    }
}

impl Position {
    fn read(row: &Row) -> Result<Position> {
        let times =
            row.try_get::<_, Option<DateTime>>(2)?.zip(row.try_get::<_, Option<DateTime>>(3)?);
        let trust =
            times.map(|(created, since)| Trust { created: Time(created), since: Time(since) });
        Ok(Position {
            watermark: Time(row.try_get(0)?),
            finished: row.try_get(1)?,
            trust: trust.filter(|it| it.created < it.since),
            has_history: row.try_get::<_, Option<bool>>(4)? == Some(true),
            layout: row.try_get::<_, Json<Layout>>(5)?.0,
        })
    }
}

impl TableLock<'_> {
    /// Comes before the history is switched on, so that no later pooler trusts it from the watermark.
    pub async fn distrust_history(&self) -> Result<()> {
        let sql = "UPDATE change_tracking_registry SET change_history_enabled = FALSE WHERE full_table_name = $1";
        self.connection.execute(sql, &[&full_name(self.table)]).await?;
        Ok(())
    }

    /// Logs a window, updates the registry and, unless the window failed, moves the watermark: all or
    /// nothing.
    pub async fn commit(
        &mut self,
        pooled: &Pooled,
        trust: Option<Trust>,
        invocation_id: &str,
    ) -> Result<()> {
        let (window, layout, table) = (&pooled.window, &pooled.window.layout, self.table);
        let (now, status, advances) =
            (Time::now(), pooled.status.as_str(), pooled.status.is_covered());
        let [start, end] = [pooled.delta_start, pooled.delta_end].map(|time| time.map(|it| it.0));
        let transaction = self.connection.transaction().await?;

        let log = "INSERT INTO change_tracking_log (full_table_name, pooled_at, delta_start_time, delta_end_time, \
                     partition_type, partition_granularity, partition_field, rows_changed, rows_insert, rows_update, \
                     rows_delete, partitions_changed_cnt, partition_ids, status, error, invocation_id) \
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16)";
        let values: Parameters = &[
            &pooled.full_table_name,
            &now.0,
            &start,
            &end,
            &layout.partition_type,
            &layout.partition_granularity,
            &layout.partition_field,
            &window.rows_changed,
            &window.rows_insert,
            &window.rows_update,
            &window.rows_delete,
            &window.partitions_changed_cnt,
            &window.partition_ids,
            &status,
            &window.error,
            &invocation_id,
        ];
        transaction.execute(log, values).await?;

        // The registry describes the table as it was at the watermark, so a failure leaves that alone.
        let description = "partition_type = $5, partition_granularity = $6, partition_field = $7, change_history_enabled = $8,";
        let registry = format!(
            "INSERT INTO change_tracking_registry (full_table_name, project, dataset, table_name, partition_type, \
               partition_granularity, partition_field, change_history_enabled, last_status, last_pooled_at) \
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT (full_table_name) DO UPDATE \
             SET {} last_status = $9, last_pooled_at = $10, updated_at = CURRENT_TIMESTAMP",
            if advances { description } else { "" }
        );
        let values: Parameters = &[
            &pooled.full_table_name,
            &&*table.project,
            &&*table.dataset,
            &&*table.table,
            &layout.partition_type,
            &layout.partition_granularity,
            &layout.partition_field,
            &trust.is_some(),
            &status,
            &now.0,
        ];
        transaction.execute(&registry, values).await?;

        if let Some(end) = pooled.delta_end.filter(|_| advances) {
            // The adapter takes the checkpoint that finished last, whatever the writers' clocks said.
            let after = |last| now.max(Time(last).plus(SignedDuration::from_micros(1)));
            let finished = self.finished.map_or(now, after);
            let checkpoint = NewCheckpoint {
                run_started_at: Some(trust.map_or(now, |it| it.created)),
                node_started_at: Some(trust.map_or(now, |it| it.since)),
                node_finished_at: Some(finished),
                ..NewCheckpoint::new(pooler_of(table), invocation_id, pooled.delta_start, end)
            };
            insert_checkpoint(&transaction, &checkpoint).await?;
            self.finished = Some(finished.0);
        }
        Ok(transaction.commit().await?)
    }

    pub async fn release(self) {
        self.connection.unlock().await;
    }
}
