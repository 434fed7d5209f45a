//! Snapshots.

use super::ColumnName;
use super::reader::Reader;
use super::table::{choose, require};
use crate::base::{Code, Diagnostic, Value};

#[derive(Debug, Clone)]
pub struct Snapshot {
    /// SQL expressions; at least one.
    pub key: Vec<Value>,
    pub strategy: SnapshotStrategy,
    pub hard_deletes: HardDeletes,
    /// The SQL for the `dbt_valid_to` of a current row, in place of NULL.
    pub valid_to_current: Option<Value>,
    pub columns: MetaColumns,
}

#[derive(Debug, Clone)]
pub enum SnapshotStrategy {
    Timestamp {
        updated_at: Value,
    },
    /// Without `columns`, all are compared.
    Check {
        columns: Option<Vec<ColumnName>>,
        updated_at: Option<Value>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HardDeletes {
    Ignore,
    Invalidate,
    NewRecord,
}

/// The names of the columns that a snapshot adds.
#[derive(Debug, Clone)]
pub struct MetaColumns {
    pub scd_id: ColumnName,
    pub updated_at: ColumnName,
    pub valid_from: ColumnName,
    pub valid_to: ColumnName,
    pub is_deleted: ColumnName,
}

impl Snapshot {
    pub(super) fn parse(reader: &mut Reader, config: &Value) -> Option<Snapshot> {
        require(reader, config, "a snapshot", "unique_key");
        require(reader, config, "a snapshot", "strategy");
        let key: Option<Vec<Value>> =
            reader.strings(config, "unique_key").map(|key| key.into_iter().cloned().collect());
        if let Some(written) =
            config.get("unique_key").filter(|it| !it.is_truthy() && !it.is_unknown())
        {
            reader.report(
                Diagnostic::new(Code::InvalidValue, written.span, "`unique_key` is empty")
                    .help("name the column that identifies a row"),
            );
        }
        let invalidates = reader.boolean(config, "invalidate_hard_deletes") == Some(true);
        let choices = [
            ("ignore", HardDeletes::Ignore),
            ("invalidate", HardDeletes::Invalidate),
            ("new_record", HardDeletes::NewRecord),
        ];
        let hard_deletes = choose(
            reader,
            Code::InvalidValue,
            config,
            "hard_deletes",
            &choices,
            choices[usize::from(invalidates)].1,
        );
        let names = reader.mapping(config, "snapshot_meta_column_names").unwrap_or(&Value::NULL);
        let mut name = |default: &str| {
            ColumnName::new(reader.string(names, default).unwrap_or(&default.into()))
        };
        let columns = MetaColumns {
            scd_id: name("dbt_scd_id"),
            updated_at: name("dbt_updated_at"),
            valid_from: name("dbt_valid_from"),
            valid_to: name("dbt_valid_to"),
            is_deleted: name("dbt_is_deleted"),
        };
        let valid_to_current = reader.string(config, "dbt_valid_to_current").cloned();
        let strategy = SnapshotStrategy::parse(reader, config);
        Some(Snapshot {
            key: key?,
            strategy: strategy?,
            hard_deletes: hard_deletes?,
            valid_to_current,
            columns,
        })
    }
}

impl SnapshotStrategy {
    fn parse(reader: &mut Reader, config: &Value) -> Option<SnapshotStrategy> {
        let written = reader.string(config, "strategy")?;
        let (holder, updated_at) =
            (config.clone().at(written.span), reader.string(config, "updated_at").cloned());
        match written.as_str()? {
            "timestamp" => {
                require(reader, &holder, "the `timestamp` strategy", "updated_at");
                Some(SnapshotStrategy::Timestamp { updated_at: updated_at? })
            }
            "check" => {
                require(reader, &holder, "the `check` strategy", "check_cols");
                let is_all = |it: &Value| it.as_str() == Some("all");
                let expected = "`all` or a list of columns";
                let columns = reader.read(config, "check_cols", expected, |it| {
                    (is_all(it) || !it.items().is_empty()).then_some(it)
                })?;
                let columns = if is_all(columns) {
                    None
                } else {
                    ColumnName::read_all(reader, config, "check_cols")
                };
                Some(SnapshotStrategy::Check { columns, updated_at })
            }
            other => {
                reader.unsupported(
                    written.span,
                    &format!(
                        "the snapshot strategy `{other}`, which is neither `timestamp` nor `check`"
                    ),
                );
                None
            }
        }
    }
}
