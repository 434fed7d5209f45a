//! Help while typing: completions and signatures.

use tower_lsp_server::ls_types::*;

use super::snapshot::{Snapshot, markup};
use crate::base::TextRange;
use crate::ide::{self, FilePosition, SymbolKind as Kind};

/// Past this many, the list is narrowed to what has been typed, and the client asks again.
const MAX_ITEMS: usize = 2500;

pub(super) fn list(snapshot: &Snapshot, position: FilePosition) -> CompletionResponse {
    let (text, client) = (snapshot.text(position.file), snapshot.client);
    let source = snapshot.project().files()[position.file].text().map_or("", |text| text);
    let typed = |item: &ide::CompletionItem| {
        source.get(item.range.start()..position.offset).unwrap_or_default()
    };
    let mut items = ide::completions(&snapshot.analysis, position);
    let is_incomplete = items.len() > MAX_ITEMS;
    if is_incomplete {
        items.retain(|item| {
            let mut letters = item.label.chars();
            let mut wanted = typed(item).chars().filter(|it| it.is_alphanumeric());
            wanted.all(|wanted| letters.any(|it| it.eq_ignore_ascii_case(&wanted)))
        });
        items.sort_by_key(|item| !item.label.starts_with(typed(item)));
        items.truncate(MAX_ITEMS);
    }
    // Nearly all replace the same range.
    let mut last: Option<(TextRange, Range)> = None;
    let convert = |(rank, item): (usize, ide::CompletionItem)| {
        last.take_if(|last| last.0 != item.range);
        let range = last.get_or_insert_with(|| (item.range, text.range(item.range))).1;
        // A client filters by what is in the range, which may start with a quote that the label lacks.
        let opener = typed(&item).chars().next().filter(|it| !it.is_alphanumeric());
        let opener = opener.filter(|&it| !item.label.starts_with(it) && item.text.starts_with(it));
        let snippet = item.snippet.filter(|_| client.snippets);
        let documentation = item.documentation.map(|it| markup(it, client.markdown_completions));
        CompletionItem {
            filter_text: opener.map(|opener| format!("{opener}{}", item.label)),
            label: item.label,
            kind: Some(kind(item.kind)),
            detail: item.detail,
            documentation: documentation.map(Documentation::MarkupContent),
            sort_text: Some(format!("{rank:04}")),
            insert_text_format: snippet.as_ref().map(|_| InsertTextFormat::SNIPPET),
            text_edit: Some(TextEdit::new(range, snippet.unwrap_or(item.text)).into()),
            ..Default::default()
        }
    };
    CompletionList { is_incomplete, items: items.into_iter().enumerate().map(convert).collect() }
        .into()
}

pub(super) fn signature(snapshot: &Snapshot, position: FilePosition) -> Option<SignatureHelp> {
    let (help, client) = (ide::signature_help(&snapshot.analysis, position)?, snapshot.client);
    let units = |offset: usize| help.label[..offset].encode_utf16().count() as u32;
    let parameter = |&range: &TextRange| ParameterInformation {
        label: match client.label_offsets {
            true => ParameterLabel::LabelOffsets([units(range.start()), units(range.end())]),
            false => ParameterLabel::Simple(help.label.as_str()[range].to_owned()),
        },
        documentation: None,
    };
    // Left out, it would mean the first.
    let active_parameter = Some(help.active.unwrap_or(help.parameters.len()) as u32);
    let documentation = help.documentation.clone().map(|it| markup(it, client.markdown_signatures));
    let signature = SignatureInformation {
        parameters: Some(help.parameters.iter().map(parameter).collect()),
        label: help.label,
        documentation: documentation.map(Documentation::MarkupContent),
        active_parameter: None,
    };
    Some(SignatureHelp { signatures: vec![signature], active_signature: Some(0), active_parameter })
}

/// Of the kinds that every client has.
fn kind(kind: Kind) -> CompletionItemKind {
    match kind {
        Kind::Model | Kind::Seed | Kind::Snapshot | Kind::Source => CompletionItemKind::CLASS,
        Kind::Cte | Kind::Type => CompletionItemKind::INTERFACE,
        Kind::Package => CompletionItemKind::MODULE,
        Kind::Macro | Kind::Test | Kind::Function => CompletionItemKind::FUNCTION,
        Kind::Var | Kind::Alias | Kind::Parameter | Kind::Local => CompletionItemKind::VARIABLE,
        Kind::Doc => CompletionItemKind::REFERENCE,
        Kind::Column => CompletionItemKind::FIELD,
        Kind::Keyword => CompletionItemKind::KEYWORD,
        Kind::Key => CompletionItemKind::PROPERTY,
        Kind::Value => CompletionItemKind::VALUE,
    }
}
