//! Answers which partitions changed in a span of time. Time that no window covers means all of them.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::pooler::Pooler;
use super::{Error, PoolRequest, Pooled, Result, Status, Time, full_name};
use crate::base::TableName;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Lookup {
    /// Sorted. `None` means all partitions, and an empty list none.
    pub partition_ids: Option<Vec<String>>,
    pub watermark: Option<Time>,
    pub pooled: bool,
    pub coverage: Coverage,
    pub status_summary: Option<Status>,
    pub full_table_name: String,
    pub start_ts: Time,
    pub end_ts: Time,
}

/// Whether the watermark has reached the span's end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Coverage {
    Complete,
    Incomplete,
}

/// A window that moved the watermark.
#[derive(Debug, Clone)]
pub(super) struct Covered {
    pub start: Time,
    pub end: Time,
    pub granularity: Option<String>,
    pub ids: Option<Vec<String>>,
}

impl Pooler {
    pub async fn look_up(
        &self,
        table: &TableName,
        start: Time,
        end: Time,
        ensure_fresh: bool,
    ) -> Result<Lookup> {
        let (mut watermark, mut status_summary) = (self.store.watermark(table).await?, None);
        if ensure_fresh && watermark < Some(end) {
            let request = PoolRequest {
                tables: vec![table.clone()],
                end: Some(end),
                ..PoolRequest::default()
            };
            for pooled in self.pool(&request).await? {
                let pooled = pooled.covered()?;
                (watermark, status_summary) = (pooled.delta_end, Some(pooled.status));
            }
        }
        let is_complete = watermark >= Some(end);
        let windows = self.store.covering(table, start, end).await?;
        Ok(Lookup {
            partition_ids: union(windows, start, end).filter(|_| is_complete),
            watermark,
            pooled: status_summary.is_some(),
            coverage: if is_complete { Coverage::Complete } else { Coverage::Incomplete },
            status_summary,
            full_table_name: full_name(table),
            start_ts: start,
            end_ts: end,
        })
    }
}

impl Pooled {
    /// An error unless it reached its end.
    pub(super) fn covered(self) -> Result<Pooled> {
        match &self.window.error {
            _ if self.status.is_covered() => Ok(self),
            error => Err(Error::FellShort(format!(
                "could not pool {}: {}",
                self.full_table_name,
                error.as_deref().unwrap_or(self.status.as_str())
            ))),
        }
    }

    pub(super) fn into_window(self) -> Option<Covered> {
        let (granularity, ids) =
            (self.window.layout.partition_granularity, self.window.partition_ids);
        Some(Covered { start: self.delta_start?, end: self.delta_end?, granularity, ids })
    }
}

/// The ids of the windows that overlap the time from `start` up to `end`; `None` for all partitions.
pub(super) fn union(mut windows: Vec<Covered>, start: Time, end: Time) -> Option<Vec<String>> {
    windows.retain(|window| window.start < end && window.end > start);
    windows.sort_by_key(|window| window.start);
    // Ids of two granularities could not be told apart.
    if !windows.iter().map(|window| &window.granularity).all_equal() {
        return None;
    }
    let (mut ids, mut reached) = (BTreeSet::new(), start);
    for window in windows {
        ids.extend(window.ids.filter(|_| window.start <= reached)?);
        reached = reached.max(window.end);
    }
    (reached >= end).then(|| Vec::from_iter(ids))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_given_only_if_every_instant_is_covered_and_then_misses_nothing() {
        let at = |hour: i64| Time::DAWN.plus(jiff::SignedDuration::from_hours(hour));
        let (mut rng, mut lists) = (fastrand::Rng::with_seed(7), 0);
        for _ in 0..2000 {
            let spans = (0..rng.usize(..6))
                .map(|_| (rng.i64(0..8), rng.i64(0..5), rng.u8(..8) > 0))
                .collect_vec();
            let window = |&(from, length, is_known): &(i64, i64, bool)| Covered {
                start: at(from),
                end: at(from + length),
                granularity: None,
                ids: is_known.then(|| vec![from.to_string()]),
            };
            let start = rng.i64(0..8);
            let end = start + rng.i64(1..4);
            let overlapping = || spans.iter().filter(|it| it.0 < end && it.0 + it.1 > start);
            let is_whole =
                (start..end).all(|hour| spans.iter().any(|it| (it.0..it.0 + it.1).contains(&hour)));
            let expected = (is_whole && overlapping().all(|it| it.2))
                .then(|| overlapping().map(|it| it.0.to_string()).sorted().dedup().collect_vec());
            lists += usize::from(expected.is_some());
            assert_eq!(
                union(spans.iter().map(window).collect(), at(start), at(end)),
                expected,
                "{spans:?}"
            );
        }
        assert!(lists > 200);
    }
}
