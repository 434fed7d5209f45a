//! How the table itself is laid out: its partitions, its clusters and its options.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;

use super::reader::Reader;
use crate::base::{Code, Diagnostic, Granularity, Partitioning, ScalarType, Span, Value, quote};
use crate::sql;

const PARTITION_KEYS: &[&str] = &[
    "field",
    "data_type",
    "granularity",
    "range",
    "time_ingestion_partitioning",
    "copy_partitions",
];

/// Keys that would change the relation, and what they ask for.
const UNSUPPORTED_KEYS: [(&str, &str); 3] = [
    ("grant_access_to", "authorized views"),
    ("catalog_name", "a table in a catalog, such as an Iceberg one"),
    ("catalog", "a table in a catalog, such as an Iceberg one"),
];

#[derive(Debug, Clone, Default)]
pub struct TableSpec {
    pub partition_by: Option<PartitionBy>,
    pub cluster_by: Vec<ColumnName>,
    pub hours_to_expiration: Option<i64>,
    pub labels: Vec<(String, String)>,
    pub resource_tags: Vec<(String, String)>,
    pub kms_key_name: Option<String>,
    pub require_partition_filter: Option<bool>,
    pub partition_expiration_days: Option<f64>,
    pub enable_change_history: Option<bool>,
    /// Each role, and who is to have it.
    pub grants: Vec<(String, Vec<String>)>,
    pub persists_relation_docs: bool,
    pub persists_column_docs: bool,
}

#[derive(Debug, Clone)]
pub enum PartitionBy {
    Time(TimePartition),
    Range { field: ColumnName, start: i64, end: i64, interval: i64 },
}

#[derive(Debug, Clone)]
pub struct TimePartition {
    pub field: ColumnName,
    /// DATE, DATETIME or TIMESTAMP.
    pub data_type: ScalarType,
    pub granularity: Granularity,
}

/// A column that a config names. It prints as SQL, quoted where it has to be.
#[derive(Debug, Clone)]
pub struct ColumnName {
    pub written: Arc<str>,
    pub span: Span,
}

impl TableSpec {
    pub(super) fn parse(reader: &mut Reader, config: &Value) -> TableSpec {
        // A folder's config also reaches its views, which ignore what only tables have.
        let is_table = !matches!(
            config.get("materialized").and_then(Value::as_str),
            Some("view" | "ephemeral" | "script")
        );
        let layout = if is_table { config } else { &Value::NULL };
        let mut labels = pairs(reader, config, "labels");
        if config.get("labels_from_meta").is_some_and(Value::is_truthy) {
            labels.extend(pairs(reader, config, "meta"));
        }
        // dbt prints a string as it stands, so `'a, b'` is two columns.
        let clusters = ColumnName::read_all(reader, layout, "cluster_by").unwrap_or_default();
        let split = |it: &ColumnName| {
            it.written
                .split(',')
                .map(|name| ColumnName { written: name.trim().into(), span: it.span })
                .collect_vec()
        };
        for (key, what) in UNSUPPORTED_KEYS {
            super::switched_on(config, key).inspect(|key| reader.unsupported(key.span, what));
        }
        let grants = reader.mapping(config, "grants").into_iter().flat_map(Value::entries);
        let grant = |(role, list): &(Value, Value)| {
            (
                role.to_string(),
                list.items().iter().filter_map(|it| Some(reader.known(it)?.to_string())).collect(),
            )
        };
        let grants = grants.map(grant).collect();
        let persists = |key| {
            config.get("persist_docs").and_then(|it| it.get(key)).is_some_and(Value::is_truthy)
        };
        TableSpec {
            grants,
            persists_relation_docs: persists("relation"),
            persists_column_docs: persists("columns"),
            partition_by: PartitionBy::parse(reader, layout),
            cluster_by: clusters.iter().flat_map(split).collect(),
            hours_to_expiration: reader.printed(config, "hours_to_expiration", "a whole number"),
            labels: labels.into_iter().unique_by(|(key, _)| key.clone()).collect(),
            resource_tags: pairs(reader, config, "resource_tags"),
            kms_key_name: reader.string(layout, "kms_key_name").map(Value::to_string),
            require_partition_filter: reader.printed(
                layout,
                "require_partition_filter",
                "`true` or `false`",
            ),
            partition_expiration_days: reader.printed(
                layout,
                "partition_expiration_days",
                "a number",
            ),
            enable_change_history: reader.printed(
                layout,
                "enable_change_history",
                "`true` or `false`",
            ),
        }
    }

    pub fn time_partition(&self) -> Option<&TimePartition> {
        match &self.partition_by {
            Some(PartitionBy::Time(partition)) => Some(partition),
            _ => None,
        }
    }
}

fn pairs(reader: &mut Reader, config: &Value, key: &str) -> Vec<(String, String)> {
    let entries = reader.mapping(config, key).into_iter().flat_map(Value::entries);
    entries
        .filter_map(|(key, value)| Some((key.to_string(), reader.known(value)?.to_string())))
        .collect()
}

