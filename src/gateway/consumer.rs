//! What a model has yet to take from an upstream table, and the checkpoint that says it has.
//!
//! A model has its own checkpoint, which the adapter's jobs read and write too. It also has one for
//! each upstream, so that catching up with one upstream skips no change of another.

use super::lookup::union;
use super::{Error, Gateway, NewCheckpoint, PoolRequest, Pooled, Result, Time, names};
use crate::base::TableName;

/// The changes of an upstream from a model's checkpoint up to a fixed end.
#[derive(Debug, Clone)]
pub struct Backlog {
    /// `None` if the model has no checkpoint.
    pub start: Option<Time>,
    pub end: Time,
    /// `None` means all partitions.
    pub ids: Option<Vec<String>>,
}

const CONSUMERS: &str = "gateway.changed";

impl Gateway {
    /// Pools `upstream` up to now, unless `writes` is false, which reads the same without logging it.
    pub async fn backlog(
        &self,
        model: &TableName,
        upstream: &TableName,
        invocation_id: &str,
        writes: bool,
    ) -> Result<Backlog> {
        names::validate(upstream)?;
        let (pooler, start) = (self.pooler()?, self.consumed(model, upstream).await?);
        let (end, unlogged) = match writes {
            true => {
                let invocation_id = Some(invocation_id.to_owned());
                let request = PoolRequest {
                    tables: vec![upstream.clone()],
                    invocation_id,
                    ..PoolRequest::default()
                };
                let pooled = self.pool(&request).await?.pop().map(Pooled::covered).transpose()?;
                (pooled.and_then(|it| it.delta_end), Vec::new())
            }
            false => {
                let unlogged = pooler.peek(upstream).await?;
                let end = unlogged.last().and_then(|it| it.delta_end);
                (end.max(pooler.store.watermark(upstream).await?), unlogged)
            }
        };
        let end =
            end.ok_or_else(|| Error::FellShort(format!("pooling {upstream} gave no window")))?;
        // The adapter's pooler lets a watermark lie in the future.
        let end = end.min(super::pooler::clock(&pooler.client).await?);
        let ids = match start {
            Some(start) if start <= end => {
                let mut windows = pooler.store.covering(upstream, start, end).await?;
                windows.extend(unlogged.into_iter().filter_map(Pooled::into_window));
                union(windows, start, end)
            }
            _ => None,
        };
        Ok(Backlog { start, end, ids })
    }

    /// Records, all or nothing, that `model` has taken each upstream's changes from a start to an end.
    pub async fn catch_up(
        &self,
        model: &TableName,
        taken: &[(TableName, Option<Time>, Time)],
        invocation_id: &str,
    ) -> Result<()> {
        let of_upstreams =
            taken.iter().map(|(upstream, start, end)| (consumer(model, upstream), *start, *end));
        let start = taken.iter().map(|it| it.1).min().flatten();
        let own = taken.iter().map(|it| it.2).min().map(|end| (model.clone(), start, end));
        let checkpoints: Vec<_> = of_upstreams
            .chain(own)
            .map(|(name, start, end)| NewCheckpoint::new(name, invocation_id, start, end))
            .collect();
        self.store()?.set_checkpoints(&checkpoints).await
    }

    /// Declares `model` up to date as of `end`, or of now, with each upstream that it has taken from.
    pub async fn declare_current(
        &self,
        model: &TableName,
        end: Option<Time>,
        invocation_id: &str,
    ) -> Result<()> {
        let (store, now) = (self.store()?, self.latest().await?);
        let end = end.unwrap_or(now);
        if end > now {
            return Err(Error::Invalid(format!(
                "a checkpoint at {end} would skip changes: it is now {now} UTC"
            )));
        }
        let names = store.checkpoints_in(CONSUMERS, &consumer(model, model).dataset).await?;
        let checkpoints = names
            .into_iter()
            .chain([model.clone()])
            .map(|name| NewCheckpoint::new(name, invocation_id, None, end));
        store.set_checkpoints(&checkpoints.collect::<Vec<_>>()).await
    }

    async fn consumed(&self, model: &TableName, upstream: &TableName) -> Result<Option<Time>> {
        let (store, name) = (self.store()?, consumer(model, upstream));
        let own = store.checkpoint(model).await?.and_then(|it| it.delta_end_time);
        Ok(match store.checkpoint(&name).await? {
            // The earlier one, so that setting the model's own back takes that time again.
            Some(of_upstream) => of_upstream.delta_end_time.min(own),
            // The model's own is then that of another upstream.
            None if !store.checkpoints_in(CONSUMERS, &name.dataset).await?.is_empty() => None,
            None => own,
        })
    }
}

fn consumer(model: &TableName, upstream: &TableName) -> TableName {
    let [dataset, table] = [model, upstream].map(|it| names::dotted(it).into());
    TableName { project: CONSUMERS.into(), dataset, table }
}
