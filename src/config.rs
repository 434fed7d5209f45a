//! Parses a node's merged config into types that cannot hold a wrong combination.
//!
//! The errors of this parse *are* the findings about configs, so the editor, `check` and `run`
//! cannot disagree. It goes on after an error, to report them all at once.

mod contract;
mod fan_out;
mod gateway;
mod incremental;
mod merge;
mod overrides;
mod overwrite;
mod reader;
mod sets;
mod snapshot;
mod table;
mod test;

use std::time::Duration;

use itertools::Itertools;

pub use contract::{Contract, ContractColumn, Key};
pub use fan_out::{EXECUTE_EXT_KEYS, FanOut, MAX_POOL_SIZE, PoolSize, SetSource};
pub use gateway::{Database, GatewayConfig, Instance, IpType, Server, is_loopback, is_tracked};
pub use incremental::{INCREMENTAL_STRATEGIES, Incremental, Microbatch, ReplacePartitions};
pub use merge::{Columns, Merge, UniqueKey};
pub use overrides::overridden_by;
pub use overwrite::{Overwrite, OverwriteMode, Partitioned, bucket_sets};
pub use sets::{MAX_SETS, sets_from_rows};
pub use snapshot::{HardDeletes, MetaColumns, Snapshot, SnapshotStrategy};
pub use table::{ColumnName, PartitionBy, TableSpec, TimePartition};
pub use test::{Storage, Test};

use crate::base::{Code, Diagnostic, Span, Value};
use crate::project::Config;
use reader::Reader;

pub const MATERIALIZATIONS: &[&str] =
    &["view", "table", "ephemeral", "incremental", "incremental_ext", "script"];

/// The outcome of parsing a config.
#[derive(Debug, Clone)]
pub struct Parsed<T> {
    /// `None` if there is an error, or if what is unknown decides the config's shape.
    pub config: Option<T>,
    pub findings: Vec<Diagnostic>,
    /// A value that cannot be known, and was taken as absent. Such a config must not be run.
    pub unknown: Option<Span>,
}

#[derive(Debug, Clone)]
pub struct NodeConfig {
    pub materialization: Materialization,
    pub table: TableSpec,
    pub contract: Option<Contract>,
    pub jobs: JobSettings,
}

/// What a node sets for its own jobs, in place of the profile's settings.
#[derive(Debug, Clone, Default)]
pub struct JobSettings {
    pub reservation: Option<String>,
    pub timeout: Option<Duration>,
}

#[derive(Debug, Clone)]
pub enum Materialization {
    Ephemeral,
    View,
    Table,
    Incremental(Incremental, OnSchemaChange),
    IncrementalExt(Strategy, OnSchemaChange),
    Script(Option<FanOut>),
    Seed(Seed),
    Snapshot(Box<Snapshot>),
    Test(Test),
}

/// How `incremental_ext` writes.
#[derive(Debug, Clone)]
pub enum Strategy {
    Merge(Merge, Option<FanOut>),
    Overwrite(Overwrite, FanOut),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum OnSchemaChange {
    #[default]
    Ignore,
    Fail,
    AppendNewColumns,
    SyncAllColumns,
}

#[derive(Debug, Clone)]
pub struct Seed {
    pub delimiter: u8,
    /// Each column's name, and its type as written.
    pub column_types: Vec<(Value, Value)>,
}

impl NodeConfig {
    /// `node` is the place for findings about what is missing. `is_custom` says whether the project
    /// defines a materialization of some name.
    pub fn parse(
        config: &Config,
        properties: &Value,
        node: Span,
        is_custom: &dyn Fn(&str) -> bool,
    ) -> Parsed<NodeConfig> {
        let config = config.to_value().at(node);
        let mut reader = Reader::default();
        let table = TableSpec::parse(&mut reader, &config);
        let materialization = Materialization::parse(&mut reader, &config, &table, is_custom);
        reader.string(&config, "sql_header");
        reader.boolean(&config, "full_refresh");
        reader.printed::<bool>(&config, "enable_changetracking", "`true` or `false`");
        for key in ["pre-hook", "post-hook"] {
            let hooks = config.get(key).into_iter().flat_map(Value::items);
            for hook in hooks.filter(|hook| hook.get("sql").unwrap_or(hook).as_str().is_none()) {
                reader.mismatch(hook, key, "a string of SQL, or a mapping with the key `sql`");
            }
        }
        let is_relation = matches!(
            config.get("materialized").and_then(Value::as_str),
            Some("view" | "table" | "incremental" | "incremental_ext")
        );
        let contract =
            is_relation.then(|| Contract::parse(&mut reader, &config, properties)).flatten();
        let jobs = JobSettings {
            reservation: reader.string(&config, "reservation").map(Value::to_string),
            timeout: reader
                .printed(&config, "job_execution_timeout_seconds", "a number of seconds")
                .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
        };
        reader.finish(materialization.map(|materialization| NodeConfig {
            materialization,
            table,
            contract,
            jobs,
        }))
    }

