//! The SQL of a document, in a form that `sql` can read.
//!
//! Where it can, that is the render, which has what macros and loops write. Otherwise (the Jinja is
//! broken or needs the warehouse, the cursor is in a branch not taken, the file is a macro) it is a
//! sketch: the text itself, with each tag overwritten by blanks or by a name of the same length.

use std::ops::Range;

use super::document::{Document, Language};
use super::syntax::{Block, Tag, TagKind};
use crate::analysis::Analysis;
use crate::base::{ScalarType, TextRange, quote};
use crate::project::{Context, NodeId, Surroundings};
use crate::sql::{self, Catalog, Columns, Semantics};
use crate::template::SourceMap;

/// Part of every name that stands for an expression in a sketch.
const PLACEHOLDER: &str = "_0_0_";

/// Blocks whose text is not part of the SQL around them.
const CAPTURING: &[&str] = &["set", "macro", "test", "materialization", "call", "docs"];

pub(super) struct Query<'a> {
    pub sql: String,
    analysis: &'a Analysis,
    source: &'a str,
    /// `None` for a sketch, whose offsets are the document's.
    map: Option<SourceMap>,
    /// The nodes that the SQL may name. A sketch names one by its index, as in `_3.orders`.
    reads: Vec<NodeId>,
    parameters: Vec<(String, Option<ScalarType>)>,
}

impl<'a> Document<'a> {
    /// The SQL around `offset`, and where that is in it; `None` inside Jinja.
    pub fn query_at(&self, offset: usize) -> Option<(Query<'a>, usize)> {
        if self.language != Language::Sql || self.tree.tag_at(offset).is_some() {
            return None;
        }
        let rendered = self.rendered(offset).and_then(|query| {
            let map = query.map.as_ref()?;
            let at = map.to_output(offset).filter(|&at| query.sql.is_char_boundary(at))?;
            // What follows may be Jinja's output, but what has been typed must be there as it is.
            let typed = self.text[..offset].chars().next_back().map_or(0, char::len_utf8);
            let typed = query.to_source(TextRange::new(at.checked_sub(typed)?, at))?;
            (typed.end() == offset).then_some((query, at))
        });
        Some(rendered.unwrap_or_else(|| (self.sketch(Some(offset), 0), offset)))
    }

