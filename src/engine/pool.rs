//! Runs the sets of one fan-out on a pool of workers. A set that fails lets the others finish.

mod summary;

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Instant;

use futures_util::stream::{FuturesUnordered, StreamExt};
use itertools::Itertools;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::attempt::{Ledger, Outcome, Sender, explain};
use super::journal::{Progress, Task};
use super::limiter::MAX_JOBS;
use super::live::Record;
use super::{Event, Session, SetReport, SetState};
use crate::base::{Code, Diagnostic, Span, Value};
use crate::plan::{Fan, Set, Statement};
use crate::warehouse::{Cause, Failure, Job};
use summary::{Halt, Ran};

/// The sets of one job, by their positions in the fan-out, and the job of an earlier run for them.
struct Batch {
    members: Vec<usize>,
    earlier: Option<String>,
}

struct Pool<'a> {
    sender: &'a Sender,
    record: &'a Record<'a>,
    fan: &'a Fan<'a>,
    fallback: Span,
    reports: RefCell<Vec<SetReport>>,
    halt: Cell<Option<Halt>>,
}

/// `fallback` is the place for a failure that has none in the user's SQL.
pub(super) fn run(sender: &Sender, record: &Record<'_>, fan: &Fan<'_>, fallback: Span) -> Ran {
    let pool =
        Pool { sender, record, fan, fallback, reports: RefCell::default(), halt: Cell::new(None) };
    let (under_way, pending) = pool.recall();
    let done = pool.reports.borrow().iter().filter(|set| set.state == SetState::Success).count();
    let workers = fan.workers.min(MAX_JOBS);
    sender.session.emit(Event::FanOutStarted {
        node: &sender.node,
        sets: fan.sets.len(),
        done,
        workers,
    });
    let fresh =
        pending.chunks(fan.batch).map(|members| Batch { members: members.to_vec(), earlier: None });
    sender.session.block_on(pool.drain(under_way.into_iter().chain(fresh), workers));
    Ran { sets: pool.reports.into_inner(), halt: pool.halt.get() }
}

