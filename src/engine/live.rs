//! The site that sends a plan to the warehouse, and records each step for a retry.

use std::sync::Arc;

use super::attempt::{Ledger, Outcome, Sender, Unrecorded, explain};
use super::journal::{Entry, Journal, NodeRecord, Progress, Task};
use super::{NodeReport, Session, Status, estimate, node, pool, templates};
use crate::analysis::{self, Compiled, MappedSql};
use crate::base::{Code, Diagnostic, RelationKind, Rows, Span, TableName, Value};
use crate::config::MAX_SETS;
use crate::plan::{
    self, Change, ColumnDocs, Fact, Fan, Repeat, Set, Site, State, Statement, Verdict,
};
use crate::project::{NodeId, Surroundings};
use crate::sql;
use crate::template::LogLevel;
use crate::warehouse::{Cause, ColumnMetadata, Failure, Job, JobRef, Metadata, Work, backoff};

pub(super) struct Live<'a> {
    pub(super) sender: Sender,
    pub(super) report: NodeReport,
    pub(super) record: Record<'a>,
    id: NodeId,
    surroundings: Surroundings,
}

/// A node's part of the run's record: what an earlier run left there, and a way to add to it.
pub(super) struct Record<'a> {
    journal: Option<&'a Journal>,
    node: Arc<str>,
    pub(super) earlier: NodeRecord,
}

impl Record<'_> {
    /// For work that no retry will resume.
    pub(super) fn none() -> Record<'static> {
        Record { journal: None, node: "".into(), earlier: NodeRecord::default() }
    }

    pub(super) fn append(&self, entry: &Entry) -> Result<(), Failure> {
        self.journal.map_or(Ok(()), |journal| journal.append(&self.node, entry))
    }

    /// Names attempt number `attempt` at `step`, and records that it is about to be sent.
    pub(super) fn send(
        &self,
        step: &str,
        tasks: Vec<Task>,
        attempt: u32,
    ) -> Result<String, Failure> {
        let Some(journal) = self.journal else { return Unrecorded.next_job() };
        let id = journal.job_id(&self.node, self.earlier.generation, step, attempt);
        self.append(&Entry::Sent { tasks, job: id.as_str().into() })?;
        Ok(id)
    }

    /// Records how `task` has ended, unless that is unknown. `done` is what to say of a success.
    pub(super) fn end(&self, task: Task, outcome: &Outcome, done: Progress) -> Result<(), Failure> {
        let progress = match outcome {
            Outcome::Done(_) => done,
            Outcome::Failed(_) => Progress::Failed,
            Outcome::Partial(failure) => Progress::Partial(failure.message.clone()),
            Outcome::Lost(_) => return Ok(()),
        };
        self.append(&Entry::Ended(task, progress))
    }
}

struct StepLedger<'a> {
    record: &'a Record<'a>,
    step: &'a str,
    attempts: u32,
}

impl Ledger for StepLedger<'_> {
    fn next_job(&mut self) -> Result<String, Failure> {
        self.attempts += 1;
        self.record.send(self.step, vec![Task::Step(self.step.into())], self.attempts)
    }
}

const DONE: Progress = Progress::Done {
    rows: None,
    discarded_rows: 0,
    bytes_processed: None,
    bytes_billed: None,
    seconds: 0.0,
};

