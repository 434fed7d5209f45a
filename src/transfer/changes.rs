//! `changes`: a table's rows at one instant, and then every change after it.
//!
//! The feed moves in windows on BigQuery's clock. Each starts where the last one ended, and the
//! position passes a window only once the output has taken it. So a line may come twice, and none
//! is ever left out.

mod compare;
mod history;
mod line;
mod output;
mod position;

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use tokio_util::sync::CancellationToken;

pub use self::history::enable;
use self::history::{Mode, Source};
use self::line::{Change, Lines};
use self::output::Output;
pub use self::position::Keeper;
use self::position::{Position, Stage};
use super::{Event, Observer, READ_SESSION_USER, existing, label, needs};
use crate::base::{RelationKind, TableName};
use crate::warehouse::{Client, Definition};

pub struct Feed {
    pub client: Client,
    pub table: TableName,
    pub keeper: Keeper,
    /// Whether to start with a snapshot though there is a position.
    pub resyncs: bool,
    /// The pause between two looks, if it is to go on.
    pub follow: Option<Duration>,
    /// How far to stay behind BigQuery's clock.
    pub lag: Duration,
    pub keeps_nesting: bool,
    /// Whether to compare the table with its past, where its history cannot be read.
    pub compares: bool,
    pub observer: Observer,
}

struct Reader<'a> {
    feed: &'a Feed,
    output: Output,
    time_travel: SignedDuration,
    /// The table, as last seen.
    definition: Definition,
    /// Since when the feed has known that the table has a key and a change history.
    has_history_since: Option<Timestamp>,
}

const TICK: SignedDuration = SignedDuration::from_micros(1);
const LONGEST_WINDOW: SignedDuration = SignedDuration::from_hours(24);
const RESYNC: &str = "help: resync: empty any replica, and run this again with `--resync`";

impl Feed {
    /// Writes to standard output. `cancel` is how a feed that follows ends, and so no error for it.
    pub async fn run(&self, cancel: &CancellationToken) -> anyhow::Result<()> {
        let read = async {
            let definition = existing(&self.client, &self.table).await?;
            let is_table = definition.table.kind == RelationKind::Table;
            ensure!(is_table, "{} is not a base table, and has no history", label(&self.table));
            let mut reader = Reader {
                feed: self,
                output: Output::new(self.keeper.keeps())?,
                time_travel: self.client.time_travel(&self.table).await?,
                definition,
                has_history_since: None,
            };
            reader.read().await
        };
        match cancel.run_until_cancelled(read).await {
            None if self.follow.is_some() => Ok(()),
            // A reader that has gone, such as `head`, matters only to a position.
            Some(Err(error)) if !self.keeper.keeps() && output::has_no_reader(&error) => Ok(()),
            ended => ended.context("the feed was interrupted")?,
        }
    }
}