impl Pool<'_> {
    /// Starts the reports from the earlier run, and gives its unfinished jobs and the sets to send.
    fn recall(&self) -> (Vec<Batch>, Vec<usize>) {
        let (mut under_way, mut pending) = (indexmap::IndexMap::<_, Vec<usize>>::new(), Vec::new());
        let mut reports = self.reports.borrow_mut();
        reports.reserve_exact(self.fan.sets.len());
        for (position, set) in self.fan.sets.iter().enumerate() {
            let mut report =
                SetReport { index: set.index, values: set.values.clone(), ..SetReport::default() };
            let earlier = self.record.earlier.tasks.get(&Task::Set(set.index));
            if let Some(earlier) = earlier.filter(|it| it.count > 0) {
                (report.job_id, report.attempts) = (Some(earlier.job.clone()), earlier.count);
            }
            match earlier.map(|it| (&it.progress, &it.job)) {
                None | Some((Progress::Failed, _)) => pending.push(position),
                Some((Progress::Sent, job)) => under_way.entry(job).or_default().push(position),
                Some((Progress::Partial(message), _)) => {
                    let outcome = Outcome::Partial(Failure::new(Cause::Other, message));
                    self.conclude(&mut report, outcome, &self.fan.statement(&[set]));
                }
                Some((
                    &Progress::Done {
                        rows,
                        discarded_rows,
                        bytes_processed,
                        bytes_billed,
                        seconds,
                    },
                    _,
                )) => {
                    report = SetReport {
                        state: SetState::Success,
                        rows,
                        discarded_rows,
                        bytes_processed,
                        bytes_billed,
                        seconds,
                        ..report
                    };
                }
            }
            reports.push(report);
        }
        let under_way = under_way
            .into_iter()
            .map(|(job, members)| Batch { members, earlier: Some(job.to_string()) });
        (under_way.collect(), pending)
    }

    async fn drain(&self, batches: impl Iterator<Item = Batch>, workers: usize) {
        let (free, mut batches, mut active) =
            (Semaphore::new(workers), batches.peekable(), FuturesUnordered::new());
        loop {
            // A job of the earlier run is looked up even after a stop, so that it is stopped too.
            let has_next =
                batches.peek().is_some_and(|next| next.earlier.is_some() || !self.is_halted());
            tokio::select! {
                biased;
                Some(()) = active.next() => {}
                Ok(worker) = free.acquire(), if has_next => {
                    active.extend(batches.next().map(|batch| self.work(batch, worker)));
                }
                else => break,
            }
        }
    }

    fn is_halted(&self) -> bool {
        self.halt.get().is_some() || self.sender.session.stop.is_cancelled()
    }

    /// Runs a batch. If it fails, its halves are run in turn, until the set at fault is alone.
    async fn work(&self, batch: Batch, worker: SemaphorePermit<'_>) {
        let (mut stack, mut worker) = (vec![batch], Some(worker));
        while let Some(Batch { members, earlier }) = stack.pop() {
            if earlier.is_none() && self.is_halted() {
                self.update(&members, |set| set.state = SetState::Pending);
                continue;
            }
            let sets: Vec<&Set> =
                members.iter().map(|&position| &self.fan.sets[position]).collect();
            let (statement, started) = (self.fan.statement(&sets), Instant::now());
            if earlier.is_some() {
                self.update(&members, |set| set.state = SetState::Running);
            }
            let mut ledger = SetLedger { pool: self, members: &members, step: &statement.step };
            let outcome =
                self.sender.settle(&statement, earlier, self.fan.workers, &mut ledger).await;
            let seconds = started.elapsed().as_secs_f64();
            let halt = self.halt_for(&outcome);
            match &outcome {
                Outcome::Failed(failure)
                    if members.len() > 1 && halt.is_none() && failure.cause != Cause::Cancelled =>
                {
                    let (first, second) = members.split_at(members.len() / 2);
                    stack.extend(
                        [second, first].map(|half| Batch { members: half.to_vec(), earlier: None }),
                    );
                    ledger.retrying(failure);
                    continue;
                }
                Outcome::Done(_) if stack.is_empty() => drop(worker.take()),
                Outcome::Done(_) => {}
                _ if self.sender.session.request.fail_fast => self.sender.session.stop.cancel(),
                _ => self.halt.set(self.halt.get().or(halt)),
            }
            self.finish(&members, &statement, outcome, seconds).await;
        }
    }

    /// Whether the other sets would fail in the same way.
    fn halt_for(&self, outcome: &Outcome) -> Option<Halt> {
        let (Outcome::Failed(failure) | Outcome::Partial(failure) | Outcome::Lost(failure)) =
            outcome
        else {
            return None;
        };
        match failure.cause {
            Cause::Syntax | Cause::Credentials => Some(Halt::SharedFault),
            Cause::Analysis | Cause::AccessDenied | Cause::NotFound if self.fan.is_uniform() => {
                Some(Halt::SharedFault)
            }
            Cause::Unreachable => Some(Halt::Unreachable),
            Cause::BytesLimit if self.sender.session.budget.is_some() => Some(Halt::Budget),
            _ => None,
        }
    }

    /// The worker has gone on to its next set while this asks for the numbers of rows.
    async fn finish(
        &self,
        members: &[usize],
        statement: &Statement,
        outcome: Outcome,
        seconds: f64,
    ) {
        let (tallies, job) = match &outcome {
            Outcome::Done(job) => (self.tally(job, members.len()).await, Some(job)),
            _ => (vec![(None, 0); members.len()], None),
        };
        let each = |bytes: Option<u64>| bytes.map(|bytes| bytes / members.len() as u64);
        let (bytes_processed, bytes_billed) =
            (each(job.and_then(|it| it.bytes_processed)), each(job.and_then(|it| it.bytes_billed)));
        for (&position, (rows, discarded_rows)) in members.iter().zip(tallies) {
            let done =
                Progress::Done { rows, discarded_rows, bytes_processed, bytes_billed, seconds };
            // Without this line a retry looks the job up, and finds the same.
            _ = self.record.end(Task::Set(self.fan.sets[position].index), &outcome, done);
            self.update(&[position], |set| {
                (set.rows, set.discarded_rows, set.seconds) = (rows, discarded_rows, seconds);
                (set.bytes_processed, set.bytes_billed) = (bytes_processed, bytes_billed);
                self.conclude(set, outcome.clone(), statement);
            });
        }
    }

    /// Gives `set` the state and the error that `outcome` means.
    fn conclude(&self, set: &mut SetReport, outcome: Outcome, statement: &Statement) {
        let is_clean = matches!(outcome, Outcome::Failed(_));
        (set.state, set.error) = match outcome.into_result() {
            Ok(_) => (SetState::Success, None),
            Err(failure) if failure.cause == Cause::Cancelled && is_clean && self.is_halted() => {
                (SetState::Cancelled, None)
            }
            Err(failure) => {
                (SetState::Error, Some(Arc::new(explain(&failure, &statement.sql, self.fallback))))
            }
        };
    }

    /// The rows written, if that can be found out, and the rows discarded, for each set of `job`.
    async fn tally(&self, job: &Job, sets: usize) -> Vec<(Option<u64>, u64)> {
        let session = &self.sender.session;
        if !self.fan.tallies() {
            return vec![(rows_affected(session, job).await, 0); sets];
        }
        // A script that failed after its write has no result. Asking for one gives its error, which
        // looks like a passing fault of the call.
        let rows = match job.failure {
            None => {
                session.stop.run_until_cancelled(session.client.rows(&job.reference, None)).await
            }
            Some(_) => None,
        };
        let Some(Ok(found)) = rows else {
            return vec![(None, 0); sets];
        };
        let mut tallies = vec![(found.columns.first().map(|_| 0), 0); sets];
        for row in found.rows {
            let numbers: Option<(u64, u64, u64)> =
                row.iter().map(|cell| Value::as_int(cell).unwrap_or(0) as u64).collect_tuple();
            if let Some((position, written, staged)) =
                numbers.filter(|&(position, ..)| position < sets as u64)
            {
                tallies[position as usize] = (Some(written), staged.saturating_sub(written));
            }
        }
        tallies
    }

    fn update(&self, members: &[usize], mut change: impl FnMut(&mut SetReport)) {
        for &position in members {
            let set = &mut self.reports.borrow_mut()[position];
            change(set);
            self.sender.session.emit(Event::SetChanged { node: &self.sender.node, set });
        }
    }
}

