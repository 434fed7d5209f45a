//! The lists of packages: in `packages.yml` or `dependencies.yml`, and in the lock file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::yaml::Renderer;
use super::{File, Files, Options, PROJECT_FILE, Project};
use crate::base::{Code, Diagnostic, Value, counted};

/// An item under `packages`.
#[derive(Clone)]
pub struct PackageEntry {
    /// It may hold secrets.
    pub rendered: Value,
    pub written: Value,
}

impl Project {
    /// The packages that the project in `directory` asks for.
    pub fn packages_asked_in(&self, directory: &Path) -> Result<Vec<PackageEntry>, String> {
        let list = asked(&mut Files::default(), directory).map_err(|it| it.to_string())?;
        self.package_entries(&list)
    }

    /// Renders a list of packages.
    pub fn package_entries(&self, list: &Value) -> Result<Vec<PackageEntry>, String> {
        if !list.is_null() && list.as_list().is_none() {
            return Err(list.mismatch("packages", "a list").message);
        }
        let entry = |written: &Value| {
            let rendered = render(&self.setup.options, written)?;
            match rendered.entries().iter().find(|(_, value)| value.is_unknown()) {
                Some((key, _)) => Err(format!(
                    "the `{key}` of a package needs an environment variable that is not set"
                )),
                None => Ok(PackageEntry { rendered, written: written.clone() }),
            }
        };
        list.items().iter().map(entry).collect()
    }

    /// The name that the project in `directory` gives itself.
    pub fn name_in(&self, directory: &Path) -> Result<String, String> {
        let file = Files::default().open(&directory.join(PROJECT_FILE));
        let settings =
            file.yaml().as_ref().map_err(|it| format!("{PROJECT_FILE}: {}", it.message))?;
        let name = settings.get("name").ok_or(format!("its {PROJECT_FILE} has no `name`"))?;
        render(&self.setup.options, name).map(|name| name.to_string())
    }

    /// Where packages are installed.
    pub fn packages_directory(&self) -> PathBuf {
        self.root().packages_directory()
    }
}

fn render(options: &Arc<Options>, written: &Value) -> Result<Value, String> {
    let mut errors = Vec::new();
    let rendered =
        Renderer::new(options, None, Vec::new()).render(written, &|_| false, &mut errors);
    errors.first().map_or(Ok(rendered), |error| Err(error.to_string()))
}

fn asked(files: &mut Files, directory: &Path) -> Result<Value, Diagnostic> {
    let list = |file: Arc<File>| match file.exists() {
        true => file.yaml().clone().map(|it| it.get("packages").cloned()),
        false => Ok(None),
    };
    match ["packages.yml", "dependencies.yml"].map(|name| list(files.open(&directory.join(name)))) {
        [Err(error), _] | [_, Err(error)] => Err(error),
        [Ok(Some(first)), Ok(Some(second))] => {
            let message = "both packages.yml and dependencies.yml list `packages`";
            let problem = Diagnostic::new(Code::DuplicateName, second.span, message);
            Err(problem.related(first.span, "the other list").help("keep one list"))
        }
        [Ok(first), Ok(second)] => Ok(first.or(second).into()),
    }
}

/// As in dbt, packages are missing if fewer are installed than are asked for.
pub(super) fn missing(
    files: &mut Files,
    directory: &Path,
    installed: usize,
) -> Result<Option<Diagnostic>, Diagnostic> {
    let list = asked(files, directory)?;
    let asked = list.items().len();
    Ok((installed < asked).then(|| {
        let has = if installed == 0 { "none".to_owned() } else { format!("only {installed}") };
        let message = format!("the project asks for {}, and has {has}", counted(asked, "package"));
        // The line of a value might hold a token.
        let first_key = list.items()[0].entries().first().map_or(list.span, |it| it.0.span);
        Diagnostic::new(Code::MissingPackage, first_key, message).help("run `dbt-fanout deps`")
    }))
}
