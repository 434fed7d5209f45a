//! Data tests: when their rows are a warning or a failure, and where they are kept.

use super::reader::Reader;
use super::table::choose;
use crate::base::{Code, RelationKind, Severity, Value};

#[derive(Debug, Clone)]
pub struct Test {
    pub severity: Severity,
    /// These three are SQL, such as `count(*)` and `!= 0`.
    pub fail_calc: Value,
    pub warn_if: Value,
    pub error_if: Value,
    pub limit: Option<u64>,
    pub storage: Storage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    /// In a table, if `--store-failures` is given.
    OnRequest,
    Never,
    As(RelationKind),
}

impl Test {
    pub(super) fn parse(reader: &mut Reader, config: &Value) -> Option<Test> {
        let severities = [("error", Severity::Error), ("warn", Severity::Warning)];
        let severity =
            choose(reader, Code::InvalidValue, config, "severity", &severities, Severity::Error);
        let (table, view) = (Storage::As(RelationKind::Table), Storage::As(RelationKind::View));
        let flagged = reader
            .boolean(config, "store_failures")
            .map_or(Storage::OnRequest, |it| if it { table } else { Storage::Never });
        let choices = [("table", table), ("view", view), ("ephemeral", Storage::Never)];
        let storage =
            choose(reader, Code::InvalidValue, config, "store_failures_as", &choices, flagged);
        let limit = reader.printed(config, "limit", "a number of rows");
        let mut sql =
            |key, default: &str| reader.string(config, key).cloned().unwrap_or(default.into());
        let (fail_calc, warn_if, error_if) =
            (sql("fail_calc", "count(*)"), sql("warn_if", "!= 0"), sql("error_if", "!= 0"));
        Some(Test { severity: severity?, fail_calc, warn_if, error_if, limit, storage: storage? })
    }
}