impl Reader<'_> {
    async fn read(&mut self) -> anyhow::Result<()> {
        let feed = self.feed;
        let kept = if feed.resyncs { None } else { feed.keeper.load(&feed.table).await? };
        let mut now = self.look(true).await?;
        let mut position = match kept {
            Some(position) => position,
            None => {
                let created = self.definition.table.created.unwrap_or(Timestamp::MIN);
                let at = now.saturating_sub(feed.lag)?;
                Position {
                    stage: Stage::Snapshot,
                    next: if at > created { at } else { now } + TICK,
                }
            }
        };
        if position.stage == Stage::Snapshot {
            self.check(position, now)?;
            // Rows that an unfinished snapshot gave may be deleted later. Only a second attempt at
            // the same instant, with the changes after it, takes them back.
            feed.keeper.save(&feed.table, position).await?;
            self.snapshot(position.next - TICK).await?;
            position = self.advance(position, position.next).await?;
            if kept.is_none() && feed.follow.is_none() {
                return Ok(());
            }
        }
        loop {
            self.check(position, now)?;
            let end = now.saturating_sub(feed.lag)?;
            while position.next < end {
                let end = end.min(position.next + LONGEST_WINDOW);
                self.window(position, end).await?;
                position = self.advance(position, end).await?;
            }
            let Some(pause) = feed.follow else { return Ok(()) };
            self.output.rest(pause).await?;
            now = self.look(false).await?;
        }
    }

    /// Gives BigQuery's time. Whatever happened to the table before that time has been seen.
    async fn look(&mut self, is_first: bool) -> anyhow::Result<Timestamp> {
        let Feed { client, table, observer, .. } = self.feed;
        let mut now = self.source().now().await?;
        let definition = existing(client, table).await?;
        let last = std::mem::replace(&mut self.definition, definition);
        let has_key = !self.definition.primary_key.is_empty();
        let (name, had_history) = (label(table), self.has_history_since.is_some());
        // Asking costs a query. If the history has been turned off unseen, reading it fails.
        if had_history && has_key && last.table.modified == self.definition.table.modified {
            return Ok(now);
        }
        if has_key && history::is_on(client, table, &self.definition).await? {
            if !had_history {
                now = self.source().now().await?;
                self.has_history_since = Some(now);
                self.definition = existing(client, table).await?;
            }
        } else if is_first || had_history {
            self.has_history_since = None;
            let why = match has_key {
                true => {
                    format!("change history is off; `dbt-fanout changes enable {name}` turns it on")
                }
                false => "it has no primary key".to_owned(),
            };
            let warning =
                format!("{name} is append-only, so updates and deletes are missed: {why}");
            observer(Event::Warning(&warning));
        }
        Ok(now)
    }

    /// Whether the table's history still leads on from `position`.
    fn check(&self, Position { next, .. }: Position, now: Timestamp) -> anyhow::Result<()> {
        let name = label(&self.feed.table);
        if next <= now - self.time_travel {
            let days = self.time_travel.as_hours() / 24;
            bail!(
                "the position {next} is older than the history of {name}, which is {days} days long\n{RESYNC}"
            );
        } else if let Some(created) =
            self.definition.table.created.filter(|&created| created >= next)
        {
            bail!(
                "{name} was created or replaced at {created}, after the position {next}\n{RESYNC}"
            );
        } else if next > now + SignedDuration::from_mins(1) {
            bail!("the position {next} is in the future\n{RESYNC}");
        }
        Ok(())
    }

    async fn snapshot(&mut self, at: Timestamp) -> anyhow::Result<()> {
        let Feed { client, table, .. } = self.feed;
        let filter = history::any_partition(&self.definition).unwrap_or_default();
        let snapshot = client.storage()?.snapshot(table, at, &filter).await;
        let mut snapshot = snapshot.map_err(needs(READ_SESSION_USER))?;
        let names = snapshot.columns.clone();
        let lines = Lines::new(self.feed, &self.definition, &names);
        while let Some(rows) = snapshot.next().await.map_err(needs(READ_SESSION_USER))? {
            let changes = rows.iter().map(|row| (Change::Insert, at, &row[..]));
            lines.write(changes, &mut self.output).await?;
        }
        Ok(())
    }

    async fn window(&mut self, position: Position, end: Timestamp) -> anyhow::Result<()> {
        let mode = match (self.has_history_since, position.stage) {
            (None, _) => Mode::Appends,
            (Some(_), Stage::Changes) => Mode::Changes,
            (Some(_), _) => Mode::Both,
        };
        let source = Source { feed: self.feed, definition: &self.definition };
        source.read(mode, position.next..end, &mut self.output).await
    }

    async fn advance(&mut self, from: Position, next: Timestamp) -> anyhow::Result<Position> {
        let Feed { keeper, table, observer, .. } = self.feed;
        let has_history = self
            .has_history_since
            .is_some_and(|since| since <= next || from.stage == Stage::Changes);
        let position =
            Position { stage: if has_history { Stage::Changes } else { Stage::Appends }, next };
        self.output.deliver().await?;
        keeper.save(table, position).await?;
        if has_history && from.stage == Stage::Appends {
            observer(Event::Note(&format!(
                "{} has a change history, so updates and deletes are captured; any from before it need `--resync`",
                label(table)
            )));
        }
        Ok(position)
    }

    fn source(&self) -> Source<'_> {
        Source { feed: self.feed, definition: &self.definition }
    }
}
