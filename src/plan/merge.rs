//! The MERGE statement, and the script around it.

use itertools::Itertools;

use super::ddl::Dialect;
use super::writer::Writer;
use super::{Model, Probe, Result};
use crate::analysis::MappedSql;
use crate::base::{Code, Column, Diagnostic, Table, TableName, VariableSet, quote};
use crate::config::{ColumnName, Columns, Merge, UniqueKey};
use crate::sql;

pub(super) const DEST: &str = "DBT_INTERNAL_DEST";
pub(super) const SOURCE: &str = "DBT_INTERNAL_SOURCE";
/// The temporary table that holds a script's rows.
pub(super) const STAGED: &str = "_dbt_ext_src";
pub(super) const DATES: &str = "_dbt_merge_partition_dates";
/// In a batch, the column of `STAGED` that tells the sets apart.
pub(super) const SET_COLUMN: &str = "_dbt_set";

const WHOLE_TABLE: &str =
    "-- Reads the key and partition columns of the whole table, in case a key has moved.";
const UNKNOWN_COLUMNS: &str = "/* the table's columns, which are unknown offline */";

/// The table that a strategy writes.
pub(super) struct Destination<'a> {
    pub(super) model: &'a Model<'a>,
    pub(super) dialect: Dialect,
    pub(super) name: TableName,
    /// `None` offline, and in a dry run before the table exists.
    pub(super) table: Option<Table>,
    /// The columns to write, if known.
    pub(super) columns: Option<Vec<Column>>,
}