impl<'a> Live<'a> {
    pub(super) fn new(
        session: &Arc<Session>,
        id: NodeId,
        journal: Option<&'a Journal>,
    ) -> Live<'a> {
        let report = NodeReport::new(session.analysis.project(), id, Status::Success);
        let node = report.node.clone();
        let config = session.analysis.config(id).config.as_ref();
        let settings = config.map(|it| it.jobs.clone()).unwrap_or_default();
        let sender = Sender { settings, ..Sender::new(session, node.clone()) };
        Live {
            surroundings: templates::surroundings(sender.clone()),
            sender,
            record: Record { journal, node, earlier: NodeRecord::default() },
            report,
            id,
        }
    }

    pub(super) fn session(&self) -> &Arc<Session> {
        &self.sender.session
    }

    /// Where the node is declared.
    pub(super) fn span(&self) -> Span {
        self.session().analysis.project().declaration(self.id).span
    }

    pub(super) fn failed(&self, failure: &Failure) -> Diagnostic {
        explain(failure, &Default::default(), self.span())
    }

    /// Compiles the node against the warehouse. Its hooks then see what it saw.
    pub(super) fn compile_own(&mut self) -> Result<Compiled, Vec<Diagnostic>> {
        let session = self.session().clone();
        let project = session.analysis.project();
        // A run that set out to create the table goes on with that, whatever is there by now.
        if session.analysis.assumes_incremental(self.id) && self.recall(Fact::Destination).is_none()
        {
            let state = self.table(&project.node(self.id).table()).map_err(|error| vec![error])?;
            self.surroundings.is_incremental =
                matches!(state, State::Present(table) if table.kind == RelationKind::Table);
        }
        node::runnable(analysis::compile(project, self.id, &self.surroundings))
    }

    /// Runs a statement that no retry needs to know of.
    fn run(&mut self, statement: &Statement) -> plan::Result<Job> {
        let outcome =
            self.session().block_on(self.sender.settle(statement, None, 1, &mut Unrecorded));
        self.account(outcome, statement)
    }

    fn account(&mut self, outcome: Outcome, statement: &Statement) -> plan::Result<Job> {
        let job = outcome
            .into_result()
            .map_err(|failure| explain(&failure, &statement.sql, self.span()))?;
        self.report.bytes_processed += job.bytes_processed.unwrap_or(0);
        self.report.bytes_billed += job.bytes_billed.unwrap_or(0);
        Ok(job)
    }

    /// Copies and loads replace a whole table, so repeating one is safe.
    fn replace(&mut self, work: &Work) -> Result<Job, Failure> {
        let session = self.session();
        let mut attempt = 0;
        loop {
            attempt += 1;
            let job = session.block_on(session.client.run(
                &self.sender.job(JobRef::fresh(None).id),
                work,
                &session.stop,
            ))?;
            let Some(failure) = job.failure.clone() else { return Ok(job) };
            let passes =
                matches!(failure.cause, Cause::Transient | Cause::Conflict | Cause::Pushback);
            if !passes || attempt > session.client.profile().job_retries {
                return Err(failure);
            }
            std::thread::sleep(backoff(attempt));
        }
    }

    fn is_done(&self, step: &str) -> bool {
        let earlier = self.record.earlier.tasks.get(&Task::Step(step.into()));
        earlier.is_some_and(|attempts| matches!(attempts.progress, Progress::Done { .. }))
    }

    /// The SQL of a hook; `None` if its template did all there was to do.
    pub(super) fn compile_hook(&self, hook: &Value) -> plan::Result<Option<MappedSql>> {
        let compiled = analysis::compile_text(
            self.session().analysis.project(),
            self.id,
            &self.surroundings,
            hook,
        );
        let sql = node::runnable(compiled).map_err(|mut errors| errors.swap_remove(0))?.sql;
        Ok(Some(sql).filter(|sql| !sql::is_empty(sql.text())))
    }
}

