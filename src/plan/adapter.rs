//! What the Python adapter would send, for `preview --adapter`. It is only ever printed.

use super::ddl::{self, Dialect};
use super::fan::Script;
use super::merge::{self, DATES, Destination, Matching, STAGED};
use super::overwrite::OverwriteScript;
use super::writer::Writer;
use super::{Change, Model, Repeat, Result, Site, State, Statement, sets};
use crate::analysis::MappedSql;
use crate::base::{Granularity, ScalarType, TableName, VariableSet};
use crate::config::{
    Incremental, Materialization, Merge, OnSchemaChange, OverwriteMode, Strategy, TimePartition,
};

const DIALECT: Dialect = Dialect::Adapter;

pub(super) fn materialize(model: &Model<'_>, site: &mut dyn Site) -> Result<()> {
    let name = model.table();
    match &model.config.materialization {
        Materialization::Ephemeral | Materialization::Seed(_) => super::materialize(model, site),
        Materialization::Snapshot(_) | Materialization::Test(_) => Err(no_preview(model)),
        _ if model.config.contract.is_some() => Err(no_preview(model)),
        Materialization::Script(None) => {
            send(site, "build", Writer::default().verbatim(&model.compiled.sql))
        }
        Materialization::Script(Some(fan_out)) => {
            let sets = sets::resolve(model, site, fan_out)?;
            let sql = Writer::default().verbatim(&model.compiled.sql).finish();
            site.fan_out(&model.fan(
                Some(fan_out),
                sets.as_deref(),
                Script::Written { sql, mutates: None },
            ))
        }
        Materialization::IncrementalExt(strategy, on_change) => {
            model.hooked(site, |site| fanned(model, site, strategy, *on_change))
        }
        Materialization::Incremental(strategy, on_change)
            if !model.is_full_refresh() && !matches!(site.table(&name)?, State::Absent) =>
        {
            let Incremental::Merge(merge) = strategy else { return Err(no_preview(model)) };
            model.hooked(site, |site| plain(model, site, merge, *on_change))
        }
        Materialization::Table | Materialization::Incremental(..) => model.hooked(site, |site| {
            create_table(model, site, &name, ddl::table_options(model, DIALECT))
        }),
        Materialization::View => model.hooked(site, |site| {
            let mut writer = model.writer();
            DIALECT.options(
                writer.line(format_args!("CREATE OR REPLACE VIEW {name}")),
                ddl::common_options(model, DIALECT),
            );
            send(site, "build", writer.line("AS").statements(&model.compiled.sql))
        }),
    }
}

fn no_preview(model: &Model<'_>) -> crate::base::Diagnostic {
    let refusal = model.refuse("materialized", "the adapter's statements are shown only for views, tables, merges and fan-outs without a contract");
    refusal.help("preview this node without `--adapter`")
}

fn send(site: &mut dyn Site, step: &str, writer: &mut Writer) -> Result<()> {
    site.write(&Statement::new(step, writer.finish(), Repeat::Always))
}

fn create_table(
    model: &Model<'_>,
    site: &mut dyn Site,
    name: &TableName,
    options: ddl::Options,
) -> Result<()> {
    let mut writer = model.writer();
    DIALECT.table_head(
        writer.line("CREATE OR REPLACE TABLE "),
        name,
        None,
        &model.config.table,
        options,
    );
    send(
        site,
        "create a table",
        writer.bracketed(|writer| _ = writer.query(&model.compiled.sql)).append(';'),
    )
}

/// The adapter adds the time of day to this name.
fn temporary(model: &Model<'_>) -> TableName {
    model.table().with_suffix("__dbt_tmp")
}

fn destination<'a>(model: &'a Model<'a>, site: &mut dyn Site) -> Result<Destination<'a>> {
    let table = site.table(&model.table())?.present().cloned();
    let columns =
        table.as_ref().map(|table| table.columns.clone()).or_else(|| model.inferred_columns());
    Ok(Destination { model, dialect: DIALECT, name: model.table(), table, columns })
}

/// The merge of the rows of `staged`, after the SET of its dates if the table has any.
fn merge_staged(
    destination: &Destination<'_>,
    writer: &mut Writer,
    merge: &Merge,
    staged: &str,
    header: Option<&MappedSql>,
) {
    let mut on = merge::predicates(merge);
    if let Some(partition) = destination.model.config.table.time_partition() {
        let field = DIALECT.partition_field(&partition.field);
        destination.set_dates(writer, &field, staged, |_| {});
        on.push(merge::in_dates(&field).into());
    }
    header.inspect(|header| _ = writer.statements(header));
    let source = |writer: &mut Writer| _ = writer.line(format_args!("SELECT * FROM {staged}"));
    destination.merge(writer, source, on, merge.key.as_ref(), Matching::Equal);
}

