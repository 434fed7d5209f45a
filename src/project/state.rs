//! The artifacts of an earlier invocation, which `--state` names: what has changed since, and where
//! its tables are.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::record::macro_id;
use super::select::Matcher;
use super::{NodeId, NodeKind, Project};
use crate::base::TableName;
use crate::template::{BUILT_IN_PACKAGE, Macro};

/// The records of a `manifest.json`, ours or dbt's, by unique id.
#[derive(Deserialize)]
pub(super) struct Manifest {
    pub(super) nodes: Records,
    #[serde(default)]
    macros: Records,
    #[serde(flatten)]
    sections: FxHashMap<String, Json>,
}

type Records = FxHashMap<String, Json>;

#[derive(Deserialize)]
struct Results {
    results: Vec<Outcome>,
}

#[derive(Deserialize)]
struct Outcome {
    unique_id: String,
    status: String,
    max_loaded_at: Option<Timestamp>,
}

pub(super) fn read<T: DeserializeOwned>(path: &Path) -> Result<T, String> {
    let cannot = |why: &dyn std::fmt::Display| format!("cannot read {}: {why}", path.display());
    let bytes = std::fs::read(path).map_err(|error| cannot(&error))?;
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    serde_json::from_slice(json).map_err(|error| cannot(&error))
}

/// Of a node that is built as a table or a view.
pub(super) fn table_of(record: &Json) -> Option<TableName> {
    let kind: NodeKind = record["resource_type"].as_str()?.parse().ok()?;
    let [project, dataset, table] =
        ["database", "schema", "alias"].map(|key| record[key].as_str().map(Arc::from));
    let is_built = kind.is_refable() && record["config"]["materialized"] != "ephemeral";
    is_built.then_some(TableName { project: project?, dataset: dataset?, table: table? })
}

impl Manifest {
    fn record(&self, kind: NodeKind, unique_id: &str) -> Option<&Json> {
        self.nodes.get(unique_id).or_else(|| self.sections.get(kind.section())?.get(unique_id))
    }
}

impl Project {
    fn state_file(&self, directory: Option<&PathBuf>, name: &str) -> Result<PathBuf, String> {
        let directory = directory.ok_or(format!("this needs an earlier {name}: add `--state DIR`"));
        Ok(self.root().directory.join(directory?).join(name))
    }

    /// The manifest of `--defer`.
    pub(super) fn deferred_to(&self) -> Result<Option<&Manifest>, String> {
        let state = &self.options().invocation.state;
        if !state.defer {
            return Ok(None);
        }
        let manifest = self.setup.deferred.get_or_init(|| {
            let directory = state.defer_directory.as_ref().or(state.directory.as_ref());
            read(&self.state_file(directory, "manifest.json")?)
        });
        manifest.as_ref().map(Some).map_err(Clone::clone)
    }

    fn earlier<T: DeserializeOwned>(&self, name: &str) -> Result<T, String> {
        read(&self.state_file(self.options().invocation.state.directory.as_ref(), name)?)
    }

