//! `on_schema_change`.

use itertools::Itertools;

use super::writer::Writer;
use super::{Change, Model, Repeat, Result, Site, State, Statement, relation};
use crate::base::{Column, DataType, Table, VariableSet, quote};
use crate::config::OnSchemaChange;

/// Brings the model's table in line with its query, and gives the columns to write, if known.
pub(super) fn reconcile(
    model: &Model<'_>,
    site: &mut dyn Site,
    on_change: OnSchemaChange,
    state: &State,
    parameters: &VariableSet,
) -> Result<Option<Vec<Column>>> {
    let existing = state.present();
    if on_change == OnSchemaChange::Ignore {
        return Ok(existing
            .map(|table| table.columns.clone())
            .or_else(|| model.inferred_columns()));
    }

    let probe = Statement::new(
        "find the model's columns, for `on_schema_change`",
        model.select_no_rows(),
        Repeat::Always,
    );
    let wanted = site.read(&probe.with(parameters))?.map(|rows| rows.columns);
    if let (Some(existing), Some(wanted)) = (existing, &wanted) {
        alter(model, site, on_change, existing, wanted)?;
    }
    Ok(wanted.or_else(|| model.inferred_columns()))
}

fn alter(
    model: &Model<'_>,
    site: &mut dyn Site,
    on_change: OnSchemaChange,
    existing: &Table,
    wanted: &[Column],
) -> Result<()> {
    let name = model.table();
    let added = wanted
        .iter()
        .filter(|it| Column::find(&existing.columns, &it.name).is_none())
        .collect_vec();
    let removed =
        existing.columns.iter().filter(|it| Column::find(wanted, &it.name).is_none()).collect_vec();
    let pairs =
        wanted.iter().filter_map(|new| Some((Column::find(&existing.columns, &new.name)?, new)));
    let changed = pairs.filter(|(old, new)| old.data_type != new.data_type).collect_vec();
    let (grown, retyped): (Vec<_>, Vec<_>) =
        changed.iter().copied().partition(|(old, new)| extends(&new.data_type, &old.data_type));

    if on_change == OnSchemaChange::Fail {
        let differences = (added.iter().map(|it| format!("`{}` is new", it.name)))
            .chain(removed.iter().map(|it| format!("`{}` is gone", it.name)))
            .chain(changed.iter().map(|(old, new)| {
                format!("`{}` was {} and is {}", new.name, old.data_type, new.data_type)
            }))
            .join(", ");
        let refusal = model.refuse(
            "on_schema_change",
            format!("the model's columns are out of sync with {name}: {differences}"),
        );
        let help = "run with `--full-refresh`, or set `on_schema_change` to `append_new_columns` or `sync_all_columns`";
        return if differences.is_empty() { Ok(()) } else { Err(refusal.help(help)) };
    }
    let syncs = on_change == OnSchemaChange::SyncAllColumns;
    if syncs && !retyped.is_empty() {
        // BigQuery changes a column's type only by rewriting the table. It goes first, as it may
        // fail.
        relation::protect_row_access_policies(
            model,
            site,
            &State::Present(existing.clone().into()),
        )?;
        let casts = retyped.iter().map(|(old, new)| {
            format!("CAST({0} AS {1}) AS {0}", quote::identifier(&old.name), new.data_type)
        });
        let sql = model.create("CREATE OR REPLACE TABLE", &name, |writer| {
            writer.line("SELECT * REPLACE ").bracketed(|writer| _ = writer.items(casts));
            writer.line(format_args!("FROM {name} AS {}", super::merge::DEST));
            writer.conditions("WHERE", model.partition_filter(Some(existing)).as_slice());
        })?;
        site.write(&Statement::new("change the types of columns", sql, Repeat::Always))?;
    }
    let mut alter = |step: &str, actions: Vec<String>| {
        let sql = Writer::default()
            .line(format_args!("ALTER TABLE {name}"))
            .indented(|writer| _ = writer.items(&actions))
            .finish();
        if actions.is_empty() {
            Ok(())
        } else {
            site.write(&Statement::new(step, sql, Repeat::Always))
        }
    };
    alter(
        "add columns",
        added.iter().map(|it| format!("ADD COLUMN IF NOT EXISTS {it}")).collect(),
    )?;
    let dropped = removed.iter().filter(|_| syncs);
    alter(
        "drop columns",
        dropped
            .map(|it| format!("DROP COLUMN IF EXISTS {}", quote::identifier(&it.name)))
            .collect(),
    )?;
    if !grown.is_empty() {
        site.change(Change::AddFields {
            table: name,
            columns: grown.iter().map(|(_, new)| (*new).clone()).collect(),
        })?;
    }
    Ok(())
}

/// Whether `new` is `old` with further fields at the ends of its structs. A struct is written by
/// position, so a field anywhere else would put values under the wrong names.
fn extends(new: &DataType, old: &DataType) -> bool {
    match (new, old) {
        (DataType::Array(new), DataType::Array(old)) => extends(new, old),
        (DataType::Struct(new), DataType::Struct(old)) => {
            let is_kept = |(new, old): (&Column, &Column)| {
                new.is_named(&old.name) && extends(&new.data_type, &old.data_type)
            };
            new.len() >= old.len() && new.iter().zip(old.iter()).all(is_kept)
        }
        _ => new == old,
    }
}

impl Model<'_> {
    pub(super) fn inferred_columns(&self) -> Option<Vec<Column>> {
        let columns = self.analysis.columns(self.id);
        columns.complete.then(|| columns.known.to_vec())
    }
}
