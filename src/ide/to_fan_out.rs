//! Turns an `incremental` model into a fan-out over its partition column.
//!
//! Each set must give the rows that a full refresh gives its partition. So what only incremental
//! runs had goes, and the result is filtered by the parameter. The filter takes the place of the old
//! one where that is sure to mean the same.

use itertools::Itertools;

use super::document::{Document, Language};
use super::query::{Query, is_placeholder};
use super::syntax::{Block, GroupId, GroupKind, Tree, newline, with_lines};
use super::{Action, ActionKind, SourceChange, TextEdit, columns};
use crate::base::{Granularity, ScalarType, TextRange};
use crate::config::{Incremental, Materialization, TimePartition};
use crate::project::NodeId;
use crate::sql::{self, Meaning, Origin, TokenKind};

pub(super) fn action(document: &Document, id: NodeId) -> Option<Action> {
    let config = document.analysis.config(id).config.as_ref()?;
    let Materialization::Incremental(strategy, _) = &config.materialization else { return None };
    let partition = config.table.time_partition().filter(|_| document.language == Language::Sql)?;
    let written = &document.project.node(id).config;
    let partition_by = written.get("partition_by")?;
    if partition_by.get("time_ingestion_partitioning").is_some_and(|it| it.is_truthy()) {
        return None;
    }
    let name = partition.field.name();
    // A microbatch also filters what it reads, which its SQL does not show.
    let is_microbatch = matches!(strategy, Incremental::Microbatch(..));
    if is_microbatch || has_conditional_config(document) || is_stamped(&document.query(), name) {
        return None;
    }
    let parameter = if sql::is_identifier(name) && !sql::is_reserved(name) { name } else { "dt" };
    let mut text = filtered(document, partition, parameter)?.apply(document.file.id, document.text);

    let mut set = |key: &str, value: Option<&str>| text = configured(&text, key, value);
    let is_own = |key: &str| written.entry(key).map(|(key, _)| key.span.file == document.file.id);
    set("materialized", Some("'incremental_ext'"));
    // Only a merge by key can take the same day twice. Anything else would add its rows again.
    let is_keyed = matches!(strategy, Incremental::Merge(merge) if merge.key.is_some());
    if !is_keyed {
        set("incremental_strategy", Some("'insert_overwrite'"));
        match is_own("unique_key") {
            Some(true) => set("unique_key", None),
            Some(false) => set("unique_key", Some("none")),
            None => {}
        }
    }
    if is_own("partitions") == Some(true) {
        set("partitions", None);
    }
    if partition_by.get("copy_partitions").is_some() {
        let kept =
            partition_by.entries().iter().filter(|it| it.0.as_str() != Some("copy_partitions"));
        let kept = kept.filter_map(|(key, value)| Some(format!("'{key}': '{}'", value.as_str()?)));
        set("partition_by", Some(&format!("{{{}}}", kept.format(", "))));
    }
    let sets = latest_two(partition, parameter);
    set("execute_ext", Some(&format!("{{'variable_set_sql': '{sets}'}}")));

    let title = format!("Convert to a fan-out over `{name}`");
    let change = SourceChange::from_iter([difference(document, &text)]);
    Some(Action::new(ActionKind::Refactor, title, change))
}

/// The other branch's config would be left with SQL that has a parameter.
fn has_conditional_config(document: &Document) -> bool {
    let blocks = document.tree.blocks();
    let is_in_block =
        |call: GroupId| blocks.iter().any(|it| it.range.contains(document.tree[call].range));
    document.config_calls().any(is_in_block)
}

/// Whether the column says when the model ran. Then no set could give an earlier partition its rows
/// again, and an overwrite would empty it.
fn is_stamped(query: &Query, column: &str) -> bool {
    let Some(Origin::Item { name, item }) = columns::output_origin(query, column) else {
        return false;
    };
    let tokens = sql::significant_tokens(&query.sql.as_str()[item]).collect_vec();
    let is_column = |(token, next): (&sql::Token, &sql::Token)| {
        let is_keyword = sql::is_reserved(token.text)
            || ScalarType::parse(token.text).is_some()
                && (next.is(")") || next.kind == TokenKind::String);
        matches!(token.kind, TokenKind::Word | TokenKind::QuotedIdentifier)
            && !is_keyword
            && !next.is("(")
            && !is_placeholder(token.text)
    };
    let is_bare =
        name.end() == item.end() && tokens.iter().rev().nth(1).is_none_or(|it| it.is("."));
    tokens.iter().any(|it| it.text.to_lowercase().starts_with("current_"))
        || !(is_bare || tokens.iter().tuple_windows().any(is_column))
}