    /// `result:`.
    pub(super) fn results(&self, status: &str) -> Result<Matcher<'_>, String> {
        let outcomes = self.earlier::<Results>("run_results.json")?.results.into_iter();
        Ok(self.among(outcomes.filter(|it| it.status == status)))
    }

    /// `source_status:fresher`.
    pub(super) fn fresher_sources(&self) -> Result<Matcher<'_>, String> {
        let before = self.earlier::<Results>("sources.json")?.results.into_iter();
        let before: FxHashMap<_, _> = before.map(|it| (it.unique_id, it.max_loaded_at)).collect();
        let now = read::<Results>(&self.target_directory().join("sources.json"))?.results;
        let loaded_before = |it: &Outcome| before.get(&it.unique_id).copied().flatten();
        Ok(self.among(now.into_iter().filter(|it| it.max_loaded_at > loaded_before(it))))
    }

    fn among(&self, outcomes: impl Iterator<Item = Outcome>) -> Matcher<'_> {
        let ids: FxHashSet<String> = outcomes.map(|it| it.unique_id).collect();
        Box::new(move |id| ids.contains(&*self.declaration(id).unique_id))
    }

    /// `state:`.
    pub(super) fn changes<'a>(self: &'a Arc<Project>, what: &str) -> Result<Matcher<'a>, String> {
        let aspect = |name| ASPECTS.iter().position(|it| it.0 == name).map(|at| &ASPECTS[at..=at]);
        let (aspects, with_macros) = match what {
            "modified" | "unmodified" => (ASPECTS, true),
            "new" | "old" => (&[][..], false),
            "modified.macros" => (&[][..], true),
            _ => match what.strip_prefix("modified.").and_then(aspect) {
                Some(aspect) => (aspect, false),
                None => {
                    let known = "new, old, modified, unmodified, or modified.body, .configs, \
                        .relation, .persisted_descriptions, .macros or .contract";
                    return Err(format!("`state:{what}` is not one of: {known}"));
                }
            },
        };
        let is_inverted = matches!(what, "old" | "unmodified");
        let takes_new = what != "modified.macros";
        let earlier = self.setup.state.get_or_init(|| self.earlier("manifest.json"));
        let earlier = earlier.as_ref().map_err(Clone::clone)?;
        if aspects.iter().any(|it| it.0 == "contract") {
            earlier.nodes.iter().try_for_each(|(id, old)| self.keeps_contract(id, old))?;
        }
        let macros = if with_macros { self.changed_macros(earlier) } else { FxHashSet::default() };
        let has_changed = move |id: NodeId| {
            let (kind, unique_id) = (self.kind(id), &self.declaration(id).unique_id);
            let differs = earlier.record(kind, unique_id).map_or(takes_new, |old| {
                let new = serde_json::to_value(self.record(id, None)).unwrap_or_default();
                aspects.iter().any(|(_, aspect)| aspect(kind, old) != aspect(kind, &new))
            });
            differs || self.macros_called(id).iter().any(|called| macros.contains(called))
        };
        Ok(Box::new(move |id| has_changed(id) != is_inverted))
    }

    /// As in dbt, a version of a model must keep what its contract promised.
    fn keeps_contract(self: &Arc<Project>, unique_id: &str, old: &Json) -> Result<(), String> {
        if old["version"].is_null() || old["contract"]["enforced"] != true {
            return Ok(());
        }
        let mut named = self.named(old["name"].as_str().unwrap_or_default()).iter().copied();
        let id =
            named.find(|&id| *self.declaration(id).unique_id == *unique_id && self.is_enabled(id));
        let new = serde_json::to_value(id.map(|id| self.record(id, None))).unwrap_or_default();
        let retired = old["deprecation_date"].as_str().and_then(|it| it.parse::<Timestamp>().ok());
        let promise = |column: &Json| {
            let mut constraints = column["constraints"].as_array().into_iter().flatten();
            (
                column["data_type"].as_str().map(str::to_lowercase),
                constraints.any(|it| it["type"] == "not_null"),
            )
        };
        let is_broken = |(name, column): &(&String, &Json)| {
            let (then, now) = (promise(column), promise(&new["columns"][name]));
            then.0 != now.0 || (then.1 && !now.1)
        };
        let breach = match old["columns"].as_object().into_iter().flatten().find(is_broken) {
            _ if id.is_none() && retired.is_some_and(|it| it < Timestamp::now()) => return Ok(()),
            _ if id.is_none() => "it is gone".to_owned(),
            _ if new["contract"]["enforced"] != true => "it is no longer enforced".to_owned(),
            Some((name, _)) => {
                format!("the column `{name}` is gone, has another type, or may now be null")
            }
            None => return Ok(()),
        };
        Err(format!("the contract of `{unique_id}` is broken: {breach}; make that a new version"))
    }

    /// The unique ids of the macros whose text has changed, and of those that call one.
    fn changed_macros(&self, earlier: &Manifest) -> FxHashSet<String> {
        // The built-in ones differ between dbt and us, and are not the user's change.
        let written = || self.macros().iter().filter(|it| *it.package != *BUILT_IN_PACKAGE);
        let id = |it: &Macro| macro_id(&it.package, &it.name);
        let mut callers: FxHashMap<String, Vec<String>> = FxHashMap::default();
        for caller in self.macros().iter() {
            for called in self.macros().called_by(caller) {
                callers.entry(id(called)).or_default().push(id(caller));
            }
        }
        let old_text = |it: &Macro| earlier.macros.get(&id(it)).map(|it| code(&it["macro_sql"]));
        let changed = written().filter(|it| old_text(it) != Some(code(&it.text().into())));
        let mut pending: Vec<String> = changed.map(|it| id(it)).collect();
        let mut reached = FxHashSet::default();
        while let Some(changed) = pending.pop() {
            pending.extend(callers.remove(&changed).unwrap_or_default());
            reached.insert(changed);
        }
        reached
    }
}