impl Site for Live<'_> {
    fn table(&mut self, name: &TableName) -> plan::Result<State> {
        let found = self
            .session()
            .ask(self.session().client.table(name))
            .map_err(|failure| self.failed(&failure))?;
        Ok(found.map_or(State::Absent, |table| State::Present(table.into())))
    }

    fn tables_beside(&mut self, name: &TableName) -> plan::Result<Vec<TableName>> {
        let listed = self.session().ask(self.session().client.tables(&name.project, &name.dataset));
        let listed = listed.map_err(|failure| self.failed(&failure))?;
        Ok(listed.into_iter().flatten().map(|(table, _)| table).collect())
    }

    fn has_row_access_policies(&mut self, name: &TableName) -> plan::Result<bool> {
        self.session()
            .ask(self.session().client.has_row_access_policies(name))
            .map_err(|failure| self.failed(&failure))
    }

    fn read(&mut self, statement: &Statement) -> plan::Result<Option<Rows>> {
        templates::check_allowed(self.session(), statement.sql.text())
            .map_err(|why| Diagnostic::new(Code::RunFailed, self.span(), why))?;
        let job = self.run(statement)?;
        let rows =
            self.session().ask(self.session().client.rows(&job.reference, Some(MAX_SETS + 1)));
        rows.map(Some).map_err(|failure| self.failed(&failure))
    }

    fn write(&mut self, statement: &Statement) -> plan::Result<()> {
        let (step, task) = (statement.step.as_str(), Task::Step(statement.step.clone()));
        let earlier = self.record.earlier.tasks.get(&task);
        let running = match earlier.map(|attempts| (&attempts.progress, &attempts.job)) {
            Some((Progress::Done { .. }, _)) => return Ok(()),
            Some((Progress::Partial(message), _)) => {
                return self
                    .account(Outcome::Partial(Failure::new(Cause::Other, message)), statement)
                    .map(drop);
            }
            Some((Progress::Sent, job)) => Some(job.to_string()),
            Some((Progress::Failed, _)) | None => None,
        };
        let mut ledger =
            StepLedger { record: &self.record, step, attempts: earlier.map_or(0, |it| it.count) };
        let outcome =
            self.session().block_on(self.sender.settle(statement, running, 1, &mut ledger));
        self.record.end(task, &outcome, DONE).map_err(|failure| self.failed(&failure))?;
        let job = self.account(outcome, statement)?;
        if step == plan::MAIN_STEP {
            self.report.rows = self.session().block_on(pool::rows_affected(self.session(), &job));
            self.report.job_id = Some(job.reference.id);
        }
        Ok(())
    }

    fn change(&mut self, change: Change) -> plan::Result<()> {
        let session = self.session().clone();
        let changed = match change {
            Change::Drop(table) => session.block_on(session.client.delete_table(&table)),
            Change::AddFields { table, columns } => {
                session.block_on(session.client.add_columns(&table, &columns))
            }
            Change::Describe { table, description, columns } => {
                let columns = columns.into_iter().map(column_metadata).collect();
                session.block_on(
                    session.client.update_table(&table, &Metadata { description, columns }),
                )
            }
            Change::Copy { from, to } => self.replace(&Work::Copy { from, to }).map(drop),
            Change::Load { table, columns, csv } => {
                self.replace(&Work::Load { table, columns, csv }).map(|job| {
                    (self.report.rows, self.report.job_id) =
                        (job.rows_affected, Some(job.reference.id));
                })
            }
        };
        changed.map_err(|failure| self.failed(&failure))
    }

    fn scratch(&mut self, statement: &Statement) -> plan::Result<()> {
        self.run(statement).map(drop)
    }

    fn compile(&mut self, id: NodeId, surroundings: Surroundings) -> plan::Result<Compiled> {
        let Surroundings { warehouse, log, selected, .. } = self.surroundings.clone();
        let compiled = analysis::compile(
            self.session().analysis.project(),
            id,
            &Surroundings { warehouse, log, selected, ..surroundings },
        );
        node::runnable(compiled).map_err(|mut errors| errors.swap_remove(0))
    }

    fn location(&self) -> Option<String> {
        self.sender.location.clone()
    }

    fn verdict(&mut self, verdict: Verdict) {
        self.report.verdict = Some(verdict);
    }

    fn hook(&mut self, step: &str, hook: &Value) -> plan::Result<()> {
        // Rendering may write too, so a hook that has succeeded is not even rendered again.
        if self.is_done(step) {
            return Ok(());
        }
        match self.compile_hook(hook)? {
            Some(sql) => self.write(&Statement::new(step, sql, Repeat::IfUntouched)),
            None => self
                .record
                .append(&Entry::Ended(Task::Step(step.into()), DONE))
                .map_err(|failure| self.failed(&failure)),
        }
    }

    fn fan_out(&mut self, fan: &Fan<'_>) -> plan::Result<()> {
        estimate::check_budget(self, fan)?;
        if self.record.earlier.tasks.keys().all(|task| task.set().is_none()) {
            let sets = Entry::Sets(fan.sets.iter().map(Into::into).collect());
            self.record.append(&sets).map_err(|failure| self.failed(&failure))?;
        }
        let ran = pool::run(&self.sender, &self.record, fan, self.span());
        ran.add_to(&mut self.report, fan)
    }

    fn note(&mut self, text: String) {
        self.session().log(&self.sender.node, LogLevel::Info, &text);
    }

    fn recall(&self, fact: Fact) -> Option<String> {
        self.record.earlier.facts.get(&fact).cloned()
    }

    fn remember(&mut self, fact: Fact, value: &str) -> plan::Result<()> {
        self.record
            .append(&Entry::Fact(fact, value.to_owned()))
            .map_err(|failure| self.failed(&failure))
    }

    fn recall_sets(&mut self) -> Option<Vec<Set>> {
        self.record.earlier.sets.take()
    }
}

fn column_metadata(ColumnDocs { path, description, policy_tags }: ColumnDocs) -> ColumnMetadata {
    ColumnMetadata { path, description: Some(description), policy_tags }
}