/// A query for the current partition and the one before.
fn latest_two(partition: &TimePartition, parameter: &str) -> String {
    let unit = partition.granularity.as_str();
    let (kind, now) = match partition.granularity {
        Granularity::Day => ("date", "current_date()".to_owned()),
        Granularity::Hour => {
            let kind =
                if partition.data_type == ScalarType::DateTime { "datetime" } else { "timestamp" };
            (kind, format!("{kind}_trunc(current_{kind}(), hour)"))
        }
        _ => ("date", format!("date_trunc(current_date(), {unit})")),
    };
    format!(
        "select {parameter} from unnest([{kind}_sub({now}, interval 1 {unit}), {now}]) as {parameter}"
    )
}

/// That `column` is in the parameter's partition, in a form that prunes.
fn condition(column: &str, partition: &TimePartition, parameter: &str) -> String {
    let (unit, kind) =
        (partition.granularity.as_str(), partition.data_type.as_str().to_lowercase());
    let start = match partition.granularity {
        Granularity::Day if kind == "date" => return format!("{column} = @{parameter}"),
        Granularity::Day => format!("@{parameter}"),
        Granularity::Hour => format!("{kind}_trunc(@{parameter}, hour)"),
        _ => format!("date_trunc(@{parameter}, {unit})"),
    };
    let bounds = match partition.granularity {
        Granularity::Hour => [start.clone(), format!("{kind}_add({start}, interval 1 hour)")],
        _ => [start.clone(), format!("date_add({start}, interval 1 {unit})")]
            .map(|date| if kind == "date" { date } else { format!("{kind}({date})") }),
    };
    format!("{column} >= {} and {column} < {}", bounds[0], bounds[1])
}

/// The edits to the SQL. `None` if there is no query.
fn filtered(
    document: &Document,
    partition: &TimePartition,
    parameter: &str,
) -> Option<SourceChange> {
    let (tree, text, newline) = (&document.tree, document.text, newline(document.text));
    let (sketch, blocks) = (document.sketch(None, 0), tree.blocks());
    let asking = blocks.iter().filter(|block| asks(tree, block).is_some()).collect_vec();
    if let [block] = asking[..]
        && asks(tree, block) == Some(true)
        && block.heads.len() == 1
        && incremental_calls(tree).count() == 1
        && !blocks.iter().any(|it| it.range != block.range && it.range.contains(block.range))
        && let Some((keyword, column)) = old_filter(&sketch, tree.branches(block)[0], partition)
    {
        let filter = format!("{keyword} {}", condition(column, partition, parameter));
        return Some(SourceChange::from_iter([document.edit(block.range, filter)]));
    }
    let mut edits = without_incremental(document, TextRange::at(0, text.len()));
    let start = final_select(document, &sketch, &blocks)?;
    let filter = condition(&partition.field.to_string(), partition, parameter);
    let gap = if text.ends_with('\n') { "" } else { newline };
    edits.push(document.edit(TextRange::at(start, 0), format!("select * from ({newline}")));
    edits.push(
        document
            .edit(TextRange::at(text.len(), 0), format!("{gap}){newline}where {filter}{newline}")),
    );
    Some(edits.into_iter().collect())
}