/// The part of a record that counts for one kind of change.
type Aspect = fn(NodeKind, &Json) -> Vec<Json>;

const ASPECTS: &[(&str, Aspect)] = &[
    ("body", body),
    ("configs", configs),
    ("relation", relation),
    ("persisted_descriptions", persisted_descriptions),
    ("contract", contract),
    ("", the_rest),
];

fn fields(record: &Json, keys: &str) -> Vec<Json> {
    keys.split_whitespace().map(|key| record[key].clone()).collect()
}

/// Line ends and a byte order mark depend on who saved the file.
fn code(text: &Json) -> Json {
    let text = text.as_str().unwrap_or_default();
    text.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n").into()
}

fn body(kind: NodeKind, record: &Json) -> Vec<Json> {
    match kind {
        NodeKind::Seed => fields(record, "checksum"),
        _ if record.get("test_metadata").is_some() => Vec::new(),
        _ => vec![code(&record["raw_code"])],
    }
}

fn configs(kind: NodeKind, record: &Json) -> Vec<Json> {
    let counts = |key: &str| match kind {
        NodeKind::Test => {
            let keys = "severity where limit fail_calc warn_if error_if store_failures";
            keys.split(' ').any(|it| it == key) || key == "store_failures_as"
        }
        NodeKind::Source => true,
        _ => !["alias", "schema", "database", "tags", "group"].contains(&key),
    };
    let mut config = record["unrendered_config"].as_object().cloned().unwrap_or_default();
    config.retain(|key, _| counts(key));
    vec![config.into()]
}

fn relation(kind: NodeKind, record: &Json) -> Vec<Json> {
    match kind {
        NodeKind::Source => fields(record, "database schema identifier"),
        _ if record.get("test_metadata").is_some() => Vec::new(),
        _ => fields(&record["unrendered_config"], "database schema alias"),
    }
}

fn of_columns(record: &Json, keys: &str) -> Json {
    let columns = record["columns"].as_object().into_iter().flatten();
    Json::Object(columns.map(|(name, it)| (name.clone(), fields(it, keys).into())).collect())
}

fn persisted_descriptions(_: NodeKind, record: &Json) -> Vec<Json> {
    let persists = |what: &str| record["config"]["persist_docs"][what] == true;
    let own = persists("relation").then(|| record["description"].clone());
    own.into_iter().chain(persists("columns").then(|| of_columns(record, "description"))).collect()
}

fn contract(_: NodeKind, record: &Json) -> Vec<Json> {
    match record["contract"]["enforced"] == true {
        true => vec![of_columns(record, "data_type constraints"), record["constraints"].clone()],
        false => Vec::new(),
    }
}

fn the_rest(kind: NodeKind, record: &Json) -> Vec<Json> {
    let keys = match kind {
        NodeKind::Model => "fqn latest_version access deprecation_date",
        NodeKind::Source => "fqn quoting freshness loaded_at_field external",
        NodeKind::UnitTest => "model versions given expect overrides",
        NodeKind::Function => "fqn arguments returns",
        NodeKind::Exposure => "fqn type owner maturity url description label refs sources metrics",
        NodeKind::Metric => "type description label",
        NodeKind::SemanticModel => "model description defaults entities dimensions measures",
        NodeKind::SavedQuery => "query_params description label group tags",
        _ => "fqn",
    };
    fields(record, keys)
}
