//! The `insert_overwrite` strategy of `incremental_ext`, where each set names one partition.

use std::collections::hash_map::Entry;

use jiff::civil::DateTime;
use rustc_hash::FxHashMap;

use super::reader::Reader;
use super::table::choose;
use super::{PartitionBy, TableSpec, TimePartition};
use crate::base::{
    Code, Diagnostic, Granularity, Moment, Parameter, ScalarType, Span, Value, VariableSet,
};

#[derive(Debug, Clone)]
pub struct Overwrite {
    pub partition: TimePartition,
    pub mode: OverwriteMode,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OverwriteMode {
    /// A transaction for each set, and so one set at a time.
    Consistency,
    Scalability,
}

/// What a set means to an overwrite.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Partitioned {
    /// It replaces the partition that starts here, in UTC.
    Replaces(DateTime),
    /// The set with this index came first with the same partition.
    Repeats(usize),
    Unfit(Unfit),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unfit {
    pub message: String,
    pub help: &'static str,
    /// The index of the parameter to blame, and whether its name is at fault rather than its value.
    culprit: (usize, bool),
}

impl Overwrite {
    /// `strategy` is where `insert_overwrite` is written.
    pub(super) fn parse(
        reader: &mut Reader,
        config: &Value,
        table: &TableSpec,
        strategy: Span,
    ) -> Option<Overwrite> {
        if let Some((key, _)) = config.entry("unique_key") {
            let finding = Diagnostic::new(
                Code::OverwriteUniqueKey,
                key.span,
                "`insert_overwrite` takes no `unique_key`",
            );
            let finding = finding.related(strategy, "the strategy");
            reader.report(
                finding.help("remove it, or use the `merge` strategy to match rows by key"),
            );
        }
        if config.get("execute_ext").is_none() {
            let finding = Diagnostic::new(
                Code::OverwriteParameter,
                strategy,
                "`insert_overwrite` needs `execute_ext`",
            );
            reader.report(
                finding
                    .help("add sets of one parameter each, which names the partition to replace"),
            );
        }
        let modes = [
            ("consistency", OverwriteMode::Consistency),
            ("scalability", OverwriteMode::Scalability),
        ];
        let mode = choose(
            reader,
            Code::OverwriteMode,
            config,
            "insert_overwrite_mode",
            &modes,
            modes[0].1,
        );
        let unpartitioned = match (&table.partition_by, config.get("partition_by")) {
            (_, None) => Some(strategy),
            (Some(PartitionBy::Range { .. }), Some(written)) => {
                written.get("data_type").map(|it| it.span)
            }
            _ => None,
        };
        if let Some(span) = unpartitioned {
            let finding = Diagnostic::new(
                Code::OverwritePartition,
                span,
                "`insert_overwrite` needs a table partitioned by time",
            );
            reader.report(finding.help(
                "set `partition_by` with a `data_type` of `date`, `datetime` or `timestamp`",
            ));
        }
        let partition = table.time_partition()?.clone();
        check_written_sets(reader, config, partition.granularity);
        Some(Overwrite { partition, mode: mode? })
    }
}

/// Pairs each set with what it means. The first set of a partition wins.
pub fn bucket_sets<'a>(
    sets: impl IntoIterator<Item = &'a VariableSet>,
    granularity: Granularity,
) -> impl Iterator<Item = Partitioned> {
    let mut firsts = FxHashMap::default();
    let mut name = None;
    sets.into_iter().enumerate().map(move |(index, set)| {
        match moment(set, &mut name, granularity) {
            Err(unfit) => Partitioned::Unfit(unfit),
            Ok(moment) => match firsts.entry(granularity.floor(moment)) {
                Entry::Occupied(first) => Partitioned::Repeats(*first.get()),
                Entry::Vacant(slot) => Partitioned::Replaces(*slot.insert_entry(index).key()),
            },
        }
    })
}

fn moment<'a>(
    set: &'a VariableSet,
    first_name: &mut Option<&'a str>,
    granularity: Granularity,
) -> Result<DateTime, Unfit> {
    let unfit = |culprit, message, help| Err(Unfit { message, help, culprit });
    let [Parameter { name, value }] = &set.0[..] else {
        let message = format!(
            "a set of `insert_overwrite` has exactly one parameter, but this has {}",
            set.0.len()
        );
        return unfit(
            (1, true),
            message,
            "keep only the one that names the partition, or use the `merge` strategy",
        );
    };
    let first_name = *first_name.get_or_insert(name);
    if !first_name.eq_ignore_ascii_case(name) {
        let message =
            format!("this set's parameter is `{name}`, but the first set's is `{first_name}`");
        return unfit((0, true), message, "use one name in all sets");
    }
    let is_temporal = matches!(
        value.data_type(),
        ScalarType::Date | ScalarType::DateTime | ScalarType::Timestamp | ScalarType::String
    );
    match Moment::parse(value.text()).filter(|_| is_temporal) {
        None => {
            let message =
                format!("the {} `{}` names no partition", value.data_type(), value.text());
            unfit(
                (0, false),
                message,
                "pass a DATE, DATETIME or TIMESTAMP, or a string such as `2026-09-01`",
            )
        }
        Some(Moment::Date(date)) if granularity == Granularity::Hour => {
            let message = format!("the table is partitioned by the hour, but `{date}` has no time");
            unfit(
                (0, false),
                message,
                "pass a DATETIME or TIMESTAMP, such as `2026-09-01 14:00:00`",
            )
        }
        Some(moment) => Ok(moment.datetime()),
    }
}

fn check_written_sets(reader: &mut Reader, config: &Value, granularity: Granularity) {
    let Some(execute_ext) = config.get("execute_ext") else { return };
    // What is wrong with the values themselves has been reported.
    let Some(sets) = super::sets::parse(&mut Reader::default(), execute_ext) else { return };
    let written = execute_ext.get("variable_set_values").into_iter().flat_map(Value::items);
    let is_whole = |(set, written): &(&VariableSet, &Value)| {
        written.as_map().is_some_and(|it| it.len() == set.0.len())
    };
    let (sets, written): (Vec<&VariableSet>, Vec<&Value>) =
        sets.iter().zip(written).filter(is_whole).unzip();
    let place = |set: &Value, (index, is_name): (usize, bool)| {
        set.entries()
            .get(index)
            .map_or(set.span, |(name, value)| if is_name { name.span } else { value.span })
    };
    for (partitioned, set) in bucket_sets(sets, granularity).zip(&written) {
        match partitioned {
            Partitioned::Replaces(_) => {}
            Partitioned::Unfit(Unfit { message, help, culprit }) => {
                reader.report(
                    Diagnostic::new(Code::OverwriteParameter, place(set, culprit), message)
                        .help(help),
                );
            }
            Partitioned::Repeats(first) => {
                let message = format!(
                    "an earlier set already replaces this {}, so this set is skipped",
                    granularity.as_str()
                );
                let finding =
                    Diagnostic::new(Code::DuplicateBucket, place(set, (0, false)), message);
                let finding = finding.related(place(written[first], (0, false)), "the earlier set");
                reader.report(finding.help("keep one set for each partition"));
            }
        }
    }
}
