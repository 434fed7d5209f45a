//! The net changes of a window whose history cannot be read, from the table as it was at both ends.
//!
//! BigQuery lets no query read one table at two times, so the two are compared here, by digests.

use std::ops::Range;

use itertools::Itertools;
use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use super::TICK;
use super::history::{Mode, PAGE_ROWS, Source, any_partition, literal};
use super::line::{Change, Lines};
use super::output::Output;
use crate::base::Value;
use crate::warehouse::JobRef;

pub(super) async fn read(
    source: Source<'_>,
    mode: Mode,
    window: Range<Timestamp>,
    output: &mut Output,
) -> anyhow::Result<()> {
    let filter = any_partition(source.definition).unwrap_or_else(|| "TRUE".to_owned());
    let as_of = |at| {
        let table = &source.feed.table;
        source.query(format!(
            "SELECT * FROM {table} FOR SYSTEM_TIME AS OF {} WHERE {filter}",
            literal(at)
        ))
    };
    let at = window.end - TICK;
    let (old, new) = (as_of(window.start - TICK).await?, as_of(at).await?);

    // How many more of each row there are than there were.
    let mut surplus = FxHashMap::<_, i64>::default();
    let (mut old_keys, mut new_keys) = (FxHashSet::default(), FxHashSet::default());
    scan(source, &new, at, output, |lines, row| {
        *surplus.entry(lines.digest(row)).or_default() += 1;
        new_keys.insert(lines.key_digest(row));
        None
    })
    .await?;
    scan(source, &old, at, output, |lines, row| {
        surplus.entry(lines.digest(row)).and_modify(|count| *count -= 1);
        let key = lines.key_digest(row);
        old_keys.insert(key);
        (mode != Mode::Appends && !new_keys.contains(&key)).then_some(Change::Delete)
    })
    .await?;
    let has_key = !source.definition.primary_key.is_empty();
    scan(source, &new, at, output, |lines, row| {
        *surplus.get_mut(&lines.digest(row)).filter(|count| **count > 0)? -= 1;
        match has_key && old_keys.contains(&lines.key_digest(row)) {
            true => (mode != Mode::Appends).then_some(Change::Update),
            false => Some(Change::Insert),
        }
    })
    .await
}

/// Writes each row of a result for which `judge` names a change.
async fn scan(
    source: Source<'_>,
    job: &JobRef,
    at: Timestamp,
    output: &mut Output,
    mut judge: impl FnMut(&Lines<'_>, &[Value]) -> Option<Change>,
) -> anyhow::Result<()> {
    let mut pages = source.feed.client.pages(job);
    while let Some(page) = pages.next(PAGE_ROWS).await? {
        let names = page.columns.iter().map(|column| column.name.clone()).collect_vec();
        let lines = Lines::new(source.feed, source.definition, &names);
        let changes = page.rows.iter().filter_map(|row| Some((judge(&lines, row)?, at, &row[..])));
        lines.write(changes, output).await?;
    }
    Ok(())
}
