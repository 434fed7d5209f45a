//! Cuts the time from a table's watermark to a round's end into windows, and reads each.
//!
//! A window has partition ids only if the table's change history is known to be whole for all of it.

use jiff::SignedDuration;

use super::Round;
use super::history::{self, TimeColumn};
use crate::base::{Partitioning, RelationKind, Table, TableName};
use crate::gateway::permission::Role;
use crate::gateway::records::Layout;
use crate::gateway::store::{Position, TableLock, Trust};
use crate::gateway::{Error, Pooled, Result, Status, Time, Window};
use crate::warehouse::{Cause, Definition, Failure};

pub(super) struct Survey<'a> {
    round: &'a Round<'a>,
    table: &'a TableName,
    definition: Definition,
    /// `None` before the first window.
    watermark: Option<Time>,
    end: Time,
    pub trust: Option<Trust>,
    /// The history cannot be used before this time, for this reason.
    doubt: Option<(Time, String)>,
    has_failed: bool,
}

/// The most that one call of `CHANGES` may cover.
const SLICE: SignedDuration = SignedDuration::from_hours(24);
const SHORTEST_TIME_TRAVEL: SignedDuration = SignedDuration::from_hours(48);
/// Time travel moves on while a round waits for locks and jobs.
const MARGIN: SignedDuration = SignedDuration::from_mins(30);

impl<'a> Survey<'a> {
    /// Only with the `lock` does it switch the change history on.
    pub async fn start(
        round: &'a Round<'a>,
        table: &'a TableName,
        position: Option<Position>,
        lock: Option<&TableLock<'_>>,
    ) -> Result<Survey<'a>> {
        let definition = history::definition(&round.pooler.client, table).await?;
        let watermark = position.as_ref().map(|it| it.watermark);
        let mut survey = Survey {
            round,
            table,
            definition,
            watermark,
            end: round.end,
            trust: None,
            doubt: None,
            has_failed: false,
        };
        if survey.column().is_some() {
            survey.examine(position, lock).await?;
        }
        Ok(survey)
    }

    /// The column whose changes can be read. `CHANGES` has no `_PARTITIONTIME`.
    fn column(&self) -> Option<TimeColumn> {
        let table = &self.definition.table;
        let has_field =
            matches!(table.partitioning, Some(Partitioning::Time { field: Some(_), .. }));
        TimeColumn::of(table).filter(|_| has_field && table.kind == RelationKind::Table)
    }

    async fn examine(
        &mut self,
        position: Option<Position>,
        lock: Option<&TableLock<'_>>,
    ) -> Result<()> {
        let (pooler, table) = (self.round.pooler, self.table);
        let location = self.definition.location.clone();
        let was_on = self.round.flags.is_on(&pooler.client, table, &location).await?;
        if !was_on {
            let Some(lock) = lock else { return self.distrust("the change history is off".into()) };
            lock.distrust_history().await?;
            if let Err(error) = history::switch_on(&pooler.client, table, &location).await {
                pooler.record_refusal(table, Role::DataEditor, &error).await;
                return self.distrust(format!("could not enable the change history: {error}"));
            }
        }
        let earlier =
            position.filter(|_| was_on).and_then(|it| it.trust_in(&self.definition.table));
        let trust = match earlier {
            Some(trust) => trust,
            None => self.new_trust(was_on).await?,
        };
        // So the next window is exact.
        if !self.round.is_end_given {
            self.end = self.end.max(trust.since);
        }
        self.trust = Some(trust);
        self.doubt =
            Some((trust.since, "the table or its change history is newer than this window".into()));
        let before_now = |span: SignedDuration| self.round.now.plus(MARGIN - span);
        if self.watermark.is_some_and(|it| it < before_now(SHORTEST_TIME_TRAVEL)) {
            let reach = before_now(pooler.client.time_travel(table).await?);
            if reach > trust.since {
                self.doubt =
                    Some((reach, "this window is beyond the dataset's time travel".into()));
            }
        }
        Ok(())
    }

    fn distrust(&mut self, reason: String) -> Result<()> {
        self.doubt = Some((self.end, reason));
        Ok(())
    }

    /// Nothing tells when the history was switched on, but doing so modified the table.
    async fn new_trust(&mut self, was_on: bool) -> Result<Trust> {
        let client = &self.round.pooler.client;
        self.definition = history::definition(client, self.table).await?;
        let Table { created, modified, .. } = self.definition.table;
        let since = match modified.max(created).filter(|_| was_on) {
            // The API cuts it down to milliseconds.
            Some(modified) => Time::from(modified).plus(SignedDuration::from_millis(1)),
            None => history::clock(client).await?,
        };
        Ok(Trust { created: created.map_or(Time::DAWN, Time::from), since })
    }

    /// `None` at the end, and after a window that failed.
    pub async fn next(&mut self) -> Option<Pooled> {
        if self.has_failed || self.watermark >= Some(self.end) {
            return None;
        }
        let all = |error| Window { error, ..Window::of(Layout::of(&self.definition.table), None) };
        let start = self.watermark.unwrap_or(Time::DAWN);
        let doubt = self.doubt.clone().filter(|(until, _)| start < *until);
        let (status, end, window) = match (self.watermark, self.column(), doubt) {
            (None, _, doubt) => {
                let trouble = doubt.filter(|_| self.trust.is_none());
                (Status::Initial, self.end, all(trouble.map(|(_, reason)| reason)))
            }
            (_, None, _) => (Status::Unpartitioned, self.end, all(None)),
            (_, _, Some((until, reason))) => {
                (Status::OutOfRange, until.min(self.end), all(Some(reason)))
            }
            (_, Some(column), None) => {
                let (pooler, end) = (self.round.pooler, start.plus(SLICE).min(self.end));
                match history::changes(
                    &pooler.client,
                    self.table,
                    &self.definition,
                    &column,
                    [start, end],
                )
                .await
                {
                    Ok(window) => (Status::Ok, end, window),
                    Err(error) if is_lasting(&error) => {
                        (Status::OutOfRange, end, all(Some(error.to_string())))
                    }
                    Err(error) => {
                        pooler.record_refusal(self.table, Role::DataViewer, &error).await;
                        self.has_failed = true;
                        (Status::Error, end, all(Some(error.to_string())))
                    }
                }
            }
        };
        let pooled = Pooled::new(self.table, status, Some(start), Some(end), window);
        self.watermark = Some(end);
        Some(pooled)
    }
}

impl Position {
    /// `None` if `table` is another one of the same name.
    fn trust_in(&self, table: &Table) -> Option<Trust> {
        let created = table.created.map_or(Time::DAWN, Time::from);
        // The adapter records neither time.
        let implied = (created < self.watermark && self.layout == Layout::of(table))
            .then_some(Trust { created, since: self.watermark });
        self.trust.or(implied).filter(|trust| self.has_history && trust.created == created)
    }
}

/// Whether `CHANGES` will refuse this window however often it is asked, so that waiting would stall.
fn is_lasting(error: &Error) -> bool {
    let Error::Warehouse(Failure { cause, message, .. }) = error else { return false };
    let message = message.to_lowercase();
    let reasons = [
        "transaction",
        "time travel",
        "snapshot time",
        "history",
        "change data capture",
        "cdc",
        "not supported",
    ];
    *cause == Cause::Analysis
        || (*cause == Cause::Other && reasons.iter().any(|it| message.contains(it)))
}