    /// Such as `incremental_ext, merge on id`.
    pub fn summary(&self) -> String {
        let merge = |merge: &Merge| match &merge.key {
            Some(key) => format!("merge on {}", key.columns.iter().join(", ")),
            None => "append".to_owned(),
        };
        match &self.materialization {
            Materialization::Ephemeral => "ephemeral".into(),
            Materialization::View => "view".into(),
            Materialization::Table => "table".into(),
            Materialization::Seed(_) => "seed".into(),
            Materialization::Script(_) => "script".into(),
            Materialization::Snapshot(_) => "snapshot".into(),
            Materialization::Test(_) => "test".into(),
            Materialization::Incremental(strategy, _) => format!(
                "incremental, {}",
                match strategy {
                    Incremental::Merge(it) => merge(it),
                    Incremental::DeleteInsert(_) => "delete+insert".into(),
                    Incremental::InsertOverwrite(_) => "insert_overwrite".into(),
                    Incremental::Microbatch(..) => "microbatch".into(),
                }
            ),
            Materialization::IncrementalExt(Strategy::Merge(it, _), _) => {
                format!("incremental_ext, {}", merge(it))
            }
            Materialization::IncrementalExt(
                Strategy::Overwrite(Overwrite { partition, .. }, _),
                _,
            ) => {
                let (field, unit) = (&partition.field, partition.granularity.as_str());
                format!("incremental_ext, overwrite on {field}, by {unit}")
            }
        }
    }

    /// Whether a run adds to what earlier ones wrote, so that running twice is not running once.
    pub fn accumulates(&self) -> bool {
        use Materialization::*;
        matches!(
            self.materialization,
            Incremental(..) | IncrementalExt(..) | Script(_) | Snapshot(_)
        )
    }

    pub fn fan_out(&self) -> Option<&FanOut> {
        match &self.materialization {
            Materialization::Script(fan_out)
            | Materialization::IncrementalExt(Strategy::Merge(_, fan_out), _) => fan_out.as_ref(),
            Materialization::IncrementalExt(Strategy::Overwrite(_, fan_out), _) => Some(fan_out),
            _ => None,
        }
    }

    pub fn merge(&self) -> Option<&Merge> {
        match &self.materialization {
            Materialization::Incremental(
                Incremental::Merge(merge) | Incremental::DeleteInsert(merge),
                _,
            )
            | Materialization::IncrementalExt(Strategy::Merge(merge, _), _) => Some(merge),
            _ => None,
        }
    }

