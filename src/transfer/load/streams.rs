//! The open destinations of a load: a bounded cache of them, and a bounded number of requests in flight.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, ensure};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use tokio::sync::Semaphore;

use super::destination::Destination;
use super::ledger::Ledger;
use super::options::{Options, WriteMode};
use super::writer::Staged;
use crate::base::TableName;
use crate::transfer::{DATA_EDITOR, label, needs};
use crate::warehouse::storage::Storage;
use crate::warehouse::{Cause, Client};

pub(super) struct Streams<'a> {
    /// An index is good until the next call of `open` or `sweep`.
    pub destinations: IndexMap<TableName, Destination, FxBuildHasher>,
    client: &'a Client,
    options: &'a Options,
    storage: Storage,
    ledger: Arc<Ledger>,
    in_flight: Arc<Semaphore>,
    /// The pending streams that the end of the batch will commit.
    staged: BTreeMap<TableName, Vec<Staged>>,
}

impl<'a> Streams<'a> {
    pub fn new(
        client: &'a Client,
        options: &'a Options,
        ledger: Arc<Ledger>,
    ) -> anyhow::Result<Self> {
        Ok(Streams {
            destinations: IndexMap::default(),
            client,
            options,
            storage: client.storage()?,
            ledger,
            in_flight: Arc::new(Semaphore::new(options.streams.max_in_flight as usize)),
            staged: BTreeMap::new(),
        })
    }

    pub async fn open(&mut self, name: &TableName) -> anyhow::Result<usize> {
        if let Some((index, _, destination)) = self.destinations.get_full_mut(name) {
            destination.last_used = Instant::now();
            return Ok(index);
        }
        let definition = self.options.tables.resolve(self.client, name).await?;
        let destination = Destination::new(name.clone(), definition, self.options.write_mode)?;
        let open = self.destinations.len();
        if self.options.streams.max_cached.is_some_and(|most| open >= most)
            && let Some(oldest) = (0..open).min_by_key(|&it| self.destinations[it].last_used)
        {
            self.evict(oldest).await?;
        }
        Ok(self.destinations.insert_full(name.clone(), destination).0)
    }

    /// Reads the table's schema again.
    pub async fn refresh(&mut self, index: usize) -> anyhow::Result<()> {
        let name = &self.destinations[index].name;
        let definition = self.options.tables.resolve(self.client, name).await?;
        if !self.destinations[index].is_laid_out_as(&definition) {
            self.send(index).await?;
            self.destinations[index].adopt(definition);
        }
        Ok(())
    }

    pub async fn send(&mut self, index: usize) -> anyhow::Result<()> {
        if self.destinations[index].unsent_bytes() > 0 {
            let permit = self.in_flight.clone().acquire_owned().await?;
            self.check()?;
            self.destinations[index].send(&self.storage, &self.ledger, permit);
        }
        Ok(())
    }

    pub async fn send_all(&mut self) -> anyhow::Result<()> {
        for index in 0..self.destinations.len() {
            self.send(index).await?;
        }
        Ok(())
    }

    pub async fn end_batch(&mut self) -> anyhow::Result<()> {
        self.send_all().await?;
        if self.options.write_mode != Some(WriteMode::PendingStream) {
            return Ok(());
        }
        self.close_all().await?;
        while let Some((table, staged)) = self.staged.pop_first() {
            let names = staged.iter().map(|staged| staged.stream.clone()).collect();
            let result = self.storage.commit(&table, names).await;
            for stretch in staged.into_iter().flat_map(|staged| staged.stretches) {
                match result.as_ref().map_err(|failure| failure.cause) {
                    Ok(()) => self.ledger.commit(&table, stretch),
                    Err(Cause::Unreachable | Cause::Transient) => {
                        self.ledger.doubt(&table, stretch)
                    }
                    Err(_) => {}
                }
            }
            let result = result.map_err(needs(DATA_EDITOR));
            result.with_context(|| format!("could not commit to {}", label(&table)))?;
        }
        Ok(())
    }

    /// Waits until every request that was sent is written.
    pub async fn settle(&self) -> anyhow::Result<()> {
        drop(self.in_flight.acquire_many(self.options.streams.max_in_flight).await?);
        self.check()
    }

    /// Closes the streams that have been idle for too long.
    pub async fn sweep(&mut self) -> anyhow::Result<()> {
        for index in (0..self.destinations.len()).rev() {
            if self.destinations[index].last_used.elapsed() >= self.options.streams.idle_timeout {
                self.evict(index).await?;
            }
        }
        Ok(())
    }

    /// Sends nothing new.
    pub async fn close_all(&mut self) -> anyhow::Result<()> {
        for index in 0..self.destinations.len() {
            self.close(index).await?;
        }
        self.check()
    }

    async fn evict(&mut self, index: usize) -> anyhow::Result<()> {
        self.send(index).await?;
        self.close(index).await?;
        self.destinations.swap_remove_index(index);
        self.check()
    }

    async fn close(&mut self, index: usize) -> anyhow::Result<()> {
        let destination = &mut self.destinations[index];
        if let Some(staged) = destination.close().await? {
            self.staged.entry(destination.name.clone()).or_default().push(staged);
        }
        Ok(())
    }

    /// The ledger keeps the first failure, so this message is never shown.
    fn check(&self) -> anyhow::Result<()> {
        ensure!(!self.ledger.failed.is_cancelled(), "a writer has failed");
        Ok(())
    }
}
