//! `execute_ext`: where the variable sets come from, and how many run at once.

use std::sync::Arc;

use super::reader::Reader;
use super::{Parsed, sets};
use crate::base::{Code, Diagnostic, Kind, Value, VariableSet};

pub const EXECUTE_EXT_KEYS: [&str; 5] = [
    "variable_set_values",
    "variable_set_relation",
    "variable_set_sql",
    "variable_set_types",
    "worker_pool_size",
];
const SOURCE_KEYS: &[&str] = EXECUTE_EXT_KEYS.split_at(3).0;

pub const MAX_POOL_SIZE: usize = 1024;

#[derive(Debug, Clone)]
pub struct FanOut {
    pub source: SetSource,
    pub pool: PoolSize,
}

#[derive(Debug, Clone)]
pub enum SetSource {
    Values(Arc<[VariableSet]>),
    /// A relation, or its name.
    Relation(Value),
    Sql(Value),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum PoolSize {
    /// `0`: as many as dbt's `threads`.
    #[default]
    Threads,
    /// `-1`.
    OnePerSet,
    Fixed(usize),
}

impl FanOut {
    /// Reads the keyword arguments of `adapter.execute_ext`. Without a source they are no fan-out.
    pub fn parse_arguments(arguments: &Value) -> Parsed<Option<FanOut>> {
        let mut reader = Reader::default();
        let fan_out = FanOut::parse_mapping(&mut reader, arguments);
        reader.finish(Some(fan_out))
    }

    pub(super) fn parse(reader: &mut Reader, config: &Value) -> Option<FanOut> {
        let expected = "a mapping such as `{'variable_set_values': [{'store': 1}]}`";
        let written = reader.read(config, "execute_ext", expected, |it| it.as_map().map(|_| it))?;
        reader.warn_of_unknown_keys(written, "execute_ext", &EXECUTE_EXT_KEYS);
        FanOut::parse_mapping(reader, written)
    }

    fn parse_mapping(reader: &mut Reader, written: &Value) -> Option<FanOut> {
        reader.exclusive(Code::VariableSetConflict, written, SOURCE_KEYS, |it| {
            !it.is_null() && !it.is_unknown()
        });
        let pool = PoolSize::parse(reader, written);
        let is_text = |value: &Value| value.as_str().is_some_and(|text| !text.trim().is_empty());
        let relation = reader.read(
            written,
            "variable_set_relation",
            "a `ref`, a `source` or a table's name",
            |it| {
                (is_text(it) || matches!(it.kind, Kind::Relation(_)))
                    .then(|| SetSource::Relation(it.clone()))
            },
        );
        let sql = reader.read(written, "variable_set_sql", "a query", |it| {
            is_text(it).then(|| SetSource::Sql(it.clone()))
        });
        let queried = relation.or(sql);
        if let (Some(_), Some((types, _)), None) =
            (&queried, written.entry("variable_set_types"), written.get("variable_set_values"))
        {
            let message = "`variable_set_types` goes only with `variable_set_values`";
            let help = "remove it: the parameters take the types of the query's columns, which a CAST can change";
            reader.report(
                Diagnostic::new(Code::VariableSetTypesConflict, types.span, message).help(help),
            );
        }
        let source = sets::parse(reader, written).map(SetSource::Values).or(queried)?;
        Some(FanOut { source, pool })
    }
}

impl PoolSize {
    fn parse(reader: &mut Reader, written: &Value) -> PoolSize {
        let Some(size) = written.get("worker_pool_size").and_then(|it| reader.known(it)) else {
            return PoolSize::Threads;
        };
        match size.as_int() {
            Some(0) => return PoolSize::Threads,
            Some(-1) => return PoolSize::OnePerSet,
            Some(size) if (1..=MAX_POOL_SIZE as i64).contains(&size) => {
                return PoolSize::Fixed(size as usize);
            }
            _ => {}
        }
        let got = size.as_int().map_or(size.describe().to_owned(), |size| size.to_string());
        let finding = Diagnostic::new(
            Code::WorkerPoolSize,
            size.span,
            format!("`worker_pool_size` cannot be {got}"),
        );
        reader.report(finding.help(format!(
            "write 1 to {MAX_POOL_SIZE}, 0 for dbt's `threads`, or -1 for one worker per set"
        )));
        PoolSize::Threads
    }

    pub fn workers(self, threads: usize, jobs: usize) -> usize {
        let wanted = match self {
            PoolSize::Threads => threads,
            PoolSize::OnePerSet => jobs,
            PoolSize::Fixed(size) => size,
        };
        wanted.min(jobs).max(1)
    }
}

/// `materialized` is one that cannot fan out.
pub(super) fn forbid(reader: &mut Reader, config: &Value, materialized: &Value) {
    if let Some((key, _)) = config.entry("execute_ext") {
        let message =
            format!("`execute_ext` does not work with the materialization `{materialized}`");
        let finding = Diagnostic::new(Code::ExecuteExtMaterialization, key.span, message);
        let finding = finding.related(materialized.span, "the materialization");
        reader.report(finding.help("set `materialized` to `incremental_ext` or `script`"));
    }
}

/// `incremental_ext` creates its table from the first set, so it needs one.
pub(super) fn require_sets(reader: &mut Reader, config: &Value) {
    let Some((key, written)) = config.entry("execute_ext").filter(|(_, it)| it.as_map().is_some())
    else {
        return;
    };
    let sources: Vec<&Value> = SOURCE_KEYS.iter().filter_map(|key| written.get(key)).collect();
    let (span, message) = match sources[..] {
        [] => (key.span, "`execute_ext` has no source of variable sets"),
        [values] if values.as_list() == Some(&[]) && written.get(SOURCE_KEYS[0]).is_some() => {
            (values.span, "there are no variable sets")
        }
        _ => return,
    };
    let help = "give at least one set in `variable_set_values`, or use `variable_set_relation` or `variable_set_sql`";
    reader.report(Diagnostic::new(Code::VariableSetEmpty, span, message).help(help));
}
