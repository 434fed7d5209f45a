//! `--changed`: the partitions that changed in an upstream table become a model's sets.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use itertools::Itertools;
use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};

use super::{Model, Result};
use crate::base::{Code, Column, Diagnostic, Granularity, Moment, ScalarType, Span, TableName};
use crate::config::{self, MAX_SETS, SetSource};
use crate::project::{NodeId, NodeKind, Project};
use crate::sql;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Changed {
    /// As `table_named` reads them. Without any, they are the tracked tables that the model reads.
    pub upstreams: Vec<String>,
    /// How many of the model's earlier partitions each of its partitions reads.
    pub lookback: u16,
    /// Whether to take all partitions without asking, however many they are.
    pub is_confirmed: bool,
}

/// The parameter that names a model's partition.
pub struct PartitionParameter {
    pub name: Arc<str>,
    /// What a set may stand for. Only a model with no `partition_by` leaves a choice.
    units: RangeInclusive<Granularity>,
}

const BY_HAND: &str = "run this model with `--set` or `--range`";

impl Changed {
    /// Taking all partitions asks first if they are more than this.
    pub const ASKS_ABOVE: usize = 100;

    /// The upstreams that the model `id` reads. If there are none, `--changed` is not about that model.
    pub fn upstreams_of(&self, project: &Arc<Project>, id: NodeId) -> Result<Vec<TableName>> {
        let (read, table) = (inputs(project, id), |id: &NodeId| project.node(*id).table());
        if self.upstreams.is_empty() {
            return Ok(read
                .iter()
                .filter(|&&id| config::is_tracked(project.node(id)))
                .map(table)
                .collect());
        }
        let named = self
            .upstreams
            .iter()
            .map(|name| table_named(project, name))
            .collect::<Result<Vec<_>>>()?;
        let is_read = |(node, name): &(Option<NodeId>, TableName)| {
            node.map_or(*name != table(&id), |it| read.contains(&it))
        };
        Ok(named.into_iter().filter(is_read).map(|(_, name)| name).unique().collect())
    }
}

/// What `id` reads, itself or through views. A table further up would not do: its changes may not have
/// reached the table in between when the checkpoint passes them.
fn inputs(project: &Arc<Project>, id: NodeId) -> BTreeSet<NodeId> {
    let (mut found, mut waiting) = (BTreeSet::new(), project.parents(id));
    while let Some(parent) = waiting.pop() {
        if found.insert(parent)
            && matches!(project.node(parent).config.materialized(), Some("view" | "ephemeral"))
        {
            waiting.extend(project.parents(parent));
        }
    }
    found
}

/// The table of a model, seed or snapshot, of `source.table` or `source:source.table`, or else
/// `project.dataset.table` or `dataset.table`, which need not be in the project.
pub fn table_named(project: &Arc<Project>, text: &str) -> Result<(Option<NodeId>, TableName)> {
    let bare = text.trim().replace('`', "");
    let name = bare.strip_prefix("source:").unwrap_or(&bare);
    let (qualifier, last) =
        name.rsplit_once('.').map_or((None, name), |(first, last)| (Some(first), last));
    let has_table =
        |id: &NodeId| project.kind(*id) == NodeKind::Source || project.kind(*id).is_refable();
    let is_meant = |id: &NodeId| {
        let declaration = project.declaration(*id);
        let owner = declaration.source_name().unwrap_or(&*declaration.package.name);
        has_table(id) && qualifier.is_none_or(|it| it == owner) && project.is_enabled(*id)
    };
    let (sources, others): (Vec<NodeId>, Vec<NodeId>) = project
        .named(last)
        .iter()
        .copied()
        .filter(is_meant)
        .partition(|&id| project.kind(id) == NodeKind::Source);
    let found = if others.is_empty() || name != bare { sources } else { others };
    let refuse = |message: String| Diagnostic::new(Code::RunFailed, Span::NOWHERE, message);
    let help = "name a model, a source as `source.table`, or any table as `project.dataset.table`";
    match (&found[..], qualifier.filter(|_| name == bare)) {
        (&[id], _) => Ok((Some(id), project.node(id).table())),
        ([], Some(qualifier)) => {
            let (owner, dataset) =
                qualifier.rsplit_once('.').unwrap_or((&project.target().project, qualifier));
            Ok((
                None,
                TableName { project: owner.into(), dataset: dataset.into(), table: last.into() },
            ))
        }
        ([], None) => {
            let names = project.ids().filter(has_table).map(|id| &*project.declaration(id).name);
            Err(refuse(format!("the project has no table `{text}`")).suggest(last, names, help))
        }
        _ => Err(refuse(format!("`{text}` names {} tables", found.len())).help(help)),
    }
}

/// The tables of the models and sources that have `enable_changetracking`.
pub fn tracked_tables(project: &Arc<Project>) -> Vec<TableName> {
    let ids = project
        .ids()
        .filter(|&id| project.kind(id) == NodeKind::Source || project.kind(id).is_refable());
    let tracked = ids.filter(|&id| project.is_enabled(id) && config::is_tracked(project.node(id)));
    tracked.map(|id| project.node(id).table()).unique().collect()
}

