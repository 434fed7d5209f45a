//! An answer from the listing of files alone, for the moments before a project has been read.

use super::document::{Document, text_at};
use super::{Definitions, FilePosition, SymbolKind, Target};
use crate::analysis::Analysis;
use crate::base::{Reference, Span, TextRange};
use crate::project::Role;

/// The [`definition`](super::definition) of the name in a plain `ref`, where no properties file
/// needs parsing to tell: one model's file has that name, and no file may give it versions.
pub fn evident_definition(analysis: &Analysis, position: FilePosition) -> Option<Definitions> {
    let (document, offset) = Document::at(analysis, position)?;
    let (project, entry) = (document.project, &document.tree[document.tree.entry_at(offset)?]);
    let origin = entry.word?.inner;
    let Reference::Ref { package: None, name, version: None } = document.reference(entry.group)?
    else {
        return None;
    };
    let resources = || project.packages().iter().flat_map(|package| &package.resources);
    let mut named = resources().filter(|it| it.role != Role::Properties && it.stem() == &*name);
    let model = named.next().filter(|it| it.role == Role::Model && named.next().is_none())?;
    let may_have_versions = resources().filter(|it| it.role == Role::Properties).any(|it| {
        let text = project.files()[it.file].text();
        text.is_ok_and(|text| text.contains("versions") && text.contains(&*name))
    });
    let span = Span::new(model.file, TextRange::default());
    let is_evident =
        origin.touches(offset) && !may_have_versions && text_at(project, span).is_some();
    let detail = Some(project.display_path(model.file));
    let target = Target { detail, ..Target::new(&*name, SymbolKind::Model, span) };
    is_evident.then(|| Definitions { origin, targets: vec![target] })
}