/// Where the query starts whose rows are the model's, outside any Jinja block.
fn final_select(document: &Document, sketch: &Query, blocks: &[Block]) -> Option<usize> {
    let outermost = |at: usize| {
        let around = blocks.iter().find(|it| it.range.start() < at && at < it.range.end());
        around.map_or(at, |block| block.range.start())
    };
    let mut depth = 0;
    let select = sql::significant_tokens(&sketch.sql).find(|token| {
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        depth == 0 && token.is("select")
    });
    let select = select.map(|it| it.range.start()).filter(|&at| outermost(at) == at);
    select.or_else(|| {
        let word = sql::significant_tokens(&sketch.sql).next().map(|it| it.range.start());
        let is_written = |tag: &&_| {
            !document.is_silent(tag)
                && !document.capturing_blocks().any(|it| it.range.contains(tag.range))
        };
        let call = document.tree.tags.iter().filter(|tag| !tag.is_nested).find(is_written);
        word.into_iter().chain(call.map(|tag| tag.range.start())).min().map(outermost)
    })
}

/// If a condition in place of `body` filters just as one on the result would: its first word, and
/// how the partition column is spelt there.
fn old_filter<'q>(
    sketch: &'q Query,
    body: TextRange,
    partition: &TimePartition,
) -> Option<(&'q str, &'q str)> {
    const ROW_FUNCTIONS: [&str; 8] = [
        "date",
        "datetime",
        "timestamp",
        "cast",
        "safe_cast",
        "date_trunc",
        "datetime_trunc",
        "timestamp_trunc",
    ];
    let (inside, outside): (Vec<_>, Vec<_>) =
        sql::significant_tokens(&sketch.sql).partition(|it| body.contains(it.range));
    let has = |words: &[&str]| outside.iter().any(|it| words.iter().any(|word| it.is(word)));
    let keyword = inside.first().filter(|it| it.is("where") || it.is("and"))?;
    let clause = outside.iter().rfind(|it| {
        it.range.end() <= body.start()
            && ["where", "on", "having", "when"].iter().any(|word| it.is(word))
    });
    let is_in_where = keyword.is("where") || clause.is_some_and(|it| it.is("where"));
    if !is_in_where
        || has(&["over", "limit", "union", "intersect", "or", "rollup", "cube", "grouping"])
        || outside.iter().any(|it| is_placeholder(it.text))
    {
        return None;
    }
    let (origin, semantics) =
        (columns::output_origin(sketch, partition.field.name()), sketch.semantics());
    let is_one_select = outside.iter().filter(|it| it.is("select")).count() == 1;
    if let (true, Some(Origin::Item { name, item })) = (is_one_select, origin) {
        let tokens = outside.iter().filter(|it| item.contains(it.range)).collect_vec();
        let is_aggregate = tokens.iter().tuple_windows().any(|(function, next)| {
            next.is("(") && !ROW_FUNCTIONS.iter().any(|it| function.is(it))
        });
        let expression = match &tokens[..] {
            [rest @ .., word, alias] if word.is("as") && alias.range == name => rest,
            [rest @ .., word, alias] if !word.is(".") && alias.range == name => {
                &tokens[..=rest.len()]
            }
            all => all,
        };
        let range = expression.iter().map(|it| it.range).reduce(TextRange::cover)?;
        return (!is_aggregate).then_some((keyword.text, &sketch.sql.as_str()[range]));
    }
    // The column that the old filter compares, if it passes unchanged into the result.
    let end =
        inside.iter().position(|it| it.text.starts_with('>') || it.is("between") || it.is("in"))?;
    let compared = inside.get(1..end).filter(|it| matches!(it, [_] | [_, _, _]))?;
    let (first, last) = (compared.first()?, compared.last()?);
    let is_same = match semantics.resolve(last.range.start()).map(|it| &it.meaning) {
        Some(Meaning::Column { origin: own, .. }) if origin.is_some() => Some(*own) == origin,
        _ => is_one_select,
    };
    let is_chain = !has(&["join"])
        && outside.iter().filter(|it| it.is("select")).count() == semantics.ctes.len() + 1;
    (partition.field.is(last.name())
        && (compared.len() == 1 || compared[1].is("."))
        && is_same
        && (is_one_select || is_chain))
        .then_some((keyword.text, &sketch.sql.as_str()[first.range.cover(last.range)]))
}

