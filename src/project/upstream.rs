//! The other projects that `dependencies.yml` names. Their models can be read, and are never built.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::state::{self, Manifest};
use super::{
    Declaration, Definition, Files, NodeId, NodeKind, Options, PROJECT_FILE, Package, Project,
    Version, config,
};
use crate::base::{Code, Diagnostic, Relation, Span, Value};

pub(super) struct Upstream {
    pub(super) package: Arc<Package>,
    span: Span,
    /// Or why they cannot be known.
    models: Result<Vec<Model>, String>,
}

struct Model {
    name: Arc<str>,
    version: Option<Box<Version>>,
    relation: Relation,
    is_private: bool,
}

impl Project {
    pub(super) fn upstreams(&self) -> &[Upstream] {
        self.setup.upstreams.get_or_init(|| {
            let written = self.files[self.setup.dependencies].yaml().as_ref().ok();
            let entries = written.and_then(|it| it.get("projects")).unwrap_or(&Value::NULL);
            let renderer = self.properties_renderer(self.root());
            let entries = renderer.render(entries, &|_| false, &mut Vec::new());
            entries.items().iter().filter_map(|entry| self.upstream(entry)).collect()
        })
    }

    fn upstream(&self, entry: &Value) -> Option<Upstream> {
        let written = entry.get("name")?;
        let name = config::text(written);
        if self.packages().iter().any(|installed| installed.name == name) {
            return None;
        }
        let path = match entry.get("path") {
            Some(path) => Ok(self.root().directory.join(path.to_string())),
            None => {
                self.sibling(&name).ok_or("no directory beside this project holds it".to_owned())
            }
        };
        let models = path.and_then(|path| match path.join(PROJECT_FILE).is_file() {
            true => self.models_in_directory(&path, &name),
            false if path.is_dir() => models_in_manifest(&path.join("manifest.json"), &name),
            false => models_in_manifest(&path, &name),
        });
        let package = Package { name, is_root: false, ..Package::empty(&self.root().directory) };
        Some(Upstream { package: package.into(), span: written.span, models })
    }

    fn sibling(&self, name: &str) -> Option<PathBuf> {
        let is_named = |directory: &PathBuf| {
            let file = Files::default().open(&directory.join(PROJECT_FILE));
            file.yaml()
                .as_ref()
                .is_ok_and(|it| it.get("name").and_then(Value::as_str) == Some(name))
        };
        let beside = std::fs::read_dir(self.root().directory.parent()?).ok()?;
        beside.flatten().map(|entry| entry.path()).filter(is_named).min()
    }

    /// Named as that project names them for the target of the same name.
    fn models_in_directory(&self, directory: &Path, name: &str) -> Result<Vec<Model>, String> {
        let own = self.options();
        let options = Options {
            project_dir: directory.into(),
            profile: None,
            target: Some(self.target().name.to_string()),
            target_path: None,
            ..own.clone()
        };
        let mut project = Project::load(options.clone());
        if !project.target().has_profile && options.profiles_dir.is_none() {
            let profiles_dir = self.files[self.target().file].path.parent().map(Path::to_owned);
            project = Project::load(Options { profiles_dir, ..options });
        }
        // Its own upstreams do not bear on its names, and may lead back here.
        project.setup.upstreams.get_or_init(Vec::new);
        let has_target = self.target().has_profile || project.target().has_profile;
        let no_target = project.target().output.as_ref().err().filter(|_| has_target);
        if let Some(problem) = project.fatal().or(no_target) {
            let manifest = project.target_directory().join("manifest.json");
            return match manifest.is_file() {
                true => models_in_manifest(&manifest, name),
                false => Err(format!("in {}, {}", directory.display(), problem.message)),
            };
        }
        let project = Arc::new(project);
        let is_own = |&id: &NodeId| {
            project.kind(id).is_refable() && *project.declaration(id).package.name == *name
        };
        let model = |id| {
            let (declaration, node) = (project.declaration(id), project.node(id));
            let is_certain = node.errors.is_empty() && node.unknown.is_none();
            (is_certain && node.is_enabled() && !node.is_ephemeral()).then(|| Model {
                name: declaration.name.clone(),
                version: declaration.version.clone(),
                relation: node.relation.clone(),
                is_private: node.config.get("access").and_then(Value::as_str) == Some("private"),
            })
        };
        Ok(project.in_parallel(project.ids().filter(is_own).collect()).filter_map(model).collect())
    }
}

fn models_in_manifest(path: &Path, name: &str) -> Result<Vec<Model>, String> {
    let model = |record: &serde_json::Value| {
        let [own, latest] = ["version", "latest_version"].map(|key| Value::from(&record[key]));
        Some(Model {
            name: record["name"].as_str()?.into(),
            version: (!own.is_null()).then(|| Version { own, latest }.into()),
            relation: state::table_of(record)?.into(),
            is_private: record["access"] == "private",
        })
    };
    let manifest = state::read::<Manifest>(path)?;
    let own = manifest.nodes.values().filter(|record| record["package_name"] == name);
    Ok(own.filter_map(model).collect())
}

impl Upstream {
    pub(super) fn declarations(&self) -> impl Iterator<Item = Declaration> {
        self.models.iter().flatten().filter(|model| !model.is_private).map(|model| {
            let (package, version) = (&self.package, model.version.clone());
            let mut fqn = vec![package.name.clone(), model.name.clone()];
            fqn.extend(version.iter().map(|it| format!("v{}", it.own).into()));
            Declaration {
                unique_id: format!("model.{}", fqn.join(".")).into(),
                name: model.name.clone(),
                version,
                definition: Definition::Upstream(model.relation.clone().into()),
                ..Declaration::new(NodeKind::Model, package, fqn, self.span, Arc::default())
            }
        })
    }

    /// A project that is out of reach is no mistake in this one, but nothing that reads it can run.
    pub(super) fn out_of_reach(&self, at: Span) -> Option<Diagnostic> {
        let (name, why) = (&self.package.name, self.models.as_ref().err()?);
        let message = format!("the tables of the project `{name}` are not known: {why}");
        let problem =
            Diagnostic::new(Code::Unsupported, at, message).related(self.span, "named here");
        Some(problem.help("give its entry a `path:` to its directory or to its manifest.json"))
    }
}