impl Destination<'_> {
    /// From `MERGE` to the end of its `ON`.
    pub(super) fn merge_head(
        &self,
        writer: &mut Writer,
        source: impl FnOnce(&mut Writer),
        on: &[MappedSql],
    ) {
        writer.line(format_args!("MERGE INTO {} AS {DEST}", self.name));
        writer
            .line("USING ")
            .bracketed(source)
            .append(format_args!(" AS {SOURCE}"))
            .conditions("ON", on);
    }

    pub(super) fn column_list(&self) -> String {
        match &self.columns {
            Some(columns) => {
                columns.iter().map(|column| quote::identifier(&column.name)).join(", ")
            }
            None => UNKNOWN_COLUMNS.to_owned(),
        }
    }

    pub(super) fn insert_clause(&self, writer: &mut Writer) {
        let names = self.column_list();
        writer
            .line("WHEN NOT MATCHED THEN INSERT")
            .indented(|writer| _ = writer.line(format_args!("({names})")));
        writer.line("VALUES").indented(|writer| _ = writer.line(format_args!("({names})")));
    }

    /// A whole MERGE, without its semicolon. `on` comes before the key's own conditions.
    pub(super) fn merge(
        &self,
        writer: &mut Writer,
        source: impl FnOnce(&mut Writer),
        on: Vec<MappedSql>,
        key: Option<&UniqueKey>,
        matching: Matching,
    ) {
        let on =
            [on, self.partition_filter().into_iter().collect(), self.key_conditions(key, matching)]
                .concat();
        self.merge_head(writer, source, &on);
        if let Some(key) = key {
            self.update_clause(writer, key);
        }
        self.insert_clause(writer);
    }

    pub(super) fn partition_filter(&self) -> Option<MappedSql> {
        match self.dialect {
            Dialect::Ours => self.model.partition_filter(self.table.as_ref()),
            Dialect::Adapter => {
                let spec = &self.model.config.table;
                let field = spec
                    .partition_by
                    .as_ref()
                    .filter(|_| spec.require_partition_filter == Some(true))?
                    .field();
                let column = format!("`{DEST}`.`{}`", self.dialect.partition_field(field));
                Some(format!("({column} IS NULL OR {column} IS NOT NULL)").into())
            }
        }
    }

    fn key_conditions(&self, key: Option<&UniqueKey>, matching: Matching) -> Vec<MappedSql> {
        let Some(key) = key else { return vec!["FALSE".to_owned().into()] };
        let condition = |column: &ColumnName| {
            let [source, dest] =
                [SOURCE, DEST].map(|alias| format!("{alias}.{}", self.dialect.column(column)));
            MappedSql::from(match matching {
                // `IS NOT DISTINCT FROM` fails under `require_partition_filter`.
                Matching::NullSafe => {
                    format!("{source} = {dest} OR ({source} IS NULL AND {dest} IS NULL)")
                }
                Matching::Equal if self.dialect == Dialect::Adapter && !key.is_list => {
                    format!("({source} = {dest})")
                }
                Matching::Equal => format!("{source} = {dest}"),
            })
        };
        key.columns.iter().map(condition).collect()
    }

    fn update_clause(&self, writer: &mut Writer, key: &UniqueKey) {
        let updated = self.select(&key.update, |name| self.dialect.column(name), |_| true);
        if updated.as_ref().is_some_and(Vec::is_empty) {
            return;
        }
        writer.line("WHEN MATCHED");
        if let Some(compare) = &key.compare {
            let compared = self.select(
                compare,
                |name| quote::identifier(name.name()),
                |name| !key.contains(name),
            );
            let fields = |alias| match &compared {
                Some(names) => names.iter().map(|name| format!("{alias}.{name}")).join(", "),
                None => UNKNOWN_COLUMNS.to_owned(),
            };
            writer.append(" AND ").bracketed(|writer| {
                writer.line(format_args!("STRUCT({})", fields(SOURCE))).line("IS DISTINCT FROM");
                writer.line(format_args!("STRUCT({})", fields(DEST)));
            });
        }
        writer.append(" THEN UPDATE SET").indented(|writer| match updated {
            Some(names) => {
                _ = writer.items(names.iter().map(|name| format!("{name} = {SOURCE}.{name}")))
            }
            None => _ = writer.line(UNKNOWN_COLUMNS),
        });
    }

    /// The SQL names of those of `columns` that are `wanted`, if they are known.
    fn select(
        &self,
        columns: &Columns,
        spell: impl Fn(&ColumnName) -> String,
        wanted: impl Fn(&str) -> bool,
    ) -> Option<Vec<String>> {
        Some(match columns {
            Columns::Only(names) => {
                names.iter().filter(|it| wanted(it.name())).map(spell).collect()
            }
            Columns::AllBut(_) => {
                let included = self
                    .columns
                    .as_ref()?
                    .iter()
                    .filter(|it| columns.includes(it) && wanted(&it.name));
                included.map(|column| quote::identifier(&column.name)).collect()
            }
        })
    }

    /// Refuses a config that every set would fail on.
    pub(super) fn check_columns(&self, merge: &Merge) -> Result<()> {
        let (Some(key), Some(columns), Some(_)) = (&merge.key, &self.columns, &self.table) else {
            return Ok(());
        };
        let lists = [Some(&key.update), key.compare.as_ref()].into_iter().flatten();
        let required = lists.filter(|it| matches!(it, Columns::Only(_))).flat_map(Columns::named);
        if let Some(name) =
            key.columns.iter().chain(required).find(|it| Column::find(columns, it.name()).is_none())
        {
            let refusal = Diagnostic::new(
                Code::UnknownColumn,
                name.span,
                format!("{} has no column `{}`", self.model.table(), name.name()),
            );
            return Err(refusal.suggest(
                name.name(),
                columns.iter().map(|it| &*it.name),
                "name a column of the table",
            ));
        }
        if key.compare.as_ref().is_some_and(|compare| {
            columns.iter().all(|it| key.contains(&it.name) || !compare.includes(it))
        }) {
            let refusal =
                self.model.refuse("merge_skip_unchanged", "there is no column left to compare");
            return Err(refusal.help(
                "remove `merge_skip_unchanged`: every column is part of the key or unstable",
            ));
        }
        Ok(())
    }

    /// The SET that lists the dates of `staged`, and those that `more` selects.
    pub(super) fn set_dates(
        &self,
        writer: &mut Writer,
        field: &str,
        staged: &str,
        more: impl FnOnce(&mut Writer),
    ) {
        writer.line(format_args!("SET {DATES} = ")).bracketed(|writer| {
            writer.line("SELECT ARRAY_AGG(dt) FROM ").bracketed(|writer| {
                writer.line(format_args!("SELECT DISTINCT DATE({field}) AS dt FROM {staged}"));
                more(writer.line(format_args!("WHERE {field} IS NOT NULL")));
            });
        });
        writer.append(';').blank();
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Matching {
    Equal,
    NullSafe,
}

pub(super) fn in_dates(field: &str) -> String {
    format!("DATE({DEST}.{field}) IN UNNEST(IFNULL({DATES}, [DATE '1900-01-02']))")
}

pub(super) fn predicates(merge: &Merge) -> Vec<MappedSql> {
    merge.predicates.iter().map(MappedSql::written).collect()
}

/// The statement that puts the rows of `query` in `STAGED`.
pub(super) fn stage(writer: &mut Writer, query: impl FnOnce(&mut Writer)) {
    writer
        .line(format_args!("CREATE TEMP TABLE {STAGED} AS "))
        .bracketed(query)
        .append(';')
        .blank();
}

pub(super) fn select_staged(writer: &mut Writer) {
    writer.line(format_args!("SELECT * FROM {STAGED}"));
}

/// Our merge, with its guards.
pub(super) struct MergeScript<'a> {
    pub(super) destination: &'a Destination<'a>,
    pub(super) merge: &'a Merge,
}