/// For an `if` with no `elif`: true if its condition is `is_incremental()`, and false if its negation.
fn asks(tree: &Tree, block: &Block) -> Option<bool> {
    let words = |head: usize| {
        (0..tree.tags[head].tokens.len()).map(move |at| tree.token(&tree.tags[head], at))
    };
    block.closer?;
    if block.heads[1..].iter().any(|&head| words(head).ne(["else"])) {
        return None;
    }
    match words(block.heads[0]).collect_vec()[..] {
        ["if", "is_incremental", "(", ")"] => Some(true),
        ["if", "not", "is_incremental", "(", ")"] => Some(false),
        _ => None,
    }
}

fn incremental_calls<'t>(tree: &'t Tree) -> impl Iterator<Item = TextRange> + 't {
    tree.groups.iter().filter_map(|group| match group.kind {
        GroupKind::Call(callee) if &tree.text[callee] == "is_incremental" => {
            Some(callee.cover(group.range))
        }
        _ => None,
    })
}

/// Writes out what the `is_incremental()` calls that touch `within` give when they are false.
pub(super) fn without_incremental(document: &Document, within: TextRange) -> Vec<TextEdit> {
    let (tree, blocks) = (&document.tree, document.tree.blocks());
    let touches = |it: &TextRange| it.start() <= within.end() && within.start() <= it.end();
    let mut edits = Vec::new();
    for call in incremental_calls(tree).filter(touches) {
        let block = blocks.iter().find(|block| tree.tags[block.heads[0]].range.contains(call));
        let Some((block, asks)) = block.and_then(|block| Some((block, asks(tree, block)?))) else {
            edits.push(document.edit(call, "false"));
            continue;
        };
        let dropped = match tree.branches(block).get(usize::from(asks)) {
            Some(kept) => vec![
                (block.range.start()..kept.start()).into(),
                (kept.end()..block.range.end()).into(),
            ],
            None => vec![block.range],
        };
        edits
            .extend(dropped.into_iter().map(|it| document.edit(with_lines(document.text, it), "")));
    }
    edits
}

/// `text`, whose `config()` gives `key` that value, or lacks it.
fn configured(text: &str, key: &str, value: Option<&str>) -> String {
    let tree = Tree::of_jinja(text);
    let calls = tree.group_ids().filter(|&it| tree.callee(it) == Some("config"));
    let holder = |call: GroupId| {
        let mapping = tree.written(call).find(|&it| tree[it].key.is_none());
        mapping.and_then(|it| tree[it].child).unwrap_or(call)
    };
    let holders = calls.map(holder).collect_vec();
    let entry = holders.iter().rev().find_map(|&it| tree.get(it, key));
    let (range, new) = match (entry, value, holders.first()) {
        (Some(entry), Some(value), _) => match (tree[entry].word, value.strip_prefix('\'')) {
            (Some(old), Some(word)) if old.is_quoted() => (Some(old.inner), word.replace('\'', "")),
            _ => (tree[entry].value, value.to_owned()),
        },
        (Some(entry), None, _) => (tree.removal(&[entry]).pop(), String::new()),
        (None, Some(value), Some(&holder)) => {
            let (range, new) = tree.insertion(holder, Some(key), value);
            (Some(range), new)
        }
        (None, Some(value), None) => {
            let call = format!("{{{{ config(\n    {key}={value}\n) }}}}\n\n");
            (Some(TextRange::default()), call.replace('\n', newline(text)))
        }
        (None, None, _) => (None, String::new()),
    };
    range.map_or_else(
        || text.to_owned(),
        |it| [&text[..it.start()], &new, &text[it.end()..]].concat(),
    )
}

/// One edit that gives `new`, from the first line that differs to the last.
fn difference(document: &Document, new: &str) -> TextEdit {
    fn common<'t>(a: impl Iterator<Item = &'t str>, b: impl Iterator<Item = &'t str>) -> usize {
        a.zip(b).take_while(|(a, b)| a == b).map(|(line, _)| line.len()).sum()
    }
    let old = document.text;
    let start = common(old.split_inclusive('\n'), new.split_inclusive('\n'));
    let end =
        common(old[start..].split_inclusive('\n').rev(), new[start..].split_inclusive('\n').rev());
    document.edit(TextRange::new(start, old.len() - end), &new[start..new.len() - end])
}
