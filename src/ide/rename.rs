//! Renames a model, a macro, a CTE, a parameter and the like. It refuses what it cannot do in full.

use std::path::Path;

use itertools::Itertools;

use super::document::{Document, Language};
use super::names::Referent;
use super::references::Usage;
use super::syntax::name_around;
use super::{FilePosition, SourceChange, TextEdit, lineage};
use crate::analysis::Analysis;
use crate::base::{Code, Diagnostic, FileId, Reference, Span, TextRange};
use crate::check;
use crate::project::{NodeId, NodeKind};
use crate::sql::{self, Meaning};
use crate::template::BUILT_IN_PACKAGE;

/// The name that would be replaced, and its text. For the file's own model the range is empty.
pub fn prepare_rename(
    analysis: &Analysis,
    position: FilePosition,
) -> Result<(TextRange, String), String> {
    let (document, offset) = Document::at(analysis, position).ok_or(NOTHING)?;
    let subject = Subject::at(&document, offset)?;
    Ok((subject.range, subject.name))
}

pub fn rename(
    analysis: &Analysis,
    position: FilePosition,
    new_name: &str,
) -> Result<SourceChange, String> {
    let (document, offset) = Document::at(analysis, position).ok_or(NOTHING)?;
    let subject = Subject::at(&document, offset)?;
    let new_name = match subject.referent {
        Some(Referent::Parameter(_)) => new_name.trim().trim_start_matches('@'),
        _ => new_name.trim(),
    };
    if !sql::is_identifier(new_name) {
        return Err(format!(
            "`{new_name}` is no name: use letters, digits and underscores, with no digit first"
        ));
    }
    if new_name == subject.name {
        return Ok(SourceChange::default());
    }
    if is_taken(&document, &subject, new_name) {
        return Err(format!("the name `{new_name}` is taken"));
    }
    let mut change = match &subject.referent {
        Some(referent) => replacing(document.usages(referent, offset), new_name),
        None => replacing(subject.local, new_name),
    };
    match subject.referent {
        Some(Referent::Node(id)) => {
            let readers = lineage::downstream(analysis, id).into_iter().map(|it| it.node).collect();
            let span = analysis.project().declaration(id).span;
            if span.range.is_empty() {
                let path = &analysis.project().files()[span.file].path;
                let new_path = path
                    .with_file_name(new_name)
                    .with_extension(path.extension().unwrap_or_default());
                change.moved.push((span.file, new_path));
            }
            check_readers(analysis, id, readers, &change)?;
        }
        Some(Referent::Parameter(_)) => {
            check_parameters(analysis, &document.sharing_sets(offset), &change)?
        }
        _ => {}
    }
    Ok(change)
}

/// The edits that keep the project whole when the user renames a node's file.
pub fn will_rename_file(analysis: &Analysis, file: FileId, new_path: &Path) -> SourceChange {
    let edits = || {
        let (document, name) = (Document::open(analysis, file)?, new_path.file_stem()?.to_str()?);
        let id = document.own_nodes().next()?;
        let declaration = analysis.project().declaration(id);
        let is_renamed = declaration.span.range.is_empty()
            && document.file.path.file_stem()? == &*declaration.name
            && *name != *declaration.name
            && !name.contains(['\'', '"', '\\']);
        is_renamed.then(|| replacing(document.usages(&Referent::Node(id), 0), name))
    };
    edits().unwrap_or_default()
}

const NOTHING: &str = "there is nothing here to rename";

struct Subject {
    range: TextRange,
    name: String,
    /// `None` for a name of SQL, whose uses are `local`.
    referent: Option<Referent>,
    local: Vec<Usage>,
}

impl Subject {
    fn at(document: &Document, offset: usize) -> Result<Subject, String> {
        let project = document.project;
        let (range, referent) = match (document.name_at(offset), document.sql_usages(offset)) {
            (Some(name), _) => (name.range, name.referent),
            (None, Some(found)) => {
                if !matches!(found.meaning, Meaning::Cte(_) | Meaning::RangeVariable { .. }) {
                    return Err("of the names in SQL, only a CTE or an alias can be renamed".into());
                }
                if found.is_computed {
                    return Err(
                        "Jinja computes one of this name's uses, so rename it by hand".into()
                    );
                }
                let range = document.unquoted(found.range);
                let name = document.text[range].to_owned();
                return Ok(Subject { range, name, referent: None, local: found.local });
            }
            (None, None) => {
                let own = document
                    .own_nodes()
                    .next()
                    .filter(|_| name_around(document.text, offset).is_empty() || offset == 0);
                (TextRange::at(offset, 0), Referent::Node(own.ok_or(NOTHING)?))
            }
        };
        let (name, package) = match &referent {
            Referent::Node(id) if project.declaration(*id).kind == NodeKind::Source => {
                return Err("a source's table has the name that it has in BigQuery".into());
            }
            Referent::Node(id) if project.declaration(*id).version.is_some() => {
                return Err("a model with versions has several files, so rename it by hand".into());
            }
            Referent::Macro(_, name)
                if ["default__", "bigquery__"].iter().any(|it| name.starts_with(it)) =>
            {
                return Err(
                    "`adapter.dispatch` computes this macro's name, so rename it by hand".into()
                );
            }
            Referent::Node(id) => {
                (&*project.declaration(*id).name, &*project.declaration(*id).package.name)
            }
            Referent::Macro(package, name)
                if document.text[range].ends_with(name.trim_start_matches("test_")) =>
            {
                let is_test = !document.text[range].ends_with(&**name);
                (&name[if is_test { "test_".len() } else { 0 }..], &**package)
            }
            Referent::Doc(_) | Referent::Local(_) | Referent::Parameter(_) => {
                (&document.text[range], &*document.package.name)
            }
            _ => return Err(NOTHING.into()),
        };
        if package != &*project.root().name {
            let owner = if package == BUILT_IN_PACKAGE { "dbt" } else { "an installed package" };
            return Err(format!("`{name}` belongs to {owner}"));
        }
        Ok(Subject { range, name: name.to_owned(), referent: Some(referent), local: Vec::new() })
    }
}

