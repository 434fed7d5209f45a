//! Writes a node's columns into a properties file. What is there already stays as it is.

use itertools::Itertools;

use super::document::Document;
use super::syntax::{EntryId, GroupId, Style, line_end, line_start, newline};
use super::{Action, ActionKind, SourceChange, TextEdit, columns};
use crate::analysis::Analysis;
use crate::base::{Column, DataType, TextRange, counted};
use crate::project::{NodeId, NodeKind};
use crate::sql;

pub(super) fn action(analysis: &Analysis, id: NodeId) -> Option<Action> {
    let declaration = analysis.project().declaration(id);
    let is_table = declaration.kind.is_refable() || declaration.kind == NodeKind::Source;
    // The versions of a model share one list of columns.
    if !is_table || !declaration.package.is_root || declaration.version.is_some() {
        return None;
    }
    let mut listed = Vec::new();
    analysis.likely_columns(id).known.iter().for_each(|it| flatten("", it, &mut listed));
    listed.retain(|(name, _)| columns::properties(analysis, id, name).is_none());
    let entries = listed.iter().unique_by(|(name, _)| name).map(|(name, data_type)| {
        let data_type = data_type.iter().map(|it| format!("\n  data_type: {}", scalar(it)));
        format!("- name: {}{}\n  description: \"\"", scalar(name), data_type.format(""))
    });
    let entries = Some(entries.collect_vec()).filter(|it| !it.is_empty())?;
    let (name, lines) = (&declaration.name, entries.join("\n"));
    let (title, change) = match declaration.properties.get("name") {
        Some(written) => {
            let document = Document::open(analysis, written.span.file)?;
            let entry = document.tree[document.tree.entry_of(written.span.range)?].group;
            let title =
                format!("Add {} to the properties of `{name}`", counted(entries.len(), "column"));
            (title, SourceChange::from_iter([append(&document, entry, "columns", &lines)?]))
        }
        None => (format!("Generate properties YAML for `{name}`"), describe(analysis, id, &lines)?),
    };
    Some(Action::new(ActionKind::Source, title, change))
}

/// Gives a node its first entry, in a file of its name beside its own.
fn describe(analysis: &Analysis, id: NodeId, columns: &str) -> Option<SourceChange> {
    let (project, declaration) = (analysis.project(), analysis.project().declaration(id));
    let own = &project.files()[declaration.span.file];
    let (path, section) =
        (own.path.with_extension("yml"), format!("{}s", declaration.kind.as_str()));
    let entry = format!(
        "- name: {}\n  description: \"\"\n  columns:\n{}",
        scalar(&declaration.name),
        indented(columns, 4, "\n")
    );
    match project.files().find(&path).filter(|file| file.exists()) {
        Some(file) => {
            let document = Document::open(analysis, file.id)?;
            let top = document.tree.group_ids().next()?;
            Some(SourceChange::from_iter([append(&document, top, &section, &entry)?]))
        }
        None if path.exists() => None,
        None => {
            let text = format!("version: 2\n\n{section}:\n{}\n", indented(&entry, 2, "\n"));
            let text = text.replace('\n', newline(own.text().ok()?));
            Some(SourceChange { created: vec![(path, text)], ..SourceChange::default() })
        }
    }
}

/// Adds `items` to the list under `key` in `mapping`. `None` where that is written in brackets.
fn append(document: &Document, mapping: GroupId, key: &str, items: &str) -> Option<TextEdit> {
    let (tree, text, newline) = (&document.tree, document.text, newline(document.text));
    let column =
        |group: GroupId| tree[group].range.start() - line_start(text, tree[group].range.start());
    let after = |group: GroupId| TextRange::at(line_end(text, tree[group].range.end()), 0);
    let is_empty = |id: EntryId| tree[id].value.is_none_or(|it| &text[it] == "[]");
    let (range, lines) = match tree.get(mapping, key) {
        _ if tree[mapping].style != Style::Block => return None,
        None => {
            let lines = format!("{key}:\n{}", indented(items, 2, "\n"));
            (after(mapping), indented(&lines, column(mapping), newline))
        }
        Some(id) if is_empty(id) => {
            let colon = TextRange::at(tree[id].colon?, 0);
            let end = TextRange::at(line_end(text, colon.start()), 0);
            (
                tree[id].value.map_or(end, |it| it.cover(colon)),
                indented(items, column(mapping) + 2, newline),
            )
        }
        Some(id) => {
            let list = tree[id].child.filter(|&it| tree[it].style == Style::Block)?;
            (after(list), indented(items, column(list), newline))
        }
    };
    Some(document.edit(range, format!("{newline}{lines}")))
}

/// The column and then its fields, as dbt lists them, each with its type if that is known.
fn flatten(prefix: &str, column: &Column, listed: &mut Vec<(String, Option<String>)>) {
    if column.name.is_empty() {
        return;
    }
    let name = format!("{prefix}{}", column.name);
    let (is_array, element) = match &column.data_type {
        DataType::Array(element) => (true, &**element),
        other => (false, other),
    };
    let data_type = match element {
        DataType::Unknown => None,
        DataType::Struct(_) => Some(if is_array { "array" } else { "struct" }.to_owned()),
        _ => Some(column.data_type.to_string().to_lowercase()),
    };
    listed.push((name.clone(), data_type));
    if let DataType::Struct(fields) = element {
        fields.iter().for_each(|field| flatten(&format!("{name}."), field, listed));
    }
}

fn indented(lines: &str, by: usize, newline: &str) -> String {
    lines.lines().map(|line| format!("{:by$}{line}", "")).join(newline)
}

/// In quotes, if YAML would take it for anything but this string.
fn scalar(text: &str) -> String {
    const SPECIAL: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let is_plain = text.trim_end_matches('>').split(['.', '<']).all(sql::is_identifier)
        && !SPECIAL.iter().any(|it| it.eq_ignore_ascii_case(text));
    if is_plain { text.to_owned() } else { serde_json::json!(text).to_string() }
}
