//! What an editor asks about a project, answered in files and byte offsets from a snapshot.
//!
//! Every question takes any text and any offset, and every range in an answer is inside its file.
//! Nothing here writes a file or reaches a warehouse.
//!
//! A `document` is a file with its tolerant `syntax` tree, in which the catalogue of `keys` gives
//! each entry a meaning. `names` says what its Jinja and its YAML refer to, and `query` what its SQL
//! does. The features are built on those.

mod actions;
mod builtins;
mod columns;
mod completion;
mod document;
mod excerpt;
mod fixes;
mod glance;
mod hover;
mod keys;
mod lineage;
mod macros;
mod names;
mod navigation;
mod parameters;
mod properties;
mod query;
mod references;
mod rename;
mod runnables;
mod signature;
mod structure;
mod syntax;
#[cfg(test)]
mod tests;
mod to_fan_out;

use std::path::PathBuf;

pub use actions::{Action, ActionKind, actions};
pub use completion::{COMPLETION_TRIGGERS, CompletionItem, completions};
pub use excerpt::{Excerpt, excerpt};
pub use glance::evident_definition;
pub use hover::{Hover, hover};
pub use keys::config_schema;
pub use lineage::{Lineage, Link, downstream, lineage, node_at, upstream};
pub use navigation::{Definitions, Target, definition, node_target};
pub use parameters::{InlayHint, inlay_hints};
pub use references::{Usage, highlights, references};
pub use rename::{prepare_rename, rename, will_rename_file};
pub use runnables::{Runnable, RunnableSet, runnables, set_span};
pub use signature::{SIGNATURE_TRIGGERS, SignatureHelp, signature_help};
pub use structure::{
    Fold, SemanticToken, Symbol, document_symbols, folds, semantic_tokens, workspace_symbols,
};

use crate::base::{FileId, Span};

/// An offset past the end of the text, or inside a character, is moved back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FilePosition {
    pub file: FileId,
    pub offset: usize,
}

/// What a name stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SymbolKind {
    Model,
    Seed,
    Snapshot,
    Source,
    Test,
    Package,
    Macro,
    Var,
    Doc,
    Cte,
    Alias,
    Column,
    Parameter,
    Function,
    Keyword,
    Type,
    Key,
    Value,
    /// A Jinja variable.
    Local,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TextEdit {
    pub span: Span,
    pub text: String,
}

/// The edits are in order and never overlap. They apply first, to the old paths; then files move.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SourceChange {
    pub edits: Vec<TextEdit>,
    pub created: Vec<(PathBuf, String)>,
    pub moved: Vec<(FileId, PathBuf)>,
}

impl TextEdit {
    fn new(span: Span, text: impl Into<String>) -> TextEdit {
        TextEdit { span, text: text.into() }
    }
}

impl SourceChange {
    /// The text of `file` after the edits.
    pub fn apply(&self, file: FileId, text: &str) -> String {
        let (mut edited, mut copied) = (String::new(), 0);
        for edit in self.edits.iter().filter(|edit| edit.span.file == file) {
            edited.extend([&text[copied..edit.span.range.start()], &edit.text]);
            copied = edit.span.range.end();
        }
        edited + &text[copied..]
    }
}

/// Insertions at one place keep their order. An edit that overlaps an earlier one is dropped.
impl FromIterator<TextEdit> for SourceChange {
    fn from_iter<I: IntoIterator<Item = TextEdit>>(edits: I) -> SourceChange {
        let mut edits: Vec<TextEdit> = edits.into_iter().collect();
        edits.sort_by_key(|edit| edit.span);
        edits.dedup_by(|next, kept| {
            next.span.file == kept.span.file && next.span.range.start() < kept.span.range.end()
        });
        SourceChange { edits, ..SourceChange::default() }
    }
}
