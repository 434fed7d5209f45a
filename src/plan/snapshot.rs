//! Snapshots: type-2 history, with the same columns and ids as dbt's, so that either can go on with
//! the other's table.

use itertools::Itertools;

use super::merge::{self, DEST, SOURCE, STAGED};
use super::writer::Writer;
use super::{MAIN_STEP, Model, Probe, Repeat, Result, Site, State, Statement, schema};
use crate::analysis::MappedSql;
use crate::base::{Column, DataType, RelationKind, ScalarType, Table, Value, VariableSet, quote};
use crate::config::{HardDeletes, MetaColumns, OnSchemaChange, Snapshot, SnapshotStrategy};

const NOW: &str = "CURRENT_TIMESTAMP()";

pub(super) fn snapshot(model: &Model<'_>, site: &mut dyn Site, config: &Snapshot) -> Result<()> {
    model.hooked(site, |site| {
        let (name, history) = (model.table(), History { model, config });
        let state = site.table(&name)?;
        let probes = vec![Probe {
            underestimates: !matches!(state, State::Absent),
            ..Probe::query(model.select(), &VariableSet::default())
        }];
        if let State::Absent = state {
            // Not OR REPLACE: history that someone else has just begun must not be lost.
            let sql = model.create("CREATE TABLE", &name, |writer| history.first_rows(writer))?;
            return site
                .write(&Statement::new(MAIN_STEP, sql, Repeat::UntilWritten).probed(probes));
        }
        state.present().map_or(Ok(()), |table| history.check(table))?;
        let columns = schema::reconcile(
            model,
            site,
            OnSchemaChange::AppendNewColumns,
            &state,
            &VariableSet::default(),
        )?;
        let Some(columns) = columns else {
            site.note(
                "the snapshot's statement needs its columns, which are unknown offline".into(),
            );
            return Ok(());
        };
        let statement = Statement::new(
            MAIN_STEP,
            history.update(state.present(), &columns),
            Repeat::UntilWritten,
        );
        site.write(&Statement { mutates: Some(name), ..statement.probed(probes) })
    })
}

struct History<'a> {
    model: &'a Model<'a>,
    config: &'a Snapshot,
}