fn plain(
    model: &Model<'_>,
    site: &mut dyn Site,
    merge: &Merge,
    on_change: OnSchemaChange,
) -> Result<()> {
    let (destination, spec) = (destination(model, site)?, &model.config.table);
    if spec.time_partition().is_none() && on_change == OnSchemaChange::Ignore {
        let (mut writer, source) =
            (model.writer(), |writer: &mut Writer| _ = writer.query(&model.compiled.sql));
        destination.merge(
            &mut writer,
            source,
            merge::predicates(merge),
            merge.key.as_ref(),
            Matching::Equal,
        );
        return send(site, "merge", &mut writer);
    }
    let mut options = ddl::table_options(model, DIALECT);
    options.retain(|(name, _)| matches!(*name, "description" | "labels" | "tags" | "kms_key_name"));
    options.push(("expiration_timestamp", ddl::expiration(12)));
    let staged = temporary(model);
    create_table(model, site, &staged, options)?;
    let mut writer = Writer::default();
    let merge = |writer: &mut Writer| {
        merge_staged(
            &destination,
            writer,
            merge,
            &staged.to_string(),
            model.compiled.sql_header.as_ref(),
        )
    };
    match spec.time_partition() {
        Some(_) => block(&mut writer, merge),
        None => merge(&mut writer),
    }
    send(site, "merge", &mut writer)?;
    site.change(Change::Drop(staged))
}

fn block(writer: &mut Writer, body: impl FnOnce(&mut Writer)) {
    writer.line("BEGIN").indented(|writer| {
        body(writer.line(format_args!("DECLARE {DATES} ARRAY<DATE>;")).blank());
    });
    writer.end_statement().line("END;");
}

fn fanned(
    model: &Model<'_>,
    site: &mut dyn Site,
    strategy: &Strategy,
    on_change: OnSchemaChange,
) -> Result<()> {
    let (name, spec, fan_out) = (model.table(), &model.config.table, model.config.fan_out());
    let sets = fan_out.map(|fan_out| sets::resolve(model, site, fan_out)).transpose()?.flatten();
    let first = sets.iter().flatten().next().map(|set| set.values.clone()).unwrap_or_default();
    if model.is_full_refresh() {
        site.change(Change::Drop(name.clone()))?;
    }
    let empty = |step: &str, writer: &mut Writer| {
        let rows = |writer: &mut Writer| {
            _ = writer
                .line("SELECT * FROM ")
                .bracketed(|writer| _ = writer.query(&model.compiled.sql))
                .line("WHERE FALSE")
        };
        Statement::new(step, writer.bracketed(rows).finish(), Repeat::Always).with(&first)
    };
    let mut writer = Writer::default();
    DIALECT.table_head(
        writer.line("CREATE TABLE IF NOT EXISTS "),
        &name,
        None,
        spec,
        ddl::table_options(model, DIALECT),
    );
    site.write(&empty("create the table", &mut writer))?;
    if on_change != OnSchemaChange::Ignore {
        let head = format!("CREATE OR REPLACE TABLE {} AS ", temporary(model));
        site.write(&empty("find the model's columns, for `on_schema_change`", writer.line(head)))?;
        site.change(Change::Drop(temporary(model)))?;
    }

    let destination = destination(model, site)?;
    let mut writer = model.writer();
    block(&mut writer, |writer| {
        merge::stage(writer, |writer| _ = writer.query(&model.compiled.sql));
        match strategy {
            Strategy::Merge(merge, _) => merge_staged(&destination, writer, merge, STAGED, None),
            Strategy::Overwrite(overwrite, _) => {
                // They have no effect beside `ON FALSE`, so our own config does not hold them.
                let predicates = ["predicates", "incremental_predicates"]
                    .iter()
                    .find_map(|key| model.node().config.get(key));
                let predicates =
                    predicates.iter().flat_map(|it| it.items()).map(MappedSql::written).collect();
                let bucket = same_bucket(&overwrite.partition, &parameter_name(model, &first));
                OverwriteScript { destination: &destination, overwrite }
                    .delete_and_insert(writer, &bucket, predicates);
            }
        }
    });
    let mut fan = model.fan(
        fan_out,
        sets.as_deref(),
        Script::Written { sql: writer.finish(), mutates: None },
    );
    if model.config.overwrite().is_some_and(|it| it.mode == OverwriteMode::Consistency) {
        fan.workers = 1;
    }
    site.fan_out(&fan)
}

fn parameter_name(model: &Model<'_>, first: &VariableSet) -> String {
    let inferred = || Some(model.analysis.set_columns(model.id)?.known.first()?.name.clone());
    let used =
        || crate::sql::parameters(model.compiled.sql.text()).next().map(|(name, _)| name.into());
    let name = first.0.first().map(|it| it.name.clone()).or_else(inferred).or_else(used);
    name.map_or("/* the sets' parameter */".to_owned(), |name| format!("@{name}"))
}

fn same_bucket(partition: &TimePartition, parameter: &str) -> String {
    let TimePartition { field, data_type, granularity } = partition;
    let bucket = |value: &str| match (data_type, granularity) {
        (ScalarType::Date, Granularity::Day) => format!("CAST({value} AS DATE)"),
        _ => format!(
            "{data_type}_TRUNC(CAST({value} AS {data_type}), {})",
            granularity.as_str().to_uppercase()
        ),
    };
    format!("{} = {}", bucket(&DIALECT.partition_field(field)), bucket(parameter))
}
