//! Goes from a name to where it is defined.

use super::document::{Document, Language, source_files, text_at};
use super::names::{Name, Referent};
use super::query::Query;
use super::{FilePosition, SymbolKind, columns, parameters};
use crate::analysis::Analysis;
use crate::base::{Span, TextRange, Value};
use crate::project::{NodeId, NodeKind, PROJECT_FILE, Package, Project};
use crate::sql::{Meaning, Origin, Semantics};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    pub name: String,
    pub kind: SymbolKind,
    pub detail: Option<String>,
    /// The whole definition.
    pub span: Span,
    /// Its name, inside `span`.
    pub focus: TextRange,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Definitions {
    /// The name at the cursor.
    pub origin: TextRange,
    pub targets: Vec<Target>,
}

pub fn definition(analysis: &Analysis, position: FilePosition) -> Option<Definitions> {
    let (document, offset) = Document::at(analysis, position)?;
    let (origin, mut targets) = match document.subject_at(offset) {
        Some(name) => (name.range, of_name(&document, &name)),
        None => {
            let (query, at) = document.query_at(offset)?;
            let semantics = query.semantics();
            let occurrence = semantics.resolve(at)?;
            let name = query.sql.as_str()[occurrence.range].trim_matches('`');
            let target = of_sql(&document, &query, &semantics, name, &occurrence.meaning);
            (query.to_source(occurrence.range)?, Vec::from_iter(target))
        }
    };
    targets.retain(|target| text_at(analysis.project(), target.span).is_some());
    (!targets.is_empty()).then_some(Definitions { origin, targets })
}

pub fn node_target(analysis: &Analysis, id: NodeId) -> Target {
    let project = analysis.project();
    let declaration = project.declaration(id);
    let name = match declaration.source_name() {
        Some(source) => format!("{source}.{}", declaration.name),
        None => declaration.name.to_string(),
    };
    let detail = Some(project.display_path(declaration.span.file));
    Target { detail, ..Target::new(name, node_kind(project, id), declaration.span) }
}

pub(super) fn node_kind(project: &Project, id: NodeId) -> SymbolKind {
    match project.kind(id) {
        NodeKind::Seed => SymbolKind::Seed,
        NodeKind::Source => SymbolKind::Source,
        NodeKind::Snapshot => SymbolKind::Snapshot,
        NodeKind::Test | NodeKind::UnitTest => SymbolKind::Test,
        _ => SymbolKind::Model,
    }
}

impl Target {
    pub(super) fn new(name: impl Into<String>, kind: SymbolKind, span: Span) -> Target {
        Target { name: name.into(), kind, detail: None, span, focus: span.range }
    }

    /// With `whole` as the definition around its name.
    pub(super) fn within(self, whole: TextRange) -> Target {
        Target { span: Span::new(self.span.file, whole.cover(self.focus)), ..self }
    }
}

impl Document<'_> {
    /// The name at `offset`. The word `ref` and its kin stand for what their call names.
    pub(super) fn subject_at(&self, offset: usize) -> Option<Name> {
        let name = self.name_at(offset)?;
        let Referent::Builtin(builtin) = name.referent else { return Some(name) };
        let call =
            self.tree.group_ids().find(|&it| self.tree[it].range.start() == name.range.end());
        let arguments = call.map(|call| self.tree.arguments(call)).unwrap_or_default();
        let named = match builtin.name {
            "ref" | "source" | "doc" => arguments.last(),
            "var" => arguments.first(),
            "this" => {
                return Some(Name { referent: Referent::Node(self.node_at(offset)?), ..name });
            }
            _ => None,
        };
        let named = named.and_then(|word| self.name_at(word.as_ref()?.inner.start()));
        Some(named.map_or(name.referent.clone(), |it| it.referent))
            .map(|referent| Name { referent, ..name })
    }
}