fn is_taken(document: &Document, subject: &Subject, name: &str) -> bool {
    let differs = !name.eq_ignore_ascii_case(&subject.name);
    match &subject.referent {
        Some(Referent::Node(_)) => {
            let reference = Reference::Ref { package: None, name: name.into(), version: None };
            document.lookup(&reference).is_some()
        }
        Some(Referent::Doc(_)) => document.project.doc(document.package, None, name).is_some(),
        Some(Referent::Parameter(_)) => {
            differs && document.parameter(subject.range.start(), name).is_some()
        }
        Some(Referent::Local(_)) => {
            !document.names(&|range| document.text[range] == *name).is_empty()
        }
        Some(_) => document.signature(name).is_some() || document.is_package(name),
        None => {
            let defines = |query: &super::query::Query| {
                query.semantics().occurrences.iter().any(|it| {
                    matches!(it.meaning, Meaning::Cte(_) | Meaning::RangeVariable { .. })
                        && query.sql.as_str()[it.range].trim_matches('`').eq_ignore_ascii_case(name)
                })
            };
            sql::is_reserved(name) || (differs && document.queries().iter().any(defines))
        }
    }
}

fn replacing(usages: Vec<Usage>, name: &str) -> SourceChange {
    let spans = usages.into_iter().map(|usage| usage.span).filter(|span| !span.range.is_empty());
    spans.map(|span| TextEdit::new(span, name)).collect()
}

/// A `ref` whose name Jinja computes would be left behind.
fn check_readers(
    analysis: &Analysis,
    id: NodeId,
    readers: Vec<NodeId>,
    change: &SourceChange,
) -> Result<(), String> {
    let (project, edited) = (analysis.project(), applied(analysis, change));
    let name = &project.declaration(id).name;
    let has_file = |&reader: &NodeId| {
        Language::of(&project.files()[project.declaration(reader).span.file])
            != Language::Properties
    };
    let files = readers.into_iter().filter(has_file).map(|it| project.declaration(it).span.file);
    let reads_it = |&file: &FileId| {
        let references = edited
            .project()
            .nodes_in(file)
            .iter()
            .flat_map(|&it| &edited.project().node(it).references);
        references.into_iter().any(|(it, _)| {
            matches!(it, Reference::Ref { name: read, package, .. }
            if read == name && package.as_ref().is_none_or(|it| *it == project.root().name))
        })
    };
    match files.unique().find(reads_it) {
        Some(file) => Err(format!(
            "{} has a `ref` to `{name}` that is computed or in Python, so rename it by hand",
            project.display_path(file)
        )),
        None => Ok(()),
    }
}

/// A macro may write the name, and a relation's column may give it.
fn check_parameters(
    analysis: &Analysis,
    nodes: &[NodeId],
    change: &SourceChange,
) -> Result<(), String> {
    let edited = applied(analysis, change);
    for &id in nodes {
        let unique_id = &analysis.project().declaration(id).unique_id;
        let config = super::parameters::execute_ext(analysis, id);
        if config.is_some_and(|it| it.get("variable_set_relation").is_some()) {
            return Err(
                "this parameter is a column of `variable_set_relation`: rename the column there"
                    .into(),
            );
        }
        let failures = |analysis: &Analysis| {
            let project = analysis.project();
            let same = project.ids().filter(|&it| project.declaration(it).unique_id == *unique_id);
            let counts = |it: &Diagnostic| it.is_error() || it.code == Code::UnusedParameter;
            same.flat_map(|id| check::node(analysis, id)).filter(counts).collect_vec()
        };
        let (before, after) = (failures(analysis), failures(&edited));
        if let Some(Diagnostic { span: Span { file, .. }, message, .. }) = after.get(before.len()) {
            let path = analysis.project().display_path(*file);
            return Err(format!(
                "Jinja computes this name somewhere, so rename it by hand ({path}: {message})"
            ));
        }
    }
    Ok(())
}

/// The project after the change's edits.
pub(super) fn applied(analysis: &Analysis, change: &SourceChange) -> Analysis {
    let mut edited = analysis.clone();
    for file in change.edits.iter().map(|edit| edit.span.file).dedup() {
        let file = &analysis.project().files()[file];
        edited
            .edit(&file.path, file.text().ok().map(|text| change.apply(file.id, text)).as_deref());
    }
    edited
}
