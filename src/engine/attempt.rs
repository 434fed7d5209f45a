//! Sends one statement until it has run exactly once, or is known to have failed.
//!
//! A new job is sent only after the one before has ended, and only if what that one committed is
//! safe to repeat.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::budget::Allowance;
use super::limiter::Slot;
use super::{Event, Session};
use crate::base::{Code, Diagnostic, Span};
use crate::config::JobSettings;
use crate::plan::{Repeat, Statement};
use crate::sql;
use crate::template::LogLevel;
use crate::warehouse::{self, Cause, Failure, Job, JobRef, Query, Work, backoff};

/// Pushback is no fault of the job's, so it does not count against `job_retries`. These many
/// attempts wait for about ten minutes in all.
const MAX_PUSHBACKS: u32 = 32;

/// Who sends a statement.
#[derive(Clone)]
pub(super) struct Sender {
    pub(super) session: Arc<Session>,
    pub(super) node: Arc<str>,
    pub(super) location: Option<String>,
    pub(super) bigquery_session: warehouse::Session,
    pub(super) settings: JobSettings,
}

/// Names a statement's jobs, and hears of each before it is sent.
pub(super) trait Ledger {
    fn next_job(&mut self) -> Result<String, Failure>;

    /// The job has failed in passing, and another will follow.
    fn retrying(&mut self, _failure: &Failure) {}
}

/// For statements that no retry will look for.
pub(super) struct Unrecorded;

impl Ledger for Unrecorded {
    fn next_job(&mut self) -> Result<String, Failure> {
        Ok(JobRef::fresh(None).id)
    }
}

#[derive(Debug, Clone)]
pub(super) enum Outcome {
    /// The job may have failed, after it had committed all its work.
    Done(Box<Job>),
    /// It may be sent again.
    Failed(Failure),
    /// It has committed a part of its work, and must not be sent again.
    Partial(Failure),
    /// Its last job may be running, or may have done anything.
    Lost(Failure),
}

pub(super) fn cancelled() -> Failure {
    Failure::new(Cause::Cancelled, "cancelled")
}

impl Outcome {
    pub(super) fn into_result(self) -> Result<Job, Failure> {
        let with = |failure: Failure, note| Failure {
            message: format!("{}\n{note}", failure.message),
            ..failure
        };
        match self {
            Outcome::Done(job) => Ok(*job),
            Outcome::Failed(failure) => Err(failure),
            Outcome::Partial(failure) => {
                Err(with(failure, "It had already committed a write, so it is not sent again."))
            }
            Outcome::Lost(failure) => Err(with(
                failure,
                "What the job has written is not known; `retry` finds out before it sends anything.",
            )),
        }
    }
}

impl Sender {
    pub(super) fn new(session: &Arc<Session>, node: Arc<str>) -> Sender {
        Sender {
            session: session.clone(),
            node,
            location: None,
            bigquery_session: warehouse::Session::None,
            settings: JobSettings::default(),
        }
    }

    pub(super) fn job(&self, id: String) -> JobRef {
        JobRef {
            id,
            location: self.location.clone().or(self.session.client.profile().location.clone()),
        }
    }

    pub(super) fn query(&self, sql: &str, parameters: &crate::base::VariableSet) -> Query {
        let invocation = self.session.analysis.project().options().invocation.id.clone();
        let labels = vec![
            ("dbt_invocation_id".to_owned(), invocation),
            ("node_id".to_owned(), self.node.to_string()),
        ];
        Query {
            sql: sql.into(),
            parameters: parameters.clone(),
            labels,
            session: self.bigquery_session.clone(),
            reservation: self.settings.reservation.clone(),
            timeout: self.settings.timeout,
            ..Query::default()
        }
    }

