//! The user's settings, and the options that they give a project.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value as Json;

use crate::project::{Invocation, Options, Vars};

pub(super) const SECTION: &str = "dbt-fanout";

#[derive(Clone, Default, PartialEq)]
pub(super) struct Settings {
    profiles_dir: Option<PathBuf>,
    pub(super) target: Option<String>,
    /// A YAML mapping.
    vars: Option<String>,
    env: Arc<BTreeMap<String, String>>,
    pub(super) local: bool,
}

impl Settings {
    /// Each key comes from the first of `layers` that sets it. A layer may hold the settings
    /// themselves, or have them under [`SECTION`].
    pub(super) fn parse(layers: [&Json; 2]) -> Result<Settings, String> {
        // Editors send their empty defaults too, and Lua's empty table arrives as a list.
        let is_set = |value: &&Json| match value {
            Json::Null => false,
            Json::String(text) => !text.is_empty(),
            Json::Array(items) => !items.is_empty(),
            Json::Object(entries) => !entries.is_empty(),
            _ => true,
        };
        let sections = layers.map(|layer| layer.get(SECTION).unwrap_or(layer));
        let get = |key: &str| sections.iter().map(|section| &section[key]).find(is_set);
        let wrong = |key: &str, expected: &str| format!("the setting `{key}` must be {expected}");
        let string = |key: &str| {
            get(key).map(|it| it.as_str().ok_or_else(|| wrong(key, "a string"))).transpose()
        };
        let text = |value: &Json| value.as_str().map_or_else(|| value.to_string(), str::to_owned);

        let vars = get("vars").map(text);
        if let Some(Err(error)) = vars.clone().map(Vars::try_from) {
            return Err(format!("{}: {error}", wrong("vars", "a mapping")));
        }
        let env = get("env").map(|it| it.as_object().ok_or_else(|| wrong("env", "an object")));
        let env = env.transpose()?.into_iter().flatten().filter(|(_, value)| !value.is_null());
        let local = get("local").map(|it| it.as_bool().ok_or(wrong("local", "true or false")));
        Ok(Settings {
            profiles_dir: string("profilesDir")?.map(PathBuf::from),
            target: string("target")?.map(str::to_owned),
            vars,
            env: Arc::new(env.map(|(name, value)| (name.clone(), text(value))).collect()),
            local: local.transpose()?.unwrap_or(false),
        })
    }

    /// Those of `check`, for the project at `root`.
    pub(super) fn options(&self, root: &Path) -> Options {
        let absolute = |path: &PathBuf| match (path.strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => root.join(path).components().collect(),
        };
        let options = Options {
            profiles_dir: self.profiles_dir.as_ref().map(absolute),
            target: self.target.clone(),
            vars: self.vars.clone().and_then(|text| text.try_into().ok()).unwrap_or_default(),
            env: self.env.clone(),
            ..Options::new(root.to_owned(), Invocation::new("compile"))
        };
        let target_path = options.env_var("DBT_TARGET_PATH").filter(|it| !it.is_empty());
        Options { target_path: target_path.map(PathBuf::from), ..options }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_empty_setting_leaves_the_initialization_option() {
        let settings = json!({"dbt-fanout": {"target": "", "vars": [], "env": {"N": 1}}});
        let initial = json!({"target": "prod", "vars": {"a": 1}, "env": {"N": "2"}});
        let options = Settings::parse([&settings, &initial]).unwrap().options(Path::new("/shop"));
        assert_eq!(options.target.as_deref(), Some("prod"));
        assert_eq!(options.vars.value().get("a").and_then(|it| it.as_int()), Some(1));
        assert_eq!(options.env["N"], "1");
    }

    #[test]
    fn a_wrong_setting_is_named() {
        let error = Settings::parse([&json!({"local": "yes"}), &Json::Null]).err();
        assert_eq!(error.as_deref(), Some("the setting `local` must be true or false"));
    }
}
