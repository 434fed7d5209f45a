//! The outline of half-typed Jinja or YAML: groups, such as a call or a mapping, and their entries.
//!
//! Both languages give the same tree, so a config is completed, explained and edited by the same code
//! wherever it is written. Any text has a tree. Parents come before their children.

mod edit;
mod jinja;
mod yaml;

use std::ops::Index;

pub(super) use jinja::{Block, Tag, TagKind, TokenKind};

use crate::base::TextRange;

/// Deeper groups count as text.
const MAX_DEPTH: usize = 64;

#[derive(Default)]
pub(super) struct Tree<'a> {
    pub text: &'a str,
    pub groups: Vec<Group>,
    pub entries: Vec<Entry>,
    /// In order. Those inside a Jinja string come after the tag that holds them.
    pub tags: Vec<Tag>,
    pub comments: Vec<TextRange>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct GroupId(pub usize);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct EntryId(pub usize);

pub(super) struct Group {
    pub kind: GroupKind,
    pub style: Style,
    /// With its brackets.
    pub range: TextRange,
    pub parent: Option<EntryId>,
    /// With an empty one wherever another could be typed, as after a last comma.
    pub entries: Vec<EntryId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum GroupKind {
    Tag,
    /// With the callee, such as `dbt_utils.star`.
    Call(TextRange),
    Map,
    List,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Jinja,
    /// YAML in brackets.
    Flow,
    /// YAML by indentation.
    Block,
}

pub(super) struct Entry {
    pub group: GroupId,
    /// Wherever a cursor is in this entry, white space included.
    pub extent: TextRange,
    pub key: Option<Word>,
    /// The end of the `:` or the `=`.
    pub colon: Option<usize>,
    pub value: Option<TextRange>,
    /// The value, if that is one name, number or string.
    pub word: Option<Word>,
    /// The brackets or the block that the value starts with.
    pub child: Option<GroupId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Word {
    pub range: TextRange,
    /// Without quotes.
    pub inner: TextRange,
}

impl<'a> Tree<'a> {
    pub fn of_jinja(text: &'a str) -> Tree<'a> {
        let mut tree = Tree { text, ..Tree::default() };
        jinja::scan(&mut tree, TextRange::at(0, text.len()), false);
        tree
    }

    /// A `cursor` on a blank line starts an entry at its own indentation.
    pub fn of_yaml(text: &'a str, cursor: Option<usize>) -> Tree<'a> {
        let mut tree = Tree { text, ..Tree::default() };
        yaml::scan(&mut tree, cursor);
        tree
    }

    pub fn entry_ids(&self) -> impl DoubleEndedIterator<Item = EntryId> + use<> {
        (0..self.entries.len()).map(EntryId)
    }

    pub fn group_ids(&self) -> impl DoubleEndedIterator<Item = GroupId> + use<> {
        (0..self.groups.len()).map(GroupId)
    }

    /// The innermost one.
    pub fn entry_at(&self, offset: usize) -> Option<EntryId> {
        self.entry_ids().rfind(|&id| self[id].extent.touches(offset))
    }

    /// The entry whose key or value is just at `range`.
    pub fn entry_of(&self, range: TextRange) -> Option<EntryId> {
        let is_at = |entry: &Entry| {
            entry.key.is_some_and(|key| key.range == range || key.inner == range)
                || entry.value == Some(range)
        };
        self.entry_ids().rfind(|&id| is_at(&self[id]))
    }

    /// `id`, and the entries around it.
    pub fn ancestors(&self, id: EntryId) -> impl Iterator<Item = EntryId> {
        std::iter::successors(Some(id), |&id| self[self[id].group].parent)
    }

    /// The entries that have some text.
    pub fn written(&self, group: GroupId) -> impl Iterator<Item = EntryId> {
        self[group].entries.iter().copied().filter(|&id| self[id].range().is_some())
    }

    /// Without the `+` of `dbt_project.yml`.
    pub fn key(&self, id: EntryId) -> Option<&'a str> {
        Some(self.text[self[id].key?.inner].trim_start_matches(['+', ' ']))
    }

    pub fn word(&self, id: EntryId) -> Option<&'a str> {
        Some(&self.text[self[id].word?.inner])
    }

