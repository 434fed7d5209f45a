//! Merges a node's config from the places that can set it, with dbt's precedence. The values stay
//! untyped here, and keep their spans.

use std::sync::Arc;

use super::NodeKind;
use crate::base::{Kind, Value};

#[derive(Debug, Clone, Default)]
pub struct Config {
    entries: Vec<(Value, Value)>,
}

/// Whether the strings under `key` are rendered with the node, where `ref` and `this` work, and not
/// with their YAML file.
pub(super) fn is_rendered_late(key: &str) -> bool {
    matches!(
        key,
        "pre-hook"
            | "post-hook"
            | "pre_hook"
            | "post_hook"
            | "variable_set_relation"
            | "variable_set_sql"
    )
}

impl Config {
    /// The key and the value. An explicit null counts as absent.
    pub fn entry(&self, key: &str) -> Option<(&Value, &Value)> {
        let (key, value) = self.entries.iter().find(|(name, _)| name.as_str() == Some(key))?;
        (!value.is_null()).then_some((key, value))
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.entry(key).map(|(_, value)| value)
    }

    pub(super) fn entries(&self) -> &[(Value, Value)] {
        &self.entries
    }

    /// What the `config()` calls of a node say, and nothing else. The first is taken as it is.
    pub(super) fn of_calls(calls: &[Value]) -> Config {
        let first = calls.first().map_or(&[][..], Value::entries).iter();
        let entries = first.map(|(key, value)| (hyphenated(key.clone()), value.clone())).collect();
        let mut config = Config { entries };
        calls.iter().skip(1).for_each(|call| config.apply(call));
        config
    }

    pub fn to_value(&self) -> Value {
        Value::map(self.entries.iter().cloned())
    }

    pub fn materialized(&self) -> Option<&str> {
        self.get("materialized")?.as_str()
    }

    /// The SQL of each hook under `pre-hook` or `post-hook`, unrendered.
    pub fn hooks(&self, key: &str) -> impl Iterator<Item = &Value> {
        let hooks = self.get(key).into_iter().flat_map(Value::items);
        hooks.map(|hook| hook.get("sql").unwrap_or(hook))
    }

    pub(super) fn defaults(kind: NodeKind) -> Config {
        let entries: &[(&str, &str)] = match kind {
            NodeKind::Model | NodeKind::Analysis | NodeKind::Operation => {
                &[("materialized", "view")]
            }
            NodeKind::Test => &[("materialized", "test"), ("schema", "dbt_test__audit")],
            NodeKind::Seed | NodeKind::Snapshot | NodeKind::Function => {
                &[("materialized", kind.as_str())]
            }
            _ => &[],
        };
        Config { entries: entries.iter().map(|&(key, value)| (key.into(), value.into())).collect() }
    }

    pub(super) fn apply_project(&mut self, settings: &Value, kind: NodeKind, fqn: &[Arc<str>]) {
        project_entries(settings, kind, fqn).for_each(|(key, value)| self.set(key, value));
    }

    pub(super) fn apply(&mut self, config: &Value) {
        for (key, value) in config.entries() {
            self.set(key.clone(), value);
        }
    }

    fn set(&mut self, key: Value, new: &Value) {
        let key = hyphenated(key);
        let name = key.as_str().unwrap_or_default();
        let old = self.get(name).unwrap_or(&Value::NULL);
        let merged = match name {
            "tags" | "packages" | "pre-hook" | "post-hook" => appended(old, new),
            _ if new.as_map().is_none() => new.clone(),
            "meta"
            | "quoting"
            | "column_types"
            | "docs"
            | "contract"
            | "snapshot_meta_column_names" => updated(old, new),
            "grants" => granted(old, new),
            _ => new.clone(),
        };
        upsert(&mut self.entries, key, merged.at(new.span));
    }
}

/// What a `dbt_project.yml` says along the path `fqn`, from the outside in.
pub(super) fn project_entries<'a>(
    settings: &'a Value,
    kind: NodeKind,
    fqn: &'a [Arc<str>],
) -> impl Iterator<Item = (Value, &'a Value)> {
    let top = match kind {
        NodeKind::Analysis | NodeKind::Operation => settings.get("models"),
        NodeKind::Test => settings.get("data_tests").or(settings.get("tests")),
        NodeKind::SemanticModel => settings.get("semantic-models"),
        NodeKind::SavedQuery => settings.get("saved-queries"),
        _ => settings.get(kind.section()),
    };
    let mut path = fqn.iter();
    let levels = std::iter::successors(top, move |level| level.get(path.next()?));
    levels.flat_map(Value::entries).filter_map(|(key, value)| {
        match key.as_str().and_then(|name| name.strip_prefix('+')) {
            Some(name) => Some((Value::from(name.trim()).at(key.span), value)),
            // Without its `+`, a mapping is a directory.
            None => value.as_map().is_none().then(|| (key.clone(), value)),
        }
    })
}

fn hyphenated(key: Value) -> Value {
    match key.as_str() {
        Some("pre_hook") => Value::from("pre-hook").at(key.span),
        Some("post_hook") => Value::from("post-hook").at(key.span),
        _ => canonical(key),
    }
}

/// dbt's name for a key that BigQuery's users may spell in their own way.
pub(super) fn canonical(key: Value) -> Value {
    let name = match key.as_str() {
        Some("project") => "database",
        Some("dataset") => "schema",
        Some("target_project") => "target_database",
        Some("target_dataset") => "target_schema",
        _ => return key,
    };
    Value::from(name).at(key.span)
}

pub(super) fn upsert(entries: &mut Vec<(Value, Value)>, key: Value, value: Value) {
    match entries.iter_mut().find(|(name, _)| *name == key) {
        Some(entry) => *entry = (key, value),
        None => entries.push((key, value)),
    }
}

/// The items of a list, where one item may stand for a list of it.
pub(super) fn listed(value: &Value) -> &[Value] {
    match &value.kind {
        Kind::Null => &[],
        Kind::List(items) => items,
        _ => std::slice::from_ref(value),
    }
}

/// A scalar as text, where YAML may have taken a name for a number.
pub(super) fn text(value: &Value) -> Arc<str> {
    if let Kind::Str(text) = &value.kind { text.clone() } else { value.to_string().into() }
}

fn appended(old: &Value, new: &Value) -> Value {
    Value::list([old, new].into_iter().flat_map(listed).cloned())
}

pub(super) fn without(map: &Value, keys: &[&str]) -> Value {
    let is_kept = |(key, _): &&(Value, Value)| key.as_str().is_none_or(|it| !keys.contains(&it));
    Value::map(map.entries().iter().filter(is_kept).cloned()).at(map.span)
}

pub(super) fn updated(old: &Value, new: &Value) -> Value {
    let mut entries = old.entries().to_vec();
    for (key, value) in new.entries() {
        upsert(&mut entries, key.clone(), value.clone());
    }
    Value::map(entries)
}

/// A privilege's grantees are replaced, unless it is written with a `+`.
fn granted(old: &Value, new: &Value) -> Value {
    let mut entries = old.entries().to_vec();
    for (key, grantees) in new.entries() {
        let written = key.to_string();
        let privilege = written.trim_start_matches('+');
        let kept = old.get(privilege).filter(|_| privilege != written).unwrap_or(&Value::NULL);
        upsert(&mut entries, Value::from(privilege).at(key.span), appended(kept, grantees));
    }
    Value::map(entries)
}
