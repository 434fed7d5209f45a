//! The statements that create tables and views.

use itertools::Itertools;

use super::writer::Writer;
use super::{Model, Result, governance};
use crate::analysis::MappedSql;
use crate::base::{Granularity, ScalarType, Table, TableName, quote};
use crate::config::{ColumnName, Materialization, PartitionBy, TableSpec};
use crate::sql;

/// The variable in which dbt gives an incremental model the latest value of its partition column.
const MAX_PARTITION: &str = "_dbt_max_partition";

/// Whose spelling to follow, where the Python adapter's is not ours.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Ours,
    Adapter,
}

pub(super) type Options = Vec<(&'static str, String)>;

impl Dialect {
    pub(super) fn column(self, name: &ColumnName) -> String {
        match self {
            Dialect::Ours => name.to_string(),
            Dialect::Adapter => name.written.to_string(),
        }
    }

    /// The adapter folds this one name to lower case.
    pub(super) fn partition_field(self, field: &ColumnName) -> String {
        match self {
            Dialect::Ours => field.to_string(),
            Dialect::Adapter => field.written.to_lowercase(),
        }
    }

    /// `CREATE … TABLE`, from the table's name to its `AS`.
    pub(super) fn table_head(
        self,
        writer: &mut Writer,
        name: &TableName,
        definitions: Option<Vec<String>>,
        spec: &TableSpec,
        options: Options,
    ) {
        writer.append(name);
        if let Some(definitions) = definitions {
            writer.append(' ').bracketed(|writer| _ = writer.items(definitions));
        }
        if let Some(partition_by) = &spec.partition_by {
            writer.line("PARTITION BY ").append(self.partition_expression(partition_by));
        }
        if !spec.cluster_by.is_empty() {
            writer
                .line("CLUSTER BY ")
                .append(spec.cluster_by.iter().map(|it| self.column(it)).join(", "));
        }
        self.options(writer, options);
        writer.line("AS ");
    }

    pub(super) fn options(self, writer: &mut Writer, options: Options) {
        if !options.is_empty() {
            let options = options.iter().map(|(name, value)| format!("{name} = {value}"));
            writer.line("OPTIONS ").bracketed(|writer| _ = writer.items(options));
        } else if self == Dialect::Adapter {
            writer.line("OPTIONS ()");
        }
    }

    fn partition_expression(self, partition_by: &PartitionBy) -> String {
        let field = self.partition_field(partition_by.field());
        match partition_by {
            PartitionBy::Range { start, end, interval, .. } => {
                format!("RANGE_BUCKET({field}, GENERATE_ARRAY({start}, {end}, {interval}))")
            }
            PartitionBy::Time(time)
                if (time.data_type, time.granularity) == (ScalarType::Date, Granularity::Day) =>
            {
                field
            }
            PartitionBy::Time(time) => {
                format!(
                    "{}_TRUNC({field}, {})",
                    time.data_type,
                    time.granularity.as_str().to_uppercase()
                )
            }
        }
    }
}

/// The options that views have too.
pub(super) fn common_options(model: &Model<'_>, dialect: Dialect) -> Options {
    let spec = &model.config.table;
    let description = model.description().map(|text| match dialect {
        Dialect::Ours => quote::string(&text),
        Dialect::Adapter => format!("\"\"{}\"\"", serde_json::json!(text)),
    });
    let pairs = |pairs: &[(String, String)]| {
        let pair = |(key, value): &(String, String)| {
            format!("({}, {})", quote::string(key), quote::string(value))
        };
        (!pairs.is_empty()).then(|| format!("[{}]", pairs.iter().map(pair).join(", ")))
    };
    present([
        ("expiration_timestamp", spec.hours_to_expiration.map(expiration)),
        ("description", description),
        ("labels", pairs(&spec.labels)),
        ("tags", pairs(&spec.resource_tags)),
    ])
}

pub(super) fn table_options(model: &Model<'_>, dialect: Dialect) -> Options {
    let spec = &model.config.table;
    let requires_filter = spec.require_partition_filter.filter(|_| spec.partition_by.is_some());
    let own = present([
        ("kms_key_name", spec.kms_key_name.as_deref().map(quote::string)),
        ("require_partition_filter", requires_filter.map(|it| it.to_string().to_uppercase())),
        ("partition_expiration_days", spec.partition_expiration_days.map(|days| days.to_string())),
        (
            "enable_change_history",
            spec.enable_change_history.map(|it| it.to_string().to_uppercase()),
        ),
    ]);
    [common_options(model, dialect), own].concat()
}

pub(super) fn expiration(hours: i64) -> String {
    format!("TIMESTAMP_ADD(CURRENT_TIMESTAMP(), INTERVAL {hours} HOUR)")
}

fn present<const N: usize>(options: [(&'static str, Option<String>); N]) -> Options {
    options.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

/// `None` if there are no options to set.
pub(super) fn set_options(name: &TableName, options: Options) -> Option<MappedSql> {
    let mut writer = Writer::default();
    writer.line(format_args!("ALTER TABLE {name} SET"));
    (!options.is_empty()).then(|| Dialect::Ours.options(&mut writer, options))?;
    Some(writer.finish())
}

/// The columns of `query`, and none of its rows. Nothing promises that either clause alone is free.
pub(super) fn no_rows_of(writer: &mut Writer, query: &MappedSql) {
    writer
        .line("SELECT * FROM ")
        .bracketed(|writer| _ = writer.query(query))
        .line("WHERE FALSE LIMIT 0");
}

/// Whether `CREATE OR REPLACE` can replace `existing`, which it cannot with another layout.
pub(super) fn has_layout(existing: &Table, spec: &TableSpec) -> bool {
    let same_partitions = match (&spec.partition_by, &existing.partitioning) {
        (Some(configured), Some(existing)) => configured.describes(existing),
        (configured, existing) => configured.is_none() && existing.is_none(),
    };
    same_partitions
        && existing.clustering.len() == spec.cluster_by.len()
        && spec
            .cluster_by
            .iter()
            .zip(&existing.clustering)
            .all(|(configured, it)| configured.is(it))
}

impl Model<'_> {
    pub(super) fn writer(&self) -> Writer {
        let header = self.compiled.sql_header.as_ref();
        let is_incremental =
            matches!(self.config.materialization, Materialization::Incremental(..));
        let is_used = || {
            self.compiled.sql.text().contains(MAX_PARTITION)
                && sql::significant_tokens(self.compiled.sql.text()).any(|it| it.is(MAX_PARTITION))
        };
        let Some(partition_by) =
            self.config.table.partition_by.as_ref().filter(|_| is_incremental && is_used())
        else {
            return Writer::after(header);
        };
        let (field, table) = (partition_by.field(), self.table());
        let latest = format!("SELECT MAX({field}) FROM {table} WHERE {field} IS NOT NULL");
        let data_type = partition_by.data_type();
        let mut declared =
            MappedSql::from(format!("DECLARE {MAX_PARTITION} {data_type} DEFAULT ({latest});\n"));
        header.inspect(|header| declared.push(header));
        Writer::after(Some(&declared))
    }

    /// The model's query, ready to run alone.
    pub(super) fn select(&self) -> MappedSql {
        self.writer().query(&self.compiled.sql).finish()
    }

    /// `verb` is such as `CREATE OR REPLACE TABLE`.
    pub(super) fn create(
        &self,
        verb: &str,
        name: &TableName,
        body: impl FnOnce(&mut Writer),
    ) -> Result<MappedSql> {
        let (mut writer, contract) = (self.writer(), self.config.contract.as_ref());
        let definitions =
            contract.map(|contract| governance::definitions(self, contract)).transpose()?;
        Dialect::Ours.table_head(
            writer.line(verb).append(' '),
            name,
            definitions,
            &self.config.table,
            table_options(self, Dialect::Ours),
        );
        writer.bracketed(|writer| match contract {
            Some(contract) => governance::in_contract_order(writer, contract, body),
            None => body(writer),
        });
        Ok(writer.finish())
    }
}
