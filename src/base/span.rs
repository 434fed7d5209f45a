//! Places in text, as byte offsets.

use std::ops::{Index, Range};

/// A file of a project. Ids stay valid across edits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId(pub u32);

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TextRange {
    start: u32,
    end: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub file: FileId,
    pub range: TextRange,
}

impl TextRange {
    /// The limits on file size and template output keep offsets far below `u32::MAX`.
    pub const fn new(start: usize, end: usize) -> TextRange {
        debug_assert!(start <= end);
        TextRange { start: start as u32, end: end as u32 }
    }

    pub const fn at(start: usize, len: usize) -> TextRange {
        TextRange::new(start, start + len)
    }

    pub const fn start(self) -> usize {
        self.start as usize
    }

    pub const fn end(self) -> usize {
        self.end as usize
    }

    pub const fn len(self) -> usize {
        self.end() - self.start()
    }

    pub const fn is_empty(self) -> bool {
        self.start == self.end
    }

    /// Whether a cursor at `offset` is inside the range or at either of its ends.
    pub const fn touches(self, offset: usize) -> bool {
        self.start() <= offset && offset <= self.end()
    }

    pub const fn contains(self, other: TextRange) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    /// The smallest range that holds both.
    pub fn cover(self, other: TextRange) -> TextRange {
        TextRange { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    pub const fn shifted(self, by: usize) -> TextRange {
        TextRange::new(self.start() + by, self.end() + by)
    }
}

impl From<Range<usize>> for TextRange {
    fn from(range: Range<usize>) -> TextRange {
        TextRange::new(range.start, range.end)
    }
}

impl From<TextRange> for Range<usize> {
    fn from(range: TextRange) -> Range<usize> {
        range.start()..range.end()
    }
}

impl Index<TextRange> for str {
    type Output = str;

    fn index(&self, range: TextRange) -> &str {
        &self[range.start()..range.end()]
    }
}

impl Span {
    /// The place of what was written in no file: a default, a command-line value, a query's result.
    pub const NOWHERE: Span = Span { file: FileId(u32::MAX), range: TextRange::new(0, 0) };

    pub fn new(file: FileId, range: impl Into<TextRange>) -> Span {
        Span { file, range: range.into() }
    }

    pub fn is_nowhere(self) -> bool {
        self.file == Span::NOWHERE.file
    }

    /// This span, or `fallback` if it is nowhere.
    pub fn or(self, fallback: Span) -> Span {
        if self.is_nowhere() { fallback } else { self }
    }
}