fn of_name(document: &Document, name: &Name) -> Vec<Target> {
    let (analysis, project) = (document.analysis, document.project);
    let at = |span| Target::new(&document.text[name.range], name.referent.kind(project), span);
    let one = match &name.referent {
        Referent::Node(id) => Some(node_target(analysis, *id)),
        Referent::Source(source) => {
            return source_entries(project, source).map(|it| at(it.1)).collect();
        }
        Referent::Package(name) => {
            let package = project.packages().iter().find(|it| *it.name == **name);
            let file =
                package.and_then(|it| project.files().find(&it.directory.join(PROJECT_FILE)));
            file.map(|file| at(file.start()))
        }
        Referent::Macro(package, name) => {
            let block = project.macros().get(package, name).map(|it| &it.block);
            block.map(|block| at(block.name_span).within(block.span.range))
        }
        Referent::Doc(name) => project.doc(document.package, None, name).map(|it| at(it.name_span)),
        Referent::Var(name) => {
            let mut entries = var_entries(project, document.package);
            entries.find(|(key, _)| key.as_str() == Some(name)).map(|(key, _)| at(key.span))
        }
        Referent::Local(range) => Some(at(document.span(*range))),
        Referent::Parameter(parameter) => {
            let found = document.parameter(name.range.start(), parameter);
            let fan_out = document.fan_outs(name.range.start()).first().copied();
            let relation = fan_out.and_then(|id| parameters::set_relation(analysis, id));
            relation.and_then(|id| of_column(analysis, id, parameter)).or_else(|| {
                let span = *found?.definitions.first()?;
                Some(at(parameters::spellings(analysis, span, parameter).pop().unwrap_or(span)))
            })
        }
        Referent::Column(id, column) => of_column(analysis, *id, column),
        Referent::Builtin(_) | Referent::Key(_) | Referent::Value(..) => None,
    };
    Vec::from_iter(one)
}

fn of_sql(
    document: &Document,
    query: &Query,
    semantics: &Semantics,
    name: &str,
    meaning: &Meaning,
) -> Option<Target> {
    let local = |kind, focus, whole| {
        Some(
            Target::new(name, kind, document.span(query.locate(focus))).within(query.locate(whole)),
        )
    };
    let node = |index: usize| query.node(&semantics.tables[index].path.parts);
    match *meaning {
        Meaning::Cte(name) => local(
            SymbolKind::Cte,
            name,
            semantics.ctes.iter().find(|it| it.name_range == name)?.range,
        ),
        Meaning::RangeVariable { definition, .. } => {
            local(SymbolKind::Alias, definition, definition)
        }
        Meaning::Column { origin: Origin::Item { name, item }, .. } => {
            local(SymbolKind::Column, name, item)
        }
        Meaning::Column { origin: Origin::Table(index), .. } => {
            let id = node(index)?;
            of_column(document.analysis, id, name)
                .or_else(|| Some(node_target(document.analysis, id)))
        }
        Meaning::Table(index) => Some(node_target(document.analysis, node(index)?)),
        Meaning::Column { .. } | Meaning::Function(_) => None,
    }
}

fn of_column(analysis: &Analysis, id: NodeId, name: &str) -> Option<Target> {
    let (span, focus) = columns::definition(analysis, id, name)?;
    Some(Target { focus, ..Target::new(name, SymbolKind::Column, span) })
}

/// Each entry that declares the source `name`, with the place of that name.
pub(super) fn source_entries<'a>(
    project: &'a Project,
    name: &'a str,
) -> impl Iterator<Item = (&'a Value, Span)> {
    let files =
        source_files(project).into_iter().filter(|it| Language::of(it) == Language::Properties);
    let entries =
        files.filter_map(|file| file.yaml().as_ref().ok()?.get("sources")).flat_map(Value::items);
    entries.filter_map(move |it| {
        Some((it, it.get("name").filter(|it| it.as_str() == Some(name))?.span))
    })
}

/// The vars of `dbt_project.yml` that `package` sees, the strongest first.
pub(super) fn var_entries<'a>(
    project: &'a Project,
    package: &'a Package,
) -> impl Iterator<Item = &'a (Value, Value)> {
    let is_scope = |key: &Value| project.packages().iter().any(|it| key.as_str() == Some(&it.name));
    let scopes = [&**project.root(), package].into_iter().filter_map(|it| it.settings.get("vars"));
    let maps = scopes.flat_map(|vars| vars.get(&package.name).into_iter().chain([vars]));
    maps.flat_map(Value::entries).filter(move |(key, _)| !is_scope(key))
}
