//! What can be typed at the cursor: `config` for keys and values, `jinja` for the rest of a tag, and
//! `sql` for the text between tags.

mod config;
mod jinja;
mod sql;

use itertools::Itertools;

use super::document::Document;
use super::navigation::node_kind;
use super::syntax::{TagKind, name_around};
use super::{FilePosition, SymbolKind, hover, macros};
use crate::analysis::Analysis;
use crate::base::{Column, TextRange};
use crate::project::{Declaration, NodeId, NodeKind};

pub const COMPLETION_TRIGGERS: &[char] = &['.', '@', '\'', '"', '(', '+', '|', '{', '['];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CompletionItem {
    pub label: String,
    pub kind: SymbolKind,
    /// What the item replaces: on one line, and touching the cursor.
    pub range: TextRange,
    pub text: String,
    /// In place of `text`, for a client that takes snippets.
    pub snippet: Option<String>,
    pub detail: Option<String>,
    /// Markdown.
    pub documentation: Option<String>,
}

/// Best first, and not filtered by what has been typed.
pub fn completions(analysis: &Analysis, position: FilePosition) -> Vec<CompletionItem> {
    let Some((document, offset)) = Document::at(analysis, position) else { return Vec::new() };
    let range = name_around(document.text, offset);
    let mut completer = Completer { document: &document, offset, range, items: Vec::new() };
    let is_in_comment = |it: &TextRange| it.start() < offset && offset <= it.end();
    match document.tree.tag_at(offset) {
        Some(tag) if tag.kind == TagKind::Comment => {}
        Some(tag) => completer.jinja(tag),
        None if document.tree.comments.iter().any(is_in_comment)
            && !document.text[..offset].ends_with("#}") => {}
        None => match document.tree.entry_at(offset) {
            Some(entry) => _ = completer.config(entry),
            None => completer.sql(),
        },
    }
    completer.items.into_iter().unique_by(|item| (item.label.clone(), item.kind)).collect()
}

struct Completer<'a> {
    document: &'a Document<'a>,
    offset: usize,
    /// What the next items replace.
    range: TextRange,
    items: Vec<CompletionItem>,
}

impl<'a> Completer<'a> {
    fn add(&mut self, label: impl Into<String>, kind: SymbolKind) -> &mut CompletionItem {
        let (label, range) = (label.into(), self.range);
        let (snippet, detail, documentation) = Default::default();
        let item = CompletionItem {
            text: label.clone(),
            label,
            kind,
            range,
            snippet,
            detail,
            documentation,
        };
        let index = self.items.len();
        self.items.push(item);
        &mut self.items[index]
    }

    /// With brackets, unless those are there.
    fn callable(&mut self, name: &str, kind: SymbolKind) -> &mut CompletionItem {
        let has_brackets = self.document.text[self.range.end()..].starts_with('(');
        let item = self.add(name, kind);
        item.snippet = (!has_brackets).then(|| format!("{name}($0)"));
        item
    }

    /// Has the next items replace `range`, if they can.
    fn replace(&mut self, range: TextRange) {
        if range.touches(self.offset) && !self.document.text[range].contains(['\r', '\n']) {
            self.range = range;
        }
    }

    /// Puts the items from `first` on in quotes.
    fn quote_from(&mut self, first: usize) {
        self.items[first..].iter_mut().for_each(|item| item.text = format!("'{}'", item.text));
    }

    fn column(&mut self, column: &Column) -> &mut CompletionItem {
        let item = self.add(&*column.name, SymbolKind::Column);
        item.detail = hover::type_name(&column.data_type);
        item
    }

    /// What a `ref` can name, the root project's first.
    fn referable(&self) -> impl Iterator<Item = (NodeId, &'a Declaration)> + use<'a> {
        let project = self.document.project;
        let own = self.document.own_nodes().next();
        let is_referable = move |&id: &NodeId| Some(id) != own && project.kind(id).is_refable();
        project.ids().filter(is_referable).map(|id| (id, project.declaration(id)))
    }

    fn sources(&self) -> impl Iterator<Item = (NodeId, &'a str, &'a str)> + use<'a> {
        let project = self.document.project;
        project.ids_of(NodeKind::Source).filter_map(|id| {
            let declaration = project.declaration(id);
            Some((id, declaration.source_name()?, &*declaration.name))
        })
    }

    fn node(&mut self, id: NodeId, label: impl Into<String>) -> &mut CompletionItem {
        let project = self.document.project;
        let declaration = project.declaration(id);
        let item = self.add(label, node_kind(project, id));
        item.detail = Some(project.display_path(declaration.span.file));
        item.documentation =
            macros::description(project, &declaration.package, &declaration.properties);
        item
    }

    /// Each node, to be written as a call between `before` and `after`.
    fn calls(&mut self, before: &str, after: &str) {
        for (id, declaration) in self.referable() {
            self.node(id, &*declaration.name).text =
                format!("{before}ref('{}'){after}", declaration.name);
        }
        for (id, source, table) in self.sources() {
            self.node(id, format!("{source}.{table}")).text =
                format!("{before}source('{source}', '{table}'){after}");
        }
    }

    /// Completes an `@name`, if that is what the cursor is in.
    fn parameter(&mut self) -> bool {
        let name = name_around(self.document.text, self.offset);
        let before = &self.document.text[..name.start()];
        if !before.ends_with('@') || before.ends_with("@@") {
            return false;
        }
        self.range = TextRange::new(name.start() - 1, name.end());
        self.parameters("@");
        true
    }

    fn parameters(&mut self, prefix: &str) {
        for parameter in self.document.parameters(self.offset) {
            let item = self.add(format!("{prefix}{}", parameter.name), SymbolKind::Parameter);
            item.detail = parameter.data_type.map(|it| it.to_string());
            item.documentation = Some(parameter.markdown());
        }
    }
}
