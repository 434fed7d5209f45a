//! The other strategies of plain `incremental`: `insert_overwrite`, `microbatch` and
//! `delete+insert`.

use itertools::Itertools;
use jiff::civil::DateTime;

use super::ddl::{self, Dialect};
use super::merge::{self, DEST, Destination, SOURCE, STAGED};
use super::writer::Writer;
use super::{Change, MAIN_STEP, Model, Probe, Repeat, Result, Set, Site, Statement};
use crate::analysis::MappedSql;
use crate::base::{Granularity, Kind, Moment, Parameter, Scalar, ScalarType, Value, VariableSet};
use crate::config::{MAX_SETS, Merge, Microbatch, PartitionBy, ReplacePartitions};

const PARTITIONS: &str = "_dbt_partitions";

/// The start of the partition of `value`.
fn partition_of(partition_by: &PartitionBy, value: &str) -> String {
    match partition_by {
        PartitionBy::Range { interval: 1, .. } => value.to_owned(),
        PartitionBy::Range { start, interval, .. } => {
            format!("({value} - MOD({value} - {start}, {interval}))")
        }
        PartitionBy::Time(time)
            if (time.data_type, time.granularity) == (ScalarType::Date, Granularity::Day) =>
        {
            format!("DATE({value})")
        }
        PartitionBy::Time(time) => format!(
            "{}_TRUNC({value}, {})",
            time.data_type,
            time.granularity.as_str().to_uppercase()
        ),
    }
}

fn listed(replace: &ReplacePartitions) -> MappedSql {
    let mut sql = MappedSql::default();
    for (index, expression) in replace.listed.iter().enumerate() {
        sql.push_str(if index > 0 { ", " } else { "" });
        sql.push(&MappedSql::written(expression));
    }
    sql
}

/// One MERGE that replaces the partitions of the rows of `query`, or the listed ones.
pub(super) fn replace(
    destination: &Destination<'_>,
    replace: &ReplacePartitions,
    query: &MappedSql,
) -> Statement {
    let (model, partition_by) = (destination.model, &replace.partition_by);
    let stored = partition_of(partition_by, &format!("{DEST}.{}", partition_by.field()));
    let merge =
        |writer: &mut Writer, source: &dyn Fn(&mut Writer), partitions: &dyn Fn(&mut Writer)| {
            destination.merge_head(writer, source, &["FALSE".to_owned().into()]);
            partitions(writer.line(format_args!("WHEN NOT MATCHED BY SOURCE AND {stored} IN ")));
            destination.insert_clause(writer.append(" THEN DELETE"));
        };
    let mut writer = model.writer();
    let mut probes =
        vec![Probe::query(model.writer().query(query).finish(), &VariableSet::default())];
    if replace.listed.is_empty() {
        let data_type = partition_by.data_type();
        let staged = partition_of(partition_by, &partition_by.field().to_string());
        writer.line("BEGIN").indented(|writer| {
            writer.line(format_args!("DECLARE {PARTITIONS} ARRAY<{data_type}>;")).blank();
            merge::stage(writer, |writer| _ = writer.query(query));
            let found = format!("SELECT ARRAY_AGG(DISTINCT {staged} IGNORE NULLS) FROM {STAGED}");
            writer.line(format_args!("SET {PARTITIONS} = ({found});")).blank();
            merge(writer, &merge::select_staged, &|writer| {
                _ = writer.append(format_args!("UNNEST({PARTITIONS})"))
            });
            writer.append(';');
        });
        writer.line("END;");
        probes[0].underestimates = true;
    } else {
        let partitions =
            |writer: &mut Writer| _ = writer.bracketed(|writer| _ = writer.query(&listed(replace)));
        merge(&mut writer, &|writer| _ = writer.query(query), &partitions);
    }
    let statement = Statement::new(MAIN_STEP, writer.finish(), Repeat::UntilWritten);
    if !replace.listed.is_empty() {
        probes.push(Probe {
            part: "write",
            includes_query: true,
            ..Probe::query(statement.sql.clone(), &VariableSet::default())
        });
    }
    Statement { mutates: Some(destination.name.clone()), ..statement.probed(probes) }
}

