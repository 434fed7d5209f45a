//! SQL put together from pieces, each of which remembers where the user wrote it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::base::{Span, TextRange, Value};
use crate::sql::{self, Token};
use crate::template::SourceMap;

#[derive(Debug, Clone, Default)]
pub struct MappedSql {
    text: String,
    /// In order. Text outside them is ours.
    pieces: Vec<Piece>,
}

#[derive(Debug, Clone)]
struct Piece {
    range: TextRange,
    origin: Origin,
    /// Where the piece starts in its origin's text.
    offset: usize,
}

#[derive(Debug, Clone)]
enum Origin {
    Rendered(Arc<SourceMap>),
    /// A string in a config, which may be written with escapes.
    Value(Span),
}

impl MappedSql {
    pub fn rendered(text: String, map: SourceMap) -> MappedSql {
        MappedSql::from_origin(text, Origin::Rendered(Arc::new(map)))
    }

    pub fn written(value: &Value) -> MappedSql {
        MappedSql::from_origin(value.to_string(), Origin::Value(value.span))
    }

    fn from_origin(text: String, origin: Origin) -> MappedSql {
        let pieces = vec![Piece { range: TextRange::at(0, text.len()), origin, offset: 0 }];
        MappedSql { text, pieces }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Where the user wrote the text at `range`; `None` if we did.
    pub fn locate(&self, range: TextRange) -> Option<Span> {
        let (piece, range) = self.in_origin(range)?;
        let span = match &piece.origin {
            Origin::Rendered(map) => map.to_source(range),
            Origin::Value(span) => *span,
        };
        Some(span).filter(|span| !span.is_nowhere())
    }

    /// Whether the text at `range` stands in a template just as it does here.
    pub fn is_verbatim(&self, range: TextRange) -> bool {
        let found = self.in_origin(range);
        found.is_some_and(|(piece, range)| matches!(&piece.origin, Origin::Rendered(map) if map.is_verbatim(range)))
    }

    fn in_origin(&self, range: TextRange) -> Option<(&Piece, TextRange)> {
        let after = self.pieces.partition_point(|piece| piece.range.start() <= range.start());
        let piece =
            self.pieces[..after].last().filter(|piece| piece.range.touches(range.start()))?;
        let len = range.end().min(piece.range.end()) - range.start();
        Some((piece, TextRange::at(piece.offset + range.start() - piece.range.start(), len)))
    }

    pub fn push_str(&mut self, text: &str) {
        self.text.push_str(text);
    }

    pub fn push(&mut self, other: &MappedSql) {
        self.push_slice(other, 0..other.text.len());
    }

    pub fn push_slice(&mut self, other: &MappedSql, slice: Range<usize>) {
        let first = other.pieces.partition_point(|piece| piece.range.end() <= slice.start);
        for piece in other.pieces[first..].iter().take_while(|it| it.range.start() < slice.end) {
            let (start, end) =
                (piece.range.start().max(slice.start), piece.range.end().min(slice.end));
            self.pieces.push(Piece {
                range: TextRange::at(self.text.len() + start - slice.start, end - start),
                origin: piece.origin.clone(),
                offset: piece.offset + start - piece.range.start(),
            });
        }
        self.text.push_str(&other.text[slice]);
    }

    /// A copy in which `replace` may give other text for each token.
    pub fn rewrite(&self, mut replace: impl FnMut(Token<'_>) -> Option<String>) -> MappedSql {
        let edits =
            sql::tokenize(&self.text).filter_map(|token| Some((token.range, replace(token)?)));
        self.edit(edits)
    }

    /// A copy with other text in some ranges, which come in order.
    pub fn edit(&self, edits: impl IntoIterator<Item = (TextRange, String)>) -> MappedSql {
        let mut edited = MappedSql::default();
        let mut copied = 0;
        for (range, text) in edits {
            edited.push_slice(self, copied..range.start());
            edited.push_str(&text);
            copied = range.end();
        }
        edited.push_slice(self, copied..self.text.len());
        edited
    }
}

impl From<String> for MappedSql {
    fn from(text: String) -> MappedSql {
        MappedSql { text, pieces: Vec::new() }
    }
}

impl fmt::Display for MappedSql {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
