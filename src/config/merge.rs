//! The `merge` strategy.

use super::reader::Reader;
use super::{ColumnName, switched_on};
use crate::base::{Code, Column, Diagnostic, Span, Value};

#[derive(Debug, Clone)]
pub struct Merge {
    /// Without one, a merge appends.
    pub key: Option<UniqueKey>,
    /// `incremental_predicates`: SQL, as written.
    pub predicates: Vec<Value>,
}

/// A key, and all that matters only when rows can match.
#[derive(Debug, Clone)]
pub struct UniqueKey {
    /// At least one.
    pub columns: Vec<ColumnName>,
    /// dbt spells the match of `['id']` and of `'id'` with different brackets.
    pub is_list: bool,
    /// Whether a key can turn up in another partition than before.
    pub moves: bool,
    pub update: Columns,
    /// With `merge_skip_unchanged`, the columns that must differ for a row to be updated.
    pub compare: Option<Columns>,
}

#[derive(Debug, Clone)]
pub enum Columns {
    Only(Vec<ColumnName>),
    AllBut(Vec<ColumnName>),
}

impl Merge {
    pub(super) fn parse(reader: &mut Reader, config: &Value) -> Merge {
        let is_set = |value: &Value| !value.is_null() && !value.is_unknown();
        reader.exclusive(
            Code::StableUnstableConflict,
            config,
            &["stable_columns", "unstable_columns"],
            is_set,
        );
        let updated = ["merge_update_columns", "merge_exclude_columns"];
        reader.exclusive(Code::UpdateExcludeConflict, config, &updated, Value::is_truthy);

        let mut names = |key| ColumnName::read_all(reader, config, key);
        let columns = names("unique_key").filter(|columns| !columns.is_empty());
        let update = Columns::new(names(updated[0]).filter(|it| !it.is_empty()), names(updated[1]));
        let compare = Columns::new(names("stable_columns"), names("unstable_columns"));
        let skips = reader.boolean(config, "merge_skip_unchanged") == Some(true);
        let moves = reader.boolean(config, "merge_keys_move").unwrap_or(true);
        let written_key = config.get("unique_key").unwrap_or(&Value::NULL);

        if let Some(skip) = switched_on(config, "merge_skip_unchanged").filter(|_| skips) {
            if !written_key.is_truthy() && !written_key.is_unknown() {
                let finding = Diagnostic::new(
                    Code::SkipUnchanged,
                    skip.span,
                    "`merge_skip_unchanged` needs a `unique_key`",
                );
                reader.report(finding.help(
                    "add a `unique_key`, or remove this: without one, no row is ever updated",
                ));
            }
            if let (Some(keys), Columns::Only(stable), Some(written)) =
                (&columns, &compare, config.get("stable_columns"))
                && stable.iter().all(|column| keys.iter().any(|key| key.is(column.name())))
                && !written.items().iter().any(Value::is_unknown)
            {
                let finding = Diagnostic::new(
                    Code::SkipUnchanged,
                    written.span,
                    "`stable_columns` leaves nothing to compare",
                );
                reader.report(finding.help("name a column that is not part of `unique_key`"));
            }
        }
        let alias = if config.get("predicates").is_some_and(Value::is_truthy) {
            "predicates"
        } else {
            "incremental_predicates"
        };
        let is_list = written_key.as_list().is_some();
        Merge {
            key: columns.map(|columns| UniqueKey {
                columns,
                is_list,
                moves,
                update,
                compare: skips.then_some(compare),
            }),
            predicates: reader.strings(config, alias).into_iter().flatten().cloned().collect(),
        }
    }
}

impl UniqueKey {
    pub fn contains(&self, column: &str) -> bool {
        self.columns.iter().any(|key| key.is(column))
    }
}

impl Columns {
    fn new(only: Option<Vec<ColumnName>>, all_but: Option<Vec<ColumnName>>) -> Columns {
        only.map_or_else(|| Columns::AllBut(all_but.unwrap_or_default()), Columns::Only)
    }

    pub fn named(&self) -> &[ColumnName] {
        let (Columns::Only(names) | Columns::AllBut(names)) = self;
        names
    }

    pub fn includes(&self, column: &Column) -> bool {
        self.named().iter().any(|name| name.is(&column.name)) == matches!(self, Columns::Only(_))
    }
}

/// `strategy` is where another strategy than `merge` is written.
pub(super) fn forbid_skip_unchanged(reader: &mut Reader, config: &Value, strategy: Span) {
    if let Some(key) = switched_on(config, "merge_skip_unchanged") {
        let finding = Diagnostic::new(
            Code::SkipUnchanged,
            key.span,
            "`merge_skip_unchanged` works only with the `merge` strategy",
        );
        reader.report(
            finding
                .related(strategy, "the strategy")
                .help("remove it: this strategy updates no rows"),
        );
    }
}
