//! What the command line or the editor says about how to read a project.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

use crate::base::{Kind, Value};

#[derive(Debug, Clone)]
pub struct Options {
    /// Absolute.
    pub project_dir: PathBuf,
    /// By default the project's directory if it has a `profiles.yml`, or else `~/.dbt`.
    pub profiles_dir: Option<PathBuf>,
    pub profile: Option<String>,
    pub target: Option<String>,
    pub target_path: Option<PathBuf>,
    pub vars: Vars,
    /// Set on top of the process's environment.
    pub env: Arc<BTreeMap<String, String>>,
    /// What `.env` sets beneath both. Loading fills this in.
    pub dotenv: Arc<BTreeMap<String, String>>,
    pub threads: Option<usize>,
    /// The Google Cloud project for a target that names none.
    pub default_project: Option<Arc<str>>,
    pub invocation: Invocation,
}

/// `--vars`: a YAML mapping. It is stored as its text, which keeps the types of its dates.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Vars(Option<(String, Value)>);

impl Vars {
    /// A map, or null.
    pub fn value(&self) -> &Value {
        self.0.as_ref().map_or(&Value::NULL, |(_, value)| value)
    }
}

impl TryFrom<String> for Vars {
    type Error = String;

    fn try_from(text: String) -> Result<Vars, String> {
        super::yaml::parse_mapping(&text).map(|value| Vars(Some((text, value))))
    }
}

impl From<Vars> for String {
    fn from(vars: Vars) -> String {
        vars.0.map(|(text, _)| text).unwrap_or_default()
    }
}

/// What templates can learn about the command that renders them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Invocation {
    pub id: String,
    pub started_at: Timestamp,
    /// dbt's name for the command, such as `run`.
    pub which: String,
    pub full_refresh: bool,
    #[serde(default)]
    pub state: State,
}

/// `--state`, `--defer` and their kin. A relative directory starts from the project's.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct State {
    pub directory: Option<PathBuf>,
    pub defer: bool,
    /// For `defer` alone, in place of `directory`.
    pub defer_directory: Option<PathBuf>,
    /// Whether to defer an unselected node even if this target has its table.
    pub is_favored: bool,
}

impl Options {
    pub fn new(project_dir: PathBuf, invocation: Invocation) -> Options {
        Options {
            project_dir,
            profiles_dir: None,
            profile: None,
            target: None,
            target_path: None,
            vars: Vars::default(),
            env: Arc::default(),
            dotenv: Arc::default(),
            threads: None,
            default_project: None,
            invocation,
        }
    }

    pub fn env_var(&self, name: &str) -> Option<String> {
        let set = self.env.get(name).cloned().or_else(|| std::env::var(name).ok());
        set.or_else(|| self.dotenv.get(name).cloned())
    }

    /// The variables `DBT_ENV_CUSTOM_ENV_*`, which are meant for artifacts, without that prefix.
    pub fn custom_env(&self) -> BTreeMap<String, String> {
        self.variables_named("DBT_ENV_CUSTOM_ENV_")
    }

    /// `text` with the values of the variables `DBT_ENV_SECRET_*` masked.
    pub fn without_secrets(&self, text: &str) -> String {
        let secrets = self.variables_named("DBT_ENV_SECRET").into_values();
        let secrets = secrets.filter(|it| !it.trim().is_empty());
        secrets.fold(text.to_owned(), |text, secret| text.replace(&secret, "*****"))
    }

    fn variables_named(&self, prefix: &str) -> BTreeMap<String, String> {
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let names = names.chain(self.env.keys().chain(self.dotenv.keys()).cloned());
        let entry =
            |name: String| Some((name.strip_prefix(prefix)?.to_owned(), self.env_var(&name)?));
        names.filter_map(entry).collect()
    }
}

impl Invocation {
    pub fn new(which: &str) -> Invocation {
        let now = Timestamp::now();
        Invocation {
            id: uuid::Uuid::new_v4().to_string(),
            // Python's and BigQuery's clocks stop at microseconds.
            started_at: now.round(jiff::Unit::Microsecond).unwrap_or(now),
            which: which.to_owned(),
            full_refresh: false,
            state: State::default(),
        }
    }

    /// The part of dbt's context that depends on the invocation alone.
    pub(super) fn global(&self, name: &str) -> Option<Value> {
        let (which, full_refresh) = (Value::from(&*self.which), Value::from(self.full_refresh));
        Some(match name {
            "invocation_id" => self.id.as_str().into(),
            "run_started_at" => Kind::Timestamp(Offset::UTC.to_datetime(self.started_at)).into(),
            "flags" => Value::map([("WHICH", which), ("FULL_REFRESH", full_refresh)]),
            "invocation_args_dict" => {
                Value::map([("which", which), ("full_refresh", full_refresh)])
            }
            _ => return None,
        })
    }
}
