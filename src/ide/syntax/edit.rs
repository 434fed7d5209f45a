//! Adds and removes entries in the style of their group, commas and indentation included.

use super::{EntryId, GroupId, GroupKind, Style, Tree, line_end, line_start, newline, with_lines};
use crate::base::TextRange;

impl Tree<'_> {
    /// The ranges to delete to be rid of `doomed`, which are entries of one group.
    pub fn removal(&self, doomed: &[EntryId]) -> Vec<TextRange> {
        let Some(&first) = doomed.first() else { return Vec::new() };
        let group = self[first].group;
        if self[group].style == Style::Block {
            return doomed.iter().map(|&id| self.block_removal(id)).collect();
        }
        let entries = &self[group].entries;
        let last_kept = entries.iter().rposition(|id| !doomed.contains(id));
        let range = |(index, &id): (usize, &EntryId)| {
            let written = self[id].range().filter(|_| doomed.contains(&id))?;
            Some(match last_kept {
                // With the comma after it.
                Some(kept) if index < kept => {
                    let with_comma =
                        written.cover(TextRange::at(self[entries[index + 1]].extent.start(), 0));
                    let rest = self.text[with_comma.end()..].trim_start_matches(' ');
                    with_lines(self.text, (written.start()..self.text.len() - rest.len()).into())
                }
                _ if index == 0 => written,
                _ => {
                    let before = &self[entries[index - 1]];
                    (before.range().unwrap_or(before.extent).end()..written.end()).into()
                }
            })
        };
        entries.iter().enumerate().filter_map(range).collect()
    }

    fn block_removal(&self, id: EntryId) -> TextRange {
        let extent = self[id].extent;
        let start = line_start(self.text, extent.start());
        if self.text[start..extent.start()].trim().is_empty() {
            return with_lines(self.text, extent);
        }
        // After a dash, where the next entry moves up.
        let next = self.written(self[id].group).find(|it| it.0 > id.0);
        next.map_or(extent, |next| (extent.start()..self[next].extent.start()).into())
    }

    /// Where to put what, to add a last entry. `value` must read the same in Jinja and in YAML.
    pub fn insertion(&self, group: GroupId, key: Option<&str>, value: &str) -> (TextRange, String) {
        let last = self.written(group).last();
        let entry = match (key, self[group].kind, self[group].style) {
            (None, _, Style::Block) => format!("- {value}"),
            (None, ..) => value.to_owned(),
            (Some(key), GroupKind::Call(_), _) => format!("{key}={value}"),
            (Some(key), _, Style::Jinja) => format!("'{key}': {value}"),
            (Some(key), ..) => format!("{key}: {value}"),
        };
        let Some(written) = last.and_then(|it| self[it].range()) else {
            return (TextRange::at(self[group].range.start() + 1, 0), entry);
        };
        let (newline, is_block) = (newline(self.text), self[group].style == Style::Block);
        let start = if is_block { self[group].range.start() } else { written.start() };
        let before = &self.text[line_start(self.text, start)..start];
        if is_block {
            let indent = " ".repeat(before.len());
            let at = TextRange::at(line_end(self.text, written.end()), 0);
            return (at, format!("{newline}{indent}{entry}"));
        }
        let gap = if before.trim().is_empty() { format!("{newline}{before}") } else { " ".into() };
        (TextRange::at(written.end(), 0), format!(",{gap}{entry}"))
    }
}
