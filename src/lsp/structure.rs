//! The shape of a file: its symbols, folds, semantic tokens and inlay hints.

use tower_lsp_server::ls_types::*;

use super::navigation::focus;
use super::snapshot::Snapshot;
use crate::base::{FileId, Span};
use crate::ide::{self, Symbol, SymbolKind as Kind, Target};

/// A token's type is its place here.
const TOKEN_TYPES: [(SemanticTokenType, &[Kind]); 11] = [
    (SemanticTokenType::CLASS, &[Kind::Model, Kind::Seed, Kind::Snapshot, Kind::Source]),
    (SemanticTokenType::STRUCT, &[Kind::Cte]),
    (SemanticTokenType::NAMESPACE, &[Kind::Package, Kind::Alias]),
    (SemanticTokenType::MACRO, &[Kind::Macro, Kind::Test, Kind::Doc]),
    (SemanticTokenType::FUNCTION, &[Kind::Function]),
    (SemanticTokenType::VARIABLE, &[Kind::Var, Kind::Local]),
    (SemanticTokenType::PARAMETER, &[Kind::Parameter]),
    (SemanticTokenType::PROPERTY, &[Kind::Column, Kind::Key]),
    (SemanticTokenType::KEYWORD, &[Kind::Keyword]),
    (SemanticTokenType::TYPE, &[Kind::Type]),
    (SemanticTokenType::ENUM_MEMBER, &[Kind::Value]),
];

pub(super) fn symbols(snapshot: &Snapshot, file: FileId) -> DocumentSymbolResponse {
    let symbols = ide::document_symbols(&snapshot.analysis, file);
    if snapshot.client.nested_symbols {
        return DocumentSymbolResponse::Nested(nested(snapshot, symbols));
    }
    let mut flat = Vec::new();
    let mut pending: Vec<_> = symbols.iter().rev().map(|symbol| (symbol, None)).collect();
    while let Some((Symbol { target, children }, container)) = pending.pop() {
        flat.extend(information(snapshot, target, target.span, container));
        pending.extend(children.iter().rev().map(|child| (child, Some(target.name.clone()))));
    }
    DocumentSymbolResponse::Flat(flat)
}

pub(super) fn search<'a>(snapshots: &'a [Snapshot], query: &str) -> WorkspaceSymbolResponse {
    let of_project = |snapshot: &'a Snapshot| {
        let found = ide::workspace_symbols(&snapshot.analysis, query).into_iter();
        found.filter_map(move |it| information(snapshot, &it, focus(&it), it.detail.clone()))
    };
    WorkspaceSymbolResponse::Flat(snapshots.iter().flat_map(of_project).collect())
}

#[expect(deprecated, reason = "the type cannot be built without its field `deprecated`")]
fn nested(snapshot: &Snapshot, symbols: Vec<Symbol>) -> Vec<DocumentSymbol> {
    let convert = |Symbol { target, children }| DocumentSymbol {
        kind: kind(target.kind),
        range: snapshot.range(target.span),
        selection_range: snapshot.range(focus(&target)),
        name: target.name,
        detail: target.detail,
        tags: None,
        deprecated: None,
        children: Some(nested(snapshot, children)),
    };
    symbols.into_iter().map(convert).collect()
}

#[expect(deprecated, reason = "the type cannot be built without its field `deprecated`")]
fn information(
    snapshot: &Snapshot,
    target: &Target,
    place: Span,
    container_name: Option<String>,
) -> Option<SymbolInformation> {
    Some(SymbolInformation {
        name: target.name.clone(),
        kind: kind(target.kind),
        tags: None,
        deprecated: None,
        location: snapshot.location(place)?,
        container_name,
    })
}

/// Of the kinds that every client has.
pub(super) fn kind(kind: Kind) -> SymbolKind {
    match kind {
        Kind::Model | Kind::Seed | Kind::Snapshot | Kind::Source => SymbolKind::CLASS,
        Kind::Cte | Kind::Type => SymbolKind::INTERFACE,
        Kind::Package => SymbolKind::PACKAGE,
        Kind::Macro | Kind::Function => SymbolKind::FUNCTION,
        Kind::Test => SymbolKind::METHOD,
        Kind::Var | Kind::Keyword | Kind::Value => SymbolKind::CONSTANT,
        Kind::Alias | Kind::Parameter | Kind::Local => SymbolKind::VARIABLE,
        Kind::Doc => SymbolKind::STRING,
        Kind::Column => SymbolKind::FIELD,
        Kind::Key => SymbolKind::PROPERTY,
    }
}

pub(super) fn folds(snapshot: &Snapshot, file: FileId) -> Vec<FoldingRange> {
    let text = snapshot.text(file);
    let source = snapshot.project().files()[file].text().map_or("", |text| text);
    let convert = |fold: ide::Fold| {
        let Range { start, end } = text.range(fold.range);
        // Whole lines are hidden, so a last line that goes on after the fold must stay.
        let rest = source[fold.range.end()..].lines().next().unwrap_or_default();
        let end_line = end.line - u32::from(rest.contains(char::is_alphanumeric));
        (start.line < end_line).then(|| FoldingRange {
            start_line: start.line,
            end_line,
            kind: fold.is_comment.then_some(FoldingRangeKind::Comment),
            ..Default::default()
        })
    };
    ide::folds(&snapshot.analysis, file).into_iter().filter_map(convert).collect()
}

pub(super) fn legend() -> SemanticTokensLegend {
    SemanticTokensLegend {
        token_types: TOKEN_TYPES.map(|(name, _)| name).into(),
        token_modifiers: vec![SemanticTokenModifier::DEFINITION],
    }
}

pub(super) fn tokens(snapshot: &Snapshot, file: FileId) -> SemanticTokensResult {
    let (text, types, mut previous) = (snapshot.text(file), TOKEN_TYPES, Position::default());
    let encode = |token: ide::SemanticToken| {
        let token_type = types.iter().position(|(_, kinds)| kinds.contains(&token.kind))? as u32;
        let Range { start, end } = text.range(token.range);
        let previous = std::mem::replace(&mut previous, start);
        let origin = if start.line == previous.line { previous.character } else { 0 };
        Some(SemanticToken {
            delta_line: start.line - previous.line,
            delta_start: start.character - origin,
            length: end.character - start.character,
            token_type,
            token_modifiers_bitset: token.is_definition.into(),
        })
    };
    let data = ide::semantic_tokens(&snapshot.analysis, file).into_iter().filter_map(encode);
    SemanticTokens { result_id: None, data: data.collect() }.into()
}

pub(super) fn hints(snapshot: &Snapshot, span: Span) -> Vec<InlayHint> {
    let text = snapshot.text(span.file);
    let convert = |hint: ide::InlayHint| InlayHint {
        position: text.position(hint.offset),
        label: hint.label.into(),
        kind: Some(InlayHintKind::TYPE),
        text_edits: None,
        tooltip: None,
        padding_left: None,
        padding_right: None,
        data: None,
    };
    ide::inlay_hints(&snapshot.analysis, span).into_iter().map(convert).collect()
}
