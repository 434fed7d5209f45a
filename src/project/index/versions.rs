//! Splits the entry of a versioned model into one for each version.

use super::Entry;
use crate::base::{Code, Diagnostic, Value};
use crate::project::Version;
use crate::project::config::{listed, updated, without};
use crate::project::yaml::Renderer;

pub(super) struct Found {
    pub(super) version: Version,
    /// Without its extension.
    pub(super) file_name: String,
    pub(super) properties: Value,
}

pub(super) fn of(entry: &Entry, renderer: &Renderer, problems: &mut Vec<Diagnostic>) -> Vec<Found> {
    let model = &entry.value;
    let mut versions = Vec::new();
    for written in model.get("versions").into_iter().flat_map(Value::items) {
        match written.get("v") {
            Some(own) => versions.push((renderer.render(own, &|_| false, problems), written)),
            None => problems.push(
                Diagnostic::new(Code::MissingKey, written.span, "this version has no `v`")
                    .help("start it with `- v: 1`"),
            ),
        }
    }
    let highest = versions.iter().map(|(own, _)| own).max_by(|a, b| Version::order(a, b));
    let named = model.get("latest_version").map(|it| renderer.render(it, &|_| false, problems));
    let latest = named.or(highest.cloned()).unwrap_or(Value::NULL);
    if !latest.is_null() && versions.iter().all(|(own, _)| own.to_string() != latest.to_string()) {
        let message = format!("`{}` has no version {latest}", entry.name);
        let problem = Diagnostic::new(Code::InvalidValue, latest.span, message);
        problems.push(problem.help("name one of its `versions`"));
    }
    let found = |(own, written): (Value, &Value)| Found {
        file_name: match written.get("defined_in") {
            Some(name) => renderer.render(name, &|_| false, problems).to_string(),
            None => format!("{}_v{own}", entry.name),
        },
        version: Version { own, latest: latest.clone() },
        properties: inherited(model, written),
    };
    versions.into_iter().map(found).collect()
}

/// Whether a mapping with `include` and `exclude` lets `item` through.
pub(super) fn includes(filter: &Value, item: &Value) -> bool {
    let item = item.to_string();
    let has = |list: &Value| listed(list).iter().any(|it| it.to_string() == item);
    let is_all = |list: &Value| matches!(list.as_str(), Some("*" | "all"));
    filter.get("include").is_none_or(|it| is_all(it) || has(it))
        && !filter.get("exclude").is_some_and(has)
}

fn inherited(model: &Value, version: &Value) -> Value {
    let columns = |entry: &Value| entry.get("columns").map_or(&[][..], Value::items).to_vec();
    let (own, filters): (Vec<_>, Vec<_>) =
        columns(version).into_iter().partition(|it| it.get("name").is_some());
    let filter = filters.first().unwrap_or(&Value::NULL);
    let mut kept = columns(model);
    kept.retain(|column| column.get("name").is_some_and(|name| includes(filter, name)));

    let mut dropped = vec!["versions", "deprecation_date"];
    if version.get("tests").or(version.get("data_tests")).is_some() {
        dropped.extend(["tests", "data_tests"]);
    }
    let [config, own_config] = [model, version].map(|it| it.get("config").unwrap_or(&Value::NULL));
    let merged = Value::map([
        ("columns", Value::list(kept.into_iter().chain(own))),
        ("config", deeply_merged(config, own_config)),
    ]);
    updated(&updated(&without(model, &dropped), version), &merged).at(model.span)
}

fn deeply_merged(old: &Value, new: &Value) -> Value {
    let entry = |(key, value): &(Value, Value)| {
        let merged = match key.as_str().and_then(|key| old.get(key)) {
            Some(old) if old.as_map().and(value.as_map()).is_some() => deeply_merged(old, value),
            Some(old) if old.as_list().and(value.as_list()).is_some() => {
                Value::list(value.items().iter().chain(old.items()).cloned())
            }
            _ => value.clone(),
        };
        (key.clone(), merged.at(value.span))
    };
    updated(old, &Value::map(new.entries().iter().map(entry)))
}
