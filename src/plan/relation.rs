//! Views, tables and seeds, and putting a rebuilt table in the place of the old one.

use itertools::Itertools;

use super::ddl::{self, Dialect};
use super::writer::Writer;
use super::{Change, Fact, Model, Probe, Repeat, Result, Site, State, Statement, governance};
use crate::analysis::seed;
use crate::base::{RelationKind, Table, TableName, VariableSet, quote};
use crate::config::Seed;

/// In the name of a table that is built beside the model's.
const BESIDE: &str = "__dbt_fanout_";

/// The step that writes the model's rows. It has one name, so that a retry knows it in either form.
pub const MAIN_STEP: &str = "build";

pub(super) fn view(model: &Model<'_>, site: &mut dyn Site) -> Result<()> {
    let name = model.table();
    let is_in_the_way = is_other_kind(model, &site.table(&name)?, RelationKind::View)?;
    let mut writer = model.writer();
    writer.line(format_args!("CREATE OR REPLACE VIEW {name}"));
    Dialect::Ours.options(&mut writer, ddl::common_options(model, Dialect::Ours));
    writer.line("AS").query(&model.compiled.sql);
    model.hooked(site, |site| {
        governance::check_contract(model, site, &VariableSet::default())?;
        let empty = model.select_no_rows();
        if is_in_the_way {
            site.read(&Statement::new(
                "check the query before dropping the table",
                empty.clone(),
                Repeat::Always,
            ))?;
            site.change(Change::Drop(name))?;
        }
        let probes = vec![Probe::query(empty, &VariableSet::default())];
        site.write(&Statement::new(MAIN_STEP, writer.finish(), Repeat::Always).probed(probes))
    })
}

pub(super) fn table(model: &Model<'_>, site: &mut dyn Site) -> Result<()> {
    model.hooked(site, |site| replace_table(model, site))
}

pub(super) fn seed(model: &Model<'_>, site: &mut dyn Site, config: &Seed) -> Result<()> {
    let (name, project) = (model.table(), model.analysis.project());
    let seed::SeedTable { columns, rows } =
        seed::read(&project.files()[project.declaration(model.id).span.file], config)?;
    let is_in_the_way = is_other_kind(model, &site.table(&name)?, RelationKind::Table)?;
    model.hooked(site, |site| {
        if is_in_the_way {
            site.change(Change::Drop(name.clone()))?;
        }
        if rows.is_empty() {
            let sql = format!("CREATE OR REPLACE TABLE {name} ({})", columns.iter().join(", "));
            site.write(&Statement::new(MAIN_STEP, sql, Repeat::Always))?;
        } else {
            site.change(Change::Load { table: name.clone(), columns, csv: seed::to_csv(&rows) })?;
        }
        set_options(site, &name, ddl::common_options(model, Dialect::Ours))
    })
}

/// Whether something other than a `wanted` has the model's name. Only a full refresh may drop it.
fn is_other_kind(model: &Model<'_>, state: &State, wanted: RelationKind) -> Result<bool> {
    let is_other = state.present().is_some_and(|existing| existing.kind != wanted);
    if is_other && !model.is_full_refresh() {
        let wanted = if wanted == RelationKind::View { "view" } else { "table" };
        let refusal = model
            .refuse("materialized", format!("{} exists, and is not a {wanted}", model.table()));
        return Err(
            refusal.help("run with `--full-refresh` to drop it, or give this node another `alias`")
        );
    }
    Ok(is_other)
}

fn set_options(site: &mut dyn Site, name: &TableName, options: ddl::Options) -> Result<()> {
    let statement = ddl::set_options(name, options)
        .map(|sql| Statement::new("set the table's options", sql, Repeat::Always));
    statement.map_or(Ok(()), |statement| site.write(&statement))
}

/// Replaces the model's table with the rows of its query. The old one stays until that has
/// succeeded.
pub(super) fn replace_table(model: &Model<'_>, site: &mut dyn Site) -> Result<()> {
    let name = model.table();
    let is_replaceable =
        |old: &Table| old.kind == RelationKind::Table && ddl::has_layout(old, &model.config.table);
    let is_beside = !site.table(&name)?.present().is_none_or(is_replaceable);
    governance::check_contract(model, site, &VariableSet::default())?;
    let destination = destination(model, site, is_beside)?;
    let sql = model.create("CREATE OR REPLACE TABLE", &destination, |writer| {
        _ = writer.query(&model.compiled.sql)
    })?;
    let probes = vec![Probe::query(model.select(), &VariableSet::default())];
    site.write(&Statement::new(MAIN_STEP, sql, Repeat::Always).probed(probes))?;
    swap(model, site, &destination)
}

