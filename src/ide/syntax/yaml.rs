//! Scans YAML line by line, so that a broken line spoils no other. A word with no colon, where a key
//! could stand, is a key that is being typed.

use super::{Brackets, EntryId, GroupId, GroupKind, MAX_DEPTH, Style, Tree, Word, jinja, line_end};
use crate::base::TextRange;

pub(super) fn scan(tree: &mut Tree, cursor: Option<usize>) {
    let mut scanner = Scanner { text: tree.text, tree, cursor, open: Vec::new() };
    let mut start = Some(0);
    while let Some(line) = start {
        let end = scanner.line(line);
        start = scanner.next_line(end);
    }
}

struct Scanner<'a, 't> {
    tree: &'t mut Tree<'a>,
    text: &'a str,
    cursor: Option<usize>,
    /// The blocks around the current line, with their columns.
    open: Vec<(usize, GroupId)>,
}

impl Scanner<'_, '_> {
    /// Reads the line at `start` and any that its value runs on to, and gives where that ends.
    fn line(&mut self, start: usize) -> usize {
        let (text, end) = (self.text, line_end(self.text, start));
        let mut at = self.skip_spaces(start);
        if at == end && self.cursor != Some(at) || text[start..end].starts_with("---") {
            match self.cursor.filter(|cursor| (start..at).contains(cursor)) {
                Some(cursor) => at = cursor,
                None => return end,
            }
        }
        if text[at..].starts_with('#') {
            return self.comment(at);
        }
        let mut item = None;
        while text[at..end] == *"-" || text[at..end].starts_with("- ") {
            let Some(entry) = self.enter(at - start, GroupKind::List, at) else { return end };
            (item, at) = (Some(entry), self.skip_spaces(at + 1));
        }
        let entry = match (self.key(at, end), item) {
            (None, Some(item)) => item,
            (key, _) => {
                let Some(entry) = self.enter(at - start, GroupKind::Map, at) else {
                    return self.continuation(at, end);
                };
                let word = key.map_or_else(|| self.scalar(at, end, false), |it| it.0);
                let written = &mut self.tree.entries[entry.0];
                (written.key, written.colon) = (Some(word), key.map(|it| it.1));
                if key.is_none() {
                    jinja::scan(self.tree, word.inner, false);
                }
                at = key.map_or(end, |it| it.1);
                entry
            }
        };
        let end = self.value(entry, at);
        self.finish(end)
    }

    /// Starts an entry of the block at `column`; `None` if the line goes on with a scalar.
    fn enter(&mut self, column: usize, kind: GroupKind, at: usize) -> Option<EntryId> {
        let ends = |&mut (open, group): &mut (usize, GroupId)| {
            open > column
                || (open == column && kind == GroupKind::Map && self.tree[group].kind != kind)
        };
        while self.open.pop_if(ends).is_some() {}
        let group = match self.open.last() {
            Some(&(open, group)) if open == column && self.tree[group].kind == kind => group,
            outer => {
                let parent = outer.and_then(|it| self.tree[it.1].entries.last().copied());
                let is_scalar =
                    |it: EntryId| self.tree[it].value.is_some() && self.tree[it].child.is_none();
                if parent.is_some_and(is_scalar) || self.open.len() == MAX_DEPTH {
                    return None;
                }
                let group = self.tree.add_group(kind, Style::Block, TextRange::at(at, 0), parent);
                parent.map(|parent| self.tree.entries[parent.0].child.get_or_insert(group));
                self.open.push((column, group));
                group
            }
        };
        Some(self.tree.add_entry(group, at))
    }

    fn continuation(&mut self, at: usize, end: usize) -> usize {
        if let Some(entry) = self.last_entry().filter(|_| !self.text[at..end].trim().is_empty()) {
            self.tree.entries[entry.0].extend(TextRange::new(at, end));
            jinja::scan(self.tree, TextRange::new(at, end), false);
        }
        self.finish(end)
    }

    fn last_entry(&self) -> Option<EntryId> {
        self.tree[self.open.last()?.1].entries.last().copied()
    }

    /// Stretches the open blocks over the line that ends at `end`.
    fn finish(&mut self, end: usize) -> usize {
        let mut inner: Option<TextRange> = None;
        for &(_, group) in self.open.iter().rev() {
            let Some(&id) = self.tree[group].entries.last() else { continue };
            let entry = &mut self.tree.entries[id.0];
            inner.inspect(|&range| entry.extend(range));
            entry.extent = entry.extent.cover(TextRange::at(end, 0));
            let written = entry.range().unwrap_or(entry.extent);
            let group = &mut self.tree.groups[group.0];
            group.range = group.range.cover(written);
            inner = Some(group.range);
        }
        end
    }

    /// The key at `at`, and the end of its colon.
    fn key(&self, at: usize, end: usize) -> Option<(Word, usize)> {
        let line = &self.text[at..end];
        let word = self.scalar(at, end, false);
        let colon = match line.chars().next()? {
            '[' | '{' | '|' | '>' => return None,
            '\'' | '"' => self.skip_spaces(word.range.end()),
            _ => {
                let mut colons = self.text[word.range].match_indices(':').map(|it| at + it.0);
                colons.find(|&colon| self.is_separator(colon))?
            }
        };
        let plain = Word::bare(TextRange::at(at, self.text[at..colon].trim_end().len()));
        self.is_separator(colon).then_some((if word.is_quoted() { word } else { plain }, colon + 1))
    }

