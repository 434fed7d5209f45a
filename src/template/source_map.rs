//! The way from rendered text back to its template. Segments tile the output, in order.

use crate::base::{Span, TextRange};

/// Leads from rendered text back to the template.
#[derive(Debug, Clone)]
pub struct SourceMap {
    origin: Span,
    segments: Vec<Segment>,
}

#[derive(Debug, Clone, Copy)]
struct Segment {
    output: TextRange,
    source: TextRange,
    verbatim: bool,
}

impl SourceMap {
    /// Exact where the text was copied from the template; the `{{ … }}` that gave it elsewhere.
    pub fn to_source(&self, output: TextRange) -> Span {
        let segments = self.segments_of(output);
        let (Some(first), Some(last)) = (segments.first(), segments.last()) else {
            return self.origin;
        };
        // A loop can put the end before the start.
        Span::new(self.origin.file, first.project(output).cover(last.project(output)))
    }

    /// Whether the range was copied from the template as it stands.
    pub fn is_verbatim(&self, output: TextRange) -> bool {
        let segments = self.segments_of(output);
        // CRLF loses its first byte; anything that Jinja takes out is longer.
        let adjacent = |pair: &[Segment]| {
            matches!(pair[1].source.start().checked_sub(pair[0].source.end()), Some(0 | 1))
        };
        !segments.is_empty()
            && segments.iter().all(|segment| segment.verbatim)
            && segments.windows(2).all(adjacent)
    }

    /// Where the template's text at `offset` first appears in the output.
    pub fn to_output(&self, offset: usize) -> Option<usize> {
        let touching = || self.segments.iter().filter(|segment| segment.source.touches(offset));
        let segment = touching().find(|it| offset < it.source.end()).or(touching().next())?;
        let inside = if segment.verbatim { offset - segment.source.start() } else { 0 };
        Some(segment.output.start() + inside)
    }

    pub(super) fn new(origin: Span) -> SourceMap {
        SourceMap { origin, segments: Vec::new() }
    }

    /// Accounts for the next `len` bytes of output.
    pub(super) fn push(&mut self, len: usize, source: Span, verbatim: bool) {
        if len > 0 {
            let start = self.segments.last().map_or(0, |last| last.output.end());
            let output = TextRange::at(start, len);
            self.segments.push(Segment { output, source: source.range, verbatim });
        }
    }

    /// The segments that hold the range; the last one for a range at the very end.
    fn segments_of(&self, output: TextRange) -> &[Segment] {
        let Some(last) = self.segments.len().checked_sub(1) else { return &[] };
        let start = self.segments.partition_point(|it| it.output.end() <= output.start()).min(last);
        let end = self.segments.partition_point(|it| it.output.start() < output.end());
        &self.segments[start..end.max(start + 1)]
    }
}

impl Default for SourceMap {
    fn default() -> SourceMap {
        SourceMap::new(Span::NOWHERE)
    }
}

impl Segment {
    fn project(self, output: TextRange) -> TextRange {
        if !self.verbatim {
            return self.source;
        }
        let inside = |at: usize| at.saturating_sub(self.output.start()).min(self.output.len());
        TextRange::new(inside(output.start()), inside(output.end())).shifted(self.source.start())
    }
}