    pub fn get(&self, group: GroupId, key: &str) -> Option<EntryId> {
        self[group].entries.iter().copied().find(|&id| self.key(id) == Some(key))
    }

    pub fn callee(&self, group: GroupId) -> Option<&'a str> {
        let GroupKind::Call(callee) = self[group].kind else { return None };
        Some(&self.text[callee])
    }

    /// The strings among a call's positional arguments; `None` for any other.
    pub fn arguments(&self, call: GroupId) -> Vec<Option<Word>> {
        let positional = self.written(call).filter(|&id| self[id].key.is_none());
        positional.map(|id| self[id].word.filter(|word| word.is_quoted())).collect()
    }

    fn add_group(
        &mut self,
        kind: GroupKind,
        style: Style,
        range: TextRange,
        parent: Option<EntryId>,
    ) -> GroupId {
        self.groups.push(Group { kind, style, range, parent, entries: Vec::new() });
        GroupId(self.groups.len() - 1)
    }

    fn add_entry(&mut self, group: GroupId, start: usize) -> EntryId {
        let (id, extent) = (EntryId(self.entries.len()), TextRange::at(start, 0));
        let (key, colon, value, word, child) = Default::default();
        self.entries.push(Entry { group, extent, key, colon, value, word, child });
        self.groups[group.0].entries.push(id);
        id
    }
}

impl Index<GroupId> for Tree<'_> {
    type Output = Group;

    fn index(&self, id: GroupId) -> &Group {
        &self.groups[id.0]
    }
}

impl Index<EntryId> for Tree<'_> {
    type Output = Entry;

    fn index(&self, id: EntryId) -> &Entry {
        &self.entries[id.0]
    }
}

impl Entry {
    /// From the key to the end of the value.
    pub fn range(&self) -> Option<TextRange> {
        let colon = self.colon.map(|end| TextRange::at(end, 0));
        let key = self.key.map(|key| key.range).filter(|range| !range.is_empty());
        [key, colon, self.value].into_iter().flatten().reduce(TextRange::cover)
    }

    fn extend(&mut self, range: TextRange) {
        self.value = Some(self.value.map_or(range, |value| value.cover(range)));
        self.extent = self.extent.cover(range);
        self.word = None;
    }

    fn push_word(&mut self, word: Word) {
        let is_first = self.value.is_none();
        self.extend(word.range);
        self.word = is_first.then_some(word);
    }
}

impl Word {
    pub fn bare(range: TextRange) -> Word {
        Word { range, inner: range }
    }

    pub fn is_quoted(self) -> bool {
        self.inner != self.range
    }
}

/// Builds the groups in brackets from tokens, however they are unbalanced.
struct Brackets {
    style: Style,
    /// The entry that the outermost brackets are in.
    base: EntryId,
    /// The last entry of each open group, and the bracket that would close it.
    open: Vec<(EntryId, u8)>,
}

impl Brackets {
    fn current(&self) -> EntryId {
        self.open.last().map_or(self.base, |it| it.0)
    }

