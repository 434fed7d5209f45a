//! Moves tables' watermarks forward, one committed window at a time.

mod history;
mod survey;

use std::time::Duration;

use futures_util::StreamExt;
use itertools::Itertools;
use jiff::SignedDuration;
use tokio::sync::OnceCell;

use self::history::Flags;
pub(super) use self::history::{clock, definition, query};
pub use self::history::{partition_id, partitions_of};
use self::survey::Survey;
use super::permission::Role;
use super::store::TableLock;
use super::{Error, Pooled, Result, Status, Store, Time, Window, full_name, names};
use crate::base::TableName;
use crate::config::PoolSize;
use crate::warehouse::{Cause, Client};

pub(super) struct Pooler {
    pub store: Store,
    pub client: Client,
    /// The size of an automatic worker pool.
    pub threads: usize,
    pub lag: Duration,
    /// The service account that missing permissions are recorded for.
    pub account: OnceCell<Option<String>>,
}

#[derive(Debug, Clone, Default)]
pub struct PoolRequest {
    pub tables: Vec<TableName>,
    pub workers: PoolSize,
    /// By default now, on BigQuery's clock.
    pub end: Option<Time>,
    pub invocation_id: Option<String>,
}

/// What the tables of one request share.
struct Round<'a> {
    pooler: &'a Pooler,
    /// BigQuery's clock, when the round began.
    now: Time,
    end: Time,
    is_end_given: bool,
    flags: Flags,
}

const NO_INVOCATION: &str = "00000000-0000-0000-0000-000000000000";
/// A caller's "now" may be this far ahead of BigQuery's. It is waited for.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(5);

impl Pooler {
    pub async fn pool(&self, request: &PoolRequest) -> Result<Vec<Pooled>> {
        let tables: Vec<&TableName> = request.tables.iter().unique().collect();
        tables.iter().copied().try_for_each(names::validate)?;
        let invocation_id = request.invocation_id.as_deref().unwrap_or(NO_INVOCATION);
        names::validate_invocation(invocation_id)?;
        let Some(&first) = tables.first() else { return Ok(Vec::new()) };
        self.store.ensure_once().await?;
        let round = match self.round(request.end).await {
            Err(error @ Error::Warehouse(_)) => {
                self.record_refusal(first, Role::JobUser, &error).await;
                let failed = |table| Pooled::unlogged(table, Status::Error, request.end, &error);
                return Ok(tables.into_iter().map(failed).collect());
            }
            round => round?,
        };
        let workers = request.workers.workers(self.threads, tables.len());
        let work = tables.iter().enumerate().map(|(index, table)| {
            let pooled = round.pool(table, invocation_id);
            async move { (index, pooled.await) }
        });
        let work = futures_util::stream::iter(work.collect_vec()).buffer_unordered(workers);
        let mut results: Vec<_> = work.collect().await;
        results.sort_by_key(|&(index, _)| index);
        let results = results.into_iter().map(|(_, pooled)| pooled).collect_vec();
        // The windows are committed, and a later round closes what this one cannot.
        _ = self.resolve_issues(&tables, &results).await;
        Ok(results)
    }

    /// The windows that pooling `table` would log. It writes nothing, here or in BigQuery.
    pub async fn peek(&self, table: &TableName) -> Result<Vec<Pooled>> {
        let (round, position) = (self.round(None).await?, self.store.position(table).await?);
        let mut survey = Survey::start(&round, table, position, None).await?;
        let mut windows = Vec::new();
        while let Some(pooled) = survey.next().await {
            windows.push(pooled.covered()?);
        }
        Ok(windows)
    }

    async fn round(&self, given: Option<Time>) -> Result<Round<'_>> {
        let now = clock(&self.client).await?;
        let latest = Time(now.0.saturating_sub(self.lag));
        let end = given.unwrap_or(latest);
        let ahead = end.0.duration_since(latest.0);
        if ahead > CLOCK_SKEW {
            return Err(Error::Invalid(match end > now {
                true => format!("the end {end} is in the future: BigQuery's clock says {now} UTC"),
                false => format!("the end {end} is less than `lag_seconds` ago"),
            }));
        } else if ahead.is_positive() {
            tokio::time::sleep(ahead.unsigned_abs()).await;
        }
        Ok(Round { pooler: self, now, end, is_end_given: given.is_some(), flags: Flags::default() })
    }
}

impl Round<'_> {
    async fn pool(&self, table: &TableName, invocation_id: &str) -> Pooled {
        let pooled = async {
            let mut lock = self.pooler.store.lock(table).await?;
            let pooled = self.advance(&mut lock, table, invocation_id).await;
            lock.release().await;
            match pooled {
                Err(error) if error.cause() == Some(Cause::NotFound) => {
                    self.pooler.store.unregister(table).await?;
                    Ok(Pooled::unlogged(table, Status::NotFound, Some(self.end), &error))
                }
                pooled => pooled,
            }
        };
        let failed = |error| Pooled::unlogged(table, Status::Error, Some(self.end), &error);
        pooled.await.unwrap_or_else(failed)
    }

    async fn advance(
        &self,
        lock: &mut TableLock<'_>,
        table: &TableName,
        invocation_id: &str,
    ) -> Result<Pooled> {
        let position = lock.position.clone();
        let watermark = position.as_ref().map(|it| it.watermark);
        let skipped =
            || Pooled::new(table, Status::Skipped, watermark, watermark, Window::default());
        if watermark >= Some(self.end) {
            return Ok(skipped());
        }
        let mut survey = match Survey::start(self, table, position, Some(lock)).await {
            Err(error) if error.cause().is_some_and(|cause| cause != Cause::NotFound) => {
                self.pooler.record_refusal(table, Role::DataViewer, &error).await;
                let failed = Pooled::unlogged(table, Status::Error, Some(self.end), &error);
                let failed = Pooled { delta_start: watermark.or(Some(self.end)), ..failed };
                return lock.commit(&failed, None, invocation_id).await.map(|()| failed);
            }
            survey => survey?,
        };
        let mut whole: Option<Pooled> = None;
        while let Some(pooled) = survey.next().await {
            lock.commit(&pooled, survey.trust, invocation_id).await?;
            whole = whole.into_iter().chain([pooled]).reduce(Pooled::then);
        }
        Ok(whole.unwrap_or_else(skipped))
    }
}

impl Pooled {
    fn new(
        table: &TableName,
        status: Status,
        start: Option<Time>,
        end: Option<Time>,
        window: Window,
    ) -> Pooled {
        Pooled {
            full_table_name: full_name(table),
            status,
            delta_start: start,
            delta_end: end,
            window,
        }
    }

    fn unlogged(table: &TableName, status: Status, end: Option<Time>, error: &Error) -> Pooled {
        let window = Window { error: Some(error.to_string()), ..Window::default() };
        Pooled::new(table, status, None, end, window)
    }
}
