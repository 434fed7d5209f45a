//! Docs blocks, and the descriptions that use them. Markdown files are read only when one does.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::call::Call;
use super::config::text;
use super::{NodeId, Package, Project, Resource, Role};
use crate::base::{Diagnostic, Span, Value};
use crate::template::{self, BlockKind};

/// A `{% docs %}` block.
pub struct Doc {
    pub package: Arc<Package>,
    pub resource: Resource,
    pub name: Arc<str>,
    pub name_span: Span,
    pub text: Arc<str>,
}

#[derive(Default)]
pub(super) struct Docs {
    pub(super) all: Vec<Doc>,
    by_name: FxHashMap<Arc<str>, Vec<usize>>,
    pub(super) problems: Vec<Diagnostic>,
}

impl Doc {
    pub(super) fn unique_id(&self) -> String {
        ["doc", &self.package.name, &self.name].join(".")
    }
}

impl Project {
    pub fn docs(&self) -> &[Doc] {
        &self.doc_index().all
    }

    pub fn docs_problems(&self) -> &[Diagnostic] {
        &self.doc_index().problems
    }

    /// What `doc(package, name)` means in a file of `from`.
    pub fn doc(&self, from: &Package, package: Option<&str>, name: &str) -> Option<&Doc> {
        let docs = self.doc_index();
        let named = docs.by_name.get(name)?.iter().map(|&index| &docs.all[index]);
        named
            .filter(|doc| package.is_none_or(|it| *it == *doc.package.name))
            .min_by_key(|doc| (!doc.package.is_root, doc.package.name != from.name))
    }

    /// The rendered `description` of `entry`: the properties of `id`, or one of its columns.
    pub fn description(
        self: &Arc<Project>,
        id: NodeId,
        entry: &Value,
    ) -> Result<Arc<str>, Diagnostic> {
        let package = &self.declaration(id).package;
        entry.get("description").map_or(Ok(Arc::default()), |written| self.prose(package, written))
    }

    /// What is wrong with the descriptions of a node and of its columns.
    pub fn description_problems(self: &Arc<Project>, id: NodeId) -> Vec<Diagnostic> {
        let properties = &self.node(id).properties;
        let columns = properties.get("columns").into_iter().flat_map(Value::items);
        let entries =
            [properties, &self.declaration(id).parent_properties].into_iter().chain(columns);
        entries.filter_map(|entry| self.description(id, entry).err()).collect()
    }

    /// Renders a description.
    pub(super) fn prose(
        self: &Arc<Project>,
        package: &Arc<Package>,
        written: &Value,
    ) -> Result<Arc<str>, Diagnostic> {
        let Some(code) = written.as_str().filter(|it| template::has_jinja(it)) else {
            return Ok(text(written));
        };
        // Most are just that, and a large project has tens of thousands.
        let lone = code.strip_prefix("{{").and_then(|it| it.strip_suffix("}}"));
        if let Some(doc) = lone.and_then(|call| self.doc_called(package, call)) {
            return Ok(doc.text.clone());
        }
        self.properties_renderer(package).with_docs(self, package).text(code, written.span)
    }

    /// The blocks that the `description` of `entry` names.
    pub fn docs_in<'a>(
        &'a self,
        package: &'a Package,
        entry: &'a Value,
    ) -> impl Iterator<Item = &'a Doc> {
        let code = entry.get("description").and_then(Value::as_str).unwrap_or_default();
        let expressions = code.split("{{").skip(1).filter_map(|it| Some(it.split_once("}}")?.0));
        expressions.filter_map(|call| self.doc_called(package, call))
    }

    fn doc_called(&self, from: &Package, call: &str) -> Option<&Doc> {
        let (package, name) =
            Call::parse(call).filter(|it| it.function == "doc")?.qualified_name()?;
        self.doc(from, package, name)
    }

    fn doc_index(&self) -> &Docs {
        self.docs.get_or_init(|| {
            let mut docs = Docs::default();
            for package in self.packages() {
                for resource in package.resources.iter().filter(|it| it.role == Role::Docs) {
                    docs.read(self, package, resource);
                }
            }
            docs
        })
    }
}

impl Docs {
    fn read(&mut self, project: &Project, package: &Arc<Package>, resource: &Resource) {
        let file = match project.files[resource.file].text() {
            Ok(file) => file,
            Err(problem) => return self.problems.push(problem.clone()),
        };
        let (blocks, problems) = template::blocks(file, resource.file);
        self.problems.extend(problems);
        let renderer = project.properties_renderer(package);
        for block in blocks.into_iter().filter(|block| block.kind == BlockKind::Docs) {
            let body = &file[block.body.range];
            let text = renderer.text(body, block.body).unwrap_or_else(|problem| {
                self.problems.push(problem);
                body.into()
            });
            self.by_name.entry(block.name.clone()).or_default().push(self.all.len());
            self.all.push(Doc {
                package: package.clone(),
                resource: resource.clone(),
                name: block.name,
                name_span: block.name_span,
                text: text.trim().into(),
            });
        }
    }
}