/// The table to write: the model's own, or a new one beside it. A retry goes on in the same one.
pub(super) fn destination(
    model: &Model<'_>,
    site: &mut dyn Site,
    is_beside: bool,
) -> Result<TableName> {
    let name = model.table();
    if let Some(table) = site.recall(Fact::Destination) {
        return Ok(TableName { table: table.into(), ..name });
    }
    let mut destination = name.clone();
    if is_beside {
        // Earlier rebuilds left theirs for a retry, which this one takes the place of.
        let prefix = name.with_suffix(BESIDE).table;
        let is_abandoned =
            |it: &TableName| it.table.strip_prefix(&*prefix).is_some_and(|tag| tag.len() == 8);
        for abandoned in site.tables_beside(&name)?.into_iter().filter(is_abandoned) {
            site.change(Change::Drop(abandoned))?;
        }
        let invocation = &model.analysis.project().options().invocation.id;
        destination = name.with_suffix(&format!("{BESIDE}{invocation:.8}"));
    }
    site.remember(Fact::Destination, &destination.table)?;
    Ok(destination)
}

/// Replacing a table drops its row access policies, which would show its rows to every reader.
pub(super) fn protect_row_access_policies(
    model: &Model<'_>,
    site: &mut dyn Site,
    state: &State,
) -> Result<()> {
    let is_table = state.present().is_some_and(|table| table.kind == RelationKind::Table);
    if is_table
        && !model.backfill.drop_row_access_policies
        && site.has_row_access_policies(&model.table())?
    {
        let refusal = model.refuse(
            "materialized",
            format!("replacing {} would drop its row access policies", model.table()),
        );
        return Err(refusal.help(
            "pass `--drop-row-access-policies` if a hook creates them again, or they may go",
        ));
    }
    Ok(())
}

/// Puts `rebuilt` in the place of the model's table, if it is another.
pub(super) fn swap(model: &Model<'_>, site: &mut dyn Site, rebuilt: &TableName) -> Result<()> {
    let name = model.table();
    if *rebuilt == name {
        return Ok(());
    }
    let aside = rebuilt.with_suffix("_old");
    let (old, new) = (site.table(&name)?, site.table(rebuilt)?);
    if let State::Absent = new {
        let is_done = site.recall(Fact::Swapping).is_some() && old.present().is_some();
        let gone = || {
            model
                .refuse("materialized", format!("the rebuilt table {rebuilt} is gone"))
                .help("run the full refresh again")
        };
        return if is_done { site.change(Change::Drop(aside)) } else { Err(gone()) };
    }
    site.remember(Fact::Swapping, "")?;
    let rename = |from: &TableName, to: &TableName| {
        format!("ALTER TABLE {from} RENAME TO {};", quote::identifier(&to.table))
    };
    let mut writer = Writer::default();
    match (&old, new.present()) {
        (State::Present(old), Some(new))
            if !can_copy_onto(old, new) && old.kind == RelationKind::Table =>
        {
            // One script, so that BigQuery restores the old table even if we are gone by then.
            writer
                .line(rename(&name, &aside))
                .line("BEGIN")
                .indented(|writer| _ = writer.line(rename(rebuilt, &name)));
            writer
                .line("EXCEPTION WHEN ERROR THEN")
                .indented(|writer| _ = writer.line(rename(&aside, &name)).line("RAISE;"));
            writer.line("END;");
        }
        (State::Present(old), _) if old.kind != RelationKind::Table => {
            site.change(Change::Drop(name.clone()))?;
            writer.line(rename(rebuilt, &name));
        }
        (State::Absent, _) => _ = writer.line(rename(rebuilt, &name)),
        _ => {
            if let State::Unknown = old {
                site.note("if the old table has another layout, it is renamed aside instead, and restored on failure".into());
            }
            site.change(Change::Copy { from: rebuilt.clone(), to: name.clone() })?;
            set_options(site, &name, ddl::table_options(model, Dialect::Ours))?;
            return site.change(Change::Drop(rebuilt.clone()));
        }
    }
    site.write(&Statement::new("swap the tables", writer.finish(), Repeat::Uninterrupted))?;
    site.change(Change::Drop(aside))
}

/// A copy is atomic, but it keeps the old table's settings, which must then be the new one's too.
fn can_copy_onto(old: &Table, new: &Table) -> bool {
    old.partitioning == new.partitioning
        && old.clustering == new.clustering
        && old.partition_expiration == new.partition_expiration
        && old.requires_partition_filter == new.requires_partition_filter
        && old.expires.is_none()
}