impl MergeScript<'_> {
    fn partition_field(&self) -> Option<&ColumnName> {
        Some(&self.destination.model.config.table.time_partition()?.field)
    }

    /// The key, if the script must look for its rows in every partition.
    pub(super) fn moving_key(&self) -> Option<&UniqueKey> {
        let field = self.partition_field()?;
        self.merge.key.as_ref().filter(|key| key.moves && !key.contains(field.name()))
    }

    fn composite_key(&self) -> Option<&UniqueKey> {
        self.merge.key.as_ref().filter(|key| key.columns.len() > 1)
    }

    /// Whether the merge reads its rows more than once, and so needs them in a table.
    pub(super) fn needs_staging(&self) -> bool {
        self.partition_field().is_some() || self.composite_key().is_some()
    }

    pub(super) fn declare(&self, writer: &mut Writer) {
        if self.partition_field().is_some() {
            writer.line(format_args!("DECLARE {DATES} ARRAY<DATE>;")).blank();
        }
    }

    /// The statements that follow the staging.
    pub(super) fn write(&self, writer: &mut Writer) {
        let Some(key) = self.composite_key() else {
            return self.write_matching(writer, Matching::Equal);
        };
        // The null-safe form loses cluster pruning, so it is kept for the rows that need it.
        let has_null = key.columns.iter().map(|column| format!("{column} IS NULL")).join(" OR ");
        writer.line(format_args!("IF EXISTS (SELECT 1 FROM {STAGED} WHERE {has_null}) THEN"));
        writer.indented(|writer| self.write_matching(writer, Matching::NullSafe)).line("ELSE");
        writer.indented(|writer| self.write_matching(writer, Matching::Equal)).line("END IF;");
    }

    fn write_matching(&self, writer: &mut Writer, matching: Matching) {
        let (destination, mut on) = (self.destination, predicates(self.merge));
        if let Some(field) = self.partition_field().map(ColumnName::to_string) {
            destination.set_dates(writer, &field, STAGED, |writer| {
                self.find_moved_keys(writer, &field, matching)
            });
            on.push(format!("{} OR {DEST}.{field} IS NULL", in_dates(&field)).into());
        }
        destination.merge(writer, select_staged, on, self.merge.key.as_ref(), matching);
        writer.append(';');
    }

    /// Adds the dates where the staged keys are now.
    fn find_moved_keys(&self, writer: &mut Writer, field: &str, matching: Matching) {
        let (destination, Some(key)) = (self.destination, self.moving_key()) else { return };
        let filters = std::iter::once(format!("{DEST}.{field} IS NOT NULL").into())
            .chain(destination.partition_filter())
            .chain(predicates(self.merge));
        writer
            .line("UNION DISTINCT")
            .line(WHOLE_TABLE)
            .line(format_args!("SELECT DATE({DEST}.{field}) FROM {} AS {DEST}", destination.name))
            .line(format_args!("JOIN {STAGED} AS {SOURCE}"))
            .conditions("ON", &destination.key_conditions(Some(key), matching))
            .conditions("WHERE", &filters.collect_vec());
    }

    /// Stops a batch whose sets share a key, which only separate merges settle as separate runs do.
    pub(super) fn assert_disjoint(&self, writer: &mut Writer) {
        let Some(key) = &self.merge.key else { return };
        writer.line("ASSERT NOT EXISTS ").bracketed(|writer| {
            writer.line(format_args!(
                "SELECT 1 FROM {STAGED} GROUP BY {}",
                key.columns.iter().join(", ")
            ));
            writer.line(format_args!("HAVING COUNT(DISTINCT {SET_COLUMN}) > 1"));
        });
        writer.append(" AS 'Two sets of this batch stage the same key';").blank();
    }

    /// One MERGE that reads `query` itself.
    pub(super) fn inlined(&self, query: &MappedSql) -> MappedSql {
        let mut writer = self.destination.model.writer();
        let source = |writer: &mut Writer| _ = writer.query(query);
        self.destination.merge(
            &mut writer,
            source,
            predicates(self.merge),
            self.merge.key.as_ref(),
            Matching::Equal,
        );
        writer.finish()
    }

    pub(super) fn probes(&self, query: &MappedSql, parameters: &VariableSet) -> Vec<Probe> {
        let write = Probe::query(self.inlined(query), parameters);
        let overestimates = self.partition_field().is_some();
        let mut probes =
            vec![Probe { part: "write", includes_query: true, overestimates, ..write }];
        if let (Some(key), Some(field)) = (self.moving_key(), self.partition_field()) {
            let mut writer = Writer::default();
            writer.line(format_args!("SELECT {}, {field}", key.columns.iter().join(", ")));
            self.scan(&mut writer, Vec::new());
            probes.push(Probe {
                part: "key look-up",
                ..Probe::query(writer.finish(), &VariableSet::default())
            });
        }
        probes
    }

    /// A query for some keys that the table holds more than once.
    pub(super) fn duplicate_keys(&self, key: &UniqueKey) -> MappedSql {
        let (mut writer, columns) =
            (Writer::default(), key.columns.iter().map(|it| format!("{DEST}.{it}")).join(", "));
        writer.line(format_args!("SELECT {columns}"));
        // As in dbt, a single key that is NULL matches nothing, and so is no duplicate.
        let not_null = key
            .columns
            .iter()
            .exactly_one()
            .ok()
            .map(|it| format!("{DEST}.{it} IS NOT NULL").into());
        self.scan(&mut writer, not_null.into_iter().collect());
        writer.line(format_args!("GROUP BY {columns} HAVING COUNT(*) > 1 LIMIT 5")).finish()
    }

    /// The FROM and WHERE of all the rows that the merge of any set could match.
    fn scan(&self, writer: &mut Writer, mut filters: Vec<MappedSql>) {
        let stands_alone = |it: &MappedSql| {
            !sql::significant_tokens(it.text())
                .any(|token| token.is(SOURCE) || token.kind == sql::TokenKind::Parameter)
        };
        filters.extend(self.destination.partition_filter());
        filters.extend(predicates(self.merge).into_iter().filter(stands_alone));
        writer
            .line(format_args!("FROM {} AS {DEST}", self.destination.name))
            .conditions("WHERE", &filters);
    }
}

impl Model<'_> {
    /// A condition that lets a scan of the whole table pass `require_partition_filter`.
    pub(super) fn partition_filter(&self, existing: Option<&Table>) -> Option<MappedSql> {
        let spec = &self.config.table;
        let is_required = spec.require_partition_filter == Some(true)
            || existing.is_some_and(|it| it.requires_partition_filter);
        let field = spec.partition_by.as_ref().filter(|_| is_required)?.field();
        Some(format!("{DEST}.{field} IS NULL OR {DEST}.{field} IS NOT NULL").into())
    }
}
