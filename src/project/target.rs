//! Finds the target in `profiles.yml`. Offline work goes on without one.

use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;

use super::yaml::Renderer;
use super::{Files, Options};
use crate::base::{Code, Diagnostic, FileId, Value};

const PROFILES_FILE: &str = "profiles.yml";

/// The keys of a target that templates may read. None of them is a secret.
const VISIBLE_KEYS: &[&str] = &[
    "method",
    "location",
    "priority",
    "maximum_bytes_billed",
    "reservation",
    "impersonate_service_account",
    "job_retry_deadline_seconds",
    "job_retries",
    "job_creation_timeout_seconds",
    "job_execution_timeout_seconds",
    "client_id",
    "token_uri",
    "compute_region",
    "dataproc_cluster_name",
    "gcs_bucket",
];

pub struct Target {
    pub name: Arc<str>,
    pub project: Arc<str>,
    pub dataset: Arc<str>,
    pub threads: usize,
    /// The target's mapping, rendered, or why there is none. It holds secrets.
    pub output: Result<Value, Diagnostic>,
    /// Whether `profiles.yml` has the project's profile at all. Only a warehouse needs it to.
    pub has_profile: bool,
    /// `profiles.yml`, whose lines must never be shown.
    pub file: FileId,
    /// `target`, as templates see it.
    pub(super) context: Value,
}

impl Target {
    pub(super) fn load(options: &Arc<Options>, files: &mut Files, project: &Value) -> Target {
        let file = files.open(&profiles_path(options));
        let renderer = Renderer::new(options, None, Vec::new());
        let render = |value: &Value| {
            let mut errors = Vec::new();
            let rendered = renderer.render(value, &|_| false, &mut errors);
            errors.into_iter().next().map_or(Ok(rendered), Err)
        };
        let given = |name: &Option<String>, variable| {
            name.clone()
                .or_else(|| options.env_var(variable))
                .filter(|it| !it.is_empty())
                .map(Value::from)
        };
        let profile_name = given(&options.profile, "DBT_PROFILE")
            .or_else(|| project.get("profile").and_then(|name| render(name).ok()))
            .unwrap_or(Value::NULL);
        let profiles = if file.exists() { file.yaml().clone() } else { Ok(Value::NULL) };
        let profile = profiles.map(|it| it.get(&profile_name.to_string()).cloned());
        let written_name = profile.as_ref().ok().and_then(|it| it.as_ref()?.get("target"));
        let name = given(&options.target, "DBT_TARGET").or_else(|| render(written_name?).ok());

        let has_profile = !matches!(profile, Ok(None));
        let name = name.unwrap_or_else(|| if has_profile { "default" } else { "dev" }.into());
        let output = profile.and_then(|profile| {
            let profile = profile.ok_or_else(|| no_profile(&profile_name, &file.path))?;
            render(output(&profile, &name)?)
        });
        let written = output.as_ref().unwrap_or(&Value::NULL);
        let text = |keys: [&str; 2]| -> Option<Arc<str>> {
            let value = keys.into_iter().find_map(|key| written.get(key))?;
            (!value.is_unknown()).then(|| value.to_string().into())
        };
        let threads = written.get("threads").and_then(|it| it.to_string().parse().ok());
        let mut target = Target {
            name: name.to_string().into(),
            project: (text(["project", "database"]).or(options.default_project.clone()))
                .unwrap_or("local".into()),
            dataset: text(["dataset", "schema"]).unwrap_or("dev".into()),
            threads: options.threads.or(threads).unwrap_or(if has_profile { 1 } else { 4 }).max(1),
            output,
            has_profile,
            file: file.id,
            context: Value::NULL,
        };
        target.context = target.context(profile_name);
        target
    }

    fn context(&self, profile_name: Value) -> Value {
        let written = self.output.as_ref().unwrap_or(&Value::NULL);
        let (project, dataset) = (Value::from(self.project.clone()), Value::from(&*self.dataset));
        let own = [
            ("execution_project", written.get("execution_project").unwrap_or(&project).clone()),
            ("project", project.clone()),
            ("database", project),
            ("dataset", dataset.clone()),
            ("schema", dataset),
            ("type", "bigquery".into()),
            ("threads", (self.threads as i64).into()),
            ("name", self.name.clone().into()),
            ("target_name", self.name.clone().into()),
            ("profile_name", profile_name),
        ];
        let visible = VISIBLE_KEYS.iter().map(|&key| (key, written.get(key).cloned().into()));
        Value::map(visible.chain(own))
    }

    pub(super) fn other_adapter(&self) -> Option<Diagnostic> {
        let written = self.output.as_ref().ok()?.get("type")?;
        let adapter = written.as_str().filter(|&adapter| adapter != "bigquery")?;
        let message = format!("the target `{}` is of type `{adapter}`, not BigQuery", self.name);
        let help =
            "dbt-fanout works only with `type: bigquery`: choose such a target with `--target`";
        Some(Diagnostic::new(Code::Profile, written.span, message).help(help))
    }
}

fn profiles_path(options: &Options) -> PathBuf {
    let from_env = || Some(options.project_dir.join(options.env_var("DBT_PROFILES_DIR")?));
    if let Some(directory) = options.profiles_dir.clone().or_else(from_env) {
        return directory.join(PROFILES_FILE);
    }
    let beside = [Some(options.project_dir.clone()), std::env::current_dir().ok()];
    let mut beside = beside.into_iter().flatten().map(|directory| directory.join(PROFILES_FILE));
    let home = || std::env::home_dir().unwrap_or_default().join(".dbt").join(PROFILES_FILE);
    beside.find(|path| path.is_file()).unwrap_or_else(home)
}

fn no_profile(name: &Value, path: &std::path::Path) -> Diagnostic {
    let message = match name.as_str() {
        Some(name) => format!("there is no profile `{name}` in {}", path.display()),
        None => "the project names no profile".to_owned(),
    };
    Diagnostic::new(Code::Profile, name.span, message)
        .help("add it, point to it with `--profiles-dir` and `--profile`, or run with `--local`")
}

fn output<'a>(profile: &'a Value, name: &Value) -> Result<&'a Value, Diagnostic> {
    let outputs = profile.get("outputs").unwrap_or(&Value::NULL);
    outputs.get(&name.to_string()).ok_or_else(|| {
        let names = outputs.entries().iter().map(|(name, _)| format!("`{name}`")).join(", ");
        let span = name.span.or(profile.span);
        Diagnostic::new(Code::Profile, span, format!("the profile has no target `{name}`"))
            .help(format!("its `outputs` are: {names}"))
    })
}
