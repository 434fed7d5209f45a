//! A source table: its name, and the settings that it inherits from its source.

use itertools::Itertools;

use super::Parser;
use crate::base::Value;
use crate::project::config::{listed, updated, without};
use crate::project::context::find_var;

impl Parser<'_> {
    pub(super) fn source(&mut self) {
        let source = self.render_properties(&self.declaration.parent_properties);
        let table = self.node.properties.clone();
        let settings = settings(&source, &table);
        self.node.config = self.merged([&settings]);
        self.node.calls = vec![settings];

        let [source_quoting, table_quoting] =
            [&source, &table].map(|it| it.get("quoting").unwrap_or(&Value::NULL));
        let quoting = updated(source_quoting, table_quoting);
        super::apply_quoting(&mut self.node.relation, &quoting);
        let either = |first, second| source.get(first).or(source.get(second));
        let parts = [
            either("database", "project"),
            either("schema", "dataset").or(source.get("name")),
            table.get("identifier"),
        ];
        for (index, part) in parts.into_iter().enumerate() {
            part.filter(|it| it.as_str() != Some("")).inspect(|part| self.set_part(index, part));
        }
        let inherited = [("quoting", quoting), ("loader", source.get("loader").cloned().into())];
        self.node.properties = updated(&table, &Value::map(inherited)).at(table.span);
    }
}

/// Each of these may stand in the entry of the source or of the table, or in its `config`.
fn settings(source: &Value, table: &Value) -> Value {
    let [source_config, table_config] =
        [source, table].map(|it| it.get("config").unwrap_or(&Value::NULL));
    let owners = [source, source_config, table, table_config];
    let all = |key| owners.into_iter().filter_map(move |it| it.get(key));
    // A table's null takes away what its source gives.
    let own = |key| find_var([table, table_config].into_iter(), key);
    let inherited = |key| source.get(key).or(source_config.get(key)).cloned();
    let field = own("loaded_at_field");
    let query =
        own("loaded_at_query").or_else(|| inherited("loaded_at_query").filter(|_| field.is_none()));
    let tags = all("tags").flat_map(listed).sorted_by_key(|it| it.as_str()).dedup();
    let merged = [
        ("loaded_at_field", field.or_else(|| inherited("loaded_at_field")).into()),
        ("loaded_at_query", query.into()),
        ("meta", all("meta").fold(Value::map::<Value>([]), |old, new| updated(&old, new))),
        ("tags", Value::list(tags.cloned())),
    ];
    let config = without(&updated(source_config, table_config), &["freshness"]);
    let freshness = freshness(owners).map(|it| ("freshness", it));
    updated(&config, &Value::map(freshness.into_iter().chain(merged)))
}

/// Null if it is switched off, and `None` if it is left to `dbt_project.yml`.
fn freshness(owners: [&Value; 4]) -> Option<Value> {
    const LIMITS: [&str; 2] = ["warn_after", "error_after"];
    let is_set = |it: &Value| {
        LIMITS.iter().any(|key| it.get(key).is_some_and(|it| it.get("count").is_some()))
    };
    let mut merged = Value::map::<Value>([]);
    for new in owners.into_iter().filter_map(|it| find_var([it].into_iter(), "freshness")) {
        if new.is_null() || !merged.is_null() || is_set(&new) {
            merged = if new.is_null() { new } else { updated(&merged, &new).at(new.span) };
        }
    }
    if !is_set(&merged) {
        return merged.is_null().then_some(merged);
    }
    let limit = |key| {
        let written = find_var([&merged].into_iter(), key).unwrap_or(Value::map::<Value>([]));
        let parts = ["count", "period"].map(|part| (part, written.get(part).cloned().into()));
        (key, if written.is_null() { written } else { Value::map(parts).at(written.span) })
    };
    let filter = ("filter", merged.get("filter").cloned().into());
    Some(Value::map(LIMITS.map(limit).into_iter().chain([filter])).at(merged.span))
}
