//! Merges a node's config from the places that can set it, with dbt's precedence. The values stay
//! untyped here, and keep their spans.

use std::sync::Arc;

use super::{NodeKind, Package};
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
        let materialized = match kind {
            NodeKind::Model => Some("view"),
            NodeKind::Seed => Some("seed"),
            NodeKind::Source => None,
        };
        let entry = materialized.map(|name| ("materialized".into(), name.into()));
        Config { entries: entry.into_iter().collect() }
    }

    /// Applies what `package`'s `dbt_project.yml` says along the path `fqn`, from the outside in.
    pub(super) fn apply_project(&mut self, package: &Package, kind: NodeKind, fqn: &[Arc<str>]) {
        let mut level = package.settings.get(kind.section());
        let mut path = fqn.iter();
        while let Some(settings) = level {
            for (key, value) in settings.entries() {
                match key.as_str().and_then(|name| name.strip_prefix('+')) {
                    Some(name) => self.set(Value::from(name.trim()).at(key.span), value),
                    // Without its `+`, a mapping is a directory.
                    None if value.as_map().is_none() => self.set(key.clone(), value),
                    None => {}
                }
            }
            level = path.next().and_then(|name| settings.get(name));
        }
    }

    pub(super) fn apply(&mut self, config: &Value) {
        for (key, value) in config.entries() {
            self.set(key.clone(), value);
        }
    }

    fn set(&mut self, key: Value, new: &Value) {
        let key = match key.as_str() {
            Some("pre_hook") => Value::from("pre-hook").at(key.span),
            Some("post_hook") => Value::from("post-hook").at(key.span),
            Some("project") => Value::from("database").at(key.span),
            Some("dataset") => Value::from("schema").at(key.span),
            Some("target_project") => Value::from("target_database").at(key.span),
            Some("target_dataset") => Value::from("target_schema").at(key.span),
            _ => key,
        };
        let name = key.as_str().unwrap_or_default();
        let old = self.get(name).unwrap_or(&Value::NULL);
        let merged = match name {
            "tags" | "packages" | "pre-hook" | "post-hook" => appended(old, new),
            _ if new.as_map().is_none() => new.clone(),
            "meta" | "quoting" | "column_types" | "docs" | "contract" => updated(old, new),
            "grants" => granted(old, new),
            _ => new.clone(),
        };
        upsert(&mut self.entries, key, merged.at(new.span));
    }
}

fn upsert(entries: &mut Vec<(Value, Value)>, key: Value, value: Value) {
    match entries.iter_mut().find(|(name, _)| *name == key) {
        Some(entry) => *entry = (key, value),
        None => entries.push((key, value)),
    }
}

fn appended(old: &Value, new: &Value) -> Value {
    let items = [old, new].into_iter().flat_map(|value| match &value.kind {
        Kind::Null => &[],
        Kind::List(items) => &items[..],
        _ => std::slice::from_ref(value),
    });
    Value::list(items.cloned())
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
