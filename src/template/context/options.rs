//! A node's partitioning and table options, for macros that write their own DDL.

use minijinja::Value;

use crate::template::python::{self, Args, Dict, Py, Seq};
use crate::template::stop::Result;

/// `adapter.parse_partition_by`: what was written, in lower case, over the defaults.
pub(super) fn partition_by(written: &Value) -> Result {
    if written.is_none() {
        return Ok(python::none());
    }
    let defaults = [
        ("data_type", Value::from("date")),
        ("granularity", "day".into()),
        ("range", python::none()),
        ("time_ingestion_partitioning", false.into()),
        ("copy_partitions", false.into()),
    ];
    let lower = |(key, value): (Value, Value)| {
        (key, value.as_str().map_or(value.clone(), |text| text.to_lowercase().into()))
    };
    let defaults = defaults.into_iter().map(|(key, value)| (key.into(), value));
    Dict::of(defaults.chain(written.entries()?.into_iter().map(lower)))
}

/// `adapter.get_table_options` and its kin: each option's name, and its value as SQL.
pub(super) fn table_options(method: &str, args: Args) -> Result {
    let [config, node, temporary] = args.bind(method, ["config", "node", "temporary?"])?;
    let setting = |key: &str| -> Result<Option<Value>> {
        Ok(python::call_method(&config, "get", Args::of([key.into()]))?.given().cloned())
    };
    let entries = |key| setting(key)?.map_or(Ok(Vec::new()), |it| it.entries());
    let expiry = |hours: &str| {
        let sql = format!("TIMESTAMP_ADD(CURRENT_TIMESTAMP(), INTERVAL {hours} hour)");
        ("expiration_timestamp", Value::from(sql))
    };
    let mut options = Vec::new();
    if let Some(hours) = setting("hours_to_expiration")?.filter(|_| !temporary.is_true()) {
        options.push(expiry(&hours.str()?));
    }
    if python::call_method(&config, "persist_relation_docs", Args::default())?.is_true()
        && let Some(description) = python::attribute(&node, "description")?.as_str()
    {
        let quoted = serde_json::Value::from(description);
        options.push(("description", format!("\"\"{quoted}\"\"").into()));
    }
    let mut labels = entries("labels")?;
    if setting("labels_from_meta")?.is_some_and(|it| it.is_true()) {
        labels = Dict::of([entries("meta")?, labels].concat())?.entries()?;
    }
    for (option, pairs) in [("labels", labels), ("tags", entries("resource_tags")?)] {
        let pairs = Seq::list(pairs.into_iter().map(|(key, value)| Seq::tuple(vec![key, value])));
        options.extend(pairs.is_true().then_some((option, pairs)));
    }
    if method != "get_table_options" {
        return Ok(Dict::from_named(options));
    }
    if let Some(key) = setting("kms_key_name")? {
        options.push(("kms_key_name", crate::base::quote::string(&key.str()?).into()));
    }
    if temporary.is_true() {
        options.push(expiry("12"));
        return Ok(Dict::from_named(options));
    }
    let is_partitioned = setting("partition_by")?.is_some();
    for option in ["require_partition_filter", "partition_expiration_days", "enable_change_history"]
    {
        let applies = is_partitioned || option != "require_partition_filter";
        options.extend(setting(option)?.filter(|_| applies).map(|value| (option, value)));
    }
    Ok(Dict::from_named(options))
}
