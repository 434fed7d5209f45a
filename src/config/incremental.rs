//! The strategies of plain `incremental`.

use jiff::civil::DateTime;

use super::reader::Reader;
use super::table::{choose, require};
use super::{
    Merge, PartitionBy, TableSpec, forbid_copy_partitions, merge, strategy_name, switched_on,
};
use crate::base::{Code, Diagnostic, Granularity, Moment, Span, Value};

pub const INCREMENTAL_STRATEGIES: &[&str] =
    &["merge", "insert_overwrite", "microbatch", "delete+insert"];

#[derive(Debug, Clone)]
pub enum Incremental {
    Merge(Merge),
    /// Deletes the rows that have a staged key, and inserts all that are staged.
    DeleteInsert(Merge),
    InsertOverwrite(ReplacePartitions),
    Microbatch(Microbatch, ReplacePartitions),
}

/// Replaces the partitions that the model has rows for, or those that are listed.
#[derive(Debug, Clone)]
pub struct ReplacePartitions {
    pub partition_by: PartitionBy,
    /// `partitions`: SQL expressions.
    pub listed: Vec<Value>,
    /// By copy jobs, which are free and not atomic together.
    pub copies: bool,
}

#[derive(Debug, Clone)]
pub struct Microbatch {
    pub size: Granularity,
    pub begin: DateTime,
    pub lookback: i16,
    pub is_concurrent: bool,
}

impl Incremental {
    pub(super) fn parse(
        reader: &mut Reader,
        config: &Value,
        table: &TableSpec,
    ) -> Option<Incremental> {
        let (name, span) = strategy_name(reader, config, INCREMENTAL_STRATEGIES)?;
        if name != "merge" {
            merge::forbid_skip_unchanged(reader, config, span);
        }
        if matches!(name, "merge" | "delete+insert") {
            forbid_copy_partitions(reader, config.get("partition_by"), &format!("`{name}`"));
            let merge = Merge::parse(reader, config);
            return Some(if name == "merge" {
                Incremental::Merge(merge)
            } else {
                Incremental::DeleteInsert(merge)
            });
        }
        let replace = ReplacePartitions::parse(reader, config, table, name, span);
        match name {
            "microbatch" => Some(Incremental::Microbatch(
                Microbatch::parse(reader, config, table, span)?,
                replace?,
            )),
            _ => replace.map(Incremental::InsertOverwrite),
        }
    }
}

impl ReplacePartitions {
    fn parse(
        reader: &mut Reader,
        config: &Value,
        table: &TableSpec,
        name: &str,
        strategy: Span,
    ) -> Option<ReplacePartitions> {
        let Some(written) = config.get("partition_by") else {
            // dbt builds such a model once, and fails on the second run.
            let finding = Diagnostic::new(
                Code::OverwritePartition,
                strategy,
                format!("`{name}` needs `partition_by`"),
            );
            reader.report(finding.help("partition the table, or use the `merge` strategy"));
            return None;
        };
        let listed = reader
            .read(config, "partitions", "a list of SQL expressions", Value::as_list)
            .unwrap_or_default();
        Some(ReplacePartitions {
            listed: listed.iter().filter_map(|it| reader.known(it)).cloned().collect(),
            copies: switched_on(written, "copy_partitions").is_some(),
            partition_by: table.partition_by.clone()?,
        })
    }
}

impl Microbatch {
    fn parse(
        reader: &mut Reader,
        config: &Value,
        table: &TableSpec,
        strategy: Span,
    ) -> Option<Microbatch> {
        for key in ["event_time", "begin", "batch_size"] {
            require(reader, &config.clone().at(strategy), "`microbatch`", key);
        }
        let begin = reader.read(config, "begin", "a date such as `2026-09-01`", |it| {
            Moment::parse(&it.to_string())
        });
        let lookback = reader.read(config, "lookback", "a number of batches", |it| {
            i16::try_from(it.as_int()?).ok().filter(|&it| it >= 0)
        });
        let sizes = Granularity::ALL.map(|it| (it.as_str(), it));
        let size =
            choose(reader, Code::InvalidValue, config, "batch_size", &sizes, Granularity::Day)?;
        let written = config.get("batch_size")?;
        if table.partition_by.is_some()
            && table.time_partition().is_none_or(|it| it.granularity != size)
        {
            let finding = Diagnostic::new(
                Code::OverwritePartition,
                written.span,
                format!("the table is not partitioned by the {written}"),
            );
            reader.report(
                finding.help(
                    "give `batch_size` and the `granularity` of `partition_by` the same value",
                ),
            );
        }
        let is_concurrent = reader.boolean(config, "concurrent_batches") == Some(true);
        Some(Microbatch {
            size,
            begin: begin?.datetime(),
            lookback: lookback.unwrap_or(1),
            is_concurrent,
        })
    }
}