impl PartitionBy {
    fn parse(reader: &mut Reader, config: &Value) -> Option<PartitionBy> {
        let expected = "a mapping such as `{'field': 'day', 'data_type': 'date'}`";
        let written =
            reader.read(config, "partition_by", expected, |it| it.as_map().map(|_| it))?;
        reader.warn_of_unknown_keys(written, "partition_by", PARTITION_KEYS);
        let is_ext = config.get("materialized").and_then(Value::as_str) == Some("incremental_ext");
        if let Some(key) =
            super::switched_on(written, "time_ingestion_partitioning").filter(|_| !is_ext)
        {
            reader.unsupported(key.span, "ingestion-time partitioning");
        }
        // An overwrite reports a partitioning that it cannot use under a code of its own.
        let is_overwrite =
            config.get("incremental_strategy").and_then(Value::as_str) == Some("insert_overwrite");
        let code =
            if is_ext && is_overwrite { Code::OverwritePartition } else { Code::InvalidValue };

        require(reader, written, "`partition_by`", "field");
        let field = reader.string(written, "field").map(ColumnName::new);
        let types =
            [ScalarType::Date, ScalarType::DateTime, ScalarType::Timestamp, ScalarType::Int64];
        let data_type = choose(
            reader,
            code,
            written,
            "data_type",
            &types.map(|it| (it.as_str(), it)),
            ScalarType::Date,
        );
        if data_type == Some(ScalarType::Int64) {
            require(reader, written, "an integer `partition_by`", "range");
            let range = reader.mapping(written, "range")?;
            let [start, end, interval] = ["start", "end", "interval"].map(|key| {
                require(reader, range, "`range`", key);
                reader.printed(range, key, "a whole number")
            });
            return Some(PartitionBy::Range {
                field: field?,
                start: start?,
                end: end?,
                interval: interval?,
            });
        }
        let granularities = Granularity::ALL.map(|it| (it.as_str(), it));
        let granularity =
            choose(reader, code, written, "granularity", &granularities, Granularity::Day);
        if (data_type, granularity) == (Some(ScalarType::Date), Some(Granularity::Hour)) {
            let finding = Diagnostic::new(
                code,
                written.get("granularity")?.span,
                "a date has no hours to partition by",
            );
            reader.report(finding.help("use `day`, or a `data_type` of `timestamp` or `datetime`"));
            return None;
        }
        Some(PartitionBy::Time(TimePartition {
            field: field?,
            data_type: data_type?,
            granularity: granularity?,
        }))
    }

    pub fn field(&self) -> &ColumnName {
        match self {
            PartitionBy::Time(TimePartition { field, .. }) | PartitionBy::Range { field, .. } => {
                field
            }
        }
    }

    pub fn data_type(&self) -> ScalarType {
        if let PartitionBy::Time(time) = self { time.data_type } else { ScalarType::Int64 }
    }

    /// Whether an existing table is partitioned in this way.
    pub fn describes(&self, existing: &Partitioning) -> bool {
        match (self, existing) {
            (PartitionBy::Time(own), Partitioning::Time { field, granularity }) => {
                field.as_ref().is_some_and(|it| own.field.is(it)) && own.granularity == *granularity
            }
            (
                PartitionBy::Range { field: own, start, end, interval },
                Partitioning::Range { field, .. },
            ) => {
                let (field, start, end, interval) = (field.clone(), *start, *end, *interval);
                own.is(&field) && *existing == Partitioning::Range { field, start, end, interval }
            }
            _ => false,
        }
    }
}

pub(super) fn require(reader: &mut Reader, holder: &Value, name: &str, key: &str) {
    if holder.get(key).is_none() {
        let finding =
            Diagnostic::new(Code::MissingKey, holder.span, format!("{name} needs `{key}`"));
        reader.report(finding.help(format!("add the key `{key}`")));
    }
}

/// One of `choices`, by its name in any letter case.
pub(super) fn choose<T: Copy>(
    reader: &mut Reader,
    code: Code,
    holder: &Value,
    key: &str,
    choices: &[(&str, T)],
    default: T,
) -> Option<T> {
    let Some(written) = holder.get(key) else { return Some(default) };
    let text = reader.known(written)?.to_string();
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
    if found.is_none() {
        let names = choices.iter().map(|(name, _)| name.to_lowercase()).collect_vec();
        let names = names.iter().map(String::as_str).collect_vec();
        let help = format!("use one of {}", super::reader::list(&names));
        let finding = Diagnostic::new(code, written.span, format!("`{key}` cannot be `{text}`"));
        reader.report(finding.suggest(&text, names, help));
    }
    found.map(|it| it.1)
}

impl ColumnName {
    pub(super) fn new(written: &Value) -> ColumnName {
        ColumnName { written: written.to_string().trim().into(), span: written.span }
    }

    pub(super) fn read_all(
        reader: &mut Reader,
        config: &Value,
        key: &str,
    ) -> Option<Vec<ColumnName>> {
        let names = reader.strings(config, key)?.into_iter().map(ColumnName::new);
        Some(names.filter(|name| !name.written.is_empty()).collect())
    }

    /// The column, then the fields of a struct, without backticks.
    fn parts(&self) -> impl Iterator<Item = &str> {
        self.written.split('.').map(|part| part.trim_matches('`'))
    }

    /// The column's own name.
    pub fn name(&self) -> &str {
        self.parts().next().unwrap_or_default()
    }

    pub fn is(&self, name: &str) -> bool {
        self.parts().join(".").to_lowercase() == name.to_lowercase()
    }
}

impl fmt::Display for ColumnName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |name: &str| match sql::is_identifier(name) && !sql::is_reserved(name) {
            true => name.to_owned(),
            false => quote::identifier(name),
        };
        f.write_str(&self.parts().map(part).join("."))
    }
}