    fn is_separator(&self, at: usize) -> bool {
        let after = self.text[at..].strip_prefix(':');
        after.is_some_and(|it| it.chars().next().is_none_or(char::is_whitespace))
    }

    fn value(&mut self, entry: EntryId, at: usize) -> usize {
        let (text, end) = (self.text, line_end(self.text, at));
        let mut at = self.skip_spaces(at);
        if text[at..end].starts_with(['&', '!']) {
            at = self.skip_spaces(text[at..end].find(' ').map_or(end, |len| at + len));
        }
        let word = match text.as_bytes()[at..end] {
            [] => return end,
            [b'#', ..] => return self.comment(at),
            [b'{', b'{' | b'%', ..] => self.scalar(at, end, false),
            [b'[' | b'{', ..] => return self.flow(entry, at),
            [b'|' | b'>', ..] => {
                let last = self.indented_end(end);
                let last = end + text[end..last].trim_end().len();
                Word { range: TextRange::new(at, last), inner: TextRange::new(end, last) }
            }
            [b'\'' | b'"', ..] => self.scalar(at, self.indented_end(end), false),
            _ => self.scalar(at, end, false),
        };
        self.push_scalar(entry, word);
        let rest = self.skip_spaces(word.range.end());
        if text[rest..].starts_with('#') { self.comment(rest) } else { line_end(text, rest) }
    }

    fn push_scalar(&mut self, entry: EntryId, word: Word) {
        self.tree.entries[entry.0].push_word(word);
        jinja::scan_scalar(self.tree, word.inner);
    }

    /// The end of the lines after `end` that are deeper than the current block.
    fn indented_end(&self, mut end: usize) -> usize {
        let column = self.open.last().map_or(0, |it| it.0);
        while let Some(start) = self.next_line(end) {
            let (first, last) = (self.skip_spaces(start), line_end(self.text, start));
            let is_written = first < last || self.cursor == Some(first);
            if is_written && first - start <= column && !self.text[first..].starts_with([']', '}'])
            {
                break;
            }
            end = last;
        }
        end
    }

    fn flow(&mut self, entry: EntryId, mut at: usize) -> usize {
        let limit = self.indented_end(line_end(self.text, at));
        let mut brackets = Brackets { style: Style::Flow, base: entry, open: Vec::new() };
        while at < limit {
            let (start, byte) = (at, self.text.as_bytes()[at]);
            at += 1;
            match byte {
                b' ' | b'\t' | b'\r' | b'\n' => {}
                b'#' => at = self.comment(start),
                b'[' => brackets.open(self.tree, GroupKind::List, start, b']'),
                b'{' => brackets.open(self.tree, GroupKind::Map, start, b'}'),
                b']' | b'}' => brackets.close(self.tree, start),
                b',' => brackets.comma(self.tree, start),
                b':' => brackets.colon(self.tree, start),
                _ => {
                    let word = self.scalar(start, limit, true);
                    self.push_scalar(brackets.current(), word);
                    at = self.text.ceil_char_boundary(word.range.end().max(at));
                }
            }
            if brackets.open.is_empty() {
                return line_end(self.text, at);
            }
        }
        brackets.close_to(self.tree, 0, limit);
        limit
    }

    fn scalar(&self, at: usize, limit: usize, in_flow: bool) -> Word {
        let text = &self.text[..limit];
        if text[at..].starts_with(['\'', '"']) {
            let mut end = jinja::closing_quote(text, at);
            // A quote is escaped by doubling it.
            while let Some(first) = end.filter(|&it| text[it..].starts_with("''")) {
                end = jinja::closing_quote(text, first + 1);
            }
            let closed =
                |end: usize| Word { range: (at..end + 1).into(), inner: (at + 1..end).into() };
            return end.map_or_else(|| jinja::open_string(text, at), closed);
        }
        let ends = |&(index, c): &(usize, char)| match c {
            '\r' | '\n' => true,
            '#' => text[..at + index].ends_with(' '),
            ',' | '[' | ']' | '{' | '}' => in_flow,
            ':' => in_flow && !text[at + index + 1..].starts_with(super::is_name_char),
            _ => false,
        };
        let end = text[at..].char_indices().find(ends).map_or(limit, |it| at + it.0);
        Word::bare(TextRange::at(at, text[at..end].trim_end().len()))
    }

    fn comment(&mut self, at: usize) -> usize {
        let end = line_end(self.text, at);
        self.tree.comments.push(TextRange::new(at, end));
        end
    }

    fn skip_spaces(&self, at: usize) -> usize {
        self.text.len() - self.text[at..].trim_start_matches([' ', '\t']).len()
    }

    fn next_line(&self, at: usize) -> Option<usize> {
        self.text[at..].find('\n').map(|len| at + len + 1)
    }
}