/// Builds the rows of `query` in a table of their own, and copies each partition from there.
pub(super) fn copy(
    destination: &Destination<'_>,
    site: &mut dyn Site,
    replace: &ReplacePartitions,
    query: &MappedSql,
    step: &str,
) -> Result<()> {
    let (model, partition_by) = (destination.model, &replace.partition_by);
    let staged = destination
        .name
        .with_suffix(&format!("__dbt_tmp_{:.8}", model.analysis.project().options().invocation.id));
    let mut writer = model.writer();
    let options = vec![("expiration_timestamp", ddl::expiration(12))];
    Dialect::Ours.table_head(
        writer.line("CREATE OR REPLACE TABLE "),
        &staged,
        None,
        &model.config.table,
        options,
    );
    let probes = vec![Probe::query(model.writer().query(query).finish(), &VariableSet::default())];
    // Not a step to skip in a retry, since the table is dropped or expires.
    let create = Statement::new(
        step,
        writer.bracketed(|writer| _ = writer.query(query)).finish(),
        Repeat::Always,
    );
    site.scratch(&create.probed(probes))?;

    let mut writer = Writer::default();
    match replace.listed[..] {
        [] => writer.line(format_args!(
            "SELECT DISTINCT {} FROM {staged}",
            partition_of(partition_by, &partition_by.field().to_string())
        )),
        _ => writer
            .line("SELECT DISTINCT p FROM UNNEST([")
            .indented(|writer| _ = writer.query(&listed(replace)))
            .line("]) AS p"),
    };
    let Some(found) = site.verify(&Statement::new(
        "find the partitions to copy",
        writer.finish(),
        Repeat::Always,
    ))?
    else {
        site.note(format!(
            "a copy job then replaces each of those partitions of {}",
            destination.name
        ));
        return site.change(Change::Drop(staged));
    };
    let ids: Option<Vec<String>> = found
        .rows
        .iter()
        .flatten()
        .map(|start| partition_id(partition_by, start))
        .sorted()
        .dedup()
        .collect();
    let Some(ids) = ids else {
        site.change(Change::Drop(staged))?;
        let refusal = model.refuse(
            "partition_by",
            "some rows are in no partition that a copy job can replace, such as the NULL one",
        );
        return Err(refusal.help("filter them out, or remove `copy_partitions`"));
    };
    for id in ids {
        let [from, to] =
            [&staged, &destination.name].map(|table| table.with_suffix(&format!("${id}")));
        site.change(Change::Copy { from, to })?;
    }
    site.change(Change::Drop(staged))
}

fn partition_id(partition_by: &PartitionBy, value: &Value) -> Option<String> {
    match partition_by {
        PartitionBy::Range { start, end, interval, .. } => {
            let value = value.as_int().filter(|value| (start..end).contains(&value))?;
            Some((value - (value - start).checked_rem(*interval)?).to_string())
        }
        PartitionBy::Time(time) => {
            let digits =
                Moment::parse(&value.to_string())?.datetime().strftime("%Y%m%d%H").to_string();
            Some(digits[..10 - 2 * time.granularity as usize].to_owned())
        }
    }
}

/// Deletes the rows that have a key of `query`, and inserts all of its rows, in one transaction.
pub(super) fn delete_and_insert(
    destination: &Destination<'_>,
    config: &Merge,
    query: &MappedSql,
) -> Statement {
    let (model, name) = (destination.model, &destination.name);
    let mut writer = model.writer();
    writer.line("BEGIN").indented(|writer| {
        merge::stage(writer, |writer| _ = writer.query(query));
        writer.line("BEGIN TRANSACTION;").blank();
        if let Some(key) = &config.key {
            let same =
                key.columns.iter().map(|it| format!("{SOURCE}.{it} = {DEST}.{it}")).join(" AND ");
            let is_staged =
                format!("EXISTS (SELECT 1 FROM {STAGED} AS {SOURCE} WHERE {same})").into();
            let filters = [is_staged]
                .into_iter()
                .chain(destination.partition_filter())
                .chain(merge::predicates(config));
            writer
                .line(format_args!("DELETE FROM {name} AS {DEST}"))
                .conditions("WHERE", &filters.collect_vec())
                .append(';')
                .blank();
        }
        let columns = destination.column_list();
        writer
            .line(format_args!("INSERT INTO {name} ({columns})"))
            .line(format_args!("SELECT {columns} FROM {STAGED};"));
        writer.blank().line("COMMIT TRANSACTION;");
    });
    let probes = vec![Probe {
        underestimates: true,
        ..Probe::query(model.select(), &VariableSet::default())
    }];
    let statement = Statement::new(MAIN_STEP, writer.line("END;").finish(), Repeat::UntilWritten);
    Statement { mutates: Some(name.clone()), ..statement.probed(probes) }
}

/// One set for each batch to run, as dbt chooses them.
pub(super) fn batches(
    model: &Model<'_>,
    config: &Microbatch,
    is_incremental: bool,
) -> Result<Vec<Set>> {
    let (size, now) = (config.size, model.now());
    let end = model.backfill.event_time_end.unwrap_or(now);
    let recent = || {
        // A run at the very start of a batch has nothing in it yet, and so looks one further back.
        let lookback = config.lookback.saturating_add((size.floor(now) == now).into());
        size.step(size.floor(now), -lookback).unwrap_or(config.begin)
    };
    let start = model
        .backfill
        .event_time_start
        .unwrap_or_else(|| if is_incremental { recent() } else { config.begin });
    let later =
        std::iter::successors(size.step(size.floor(start), 1), |&start| size.step(start, 1))
            .take_while(|&start| start < end);
    let starts: Vec<DateTime> =
        [size.floor(start)].into_iter().chain(later).take(MAX_SETS + 1).collect();
    if starts.len() > MAX_SETS {
        return Err(model
            .refuse("begin", format!("there are more than {MAX_SETS} batches"))
            .help("begin later"));
    }
    let set = |(index, start): (usize, DateTime)| {
        let (data_type, value) = match size {
            Granularity::Hour => (ScalarType::Timestamp, Kind::Timestamp(start)),
            _ => (ScalarType::Date, Kind::Date(start.date())),
        };
        let batch = Scalar::new(data_type, &value.into())
            .map(|value| Parameter { name: "batch".into(), value });
        Set { index, values: VariableSet(batch.into_iter().collect()), partition: Some(start) }
    };
    Ok(starts.into_iter().enumerate().map(set).collect())
}
