//! The warehouse, as `run_query` and `adapter.*` see it.

use std::sync::Arc;

use itertools::Itertools;

use super::attempt::Sender;
use super::live::Record;
use super::transaction::Connection;
use super::{Session, pool};
use crate::analysis::MappedSql;
use crate::base::{Column, RelationKind, Rows, Span, TableName, Value};
use crate::config::{self, FanOut, MAX_SETS, SetSource};
use crate::plan::{Fan, Set};
use crate::project::Surroundings;
use crate::sql;
use crate::template::{Response, Warehouse};
use crate::warehouse::Failure;

pub(super) fn surroundings(sender: Sender) -> Surroundings {
    let selected = sender.session.selected.get().cloned().unwrap_or_default();
    let logger = sender.clone();
    Surroundings {
        warehouse: Some(Arc::new(Connection::new(sender))),
        log: Some(Arc::new(move |level, message| logger.session.log(&logger.node, level, message))),
        selected: Some(selected),
        ..Surroundings::default()
    }
}

/// A dry run and a preview promise to write nothing, whatever a template asks.
pub(super) fn check_allowed(session: &Session, sql: &str) -> Result<(), String> {
    match session.request.dry_run && !sql::only_reads(sql) {
        true => Err("this statement may write, which a dry run or a preview never does".to_owned()),
        false => Ok(()),
    }
}

impl Connection {
    fn answer<T>(&self, call: impl Future<Output = Result<T, Failure>>) -> Result<T, String> {
        self.sender.session.ask(call).map_err(|failure| failure.message)
    }

    fn fetch(&self, job_id: &str, limit: Option<usize>) -> Result<Rows, String> {
        self.answer(self.sender.session.client.rows(&self.sender.job(job_id.to_owned()), limit))
    }

    fn sets(&self, source: &SetSource) -> Result<Vec<Set>, String> {
        let sql = match source {
            SetSource::Values(sets) => return Ok(Set::numbered(sets.iter().cloned())),
            SetSource::Relation(relation) => format!("SELECT * FROM {relation}"),
            SetSource::Sql(sql) => sql.to_string(),
        };
        let rows =
            self.fetch(&self.execute(&sql, false)?.job_id.unwrap_or_default(), Some(MAX_SETS + 1))?;
        config::sets_from_rows(rows, Span::NOWHERE)
            .map(Set::numbered)
            .map_err(|error| error.to_string())
    }
}

impl Warehouse for Connection {
    fn execute(&self, sql: &str, fetch: bool) -> Result<Response, String> {
        check_allowed(&self.sender.session, sql)?;
        let job = self.send(sql).map_err(|failure| failure.message)?;
        let rows = if fetch {
            self.answer(self.sender.session.client.rows(&job.reference, None))?
        } else {
            Rows::default()
        };
        let (code, job_id) = (job.statement_type.unwrap_or_default(), Some(job.reference.id));
        Ok(Response {
            code,
            rows_affected: job.rows_affected,
            bytes_processed: job.bytes_processed,
            job_id,
            rows,
        })
    }

    fn execute_ext(&self, sql: &str, execute_ext: &Value, fetch: bool) -> Result<Response, String> {
        let parsed = FanOut::parse_arguments(execute_ext);
        let fan_out = parsed
            .config
            .ok_or_else(|| parsed.findings.iter().filter(|it| it.is_error()).join("\n"))?;
        let Some(fan_out) = fan_out else { return self.execute(sql, fetch) };
        if self.is_in_transaction() {
            return Err("`execute_ext` cannot run inside a transaction, since a session runs one query at a time".into());
        }
        check_allowed(&self.sender.session, sql)?;
        let (sets, target) =
            (self.sets(&fan_out.source)?, self.sender.session.analysis.project().target());
        let fan = Fan::of_script(
            MappedSql::from(sql.to_owned()),
            &sets,
            fan_out.pool.workers(target.threads, sets.len()),
            target,
        );
        let ran = pool::run(&self.sender, &Record::none(), &fan, Span::NOWHERE);
        let errors = ran.errors(&fan);
        if !errors.is_empty() {
            return Err(errors.iter().join("\n"));
        }
        let mut rows = Rows::default();
        for job_id in ran.sets.iter().filter_map(|set| set.job_id.as_deref()).filter(|_| fetch) {
            let found = self.fetch(job_id, None)?;
            rows.columns = found.columns;
            rows.rows.extend(found.rows);
        }
        let rows_affected = ran.sets.iter().filter_map(|set| set.rows).sum1();
        let bytes_processed = ran.sets.iter().filter_map(|set| set.bytes_processed).sum1();
        Ok(Response {
            code: "EXECUTE_EXT".into(),
            rows_affected,
            bytes_processed,
            job_id: None,
            rows,
        })
    }

    fn describe(&self, table: &TableName) -> Result<Option<(RelationKind, Vec<Column>)>, String> {
        Ok(self
            .answer(self.sender.session.client.table(table))?
            .map(|table| (table.kind, table.columns)))
    }

    fn query_columns(&self, sql: &str) -> Result<Vec<Column>, String> {
        Ok(self
            .answer(
                self.sender.session.client.dry_run(&self.sender.query(sql, &Default::default())),
            )?
            .columns)
    }

    fn list_tables(
        &self,
        project: &str,
        dataset: &str,
    ) -> Result<Option<Vec<(TableName, RelationKind)>>, String> {
        self.answer(self.sender.session.client.tables(project, dataset))
    }

    fn gateway(&self, method: &str, arguments: &Value) -> Result<Value, String> {
        let Sender { session, node, .. } = &self.sender;
        session.call_gateway(node, method, arguments).map_err(|error| error.to_string())
    }

    fn list_datasets(&self, project: &str) -> Result<Vec<String>, String> {
        self.answer(self.sender.session.client.datasets(project))
    }
}