    fn entry<'t>(&self, tree: &'t mut Tree) -> &'t mut Entry {
        &mut tree.entries[self.current().0]
    }

    fn open(&mut self, tree: &mut Tree, kind: GroupKind, at: usize, closer: u8) {
        let (parent, range) = (self.current(), TextRange::at(at, 1));
        let start = if let GroupKind::Call(callee) = kind { callee.start() } else { at };
        let is_first = tree[parent].value.is_none_or(|value| value.start() == start);
        self.entry(tree).extend(range);
        if self.open.len() < MAX_DEPTH {
            let group = tree.add_group(kind, self.style, range, Some(parent));
            if is_first {
                self.entry(tree).child.get_or_insert(group);
            }
            self.open.push((tree.add_entry(group, at + 1), closer));
        }
    }

    /// Also closes the groups that were left open inside.
    fn close(&mut self, tree: &mut Tree, at: usize) {
        let closer = tree.text.as_bytes()[at];
        if let Some(depth) = self.open.iter().rposition(|it| it.1 == closer) {
            self.close_to(tree, depth + 1, at);
            self.pop(tree, at, at + 1);
        }
    }

    fn close_to(&mut self, tree: &mut Tree, depth: usize, at: usize) {
        while self.open.len() > depth {
            self.pop(tree, at, at);
        }
    }

    fn pop(&mut self, tree: &mut Tree, inside: usize, end: usize) {
        let entry = self.entry(tree);
        entry.extent = entry.extent.cover(TextRange::at(inside, 0));
        let group = entry.group;
        let range = tree[group].range.cover(TextRange::at(end, 0));
        tree.groups[group.0].range = range;
        self.open.pop();
        self.entry(tree).extend(range);
    }

    fn comma(&mut self, tree: &mut Tree, at: usize) {
        self.next_entry(tree, at, at + 1);
    }

    fn next_entry(&mut self, tree: &mut Tree, end: usize, start: usize) {
        if let Some((id, _)) = self.open.last_mut() {
            let entry = &mut tree.entries[id.0];
            entry.extent = entry.extent.cover(TextRange::at(end, 0));
            let group = entry.group;
            *id = tree.add_entry(group, start);
        }
    }

    /// Makes the word so far a key, if it can be one.
    fn colon(&mut self, tree: &mut Tree, at: usize) {
        let (is_inside, entry) = (!self.open.is_empty(), self.entry(tree));
        match entry.word.filter(|_| is_inside && entry.key.is_none()) {
            Some(key) => {
                (entry.key, entry.colon) = (Some(key), Some(at + 1));
                (entry.value, entry.word) = (None, None);
            }
            None => entry.extend(TextRange::at(at, 1)),
        }
    }
}

pub(super) fn is_name_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The run of letters, digits and underscores around `offset`.
pub(super) fn name_around(text: &str, offset: usize) -> TextRange {
    let start = text[..offset].trim_end_matches(is_name_char).len();
    TextRange::new(start, text.len() - text[offset..].trim_start_matches(is_name_char).len())
}

/// Each place within `range` where `name` stands as a whole word.
pub(super) fn find_name<'t>(
    text: &'t str,
    range: TextRange,
    name: &'t str,
) -> impl Iterator<Item = TextRange> + 't {
    let found = text[range].match_indices(name);
    found.map(move |(at, _)| TextRange::at(range.start() + at, name.len())).filter(|found| {
        !text[..found.start()].ends_with(is_name_char)
            && !text[found.end()..].starts_with(is_name_char)
    })
}

pub(super) fn line_start(text: &str, offset: usize) -> usize {
    text[..offset].rfind('\n').map_or(0, |at| at + 1)
}

/// Before the line break.
pub(super) fn line_end(text: &str, offset: usize) -> usize {
    memchr::memchr2(b'\r', b'\n', &text.as_bytes()[offset..]).map_or(text.len(), |at| offset + at)
}

/// `range`, with its whole lines if nothing else stands on them.
pub(super) fn with_lines(text: &str, range: TextRange) -> TextRange {
    let start = line_start(text, range.start());
    let end = text[range.end()..].find('\n').map_or(text.len(), |at| range.end() + at + 1);
    let around = [&text[start..range.start()], &text[range.end()..end]];
    if around.iter().all(|it| it.trim().is_empty()) { TextRange::new(start, end) } else { range }
}

/// The line break that `text` uses.
pub(super) fn newline(text: &str) -> &'static str {
    if text[line_end(text, 0)..].starts_with("\r\n") { "\r\n" } else { "\n" }
}
