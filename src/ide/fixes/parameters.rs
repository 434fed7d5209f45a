//! The quick fixes that add, remove and rename parameters.

use itertools::Itertools;

use super::Fixer;
use crate::base::{Fix, ScalarType, Span, TextRange, Value};
use crate::ide::document::{Document, text_at};
use crate::ide::parameters::{self, execute_ext};
use crate::ide::syntax::{EntryId, GroupId, GroupKind, Tree, is_name_char};
use crate::sql;

impl Fixer<'_> {
    pub(super) fn unbound_parameter(&mut self) -> Option<()> {
        let (analysis, project) = (self.document.analysis, self.document.project);
        // The finding is on a use, or else on a set and related to a use.
        let used = self.finding.related.first().map_or(self.finding.span, |it| it.span);
        let name = text_at(project, used)?.strip_prefix('@')?.trim_matches('`');
        let config = &project.node(self.node).config;
        let Some(execute_ext) = execute_ext(analysis, self.node) else {
            matches!(config.materialized()?, "incremental_ext" | "script").then_some(())?;
            let sets = format!("{{'variable_set_values': [{{'{name}': ''}}]}}");
            let edit = self.insertion(self.document.config_calls().next()?, "execute_ext", &sets);
            self.offer(format!("Add a variable set with `{name}`"), [edit]);
            return Some(());
        };
        let given = parameters::of_node(analysis, self.node);
        let is_respelt = matches!(self.finding.fix.as_deref(), Some(Fix::Respell { .. }));
        if let ([only], false, true) = (&given[..], is_respelt, used == self.finding.span) {
            let new = format!("@{}", only.name);
            self.offer(format!("Change to `{new}`"), [self.document.edit(self.range, new)]);
        }
        // A set of an overwrite has one parameter.
        if config.get("incremental_strategy").and_then(Value::as_str) == Some("insert_overwrite") {
            return None;
        }
        let sets = execute_ext.get("variable_set_values")?;
        let document = Document::open(analysis, sets.span.file)?;
        let (tree, sets) = (&document.tree, written_sets(&document.tree, sets.span)?);
        let example = sets.iter().find_map(|&set| tree[find(tree, set, name)?].value);
        let value = example.map_or_else(|| stand_in(execute_ext, name), |it| &document.text[it]);
        let lacking = sets.iter().filter(|&&set| find(tree, set, name).is_none());
        let insertions = lacking.map(|&set| tree.insertion(set, Some(name), value));
        let edits = insertions.map(|(range, text)| document.edit(range, text)).collect_vec();
        let place = match (edits.len(), example) {
            (1, Some(_)) => "this set",
            (_, Some(_)) => "the sets that lack it",
            (_, None) => "each set",
        };
        self.offer(format!("Add `{name}` to {place}"), edits);
        Some(())
    }

    pub(super) fn unused_parameter(&mut self) -> Option<()> {
        let (analysis, tree) = (self.document.analysis, &self.document.tree);
        let name = tree.key(tree.entry_of(self.range)?)?;
        let execute_ext = execute_ext(analysis, self.node)?;
        let sets = written_sets(tree, execute_ext.get("variable_set_values")?.span)?;
        if sets.iter().any(|&set| tree.written(set).count() == 1 && find(tree, set, name).is_some())
        {
            return None;
        }
        let types =
            execute_ext.entry("variable_set_types").and_then(|it| tree.entry_of(it.0.span.range));
        let declared = types.and_then(|types| {
            let mapping = tree[types].child?;
            let own = find(tree, mapping, name)?;
            Some(if tree.written(mapping).count() == 1 { types } else { own })
        });
        let doomed = sets.iter().filter_map(|&set| find(tree, set, name)).chain(declared);
        let edits = doomed.flat_map(|id| self.removal(&[id])).collect_vec();
        self.offer(format!("Remove `{name}` from each set"), edits);
        Some(())
    }

    /// For a key that is no name, or that a set has twice.
    pub(super) fn rename_parameter(&mut self, id: EntryId) -> Option<()> {
        let (document, tree) = (self.document, &self.document.tree);
        let written = tree.key(id)?;
        if sql::is_identifier(written) {
            self.remove(id);
            return Some(());
        }
        let name = written.trim_start_matches('@').trim().replace(|c| !is_name_char(c), "_");
        let same = tree.entry_ids().filter(|&it| tree.key(it) == Some(written));
        let edits = same.filter_map(|it| Some(document.edit(tree[it].key?.inner, &name)));
        sql::is_identifier(&name).then(|| self.offer(format!("Change to `{name}`"), edits))
    }
}

/// The mappings of the list at `span`, if it is written out as a list of nothing else.
fn written_sets(tree: &Tree, span: Span) -> Option<Vec<GroupId>> {
    let starts_there = |range: TextRange| range.start() == span.range.start();
    let list = tree
        .group_ids()
        .find(|&it| tree[it].kind == GroupKind::List && starts_there(tree[it].range))?;
    let is_mapping =
        |&set: &GroupId| tree[set].kind == GroupKind::Map || tree.callee(set) == Some("dict");
    tree.written(list).map(|item| tree[item].child.filter(is_mapping)).collect()
}

fn find(tree: &Tree, mapping: GroupId, name: &str) -> Option<EntryId> {
    tree.written(mapping).find(|&it| tree.key(it).is_some_and(|key| key.eq_ignore_ascii_case(name)))
}

/// A value of the parameter's declared type, for the user to replace.
fn stand_in(execute_ext: &Value, name: &str) -> &'static str {
    let declared = execute_ext.get("variable_set_types").and_then(|it| it.get(name)?.as_str());
    match declared.and_then(ScalarType::parse) {
        Some(
            ScalarType::Int64 | ScalarType::Float64 | ScalarType::Numeric | ScalarType::BigNumeric,
        ) => "0",
        Some(ScalarType::Bool) => "false",
        Some(ScalarType::Date | ScalarType::DateTime | ScalarType::Timestamp) => "'1970-01-01'",
        Some(ScalarType::Time) => "'00:00:00'",
        Some(ScalarType::Json) => "'{}'",
        _ => "''",
    }
}
