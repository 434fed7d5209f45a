//! Checkpoints and the change pooler, in a PostgreSQL database that the Python adapter may share.
//!
//! The pooler reads which partitions of a table have changed, and logs that window by window. A
//! table's windows leave no gap, and when in doubt the answer is "all partitions", never "none".
//! docs/gateway.md gives the tables and the routes, which either implementation may read or call.

mod cloud_sql;
mod consumer;
mod database;
mod google;
mod lookup;
mod mirror;
mod names;
mod permission;
mod pooler;
mod records;
mod remote;
mod service;
mod store;
mod time;

use std::sync::Arc;
use std::time::Duration;

pub use consumer::Backlog;
pub use lookup::{Coverage, Lookup};
pub use mirror::mirror;
pub use names::{Relation, full_name, parse_table};
pub use pooler::{PoolRequest, partition_id, partitions_of};
pub use records::{Checkpoint, NewCheckpoint, Pooled, Status, Window};
pub use service::{Access, Callers, GOOGLE_KEYS, Service, Settings, account_from_environment};
pub use store::{DEFAULT_GROUP, Store};
pub use time::Time;

use crate::base::{Diagnostic, TableName};
use crate::config::{GatewayConfig, MAX_POOL_SIZE, PoolSize};
use crate::warehouse::{Cause, Client, Failure};
use pooler::Pooler;
use remote::Remote;

/// Cheap to clone. It connects when it is first asked something.
#[derive(Clone)]
pub struct Gateway {
    client: Client,
    lag: Duration,
    pooler: Option<Arc<Pooler>>,
    remote: Option<Arc<Remote>>,
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The request itself is wrong.
    #[error("{0}")]
    Invalid(String),
    /// Pooling did not reach the end of the window that was asked about.
    #[error("{0}")]
    FellShort(String),
    #[error(transparent)]
    Warehouse(#[from] Failure),
    /// The database, the service or Cloud SQL's API failed.
    #[error("{0}")]
    Unavailable(String),
}

pub type Result<T> = std::result::Result<T, Error>;

/// Reads a `worker_pool_size`.
pub fn pool_size(size: i64) -> Result<PoolSize> {
    match usize::try_from(size) {
        Ok(0) => Ok(PoolSize::Threads),
        Ok(size @ ..=MAX_POOL_SIZE) => Ok(PoolSize::Fixed(size)),
        _ if size == -1 => Ok(PoolSize::OnePerSet),
        _ => Err(Error::Invalid(format!(
            "a pool has 1 to {MAX_POOL_SIZE} workers, 0 for the default, or -1 for one a table"
        ))),
    }
}

impl From<Diagnostic> for Error {
    fn from(Diagnostic { message, help, .. }: Diagnostic) -> Error {
        Error::Invalid(help.map_or(message.clone(), |help| format!("{message}\nhelp: {help}")))
    }
}

impl Error {
    fn cause(&self) -> Option<Cause> {
        if let Error::Warehouse(failure) = self { Some(failure.cause) } else { None }
    }
}

impl Gateway {
    /// `threads` is the size of an automatic worker pool.
    pub fn new(config: GatewayConfig, client: Client, threads: usize) -> Result<Gateway> {
        let lag = config.lag;
        let remote = config.pooler_url.as_deref().map(|url| Remote::new(url, client.clone()));
        let store = config.database.map(|database| Store::new(database, &client)).transpose()?;
        let pooler = store.map(|store| Pooler {
            store,
            client: client.clone(),
            threads,
            lag,
            account: Default::default(),
        });
        Ok(Gateway {
            client,
            lag,
            pooler: pooler.map(Arc::new),
            remote: remote.transpose()?.map(Arc::new),
        })
    }

    pub fn store(&self) -> Result<&Store> {
        Ok(&self.pooler()?.store)
    }

    pub fn pools_in_process(&self) -> bool {
        self.remote.is_none()
    }

    /// The latest time that can be pooled, on BigQuery's clock.
    pub async fn latest(&self) -> Result<Time> {
        Ok(Time(pooler::clock(&self.client).await?.0.saturating_sub(self.lag)))
    }

    /// One result for each distinct table, in order. A table that fails has the status `error`.
    pub async fn pool(&self, request: &PoolRequest) -> Result<Vec<Pooled>> {
        match &self.remote {
            // The service would take no tables to mean all of them.
            _ if request.tables.is_empty() => Ok(Vec::new()),
            Some(remote) => remote.pool(request, None).await,
            None => self.pooler()?.pool(request).await,
        }
    }

    /// Pools the enabled tables of a schedule group, and the request's.
    pub async fn pool_group(&self, group: &str, mut request: PoolRequest) -> Result<Vec<Pooled>> {
        let Some(remote) = &self.remote else {
            request.tables.splice(..0, self.store()?.group(group).await?);
            return self.pool(&request).await;
        };
        let mut results = remote.pool(&request, Some(group)).await?;
        request
            .tables
            .retain(|table| results.iter().all(|it| it.full_table_name != full_name(table)));
        results.extend(self.pool(&request).await?);
        Ok(results)
    }

    /// The partitions of `table` that changed from `start` up to `end`. With `ensure_fresh` it is
    /// pooled first, if its watermark is before `end`.
    pub async fn partitions(
        &self,
        table: &TableName,
        start: Time,
        end: Time,
        ensure_fresh: bool,
    ) -> Result<Lookup> {
        names::validate(table)?;
        start.precedes(end)?;
        match &self.remote {
            Some(remote) => remote.partitions(table, start, end, ensure_fresh).await,
            None => self.pooler()?.look_up(table, start, end, ensure_fresh).await,
        }
    }

    /// Adds `table` to a schedule group, or puts it back.
    pub async fn register(&self, table: &TableName, group: &str) -> Result<()> {
        names::validate(table)?;
        names::validate_group(group)?;
        match (&self.remote, &self.pooler) {
            (Some(remote), None) => remote.register(table, group).await,
            _ => self.store()?.register(table, group).await,
        }
    }

    /// Takes `table` off the schedule, and keeps its log. False if it was never registered.
    pub async fn unregister(&self, table: &TableName) -> Result<bool> {
        match (&self.remote, &self.pooler) {
            (Some(remote), None) => remote.unregister(table).await,
            _ => self.store()?.unregister(table).await,
        }
    }

    fn pooler(&self) -> Result<&Arc<Pooler>> {
        self.pooler.as_ref().ok_or_else(|| {
            Error::Invalid("this needs the gateway's database\nhelp: add `url` or `cloudsql` to the target's `gateway`".into())
        })
    }
}