    pub fn overwrite(&self) -> Option<&Overwrite> {
        match &self.materialization {
            Materialization::IncrementalExt(Strategy::Overwrite(overwrite, _), _) => {
                Some(overwrite)
            }
            _ => None,
        }
    }
}

impl Materialization {
    fn parse(
        reader: &mut Reader,
        config: &Value,
        table: &TableSpec,
        is_custom: &dyn Fn(&str) -> bool,
    ) -> Option<Materialization> {
        let written = reader.string(config, "materialized")?;
        let name = written.as_str()?;
        if is_custom(name) || matches!(name, "materialized_view" | "copy" | "function") {
            let kind = if is_custom(name) { "the project's own " } else { "the " };
            reader.unsupported(written.span, &format!("{kind}materialization `{name}`"));
            return None;
        }
        if !matches!(name, "incremental_ext" | "script") && MATERIALIZATIONS.contains(&name) {
            fan_out::forbid(reader, config, written);
        }
        Some(match name {
            "ephemeral" => Materialization::Ephemeral,
            "view" => Materialization::View,
            "table" => Materialization::Table,
            "seed" => Materialization::Seed(Seed::parse(reader, config)),
            "snapshot" => Materialization::Snapshot(Snapshot::parse(reader, config)?.into()),
            "test" => Materialization::Test(Test::parse(reader, config)?),
            "script" => Materialization::Script(FanOut::parse(reader, config)),
            "incremental" => {
                let on_schema_change = OnSchemaChange::parse(reader, config);
                Materialization::Incremental(
                    Incremental::parse(reader, config, table)?,
                    on_schema_change,
                )
            }
            "incremental_ext" => {
                let on_schema_change = OnSchemaChange::parse(reader, config);
                Materialization::IncrementalExt(
                    Strategy::parse(reader, config, table)?,
                    on_schema_change,
                )
            }
            _ => {
                let message = format!("there is no materialization `{name}`");
                let help = format!("use one of {}", reader::list(MATERIALIZATIONS));
                let finding = Diagnostic::new(Code::UnknownMaterialization, written.span, message);
                reader.report(finding.suggest(name, MATERIALIZATIONS.iter().copied(), help));
                return None;
            }
        })
    }
}

impl Strategy {
    fn parse(reader: &mut Reader, config: &Value, table: &TableSpec) -> Option<Strategy> {
        let fan_out = FanOut::parse(reader, config);
        fan_out::require_sets(reader, config);
        for holder in [Some(config), config.get("partition_by")] {
            forbid_copy_partitions(reader, holder, "`incremental_ext`");
        }
        if let Some(key) =
            config.get("partition_by").and_then(|it| switched_on(it, "time_ingestion_partitioning"))
        {
            let message = "`incremental_ext` does not support ingestion-time partitioning";
            let finding = Diagnostic::new(Code::IngestionTimePartitioning, key.span, message);
            reader.report(finding.help("remove this key, and partition by a column of the model"));
        }
        match strategy_name(reader, config, &["merge", "insert_overwrite"])? {
            ("merge", _) => Some(Strategy::Merge(Merge::parse(reader, config), fan_out)),
            (_, span) => {
                merge::forbid_skip_unchanged(reader, config, span);
                let overwrite = Overwrite::parse(reader, config, table, span);
                Some(Strategy::Overwrite(overwrite?, fan_out?))
            }
        }
    }
}

/// One of `names`, of which the first is the default.
fn strategy_name(
    reader: &mut Reader,
    config: &Value,
    names: &[&'static str],
) -> Option<(&'static str, Span)> {
    let Some(written) = config.get("incremental_strategy").filter(|it| it.as_str() != Some(""))
    else {
        return Some((names[0], config.span));
    };
    let written = reader.known(written)?;
    let found = names.iter().find(|&&name| written.as_str() == Some(name));
    if found.is_none() {
        let materialized = config.get("materialized").unwrap_or(&Value::NULL);
        let message = format!("`{materialized}` has no strategy `{written}` on BigQuery");
        let help = match written.as_str() {
            Some("append") => "use `merge` without a `unique_key`, which appends".to_owned(),
            _ => format!("use one of {}", reader::list(names)),
        };
        let finding = Diagnostic::new(Code::IncrementalStrategy, written.span, message);
        reader.report(finding.suggest(&written.to_string(), names.iter().copied(), help));
    }
    Some((found?, written.span))
}

/// The key, if its value is true.
fn switched_on<'a>(holder: &'a Value, key: &str) -> Option<&'a Value> {
    holder.entry(key).filter(|(_, value)| value.is_truthy()).map(|(key, _)| key)
}

fn forbid_copy_partitions(reader: &mut Reader, holder: Option<&Value>, what: &str) {
    if let Some(key) = holder.and_then(|holder| switched_on(holder, "copy_partitions")) {
        let message = format!("{what} cannot copy partitions");
        let help = "remove `copy_partitions`: only `incremental` with `insert_overwrite` or `microbatch` has it";
        reader.report(Diagnostic::new(Code::CopyPartitions, key.span, message).help(help));
    }
}

impl OnSchemaChange {
    pub const NAMES: [(&str, OnSchemaChange); 4] = [
        ("ignore", OnSchemaChange::Ignore),
        ("fail", OnSchemaChange::Fail),
        ("append_new_columns", OnSchemaChange::AppendNewColumns),
        ("sync_all_columns", OnSchemaChange::SyncAllColumns),
    ];

    fn parse(reader: &mut Reader, config: &Value) -> OnSchemaChange {
        let Some(written) = reader.string(config, "on_schema_change") else {
            return OnSchemaChange::Ignore;
        };
        let found = OnSchemaChange::NAMES.iter().find(|(name, _)| written.as_str() == Some(name));
        found.map(|it| it.1).unwrap_or_else(|| {
            // dbt runs such a model, so it is no error.
            let names = OnSchemaChange::NAMES.map(|it| it.0);
            let message =
                format!("`on_schema_change` has no value `{written}`, so it acts as `ignore`");
            let mut finding = Diagnostic::new(Code::InvalidValue, written.span, message);
            finding.severity = crate::base::Severity::Warning;
            reader.report(finding.suggest(
                &written.to_string(),
                names,
                format!("use one of {}", reader::list(&names)),
            ));
            OnSchemaChange::Ignore
        })
    }
}

impl Seed {
    fn parse(reader: &mut Reader, config: &Value) -> Seed {
        let delimiter = reader.read(config, "delimiter", "one ASCII character", |value| {
            <[u8; 1]>::try_from(value.as_str()?.as_bytes()).ok().map(|[byte]| byte)
        });
        let column_types = reader.mapping(config, "column_types").map(Value::entries);
        Seed {
            delimiter: delimiter.unwrap_or(b','),
            column_types: column_types.unwrap_or_default().to_vec(),
        }
    }
}
