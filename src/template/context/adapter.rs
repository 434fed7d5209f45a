//! `adapter`. While parsing, what needs the warehouse gives dbt's stand-in; offline, it is unknown.

use std::sync::Arc;

use minijinja::Value;

use super::column::{ColumnClass, ColumnObject};
use super::relation::{RelationClass, RelationObject};
use super::table::Table;
use super::{MacroObject, UnsupportedMacro, options};
use crate::base::{Column, Kind, RelationKind, Rows, TableName, Value as Data, quote};
use crate::template::python::{self, Args, Dict, Native, Py, Seq};
use crate::template::run::Run;
use crate::template::stop::{Result, error, fail, unsupported};
use crate::template::{Phase, Response, Warehouse, is_unsupported_dbt_macro};

pub(super) struct Adapter;

impl Native for Adapter {
    fn describe(&self) -> &'static str {
        "`adapter`"
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        match name {
            "Relation" => Some(RelationClass.into_value()),
            "Column" => Some(ColumnClass.into_value()),
            "behavior" => Some(Behavior.into_value()),
            "config" => Some(super::config::of_project()),
            _ => None,
        }
    }

    fn methods(&self) -> &'static [&'static str] {
        &[
            "dispatch",
            "quote",
            "type",
            "quote_as_configured",
            "quote_seed_column",
            "commit",
            "cache_added",
            "cache_dropped",
            "cache_renamed",
            "parse_partition_by",
            "build_catalog_relation",
            "mark_relation",
            "expand_target_column_types",
            "get_table_options",
            "get_view_options",
            "get_common_options",
            // These need the warehouse.
            "execute",
            "execute_ext",
            "get_relation",
            "get_columns_in_relation",
            "get_missing_columns",
            "get_column_schema_from_query",
            "get_columns_in_select_sql",
            "check_schema_exists",
            "list_schemas",
            "list_relations_without_caching",
            "drop_relation",
            "truncate_relation",
            "rename_relation",
            "create_schema",
            "drop_schema",
            "gateway_ensure",
            "gateway_get_checkpoint",
            "gateway_set_checkpoint",
            "gateway_change_metadata_pooler",
            "gateway_get_affected_partitions",
            "gateway_tracked_relations",
            // So do these, which are not supported.
            "get_partitions_metadata",
            "get_bq_table",
            "get_dataset_location",
            "describe_relation",
            "is_replaceable",
            "copy_table",
            "update_columns",
            "update_table_description",
            "alter_table_add_columns",
            "load_dataframe",
            "upload_file",
            "grant_access_to",
        ]
    }

    fn takes_unknown(&self) -> bool {
        true
    }

    fn call_method(&self, name: &str, args: Args) -> Result {
        let run = Run::current();
        Ok(match name {
            "dispatch" => dispatch(&run, args)?,
            "type" => "bigquery".into(),
            "quote" | "quote_as_configured" | "quote_seed_column" => {
                let [identifier, policy] = args.bind(name, ["identifier", "quote_key?"])?;
                let is_bare =
                    name == "quote_seed_column" && policy.given().is_some_and(|it| !it.is_true());
                if is_bare { identifier } else { quote::identifier(&identifier.str()?).into() }
            }
            "cache_added" | "cache_dropped" | "cache_renamed" => "".into(),
            // BigQuery has no open transaction, no catalog to choose and no string to widen.
            "commit" | "build_catalog_relation" | "expand_target_column_types" => python::none(),
            "parse_partition_by" => {
                options::partition_by(&args.bind(name, ["raw_partition_by"])?[0])?
            }
            "mark_relation" => {
                let [relation, marker] = args.bind(name, ["relation", "marker"])?;
                let named = vec![("relation_marker".into(), marker)];
                python::call_method(&relation, "incorporate", Args { named, ..Args::default() })?
            }
            _ if run.scope.phase == Phase::Parse => while_parsing(name),
            _ if name.ends_with("_options") => options::table_options(name, args)?,
            // A sketch must not reach the warehouse, since its SQL may hold placeholders.
            _ => match run.scope.host.warehouse().filter(|_| !run.is_sketch()) {
                // After a failed `ref` the SQL names a stand-in.
                Some(_) if run.rendered().error.is_some() => fail!("an earlier error stops this"),
                Some(warehouse) => ask(warehouse, name, args)?,
                None => run.unknown(|| match name {
                    "execute" => "a query, as from `run_query`, needs the warehouse".to_owned(),
                    _ => format!("`adapter.{name}` needs the warehouse"),
                }),
            },
        })
    }
}

