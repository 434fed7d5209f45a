//! A text as the client has it, and the conversion between its positions and our offsets.
//!
//! A position counts UTF-16 units, a byte order mark among them. An offset counts bytes, from after
//! that mark. Whatever is out of bounds is clamped.

use ropey::Rope;
use tower_lsp_server::ls_types::{Position, Range, TextDocumentContentChangeEvent};

use crate::base::TextRange;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// Cloning copies a pointer.
#[derive(Clone, Default)]
pub(super) struct Text(Rope);

impl Text {
    pub(super) fn new(text: &str) -> Text {
        Text(Rope::from_str(text))
    }

    pub(super) fn apply(&mut self, change: &TextDocumentContentChangeEvent) {
        let Some(range) = change.range else { return *self = Text::new(&change.text) };
        let (start, end) = (self.char_at(range.start), self.char_at(range.end));
        self.0.remove(start.min(end)..start.max(end));
        self.0.insert(start.min(end), &change.text);
    }

    pub(super) fn contents(&self) -> String {
        String::from(&self.0)
    }

    pub(super) fn position(&self, offset: usize) -> Position {
        let index = self.0.byte_to_char((offset + self.origin()).min(self.0.len_bytes()));
        let line = self.0.char_to_line(index);
        let (start, end) = self.bounds(line);
        let units = self.0.char_to_utf16_cu(index.min(end)) - self.0.char_to_utf16_cu(start);
        Position::new(line as u32, units as u32)
    }

    pub(super) fn offset(&self, position: Position) -> usize {
        self.0.char_to_byte(self.char_at(position)).saturating_sub(self.origin())
    }

    pub(super) fn offsets(&self, range: Range) -> TextRange {
        let (start, end) = (self.offset(range.start), self.offset(range.end));
        TextRange::new(start.min(end), start.max(end))
    }

    pub(super) fn range(&self, range: TextRange) -> Range {
        Range::new(self.position(range.start()), self.position(range.end()))
    }

    fn origin(&self) -> usize {
        if self.0.get_char(0) == Some(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len_utf8() } else { 0 }
    }

    fn char_at(&self, position: Position) -> usize {
        if position.line as usize >= self.0.len_lines() {
            return self.0.len_chars();
        }
        let (start, end) = self.bounds(position.line as usize);
        let units = self.0.char_to_utf16_cu(start) + position.character as usize;
        self.0.utf16_cu_to_char(units.min(self.0.char_to_utf16_cu(end)))
    }

    /// The characters of a line, without its ending.
    fn bounds(&self, line: usize) -> (usize, usize) {
        let (start, mut end) = (self.0.line_to_char(line), self.0.line_to_char(line + 1));
        while end > start && matches!(self.0.char(end - 1), '\r' | '\n') {
            end -= 1;
        }
        (start, end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_count_utf16_and_offsets_skip_the_mark() {
        let text = Text::new("\u{feff}é😀x\r\ny\u{2028}z\rw");
        for (offset, line, character) in [(0, 0, 1), (6, 0, 4), (9, 1, 0), (13, 1, 2), (16, 2, 1)] {
            assert_eq!(text.position(offset), Position::new(line, character));
            assert_eq!(text.offset(Position::new(line, character)), offset);
        }
    }

    #[test]
    fn what_is_out_of_bounds_is_clamped() {
        let text = Text::new("😀a\r\nb");
        assert_eq!(text.position(6), Position::new(0, 3));
        assert_eq!(text.position(99), Position::new(1, 1));
    }

    #[test]
    fn any_series_of_changes_gives_the_clients_text() {
        const PIECES: [&str; 7] = ["a", "é", "😀", "\n", "\r\n", "\u{2028}", "select "];
        let position = |pieces: &[&str]| {
            let before = pieces.concat();
            let last = before.rsplit('\n').next().unwrap();
            Position::new(before.matches('\n').count() as u32, last.encode_utf16().count() as u32)
        };
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut pieces, mut text) = (vec!["\u{feff}"], Text::new("\u{feff}"));
            for _ in 0..100 {
                let start = random.usize(..=pieces.len());
                let end = (start + random.usize(..4)).min(pieces.len());
                let new: Vec<&str> =
                    (0..random.usize(..30)).map(|_| PIECES[random.usize(..7)]).collect();
                let range = Some(Range::new(position(&pieces[..start]), position(&pieces[..end])));
                let change = TextDocumentContentChangeEvent {
                    range,
                    range_length: None,
                    text: new.concat(),
                };
                text.apply(&change);
                pieces.splice(start..end, new);
            }
            assert_eq!(text.contents(), pieces.concat(), "seed {seed}");
        }
    }
}