    /// `earlier` is the job of an earlier run whose end was not recorded. `workers` is how many
    /// such statements run at once.
    pub(super) async fn settle(
        &self,
        statement: &Statement,
        earlier: Option<String>,
        workers: usize,
        ledger: &mut dyn Ledger,
    ) -> Outcome {
        let session = &*self.session;
        let mut unsent = None;
        if let Some(earlier) = earlier {
            match session.client.attach(&self.job(earlier.clone()), &session.stop).await {
                Err(failure) => return Outcome::Lost(failure),
                // The request may still be on its way, so only the same id is safe.
                Ok(None) => unsent = Some(earlier),
                Ok(Some(job)) => match self.judge(job, statement.repeat).await {
                    Outcome::Failed(_) => {}
                    outcome => return outcome,
                },
            }
        }
        let limiter = statement.mutates.as_ref().map(|table| session.limiter(table));
        let (mut retries, mut pushbacks, mut needs_rest) = (0, 0, false);
        loop {
            let turn = async {
                let slot =
                    if let Some(limiter) = &limiter { Some(limiter.acquire().await) } else { None };
                let Some(budget) = &session.budget else { return (slot, None) };
                (
                    slot,
                    Some(if needs_rest {
                        budget.rest().await
                    } else {
                        budget.share(workers).await
                    }),
                )
            };
            let never = tokio_util::sync::CancellationToken::new();
            let stop =
                if statement.repeat == Repeat::Uninterrupted { &never } else { &session.stop };
            let Some((slot, allowance)) = stop.run_until_cancelled(turn).await else {
                return if unsent.is_some() {
                    Outcome::Lost(cancelled())
                } else {
                    Outcome::Failed(cancelled())
                };
            };
            let id = match unsent.take().map_or_else(|| ledger.next_job(), Ok) {
                Ok(id) => id,
                Err(failure) => return Outcome::Failed(failure),
            };
            let was_capped = allowance.as_ref().is_some_and(|it| !it.is_all());
            let outcome = self.send(statement, id, allowance, stop).await;
            let crowded = slot.is_some_and(|slot| self.adjust(&slot, &outcome));
            let Outcome::Failed(failure) = outcome else { return outcome };
            let wait = match failure.cause {
                // What failed inside a transaction may have ended it, and would then commit on its
                // own.
                _ if matches!(self.bigquery_session, warehouse::Session::Join(_)) => {
                    return Outcome::Failed(failure);
                }
                Cause::BytesLimit if was_capped => 0,
                _ if (crowded || failure.cause == Cause::Pushback) && pushbacks < MAX_PUSHBACKS => {
                    pushbacks += 1;
                    pushbacks
                }
                Cause::Transient | Cause::Conflict
                    if retries < session.client.profile().job_retries =>
                {
                    retries += 1;
                    retries
                }
                _ => return Outcome::Failed(failure),
            };
            needs_rest |= failure.cause == Cause::BytesLimit;
            ledger.retrying(&failure);
            stop.run_until_cancelled(tokio::time::sleep(backoff(wait))).await;
        }
    }

    async fn send(
        &self,
        statement: &Statement,
        id: String,
        allowance: Option<Allowance<'_>>,
        stop: &tokio_util::sync::CancellationToken,
    ) -> Outcome {
        let (session, job, sql) = (&self.session, self.job(id), statement.sql.text());
        let link = session.client.job_link(&job);
        session.emit(Event::JobStarted {
            node: &self.node,
            step: &statement.step,
            job_id: &job.id,
            link: link.as_deref(),
            sql,
        });
        if let Some(link) = link.filter(|_| session.client.profile().logs_job_links) {
            session.log(&self.node, LogLevel::Info, &link);
        }
        let cap = allowance.as_ref().map(Allowance::cap);
        let query = Query { maximum_bytes_billed: cap, ..self.query(sql, &statement.parameters) };
        let ended = session.client.run(&job, &Work::Query(query), stop).await;
        if let Some(allowance) = allowance {
            // A job that we lost sight of may use all that it was allowed.
            allowance.spend(
                ended
                    .as_ref()
                    .map_or(cap, |job| job.bytes_billed.or(job.bytes_processed))
                    .unwrap_or(0),
            );
        }
        match ended {
            Ok(job) => self.judge(job, statement.repeat).await,
            Err(failure) => Outcome::Lost(failure),
        }
    }

