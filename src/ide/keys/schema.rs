//! A JSON Schema for the config keys that dbt's own schemas lack.

use serde_json::{Map, Value as Json, json};

use super::{Key, Type, section};
use crate::config::MAX_POOL_SIZE;

/// For `dbt_project.yml` and for properties files. It allows any other key, so an editor can use it
/// beside dbt's.
pub fn config_schema() -> Json {
    let ours = || section("config").values().filter(|key| key.ours);
    let link = |name: &str| json!({"$ref": format!("#/definitions/{name}")});
    let keys = |prefix: &str| -> Map<String, Json> {
        ours().map(|key| (format!("{prefix}{}", key.name), link(&key.name))).collect()
    };
    let mut definitions: Map<String, Json> =
        ours().map(|it| (it.name.clone(), of_key(it))).collect();
    let folder = json!({
        "properties": keys("+"),
        "patternProperties": {"^[^+]": link("folder")},
    });
    definitions.insert("folder".to_owned(), folder);
    definitions.insert("config".to_owned(), json!({"properties": keys("")}));
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "dbt-fanout's config keys",
        "properties": {
            "models": {
                "if": {"type": "array"},
                "then": {"items": {"properties": {"config": link("config")}}},
                "else": link("folder"),
            },
            "sources": {
                "if": {"type": "array"},
                "then": {"items": {"properties": {
                    "config": link("config"),
                    "tables": {"items": {"properties": {"config": link("config")}}},
                }}},
                "else": link("folder"),
            },
        },
        "definitions": definitions,
    })
}

fn of_key(key: &Key) -> Json {
    let one = match &key.is {
        Type::Boolean => json!({"type": "boolean"}),
        Type::Integer => json!({"type": "integer", "minimum": -1, "maximum": MAX_POOL_SIZE}),
        Type::Set => json!({
            "type": "object",
            "additionalProperties": {"type": ["string", "number", "boolean"]},
        }),
        Type::ParameterTypes => json!({
            "type": "object",
            "additionalProperties": {"type": "string", "examples": Type::OfParameter.values()},
        }),
        Type::Section(name) => {
            let keys = section(name).values();
            let keys: Map<String, Json> = keys.map(|it| (it.name.clone(), of_key(it))).collect();
            json!({"type": "object", "properties": keys, "additionalProperties": false})
        }
        // Letter case is free, so the values are no `enum`.
        _ if !key.values.is_empty() => {
            json!({"type": "string", "examples": key.values.keys().collect::<Vec<_>>()})
        }
        _ => json!({"type": "string"}),
    };
    let mut forms = match (key.many, &key.is) {
        (false, _) => vec![one],
        (true, Type::Set) => vec![json!({"type": "array", "items": one})],
        (true, _) => vec![json!({"type": "array", "items": one}), one],
    };
    // Jinja may give any type, and null counts as absent.
    forms.extend([json!({"type": "string", "pattern": "\\{[{%]"}), json!({"type": "null"})]);
    json!({"description": key.doc, "anyOf": forms})
}
