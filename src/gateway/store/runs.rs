//! What the service keeps for people to read: its runs, and the permissions that it has lacked.

use itertools::Itertools;
use serde::Serialize;

use super::{Parameters, Store};
use crate::base::counted;
use crate::gateway::permission::Grant;
use crate::gateway::records::{Issue, Run, RunEvent};
use crate::gateway::{Pooled, Result, Status, Time};

pub(in crate::gateway) struct NewRun<'a> {
    pub tables: usize,
    pub invocation_id: Option<&'a str>,
    pub trigger: &'a str,
    pub group: &'a str,
}

#[derive(Serialize)]
pub(in crate::gateway) struct RunSummary {
    run_id: i64,
    status: &'static str,
    num_tables: i32,
    num_warnings: i32,
    num_errors: i32,
    watermark_from: Option<Time>,
    watermark_to: Option<Time>,
}

impl Store {
    pub(in crate::gateway) async fn start_run(&self, run: &NewRun<'_>) -> Result<i64> {
        let sql = "INSERT INTO change_tracking_run (started_at, num_tables, invocation_id, trigger, schedule_group) \
                   VALUES (LOCALTIMESTAMP, $1, $2, $3, $4) RETURNING id";
        let values: Parameters =
            &[&(run.tables as i32), &run.invocation_id, &run.trigger, &run.group];
        Ok(self.writer().await?.query_one(sql, values).await?.try_get(0)?)
    }

    /// Records an event for each table that has something to say, and one for the run as a whole.
    pub(in crate::gateway) async fn finish_run(
        &self,
        run_id: i64,
        outcome: &Result<Vec<Pooled>>,
    ) -> Result<RunSummary> {
        let results = outcome.as_deref().unwrap_or_default();
        let counts = results.iter().counts_by(|it| it.status.as_str()).into_iter().sorted();
        let summary = counts.map(|(status, count)| format!("{status}={count}")).join(", ");
        let covered = results.iter().filter(|it| it.status.is_covered()).count();
        let of_tables = results.iter().filter_map(|it| {
            let level = if it.status == Status::Error { "ERROR" } else { "WARNING" };
            Some((
                level,
                it.window.error.clone()?,
                Some(&it.full_table_name),
                Some(it.status.as_str()),
            ))
        });
        let last = match outcome {
            Ok(_) => (
                "INFO",
                format!("pooled {covered} of {}", counted(results.len(), "table")),
                None,
                None,
            ),
            Err(error) => ("ERROR", error.to_string(), None, None),
        };
        let (levels, messages, tables, statuses): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
            of_tables.chain([last]).multiunzip();
        let [num_warnings, num_errors] = ["WARNING", "ERROR"]
            .map(|level| levels.iter().filter(|&&it| it == level).count() as i32);
        let run = RunSummary {
            run_id,
            status: if num_errors > 0 {
                "error"
            } else if num_warnings > 0 {
                "warning"
            } else {
                "ok"
            },
            num_tables: results.len() as i32,
            num_warnings,
            num_errors,
            watermark_from: results
                .iter()
                .filter_map(|it| it.delta_start)
                .filter(|&it| it > Time::DAWN)
                .min(),
            watermark_to: results
                .iter()
                .filter(|it| it.status.is_covered())
                .filter_map(|it| it.delta_end)
                .max(),
        };
        let sql = "WITH events AS (INSERT INTO change_tracking_run_event (run_id, level, message, full_table_name, status) \
                     SELECT $1, * FROM unnest($2::text[], $3::text[], $4::text[], $5::text[])) \
                   UPDATE change_tracking_run SET completed_at = LOCALTIMESTAMP, status = $6, num_tables = $7, \
                     num_warnings = $8, num_errors = $9, watermark_from = $10, watermark_to = $11, summary = $12 \
                   WHERE id = $1";
        let [from, to] = [run.watermark_from, run.watermark_to].map(|time| time.map(|it| it.0));
        let values: Parameters = &[
            &run_id,
            &levels,
            &messages,
            &tables,
            &statuses,
            &run.status,
            &run.num_tables,
            &num_warnings,
            &num_errors,
            &from,
            &to,
            &summary,
        ];
        self.writer().await?.execute(sql, values).await?;
        Ok(run)
    }

    /// The newest first.
    pub(in crate::gateway) async fn runs(&self, limit: i64) -> Result<Vec<Run>> {
        self.records(
            "SELECT * FROM change_tracking_run ORDER BY started_at DESC, id DESC LIMIT $1",
            &[&limit],
        )
        .await
    }

    pub(in crate::gateway) async fn run(&self, id: i64) -> Result<Option<(Run, Vec<RunEvent>)>> {
        let run =
            self.records("SELECT * FROM change_tracking_run WHERE id = $1", &[&id]).await?.pop();
        let events = "SELECT * FROM change_tracking_run_event WHERE run_id = $1 ORDER BY id";
        Ok(run.zip(Some(self.records(events, &[&id]).await?)))
    }

    /// Opens the issue, or opens it again.
    pub(in crate::gateway) async fn open_issue(&self, grant: &Grant, error: &str) -> Result<i64> {
        let sql = "INSERT INTO change_tracking_permission_issue (project, dataset, sa_email, required_role, scope, last_error) \
                   VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (project, dataset, sa_email, required_role, scope) DO UPDATE \
                   SET last_error = $6, status = 'open', last_seen_at = CURRENT_TIMESTAMP, resolved_at = NULL RETURNING id";
        let values: Parameters = &[
            &grant.project,
            &grant.dataset,
            &grant.sa_email,
            &grant.required_role,
            &grant.scope,
            &error,
        ];
        Ok(self.writer().await?.query_one(sql, values).await?.try_get(0)?)
    }

    /// False if no issue was open for `grant`.
    pub(in crate::gateway) async fn resolve_issue(&self, grant: &Grant) -> Result<bool> {
        let sql = "UPDATE change_tracking_permission_issue SET status = 'resolved', resolved_at = CURRENT_TIMESTAMP \
                   WHERE project = $1 AND (dataset = $2 OR scope = 'project') AND sa_email = $3 AND required_role = $4 \
                   AND scope = $5 AND status = 'open'";
        let values: Parameters =
            &[&grant.project, &grant.dataset, &grant.sa_email, &grant.required_role, &grant.scope];
        Ok(self.writer().await?.execute(sql, values).await? > 0)
    }

    /// The most recently seen first.
    pub(in crate::gateway) async fn issues(&self, status: &str, limit: i64) -> Result<Vec<Issue>> {
        let sql = "SELECT * FROM change_tracking_permission_issue WHERE status = $1 ORDER BY last_seen_at DESC, id DESC LIMIT $2";
        self.records(sql, &[&status, &limit]).await
    }
}