fn dispatch(run: &Run, args: Args) -> Result {
    let [name, namespace] = args.bind("dispatch", ["macro_name", "macro_namespace?"])?;
    let (name, namespace) = (name.text()?, namespace.given().map(Py::text).transpose()?);
    let macros = run.scope.macros.as_ref();
    if let Some(found) = macros.and_then(|it| it.dispatch(&run.scope.package, name, namespace)) {
        return Ok(MacroObject(found.clone()).into_value());
    }
    if is_unsupported_dbt_macro(name) {
        return Ok(UnsupportedMacro(name.into()).into_value());
    }
    let help = match name.split_once('.') {
        Some((package, name)) => format!("write `adapter.dispatch('{name}', '{package}')`"),
        None => format!("define `bigquery__{name}` or `default__{name}`"),
    };
    let place = namespace.map(|it| format!(" in `{it}`")).unwrap_or_default();
    Err(error(format!("`adapter.dispatch` finds no `{name}`{place}")).help(help).into())
}

fn while_parsing(method: &str) -> Value {
    match method {
        "execute" | "get_partitions_metadata" => {
            Seq::tuple(vec!["".into(), Table::from(Rows::default()).into_value()])
        }
        "execute_ext" => {
            Seq::tuple(vec![Dict::from_named([("_message", "OK".into())]), python::none()])
        }
        "check_schema_exists" => false.into(),
        "is_replaceable" | "get_bq_table" => true.into(),
        "gateway_change_metadata_pooler" | "gateway_tracked_relations" => Seq::list([0; 0]),
        _ if method.starts_with("list_")
            || (method.starts_with("get_") && method.contains("column")) =>
        {
            Seq::list([0; 0])
        }
        _ if method.ends_with("_options") || method == "gateway_ensure" => {
            Value::from_object(Dict::default())
        }
        _ => python::none(),
    }
}

fn ask(warehouse: &dyn Warehouse, name: &str, mut args: Args) -> Result {
    let columns = |relation: &Value| -> Result<Vec<Column>> {
        let Some(table) = RelationObject::of(relation)?.relation.table_name() else {
            return Ok(Vec::new());
        };
        Ok(warehouse.describe(&table).map_err(error)?.map(|(_, it)| it).unwrap_or_default())
    };
    Ok(match name {
        "execute" => {
            let [sql, _, fetch, limit] =
                args.bind(name, ["sql", "auto_begin?", "fetch?", "limit?"])?;
            outcome(warehouse.execute(sql.text()?, fetch.is_true()).map_err(error)?, &limit)?
        }
        "execute_ext" => execute_ext(warehouse, args)?,
        _ if name.starts_with("gateway_") => super::gateway::call(warehouse, name, args)?,
        "get_relation" => {
            let parts = args.bind(name, ["database", "schema", "identifier"])?;
            let [Some(project), Some(dataset), Some(table)] = parts.map(|it| it.to_str()) else {
                return Ok(python::none());
            };
            let table = TableName { project, dataset, table };
            let found = warehouse.describe(&table).map_err(error)?;
            found.map(|(kind, _)| RelationObject::existing(table, kind)).into()
        }
        "get_columns_in_relation" => {
            ColumnObject::list(&columns(&args.bind(name, ["relation"])?[0])?)
        }
        "get_missing_columns" => {
            let [from, to] = args.bind(name, ["from_relation", "to_relation"])?;
            let (from, to) = (columns(&from)?, columns(&to)?);
            ColumnObject::list(
                from.iter().filter(|column| to.iter().all(|it| it.name != column.name)),
            )
        }
        "get_column_schema_from_query" | "get_columns_in_select_sql" => {
            let sql = args.shift().or(args.named.pop().map(|(_, it)| it)).unwrap_or_default();
            ColumnObject::list(&warehouse.query_columns(sql.text()?).map_err(error)?)
        }
        "check_schema_exists" => {
            let [project, dataset] = args.bind(name, ["database", "schema"])?;
            warehouse.list_tables(project.text()?, dataset.text()?).map_err(error)?.is_some().into()
        }
        "list_schemas" => {
            let [project] = args.bind(name, ["database"])?;
            Seq::list(warehouse.list_datasets(project.text()?.trim_matches('`')).map_err(error)?)
        }
        "list_relations_without_caching" => {
            let [project, dataset] = dataset_of(&args.bind(name, ["schema_relation"])?[0])?;
            let tables = warehouse.list_tables(&project, &dataset).map_err(error)?;
            Seq::list(
                tables
                    .into_iter()
                    .flatten()
                    .map(|(name, kind)| RelationObject::existing(name, kind)),
            )
        }
        _ => {
            if let Some(sql) = statement(warehouse, name, args)? {
                warehouse.execute(&sql, false).map_err(error)?;
            }
            python::none()
        }
    })
}