    /// Tells the table's limiter how a job went, and says whether it failed for too many at once.
    fn adjust(&self, slot: &Slot<'_>, outcome: &Outcome) -> bool {
        let (Outcome::Failed(failure) | Outcome::Partial(failure)) = outcome else {
            slot.succeeded();
            return false;
        };
        let is_crowded = failure.cause == Cause::Pushback
            || (failure.cause == Cause::Conflict && slot.had_company());
        if let Some(limit) = is_crowded.then(|| slot.pushed_back()).flatten() {
            self.session.log(
                &self.node,
                LogLevel::Debug,
                &format!("BigQuery pushes back: at most {limit} jobs at once for now"),
            );
        }
        is_crowded
    }

    /// Finds what a job that has ended has committed.
    async fn judge(&self, job: Job, repeat: Repeat) -> Outcome {
        let Some(failure) = job.failure.clone() else { return Outcome::Done(job.into()) };
        let is_in_session = matches!(self.bigquery_session, warehouse::Session::Join(_));
        if matches!(repeat, Repeat::Always | Repeat::Uninterrupted)
            || is_in_session
            || job.child_jobs == Some(0)
        {
            return Outcome::Failed(failure);
        }
        let children = match self.session.client.children(&job.reference).await {
            Ok(children) if job.child_jobs.is_none_or(|count| children.len() as u64 >= count) => {
                children
            }
            Ok(_) | Err(_) => return Outcome::Lost(failure),
        };
        match (has_committed_a_write(&children), repeat) {
            (false, _) => Outcome::Failed(failure),
            (true, Repeat::UntilWritten) => Outcome::Done(job.into()),
            (true, _) => Outcome::Partial(failure),
        }
    }
}

/// A statement inside a transaction counts only if that transaction's COMMIT succeeded.
fn has_committed_a_write(children: &[Job]) -> bool {
    let succeeded = || children.iter().filter(|child| child.failure.is_none());
    let commits =
        succeeded().filter(|child| child.statement_type.as_deref() == Some("COMMIT_TRANSACTION"));
    let committed: FxHashSet<_> = commits.map(|commit| &commit.transaction_id).collect();
    succeeded().any(|child| {
        child.writes_permanent_object()
            && (child.transaction_id.is_none() || committed.contains(&child.transaction_id))
    })
}

/// A failure as a finding at the user's own line: the one that BigQuery names if that is the
/// user's, or else the first of theirs in the statement.
pub(super) fn explain(
    failure: &Failure,
    sql: &crate::analysis::MappedSql,
    fallback: Span,
) -> Diagnostic {
    let offset = failure.position.and_then(|(line, column)| offset_of(sql.text(), line, column));
    let first_from = |offset| {
        let tokens = sql::significant_tokens(sql.text()).map(|token| token.range);
        tokens.filter(|range| range.end() > offset).find_map(|range| sql.locate(range))
    };
    let span = offset.and_then(first_from).or_else(|| first_from(0));
    // That place is in the script that we sent, and would contradict the one in the user's file.
    let message = match failure.position.filter(|_| span.is_some()) {
        Some((line, column)) => failure.message.replace(&format!(" at [{line}:{column}]"), ""),
        None => failure.message.clone(),
    };
    let finding = Diagnostic::new(Code::RunFailed, span.unwrap_or(fallback), message);
    match failure.missing_role() {
        Some(role) => finding.help(format!("ask for the role `{role}`")),
        None => finding,
    }
}

/// BigQuery counts lines and characters from 1, and a tab up to the next multiple of 8.
fn offset_of(sql: &str, line: u32, column: u32) -> Option<usize> {
    let start: usize =
        sql.split_inclusive('\n').take(line.checked_sub(1)? as usize).map(str::len).sum();
    let mut reached = 1;
    let found = sql[start..].char_indices().find(|&(_, c)| {
        let is_there = reached >= column || c == '\n';
        reached += if c == '\t' { 8 - (reached - 1) % 8 } else { 1 };
        is_there
    });
    found.map(|(offset, _)| start + offset)
}