    /// Enough queries that each piece of the SQL is in one. The render comes first, if there is one.
    pub fn queries(&self) -> Vec<Query<'a>> {
        const MAX_SKETCHES: usize = 16;
        if self.language != Language::Sql {
            return Vec::new();
        }
        let blocks = self.tree.blocks();
        let branches = blocks.iter().map(|block| block.heads.len()).max().unwrap_or(1);
        let sketches = (0..branches.min(MAX_SKETCHES)).map(|branch| self.sketch(None, branch));
        let captured = blocks.iter().filter(|block| CAPTURING.contains(&block.keyword));
        let captured = captured.take(MAX_SKETCHES).map(|it| self.tree.branches(it)[0].start());
        let captured = captured.map(|offset| self.sketch(Some(offset), 0));
        self.rendered(0).into_iter().chain(sketches).chain(captured).collect()
    }

    /// The best single query for the file as a whole.
    pub fn query(&self) -> Query<'a> {
        self.rendered(0).unwrap_or_else(|| self.sketch(None, 0))
    }

    fn rendered(&self, offset: usize) -> Option<Query<'a>> {
        let id = self.node_at(offset)?;
        let is_incremental = self.analysis.assumes_incremental(id);
        let surroundings = Surroundings { is_incremental, ..Surroundings::default() };
        let scope = Context::of_node(self.project, id, surroundings);
        let rendered = self.project.node(id).template.as_ref()?.render(&scope);
        if rendered.error.is_some() || rendered.unknown.is_some() {
            return None;
        }
        let reads = rendered.references.iter().filter_map(|(reference, _)| self.lookup(reference));
        let reads = reads.chain([id]).collect();
        Some(self.new_query(rendered.text, Some(rendered.map), reads, offset))
    }

    /// Of each `if`, it keeps the branch that holds `cursor`, or else the one numbered `branch`.
    pub fn sketch(&self, cursor: Option<usize>, branch: usize) -> Query<'a> {
        let holds_cursor = |range: &TextRange| cursor.is_some_and(|it| range.touches(it));
        let (mut sql, mut reads) = (self.text.as_bytes().to_vec(), Vec::new());
        let blocks = self.tree.blocks();
        for tag in self.tree.tags.iter().filter(|tag| !tag.is_nested) {
            let name = self.stand_in(tag, &mut reads);
            let written = &mut sql[Range::from(tag.range)];
            written.fill(if name == PLACEHOLDER { b'_' } else { b' ' });
            written.iter_mut().zip(name.bytes()).for_each(|(old, new)| *old = new);
        }
        let mut blank = |range: Range<usize>| sql[range].fill(b' ');
        for block in &blocks {
            let branches = self.tree.branches(block);
            let held = branches.iter().position(holds_cursor);
            let kept = match (CAPTURING.contains(&block.keyword), held) {
                (true, Some(_)) => {
                    blank(0..block.range.start());
                    blank(block.range.end()..self.text.len());
                    held
                }
                (true, None) => None,
                (false, _) => held.or(Some(branch.min(branches.len() - 1))),
            };
            let dropped = branches.iter().enumerate().filter(|(index, _)| Some(*index) != kept);
            dropped.for_each(|(_, &range)| blank(range.into()));
        }
        let mut sql = String::from_utf8_lossy(&sql).into_owned();
        // A call before the query, as of a macro that sets configs, writes nothing.
        let is_call = |token: &sql::Token| token.text.starts_with(PLACEHOLDER);
        let calls: Vec<TextRange> =
            sql::significant_tokens(&sql).take_while(is_call).map(|it| it.range).collect();
        for call in calls {
            sql.replace_range(Range::from(call), &" ".repeat(call.len()));
        }
        self.new_query(sql, None, reads, cursor.unwrap_or(0))
    }

    /// What a sketch has in place of `tag`.
    fn stand_in(&self, tag: &Tag, reads: &mut Vec<NodeId>) -> String {
        if self.is_silent(tag) {
            return String::new();
        }
        let node = match (self.tree.token(tag, 0), &tag.tokens[..]) {
            ("this", [_]) => self.node_at(tag.range.start()),
            (_, [first, ..]) => {
                let call = self.tree[first.entry].child;
                call.and_then(|call| self.lookup(&self.reference(call)?))
            }
            _ => None,
        };
        let Some(node) = node else { return PLACEHOLDER.to_owned() };
        reads.push(node);
        let (index, table) = (reads.len() - 1, self.project.node(node).table().table);
        let name = format!("_{index}.{table}");
        let fits = name.len() <= tag.range.len() && sql::is_identifier(&table);
        if fits { name } else { format!("_{index}.t") }
    }

    /// Whether the tag itself writes nothing.
    pub fn is_silent(&self, tag: &Tag) -> bool {
        tag.kind != TagKind::Expression
            || [self.tree.token(tag, 0), self.tree.token(tag, 1)] == ["config", "("]
    }

    /// The blocks whose text goes elsewhere than into the SQL.
    pub fn capturing_blocks(&self) -> impl Iterator<Item = Block<'a>> {
        self.tree.blocks().into_iter().filter(|block| CAPTURING.contains(&block.keyword))
    }

    fn new_query(
        &self,
        sql: String,
        map: Option<SourceMap>,
        reads: Vec<NodeId>,
        at: usize,
    ) -> Query<'a> {
        let parameters = if sql.contains('@') { self.parameters(at) } else { Vec::new() };
        let parameters = parameters.into_iter().map(|it| (it.name, it.data_type)).collect();
        Query { sql, analysis: self.analysis, source: self.text, map, reads, parameters }
    }
}

impl Query<'_> {
    pub fn semantics(&self) -> Semantics {
        Semantics::new(&self.sql, self)
    }

    /// Where the text at `range` is written, or the Jinja that gives it.
    pub fn locate(&self, range: TextRange) -> TextRange {
        let range = self.map.as_ref().map_or(range, |map| map.to_source(range).range);
        let floor = |offset| self.source.floor_char_boundary(offset);
        TextRange::new(floor(range.start()), floor(range.end()))
    }

    /// Where the text at `range` is written, if it stands there as it does here.
    pub fn to_source(&self, range: TextRange) -> Option<TextRange> {
        let located = self.locate(range);
        (self.sql.get(Range::from(range)) == Some(&self.source[located])).then_some(located)
    }

    /// The node that a table's name in the SQL means.
    pub fn node(&self, path: &[impl AsRef<str>]) -> Option<NodeId> {
        let path: Vec<&str> = path.iter().map(AsRef::as_ref).collect();
        match (&self.map, &path[..]) {
            (None, [index, _]) => {
                self.reads.get(index.strip_prefix('_')?.parse::<usize>().ok()?).copied()
            }
            (None, _) => None,
            (Some(_), _) => self.analysis.find_read(&self.reads, &path),
        }
    }
}

impl Catalog for Query<'_> {
    fn table(&self, path: &[&str]) -> Columns {
        self.node(path).map(|id| self.analysis.likely_columns(id).clone()).unwrap_or_default()
    }

    fn parameter(&self, name: &str) -> Option<ScalarType> {
        self.parameters.iter().find(|it| it.0.eq_ignore_ascii_case(name))?.1
    }
}

/// Whether `name` is made up, for a sketch.
pub(super) fn is_placeholder(name: &str) -> bool {
    name.contains(PLACEHOLDER)
}

/// `name` as SQL, in backticks if it needs them.
pub(super) fn written(name: &str) -> String {
    if sql::is_identifier(name) && !sql::is_reserved(name) {
        name.to_owned()
    } else {
        quote::identifier(name)
    }
}