/// The SQL for what the Python adapter does through the REST API.
fn statement(warehouse: &dyn Warehouse, name: &str, args: Args) -> Result<Option<String>> {
    let table = |relation: &Value| -> Result<TableName> {
        let table = RelationObject::of(relation)?.relation.table_name();
        Ok(table.ok_or_else(|| error(format!("`adapter.{name}` needs all of a table's name")))?)
    };
    let dataset = |args: Args| -> Result<String> {
        Ok(dataset_of(&args.bind(name, ["relation"])?[0])?
            .map(|it| quote::identifier(&it))
            .join("."))
    };
    Ok(Some(match name {
        "drop_relation" => {
            let table = table(&args.bind(name, ["relation"])?[0])?;
            let kind = match warehouse.describe(&table).map_err(error)? {
                None => return Ok(None),
                Some((RelationKind::View, _)) => "VIEW",
                Some((RelationKind::MaterializedView, _)) => "MATERIALIZED VIEW",
                Some((RelationKind::External, _)) => "EXTERNAL TABLE",
                Some(_) => "TABLE",
            };
            format!("DROP {kind} IF EXISTS {table}")
        }
        "truncate_relation" => {
            format!("TRUNCATE TABLE {}", table(&args.bind(name, ["relation"])?[0])?)
        }
        "rename_relation" => {
            let [from, to] = args.bind(name, ["from_relation", "to_relation"])?;
            let (from, to) = (table(&from)?, table(&to)?);
            if (&from.project, &from.dataset) != (&to.project, &to.dataset) {
                return Err(unsupported("renaming a table into another dataset"));
            }
            format!("ALTER TABLE {from} RENAME TO {}", quote::identifier(&to.table))
        }
        "create_schema" => format!("CREATE SCHEMA IF NOT EXISTS {}", dataset(args)?),
        "drop_schema" => format!("DROP SCHEMA IF EXISTS {} CASCADE", dataset(args)?),
        _ => return Err(unsupported(format!("`adapter.{name}`"))),
    }))
}

fn execute_ext(warehouse: &dyn Warehouse, args: Args) -> Result {
    const NAMES: [&str; 9] = [
        "sql",
        "auto_begin?",
        "fetch?",
        "limit?",
        "variable_set_values?",
        "worker_pool_size?",
        "variable_set_types?",
        "variable_set_relation?",
        "variable_set_sql?",
    ];
    let [sql, _, fetch, limit, settings @ ..] = args.bind("execute_ext", NAMES)?;
    let given = NAMES[4..].iter().zip(settings).filter(|(_, value)| value.given().is_some());
    let settings = Dict::from_named(given.map(|(name, value)| (name.trim_end_matches('?'), value)));
    let settings =
        python::to_data(&settings, &Data::new(Kind::Unknown, Run::current().nearest_place()))?;
    let sources = ["variable_set_values", "variable_set_relation", "variable_set_sql"];
    let response = match sources.iter().any(|source| settings.get(source).is_some()) {
        true => warehouse.execute_ext(sql.text()?, &settings, fetch.is_true()),
        false => warehouse.execute(sql.text()?, fetch.is_true()),
    };
    outcome(response.map_err(error)?, &limit)
}

fn dataset_of(relation: &Value) -> Result<[Arc<str>; 2]> {
    match RelationObject::of(relation)?.relation.parts.clone() {
        [Some(project), Some(dataset), _] => Ok([project, dataset]),
        _ => fail!("this relation names no dataset"),
    }
}

/// The pair of a response and a table.
fn outcome(mut response: Response, limit: &Value) -> Result {
    let mut rows = std::mem::take(&mut response.rows);
    rows.rows.truncate(usize::try_from(limit.int_or(-1)?).unwrap_or(usize::MAX));
    Ok(Seq::tuple(vec![response.into_value(), Table::from(rows).into_value()]))
}

impl Native for Response {
    fn describe(&self) -> &'static str {
        "a response"
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        Some(match name {
            "_message" => self.display().ok()?.into(),
            "code" => self.code.as_str().into(),
            "rows_affected" => self.rows_affected.into(),
            "bytes_processed" => self.bytes_processed.into(),
            "job_id" | "query_id" => self.job_id.as_deref().into(),
            _ => return None,
        })
    }

    fn display(&self) -> Result<String> {
        let rows = self.rows_affected.map(|rows| format!(" ({rows} rows)"));
        Ok(format!("{}{}", self.code, rows.unwrap_or_default()))
    }
}

/// `adapter.behavior`: the switches under `flags` in `dbt_project.yml`, off unless the host's
/// `flags` has them.
struct Behavior;

impl Native for Behavior {
    fn describe(&self) -> &'static str {
        "`adapter.behavior`"
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        let flags = Run::current().global("flags")?;
        let is_set = |name: &str| python::attribute(&flags, name).is_ok_and(|it| it.is_true());
        Some(Switch(is_set(name) || is_set(&name.to_uppercase())).into_value())
    }
}

struct Switch(bool);

impl Native for Switch {
    fn describe(&self) -> &'static str {
        "a behavior flag"
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        matches!(name, "no_warn" | "setting").then(|| self.0.into())
    }

    fn is_true(&self) -> bool {
        self.0
    }
}