impl Model<'_> {
    /// Whether its overwrites are single MERGEs though `--batch` is absent, since a transaction would
    /// make `CHANGES` fail on its table. A batch renames parameters, which `sql_header` cannot follow.
    pub(super) fn avoids_transactions(&self) -> bool {
        let has_parameter =
            |header: &crate::analysis::MappedSql| sql::parameters(header.text()).next().is_some();
        self.config.overwrite().is_some()
            && config::is_tracked(self.node())
            && !self.compiled.sql_header.as_ref().is_some_and(has_parameter)
    }

    /// Refuses a model whose sets cannot be partitions.
    pub fn partition_parameter(&self) -> Result<PartitionParameter> {
        let refuse = |why: &str, help: &str| {
            Err(self.refuse("execute_ext", format!("`--changed` {why}")).help(help))
        };
        let declared: Vec<Column> = match self.config.fan_out().map(|it| &it.source) {
            Some(SetSource::Values(sets)) => (sets.iter().flat_map(|set| &set.0))
                .map(|it| Column::new(it.name.clone(), it.value.data_type()))
                .unique_by(|it| it.name.clone())
                .collect(),
            _ => self.analysis.set_columns(self.id).map(|it| it.known.to_vec()).unwrap_or_default(),
        };
        let used =
            sql::parameters(self.compiled.sql.text()).map(|(name, _)| Arc::<str>::from(name));
        let names =
            used.chain(declared.iter().map(|it| it.name.clone())).unique_by(|it| it.to_lowercase());
        let Ok(name) = names.exactly_one() else {
            return refuse("needs sets of one parameter, which names a partition", BY_HAND);
        };
        let data_type = Column::find(&declared, &name).and_then(|it| it.data_type.as_scalar());
        let written = match self.config.fan_out().map(|it| &it.source) {
            Some(SetSource::Values(sets)) => sets
                .iter()
                .flat_map(|set| &set.0)
                .map(|it| Moment::parse(it.value.text()))
                .collect(),
            _ => Some(Vec::new()),
        };
        use ScalarType::{Date, DateTime, String, Timestamp};
        let Some(written) = written
            .filter(|_| matches!(data_type, None | Some(Date | DateTime | String | Timestamp)))
        else {
            return refuse(&format!("gives dates and times, which `@{name}` cannot hold"), BY_HAND);
        };
        let is_date = data_type == Some(Date) || matches!(written.first(), Some(Moment::Date(_)));
        let starts_each = |unit: &Granularity| {
            written.iter().all(|it| unit.floor(it.datetime()) == it.datetime())
        };
        let coarsest = Granularity::ALL.into_iter().rfind(starts_each).unwrap_or(Granularity::Hour);
        let finest = if is_date { Granularity::Day } else { Granularity::Hour };
        let units = match self.config.table.time_partition().map(|it| it.granularity) {
            // An overwrite replaces the partition that holds its value.
            Some(unit) if self.config.overwrite().is_some() => unit..=unit,
            Some(unit) if unit > coarsest => {
                let why = format!(
                    "gives the start of each {}, but the model's own sets are finer",
                    unit.as_str()
                );
                return refuse(&why, BY_HAND);
            }
            Some(unit) => unit.max(finest)..=unit.max(finest),
            None => finest..=coarsest.max(finest),
        };
        match self.config.merge() {
            Some(merge) if merge.key.is_none() => refuse(
                "would append a partition's rows a second time",
                "give the model a `unique_key`, or `incremental_strategy='insert_overwrite'`",
            ),
            _ => Ok(PartitionParameter { name, units }),
        }
    }
}

impl PartitionParameter {
    /// What one set stands for, given the granularity of an upstream.
    pub fn granularity(&self, upstream: Option<Granularity>) -> Granularity {
        upstream.unwrap_or(Granularity::Day).clamp(*self.units.start(), *self.units.end())
    }
}

/// The partitions of granularity `to` that share time with those that start at `starts`. It stops once
/// they are more than a run can take.
pub fn overlapping(starts: &[DateTime], from: Granularity, to: Granularity) -> BTreeSet<DateTime> {
    let mut partitions = BTreeSet::new();
    for &start in starts {
        let end = from.step(from.floor(start), 1);
        let within = std::iter::successors(Some(to.floor(start)), |&it| to.step(it, 1));
        partitions.extend(within.take_while(|&it| end.is_none_or(|end| it < end)));
        if partitions.len() > MAX_SETS {
            break;
        }
    }
    partitions
}

/// The partitions up to `last` that read one of `changed`, if each reads the `lookback` before it.
pub fn reading(
    changed: &BTreeSet<DateTime>,
    granularity: Granularity,
    lookback: u16,
    last: DateTime,
) -> BTreeSet<DateTime> {
    let mut partitions = changed.clone();
    for &start in changed {
        let later =
            std::iter::successors(granularity.step(start, 1), |&it| granularity.step(it, 1));
        // The next changed partition reaches further than this one.
        partitions.extend(
            later.take(lookback.into()).take_while(|it| *it <= last && !changed.contains(it)),
        );
    }
    partitions
}

#[cfg(test)]
mod tests {
    use jiff::ToSpan;
    use jiff::civil::date;

    use super::*;

    #[test]
    fn a_partition_is_taken_exactly_if_it_reads_an_hour_that_may_have_changed() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..60 {
            let [from, to] = [(); 2].map(|()| rng.choice(Granularity::ALL).unwrap());
            let moments =
                (0..3).map(|_| date(2023, 12, 20).at(0, 0, 0, 0) + rng.i64(0..2000).hours());
            let starts = moments.map(|it| from.floor(it)).collect_vec();
            let (lookback, last) = (rng.u16(0..4), date(2024, 3, 1).at(0, 0, 0, 0));
            let hours = |start: &DateTime| {
                let start = *start;
                start.series(1.hour()).take_while(move |&it| from.floor(it) == start)
            };
            let direct: BTreeSet<_> =
                starts.iter().flat_map(hours).map(|it| to.floor(it)).collect();
            let later = direct
                .iter()
                .cartesian_product(1..=lookback)
                .map(|(&it, by)| to.step(it, by as i16).unwrap());
            let expected: BTreeSet<_> =
                later.filter(|&it| it <= last).chain(direct.clone()).collect();
            assert_eq!(reading(&overlapping(&starts, from, to), to, lookback, last), expected);
        }
    }
}
