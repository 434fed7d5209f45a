//! `adapter.gateway_*`: each call goes to the host as data, with its arguments by name.

use crate::base::{Kind, Value as Data};
use crate::template::Warehouse;
use crate::template::python::{self, Args, Dict, Py};
use crate::template::run::Run;
use crate::template::stop::{Result, error};

pub(super) fn call(warehouse: &dyn Warehouse, method: &str, args: Args) -> Result {
    let arguments = match method {
        "gateway_get_checkpoint" => {
            by_name(method, args, ["target_database", "target_schema", "target_table_name"])
        }
        "gateway_set_checkpoint" => by_name(
            method,
            args,
            [
                "invocation_id",
                "target_database",
                "target_schema",
                "target_table_name",
                "run_started_at",
                "node_started_at",
                "node_finished_at",
                "delta_start_time",
                "delta_end_time",
                "success?",
                "full_refresh?",
            ],
        ),
        "gateway_change_metadata_pooler" => by_name(
            method,
            args,
            [
                "relations?",
                "worker_pool_size?",
                "write_bq?",
                "end_ts?",
                "invocation_id?",
                "bq_mirror_table?",
            ],
        ),
        "gateway_get_affected_partitions" => by_name(
            method,
            args,
            ["database", "schema", "table", "start_ts", "end_ts", "ensure_fresh?"],
        ),
        _ => by_name(method, args, []),
    };
    Ok(python::from_data(&warehouse.gateway(method, &arguments?).map_err(error)?))
}

fn by_name<const N: usize>(method: &str, args: Args, names: [&str; N]) -> Result<Data> {
    let values = args.bind(method, names)?;
    let given = names.iter().zip(values).filter(|(_, value)| value.given().is_some());
    let given = Dict::from_named(given.map(|(name, value)| (name.trim_end_matches('?'), value)));
    python::to_data(&given, &Data::new(Kind::Unknown, Run::current().nearest_place()))
}
