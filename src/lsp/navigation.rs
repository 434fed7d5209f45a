//! What the name at the cursor is, where it is defined, and where it is used.

use tower_lsp_server::ls_types::*;

use super::snapshot::{Snapshot, markup};
use crate::base::Span;
use crate::ide::{self, FilePosition, Target, Usage};

pub(super) fn hover(snapshot: &Snapshot, position: FilePosition) -> Option<Hover> {
    let hover = ide::hover(&snapshot.analysis, position)?;
    Some(Hover {
        contents: HoverContents::Markup(markup(hover.markdown, snapshot.client.markdown_hovers)),
        range: Some(snapshot.text(position.file).range(hover.range)),
    })
}

pub(super) fn definition(
    snapshot: &Snapshot,
    position: FilePosition,
) -> Option<GotoDefinitionResponse> {
    let evident = snapshot.is_unread.then(|| ide::evident_definition(&snapshot.analysis, position));
    let found = evident.flatten().or_else(|| ide::definition(&snapshot.analysis, position))?;
    if !snapshot.client.definition_links {
        let locations = found.targets.iter().filter_map(|it| snapshot.location(focus(it)));
        return Some(GotoDefinitionResponse::Array(locations.collect()));
    }
    let link = |target: &Target| {
        Some(LocationLink {
            origin_selection_range: Some(snapshot.text(position.file).range(found.origin)),
            target_uri: snapshot.uri(target.span.file)?,
            target_range: snapshot.range(target.span),
            target_selection_range: snapshot.range(focus(target)),
        })
    };
    Some(GotoDefinitionResponse::Link(found.targets.iter().filter_map(link).collect()))
}

pub(super) fn references(
    snapshot: &Snapshot,
    position: FilePosition,
    with_definition: bool,
) -> Vec<Location> {
    let usages = ide::references(&snapshot.analysis, position).into_iter();
    let usages = usages.filter(|usage| with_definition || !usage.is_definition);
    usages.filter_map(|usage| snapshot.location(usage.span)).collect()
}

pub(super) fn highlights(snapshot: &Snapshot, position: FilePosition) -> Vec<DocumentHighlight> {
    let highlight = |usage: Usage| DocumentHighlight {
        range: snapshot.range(usage.span),
        kind: Some(match usage.is_definition {
            true => DocumentHighlightKind::WRITE,
            false => DocumentHighlightKind::READ,
        }),
    };
    ide::highlights(&snapshot.analysis, position).into_iter().map(highlight).collect()
}

/// The place of the target's name.
pub(super) fn focus(target: &Target) -> Span {
    Span::new(target.span.file, target.focus)
}