impl History<'_> {
    fn updated_at(&self) -> String {
        match &self.config.strategy {
            SnapshotStrategy::Timestamp { updated_at }
            | SnapshotStrategy::Check { updated_at: Some(updated_at), .. } => {
                updated_at.to_string()
            }
            SnapshotStrategy::Check { updated_at: None, .. } => NOW.to_owned(),
        }
    }

    fn scd_id(&self) -> String {
        hash(self.config.key.iter().map(Value::to_string).chain([self.updated_at()]))
    }

    /// `like` is any value of the column's type.
    fn open_end(&self, like: &str) -> String {
        let null = format!("NULLIF({like}, {like})");
        self.config
            .valid_to_current
            .as_ref()
            .map_or(null.clone(), |current| format!("COALESCE({null}, {current})"))
    }

    fn is_current(&self, qualifier: &str) -> String {
        let valid_to = format!("{qualifier}{}", self.config.columns.valid_to);
        let or_marked = self
            .config
            .valid_to_current
            .as_ref()
            .map(|current| format!(" OR {valid_to} = {current}"));
        format!("({valid_to} IS NULL{})", or_marked.unwrap_or_default())
    }

    fn marks_deletions(&self) -> bool {
        self.config.hard_deletes == HardDeletes::NewRecord
    }

    fn first_rows(&self, writer: &mut Writer) {
        let (MetaColumns { scd_id, updated_at, valid_from, valid_to, is_deleted }, at) =
            (&self.config.columns, self.updated_at());
        let meta = [
            (self.scd_id(), scd_id),
            (at.clone(), updated_at),
            (at.clone(), valid_from),
            (self.open_end(&at), valid_to),
        ];
        let meta = meta
            .into_iter()
            .chain(self.marks_deletions().then(|| ("'False'".to_owned(), is_deleted)));
        writer.line("SELECT *,").indented(|writer| {
            _ = writer.items(meta.map(|(value, name)| format!("{value} AS {name}")))
        });
        writer.line("FROM ").bracketed(|writer| _ = writer.query(&self.model.compiled.sql));
    }

    fn check(&self, table: &Table) -> Result<()> {
        let MetaColumns { scd_id, valid_from, valid_to, is_deleted, .. } = &self.config.columns;
        let needed = [scd_id, valid_from, valid_to]
            .into_iter()
            .chain(self.marks_deletions().then_some(is_deleted));
        let missing =
            needed.filter(|it| Column::find(&table.columns, it.name()).is_none()).join("`, `");
        let fault = match table.kind {
            RelationKind::Table if missing.is_empty() => return Ok(()),
            RelationKind::Table => format!("lacks the columns `{missing}`"),
            _ => "is not a table".to_owned(),
        };
        let refusal = self.model.refuse(
            "materialized",
            format!("{} is not this snapshot's: it {fault}", self.model.table()),
        );
        Err(refusal
            .help("give the snapshot another `alias`, or bring the table in line with its config"))
    }

    /// Whether the staged row `s` is a new version of the current row `c`.
    fn has_changed(&self, table: Option<&Table>, columns: &[Column]) -> String {
        let changed = match &self.config.strategy {
            SnapshotStrategy::Timestamp { .. } => {
                format!("c.{} < s._dbt_at", self.config.columns.valid_from)
            }
            SnapshotStrategy::Check { columns: listed, .. } => {
                let names = listed.as_ref().map_or_else(
                    || {
                        columns
                            .iter()
                            .map(|it| (it.name.to_string(), quote::identifier(&it.name)))
                            .collect_vec()
                    },
                    |listed| {
                        listed.iter().map(|it| (it.name().to_owned(), it.to_string())).collect_vec()
                    },
                );
                let differs = |(name, sql): &(String, String)| match Column::find(columns, name)
                    .and_then(|it| it.data_type.as_scalar())
                {
                    // As in dbt, a column that is new to the history makes a new version of every
                    // row.
                    _ if table
                        .is_some_and(|table| Column::find(&table.columns, name).is_none()) =>
                    {
                        "TRUE".to_owned()
                    }
                    Some(ScalarType::Json | ScalarType::Geography) | None => {
                        format!("TO_JSON_STRING(c.{sql}) != TO_JSON_STRING(s.{sql})")
                    }
                    Some(_) => format!("c.{sql} IS DISTINCT FROM s.{sql}"),
                };
                names.iter().map(differs).join(" OR ")
            }
        };
        let has_returned = self
            .marks_deletions()
            .then(|| format!(" OR c.{} = 'True'", self.config.columns.is_deleted));
        format!("({changed}{})", has_returned.unwrap_or_default())
    }

    /// A query of the rows to open, and of the ids of those to close.
    fn changes(&self, writer: &mut Writer, table: Option<&Table>, columns: &[Column]) {
        let MetaColumns { scd_id, valid_from, is_deleted, .. } = &self.config.columns;
        let same_key = (0..self.config.key.len())
            .map(|index| format!("c._dbt_key_{index} = s._dbt_key_{index}"))
            .join(" AND ");
        let (changed, stored) = (
            self.has_changed(table, columns),
            table.and_then(|it| Column::find(&it.columns, valid_from.name())),
        );
        let now = match stored.map(|column| &column.data_type) {
            Some(DataType::Scalar(data_type)) if *data_type != ScalarType::Timestamp => {
                format!("CAST({NOW} AS {data_type})")
            }
            _ => NOW.to_owned(),
        };
        let select =
            |writer: &mut Writer, opens: bool, row: &str, [at, id, is_deleted]: [&str; 3]| {
                let values = columns
                    .iter()
                    .map(|it| format!("{row}.{}", quote::identifier(&it.name)))
                    .join(", ");
                writer.line(format_args!("SELECT {values},")).indented(|writer| {
                    let opens = if opens { "TRUE" } else { "FALSE" };
                    writer.line(format_args!("{opens} AS _dbt_opens, {at} AS _dbt_at,"));
                    writer.line(format_args!("{id} AS _dbt_id, '{is_deleted}' AS _dbt_deleted"));
                });
            };
        writer.line("WITH _dbt_current AS ").bracketed(|writer| {
            writer.line(format_args!("SELECT *, {}", self.keys())).line(format_args!(
                "FROM {} WHERE {}",
                self.model.table(),
                self.is_current("")
            ));
        });
        select(writer, true, "s", ["s._dbt_at", "s._dbt_id", "False"]);
        writer.line(format_args!("FROM {STAGED} AS s LEFT JOIN _dbt_current AS c ON {same_key}"));
        writer.line(format_args!("WHERE c._dbt_key_0 IS NULL OR {changed}"));
        select(
            writer.line("UNION ALL"),
            false,
            "s",
            ["s._dbt_at", &format!("c.{scd_id}"), "False"],
        );
        writer
            .line(format_args!("FROM {STAGED} AS s JOIN _dbt_current AS c ON {same_key}"))
            .line(format_args!("WHERE {changed}"));

        let is_live = match self.marks_deletions() {
            true => format!(" AND c.{is_deleted} IS DISTINCT FROM 'True'"),
            false => String::new(),
        };
        let closed = (self.config.hard_deletes != HardDeletes::Ignore)
            .then(|| (false, format!("c.{scd_id}")));
        let marked =
            self.marks_deletions().then(|| (true, hash([format!("c.{scd_id}"), NOW.to_owned()])));
        for (opens, id) in closed.into_iter().chain(marked) {
            select(writer.line("UNION ALL"), opens, "c", [&now, &id, "True"]);
            writer
                .line(format_args!("FROM _dbt_current AS c LEFT JOIN {STAGED} AS s ON {same_key}"));
            writer.line(format_args!("WHERE s._dbt_key_0 IS NULL{is_live}"));
        }
    }

    fn keys(&self) -> String {
        self.config
            .key
            .iter()
            .enumerate()
            .map(|(index, key)| format!("{key} AS _dbt_key_{index}"))
            .join(", ")
    }

    fn update(&self, table: Option<&Table>, columns: &[Column]) -> MappedSql {
        let MetaColumns { scd_id, updated_at, valid_from, valid_to, is_deleted } =
            &self.config.columns;
        let at = format!("{SOURCE}._dbt_at");
        let meta = [
            (scd_id, format!("{SOURCE}._dbt_id")),
            (updated_at, at.clone()),
            (valid_from, at.clone()),
            (valid_to, self.open_end(&at)),
        ];
        let meta = meta
            .into_iter()
            .chain(self.marks_deletions().then(|| (is_deleted, format!("{SOURCE}._dbt_deleted"))));
        let own = columns
            .iter()
            .map(|it| quote::identifier(&it.name))
            .map(|name| (name.clone(), format!("{SOURCE}.{name}")));
        let (names, values): (Vec<String>, Vec<String>) =
            own.chain(meta.map(|(name, value)| (name.to_string(), value))).unzip();

        let mut writer = self.model.writer();
        writer.line("BEGIN").indented(|writer| {
            merge::stage(writer, |writer| {
                writer.line(format_args!(
                    "SELECT *, {}, {} AS _dbt_at, {} AS _dbt_id",
                    self.keys(),
                    self.updated_at(),
                    self.scd_id()
                ));
                writer.line("FROM ").bracketed(|writer| _ = writer.query(&self.model.compiled.sql));
            });
            writer.line(format_args!("MERGE INTO {} AS {DEST}", self.model.table()));
            writer
                .line("USING ")
                .bracketed(|writer| self.changes(writer, table, columns))
                .append(format_args!(" AS {SOURCE}"));
            writer.line(format_args!("ON {SOURCE}._dbt_id = {DEST}.{scd_id}"));
            writer.line(format_args!(
                "WHEN MATCHED AND NOT {SOURCE}._dbt_opens AND {} THEN",
                self.is_current(&format!("{DEST}."))
            ));
            writer.indented(|writer| _ = writer.line(format_args!("UPDATE SET {valid_to} = {at}")));
            writer.line(format_args!("WHEN NOT MATCHED AND {SOURCE}._dbt_opens THEN")).indented(
                |writer| {
                    writer
                        .line(format_args!("INSERT ({})", names.join(", ")))
                        .line(format_args!("VALUES ({});", values.join(", ")));
                },
            );
        });
        writer.line("END;").finish()
    }
}

fn hash(parts: impl IntoIterator<Item = String>) -> String {
    let texts = parts
        .into_iter()
        .map(|part| format!("COALESCE(CAST({part} AS STRING), '')"))
        .join(", '|', ");
    format!("TO_HEX(MD5(CONCAT({texts})))")
}