/// A script has no count of its own, so this adds up those of its statements.
pub(super) async fn rows_affected(session: &Session, job: &Job) -> Option<u64> {
    if job.rows_affected.is_some() || job.statement_type.as_deref() != Some("SCRIPT") {
        return job.rows_affected;
    }
    let children =
        session.stop.run_until_cancelled(session.client.children(&job.reference)).await?.ok()?;
    children
        .iter()
        .filter(|child| child.writes_permanent_object())
        .filter_map(|child| child.rows_affected)
        .sum1()
}

struct SetLedger<'a> {
    pool: &'a Pool<'a>,
    members: &'a [usize],
    step: &'a str,
}

impl Ledger for SetLedger<'_> {
    fn next_job(&mut self) -> Result<String, Failure> {
        let pool = self.pool;
        if pool.halt.get().is_some() {
            return Err(super::attempt::cancelled());
        }
        let attempt = self
            .members
            .iter()
            .map(|&position| pool.reports.borrow()[position].attempts)
            .max()
            .unwrap_or(0)
            + 1;
        let tasks =
            self.members.iter().map(|&position| Task::Set(pool.fan.sets[position].index)).collect();
        let id = pool.record.send(self.step, tasks, attempt)?;
        let (job_id, now) = (Arc::<str>::from(id.as_str()), jiff::Timestamp::now());
        pool.update(self.members, |set| {
            (set.state, set.job_id, set.error) = (SetState::Running, Some(job_id.clone()), None);
            set.attempts += 1;
            set.started_at.get_or_insert(now);
        });
        Ok(id)
    }

    fn retrying(&mut self, failure: &Failure) {
        let error =
            Arc::new(Diagnostic::new(Code::RunFailed, self.pool.fallback, &failure.message));
        self.pool.update(self.members, |set| {
            (set.state, set.error) = (SetState::Retrying, Some(error.clone()))
        });
    }
}
