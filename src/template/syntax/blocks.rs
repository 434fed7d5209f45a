//! Cuts macros, snapshots and docs out of their files without parsing their bodies.

use std::sync::Arc;

use super::scan::{Tag, Tags, word_at};
use crate::base::{Code, Diagnostic, FileId, Span, TextRange};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BlockKind {
    Macro,
    Test,
    Materialization,
    Snapshot,
    Docs,
}

/// A top-level block of a file.
#[derive(Debug, Clone)]
pub struct Block {
    pub kind: BlockKind,
    pub name: Arc<str>,
    pub name_span: Span,
    /// From the opening tag to the closing one.
    pub span: Span,
    /// Between the tags, less the white space that they strip.
    pub body: Span,
}

/// Cuts the top-level blocks out of a file, as dbt does. A broken block does not hide the others.
pub fn blocks(text: &str, file: FileId) -> (Vec<Block>, Vec<Diagnostic>) {
    let (mut blocks, mut errors) = (Vec::new(), Vec::new());
    let mut open: Option<(BlockKind, Tag)> = None;
    for tag in Tags::new(text) {
        let keyword = &text[tag.keyword];
        if let Some(kind) = BlockKind::named(keyword) {
            match open {
                Some((outer, _)) if !outer.shares_files_with(kind) => continue,
                Some((_, opening)) => errors.push(unclosed(text, file, opening)),
                None => {}
            }
            open = Some((kind, tag));
        } else if let Some((kind, opening)) = open
            && keyword.strip_prefix("end") == Some(&text[opening.keyword])
        {
            open = None;
            match block(text, file, kind, opening, tag) {
                Ok(block) => blocks.push(block),
                Err(error) => errors.push(error),
            }
        }
    }
    errors.extend(open.map(|(_, opening)| unclosed(text, file, opening)));
    (blocks, errors)
}

impl BlockKind {
    /// Whether the block defines something that can be called.
    pub fn is_macro(self) -> bool {
        matches!(self, BlockKind::Macro | BlockKind::Test | BlockKind::Materialization)
    }

    fn named(keyword: &str) -> Option<BlockKind> {
        Some(match keyword {
            "macro" => BlockKind::Macro,
            "test" => BlockKind::Test,
            "materialization" => BlockKind::Materialization,
            "snapshot" => BlockKind::Snapshot,
            "docs" => BlockKind::Docs,
            _ => return None,
        })
    }

    /// dbt looks for one family of blocks in each file, so only those can nest by mistake.
    fn shares_files_with(self, other: BlockKind) -> bool {
        self == other || (self.is_macro() && other.is_macro())
    }
}

fn block(
    text: &str,
    file: FileId,
    kind: BlockKind,
    opening: Tag,
    closing: Tag,
) -> Result<Block, Diagnostic> {
    let name = word_at(text, opening.keyword.end());
    if name.is_empty() {
        let keyword = &text[opening.keyword];
        let message = format!("this `{keyword}` block has no name");
        return Err(Diagnostic::new(Code::JinjaSyntax, Span::new(file, opening.range), message)
            .help(format!("write a name after `{keyword}`")));
    }
    let mut body = opening.range.end()..closing.range.start();
    if text[opening.range].ends_with("-%}") {
        body.start = body.end - text[body.clone()].trim_start().len();
    }
    if text[closing.range].starts_with("{%-") {
        body.end = body.start + text[body.clone()].trim_end().len();
    }
    Ok(Block {
        kind,
        name: text[name].into(),
        name_span: Span::new(file, name),
        span: Span::new(file, opening.range.cover(closing.range)),
        body: Span::new(file, TextRange::from(body)),
    })
}

fn unclosed(text: &str, file: FileId, opening: Tag) -> Diagnostic {
    super::unclosed_block(&text[opening.keyword], Span::new(file, opening.range))
}
