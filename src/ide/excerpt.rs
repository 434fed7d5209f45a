//! A CTE or a selection, as a query of its own.
//!
//! The file's template is cut down to that part, and keeps its config and its Jinja statements. So
//! it is compiled and run just as the model would be, with its variables and its parameters.

use super::document::Document;
use super::query::Query;
use super::{SourceChange, TextEdit};
use crate::analysis::Analysis;
use crate::base::{Span, TextRange};
use crate::project::NodeId;
use crate::sql::{self, Cte, Meaning, Semantics};

pub struct Excerpt {
    pub node: NodeId,
    /// Such as `orders`, or `recent in orders`.
    pub label: String,
    /// A snapshot in which the node's query is the excerpt.
    pub analysis: Analysis,
}

/// An empty range means the CTE around it, or else the whole node.
pub fn excerpt(analysis: &Analysis, span: Span) -> Result<Excerpt, String> {
    const NO_NODE: &str = "this file has no model";
    let document = Document::open(analysis, span.file).ok_or(NO_NODE)?;
    let range = document.clamp(span.range);
    let node = document.node_at(range.start()).ok_or(NO_NODE)?;
    let name = &analysis.project().declaration(node).name;
    let whole = Excerpt { node, label: name.to_string(), analysis: analysis.clone() };
    if document.own_nodes().next().is_none() {
        return Ok(whole);
    }
    let sketch = document.sketch(Some(range.start()), 0);
    let semantics = sketch.semantics();
    let (part, kept, tail) = match chosen_cte(&sketch, &semantics, range) {
        Some(cte) => {
            let openers = (1..cte.context.len()).map(|_| "\nselect * from (\n").chain([""]);
            let closers = "\n)".repeat(cte.context.len().saturating_sub(1));
            let tail = format!("\nselect * from {}{closers}", &document.text[cte.name_range]);
            (&*cte.name, cte.context.iter().copied().zip(openers).collect(), tail)
        }
        None if range.is_empty() => return Ok(whole),
        None => {
            let (kept, tail) = selection(&sketch, &semantics, range)?;
            ("the selection", kept, tail.to_owned())
        }
    };
    let mut excerpt = Excerpt { label: format!("{part} in {name}"), ..whole };
    excerpt.analysis.edit(&document.file.path, Some(&cut(&document, &kept, &tail)));
    Ok(excerpt)
}

/// The one around the cursor, or the one whose name or definition is selected.
fn chosen_cte<'s>(sketch: &Query, semantics: &'s Semantics, range: TextRange) -> Option<&'s Cte> {
    if range.is_empty() {
        return semantics.cte_at(range.start());
    }
    let tokens = sql::significant_tokens(&sketch.sql.as_str()[range]);
    let tokens = tokens.filter(|it| !it.is(",") && !it.is("with"));
    let selected = tokens.map(|it| it.range).reduce(TextRange::cover)?.shifted(range.start());
    let named = semantics.resolve(selected.start()).filter(|it| it.range == selected);
    let is_chosen = |cte: &&Cte| {
        (cte.range.end() == selected.end() && selected.contains(cte.range))
            || named.is_some_and(|it| it.meaning == Meaning::Cte(cte.name_range))
    };
    semantics.ctes.iter().find(is_chosen)
}

/// A range to keep, and what follows it.
type Piece = (TextRange, &'static str);

/// The selected query, after the CTEs that come before it.
fn selection(
    sketch: &Query,
    semantics: &Semantics,
    range: TextRange,
) -> Result<(Vec<Piece>, &'static str), String> {
    let first = sql::significant_tokens(&sketch.sql.as_str()[range]).next();
    let first = first.filter(|it| ["select", "with", "from", "("].iter().any(|word| it.is(word)));
    let first = first.ok_or("select a whole query, or put the cursor in a CTE")?;
    let is_before = |cte: &&Cte| cte.context.len() == 1 && cte.context[0].end() <= range.start();
    Ok(match semantics.ctes.iter().rfind(is_before).map(|cte| cte.context[0]) {
        Some(with) if first.is("with") => (vec![(with, "\nselect * from (\n"), (range, "")], "\n)"),
        Some(with) => (vec![(with, "\n"), (range, "")], ""),
        None => (vec![(range, "")], ""),
    })
}

/// The template without the SQL outside `kept`.
fn cut(document: &Document, kept: &[Piece], tail: &str) -> String {
    let tags = document.tree.tags.iter().filter(|tag| !tag.is_nested && document.is_silent(tag));
    let silent = tags.map(|tag| tag.range).chain(document.capturing_blocks().map(|it| it.range));
    let mut spared: Vec<TextRange> = silent.chain(kept.iter().map(|it| it.0)).collect();
    spared.push(TextRange::at(document.text.len(), 0));
    spared.sort();
    let after = |&(range, text): &Piece| document.edit(TextRange::at(range.end(), 0), text);
    let mut edits: Vec<TextEdit> = kept.iter().map(after).collect();
    let mut reached = 0;
    for range in spared {
        if reached < range.start() {
            edits.push(document.edit(TextRange::new(reached, range.start()), ""));
        }
        reached = reached.max(range.end());
    }
    // A snapshot's query ends with its block.
    let closer = document.tree.tags.iter().find(|tag| {
        document.tree.keyword(tag) == "endsnapshot"
            && kept.iter().all(|it| it.0.end() <= tag.range.start())
    });
    let end = closer.map_or(document.text.len(), |tag| tag.range.start());
    edits.push(document.edit(TextRange::at(end, 0), tail));
    SourceChange::from_iter(edits).apply(document.file.id, document.text)
}
