//! The quick fixes for a finding. They edit the file where it was found, in its own style.

mod parameters;

use itertools::Itertools;

use super::document::Document;
use super::keys::Type;
use super::syntax::{EntryId, GroupId, GroupKind, Style, find_name};
use super::{Action, ActionKind, TextEdit, navigation, to_fan_out};
use crate::base::{Code, Diagnostic, Fix, TextRange, closest};
use crate::config::MAX_POOL_SIZE;
use crate::project::NodeId;
use crate::sql;

/// `finding` is one of `node`, in `document`. The likeliest fix comes first.
pub(super) fn of(document: &Document, node: NodeId, finding: &Diagnostic) -> Vec<Action> {
    let range = document.clamp(finding.span.range);
    let mut fixer = Fixer { document, node, finding, range, actions: Vec::new() };
    let is_respelt = fixer.respell().is_some();
    fixer.in_code();
    if let Some(entry) = document.tree.entry_of(range) {
        fixer.in_config(entry, is_respelt);
    }
    let is_only = fixer.actions.len() == 1;
    if let Some(first) = fixer.actions.first_mut() {
        // A new parameter's value is only a stand-in.
        first.is_preferred = is_respelt || (is_only && finding.code != Code::UnboundParameter);
    }
    fixer.actions
}

struct Fixer<'a> {
    document: &'a Document<'a>,
    node: NodeId,
    finding: &'a Diagnostic,
    range: TextRange,
    actions: Vec<Action>,
}

impl<'a> Fixer<'a> {
    fn offer(&mut self, title: impl Into<String>, edits: impl IntoIterator<Item = TextEdit>) {
        let action = Action::new(ActionKind::QuickFix, title, edits.into_iter().collect());
        self.actions.push(Action { finding: Some(self.finding.clone()), ..action });
    }

    fn respell(&mut self) -> Option<()> {
        let (written, meant) = match self.finding.fix.as_deref() {
            Some(Fix::Respell { written, meant }) => (written.as_str(), meant.as_str()),
            _ => self.guess()?,
        };
        let text = self.document.text;
        let places = find_name(text, self.range, written).collect_vec();
        // In `ref('re')`, or `source('orders', 'order')`, the name is the one in quotes.
        let quoted = places.iter().rfind(|it| text[..it.start()].ends_with(['\'', '"', '`']));
        let place = *quoted.or(places.first())?;
        let is_sql_name = self.finding.code == Code::UnknownColumn
            && quoted.is_none()
            && self.document.tree.entry_at(place.start()).is_none();
        let new = if is_sql_name { super::query::written(meant) } else { meant.to_owned() };
        self.offer(format!("Change to `{meant}`"), [self.document.edit(place, new)]);
        Some(())
    }

    /// A wrong name and the right one, where the finding suggests none.
    fn guess(&self) -> Option<(&'a str, &'a str)> {
        let document = self.document;
        let written = document.text[self.range]
            .split(['\'', '"'])
            .nth(1)
            .unwrap_or(&document.text[self.range]);
        let meant = match self.finding.code {
            Code::UndefinedVar => {
                let vars = navigation::var_entries(document.project, document.package);
                closest(written, vars.filter_map(|(name, _)| name.as_str()))?
            }
            // The names that other databases have.
            Code::UnknownParameterType => match &*written.split('(').next()?.to_lowercase() {
                "varchar" | "char" | "text" | "str" | "uuid" => "STRING",
                "double" | "real" => "FLOAT64",
                "timestamptz" => "TIMESTAMP",
                _ => return None,
            },
            _ => return None,
        };
        Some((written, meant))
    }

    fn in_code(&mut self) {
        match self.finding.code {
            Code::UnboundParameter => _ = self.unbound_parameter(),
            Code::UnusedParameter => _ = self.unused_parameter(),
            Code::IsIncrementalUnsupported => {
                let edits = to_fan_out::without_incremental(self.document, self.range);
                self.offer("Remove what never runs", edits);
            }
            Code::SharedStaging => _ = self.stage_in_temporary_table(),
            _ => {}
        }
        if let Some(Fix::Rewrite(rewrites)) = self.finding.fix.as_deref() {
            for (span, new) in rewrites {
                let title = match &**new {
                    "" => "Remove this comma".to_owned(),
                    _ => format!("Change to {}", super::hover::code(new)),
                };
                self.offer(title, [TextEdit::new(*span, new)]);
            }
        }
    }

    fn in_config(&mut self, id: EntryId, is_respelt: bool) -> Option<()> {
        let (document, tree) = (self.document, &self.document.tree);
        let (group, is_at_key) = (tree[id].group, tree[id].value != Some(self.range));
        let is_item = tree[group].kind == GroupKind::List;
        match self.finding.code {
            Code::CopyPartitions
            | Code::IngestionTimePartitioning
            | Code::VariableSetTypesConflict
            | Code::UnknownKey => self.remove(id),
            Code::SkipUnchanged if is_at_key => self.remove(id),
            Code::OverwriteUniqueKey => {
                self.remove(id);
                self.set(group, "incremental_strategy", "merge");
            }
            Code::VariableSetConflict => {
                self.keep_one(
                    group,
                    &["variable_set_values", "variable_set_relation", "variable_set_sql"],
                );
            }
            Code::StableUnstableConflict => {
                self.keep_one(group, &["stable_columns", "unstable_columns"])
            }
            Code::UpdateExcludeConflict => {
                self.keep_one(group, &["merge_update_columns", "merge_exclude_columns"])
            }
            Code::ExecuteExtMaterialization => {
                let sql = document.analysis.compiled(self.node).sql.text();
                let is_query =
                    sql::statements(sql).iter().all(|it| it.kind == sql::StatementKind::Query);
                self.set(
                    group,
                    "materialized",
                    if is_query { "incremental_ext" } else { "script" },
                );
                self.remove(id);
            }
            Code::WorkerPoolSize => {
                let size =
                    tree.word(id).unwrap_or(&document.text[self.range]).trim().parse::<f64>();
                let size = size.map_or(0, |it| (it as i64).clamp(-1, MAX_POOL_SIZE as i64));
                self.offer(
                    format!("Change to {size}"),
                    [document.edit(tree[id].value?, size.to_string())],
                );
            }
            Code::IgnoredPoolSize => {
                self.remove(id);
                self.set(tree[tree[group].parent?].group, "insert_overwrite_mode", "scalability");
            }
            Code::DuplicateBucket => {
                let set = tree.ancestors(id).nth(1)?;
                self.offer("Remove this set", self.removal(&[set]));
            }
            Code::UnknownColumn | Code::IncomparableColumn
                if is_item && tree.written(group).count() > 1 =>
            {
                self.offer(format!("Remove `{}`", tree.word(id)?), self.removal(&[id]));
            }
            Code::IncomparableColumn if is_at_key => self.leave_out(group)?,
            Code::ParameterName => self.rename_parameter(id)?,
            Code::InvalidType => self.retype(id)?,
            Code::InvalidValue
            | Code::OverwriteMode
            | Code::OverwritePartition
            | Code::IncrementalStrategy
            | Code::UnknownMaterialization
                if !is_respelt && !is_at_key =>
            {
                let written = tree.word(id)?;
                let allowed = document.allowed_values(id);
                let is_valid = tree.key(id) == Some("incremental_strategy")
                    && self.finding.code != Code::IncrementalStrategy;
                for (value, _) in allowed.into_iter().filter(|it| it.0 != written && !is_valid) {
                    self.offer(
                        format!("Change to `{value}`"),
                        [document.edit(tree[id].word?.inner, value)],
                    );
                }
            }
            _ => {}
        }
        Some(())
    }

    /// `doomed` are entries of one group.
    fn removal(&self, doomed: &[EntryId]) -> Vec<TextEdit> {
        self.document
            .tree
            .removal(doomed)
            .into_iter()
            .map(|it| self.document.edit(it, ""))
            .collect()
    }

    fn remove(&mut self, id: EntryId) {
        let key = self.document.tree.key(id).unwrap_or_default();
        self.offer(format!("Remove `{key}`"), self.removal(&[id]));
    }

    /// `value` reads the same in Jinja and in YAML.
    fn insertion(&self, group: GroupId, key: &str, value: &str) -> TextEdit {
        let is_folder = self.document.holder(group).is_some_and(|it| it.key.is == Type::Folders);
        let key = if is_folder { format!("+{key}") } else { key.to_owned() };
        let (range, text) = self.document.tree.insertion(group, Some(&key), value);
        self.document.edit(range, text)
    }

    /// `word` as a string in the language of `group`.
    fn string(&self, group: GroupId, word: &str) -> String {
        let is_plain = self.document.tree[group].style != Style::Jinja && word.contains('_');
        if is_plain && sql::is_identifier(word) { word.to_owned() } else { format!("'{word}'") }
    }

    fn set(&mut self, group: GroupId, key: &str, word: &str) {
        let (tree, value) = (&self.document.tree, self.string(group, word));
        let edit = match tree.get(group, key).map(|it| (tree[it].word, tree[it].value)) {
            Some((Some(old), _)) if old.is_quoted() => self.document.edit(old.inner, word),
            Some((_, Some(old))) => self.document.edit(old, value),
            _ => self.insertion(group, key, &value),
        };
        self.offer(format!("Set `{key}` to `{word}`"), [edit]);
    }

    fn keep_one(&mut self, group: GroupId, keys: &[&str]) {
        let tree = &self.document.tree;
        let present =
            keys.iter().filter_map(|&key| Some((key, tree.get(group, key)?))).collect_vec();
        // The other is inherited.
        if let [(_, only)] = present[..] {
            return self.remove(only);
        }
        for &(key, kept) in &present {
            let types =
                tree.get(group, "variable_set_types").filter(|_| key != "variable_set_values");
            let doomed = present.iter().map(|it| it.1).filter(|&it| it != kept).chain(types);
            self.offer(format!("Keep only `{key}`"), self.removal(&doomed.collect_vec()));
        }
    }

    /// Adds the finding's column to `unstable_columns`.
    fn leave_out(&mut self, config: GroupId) -> Option<()> {
        const KEY: &str = "unstable_columns";
        let Fix::Column(column) = self.finding.fix.as_deref()? else { return None };
        let (document, tree) = (self.document, &self.document.tree);
        let item = self.string(config, column);
        let edit = match tree.get(config, KEY).map(|it| &tree[it]) {
            Some(entry) if entry.word.is_some() => {
                document.edit(entry.value?, format!("[{}, {item}]", &document.text[entry.value?]))
            }
            Some(entry) => {
                let (range, text) = tree.insertion(
                    entry.child.filter(|&it| tree[it].kind == GroupKind::List)?,
                    None,
                    &item,
                );
                document.edit(range, text)
            }
            None => {
                // A new list would replace an inherited one.
                document.project.node(self.node).config.get(KEY).is_none().then_some(())?;
                self.insertion(config, KEY, &format!("[{item}]"))
            }
        };
        self.offer(format!("Add `{column}` to `{KEY}`"), [edit]);
        Some(())
    }

    /// For a value that is right but for its quotes or its brackets.
    fn retype(&mut self, id: EntryId) -> Option<()> {
        let (document, tree) = (self.document, &self.document.tree);
        let (slot, value) = (document.slot(id)?, tree[id].value?);
        let word = tree.word(id).unwrap_or_default().trim().to_lowercase();
        let new = match (&slot.key.is, &*word, tree[id].child.map(|it| &tree[it])) {
            (Type::Boolean, "true" | "yes" | "1", _) => "true".to_owned(),
            (Type::Boolean, "false" | "no" | "0", _) => "false".to_owned(),
            (Type::Integer, ..) => word.parse::<i64>().ok()?.to_string(),
            (Type::Set, _, Some(set))
                if slot.many && set.kind == GroupKind::Map && set.style != Style::Block =>
            {
                let edit = document.edit(value, format!("[{}]", &document.text[value]));
                self.offer("Put it in a list", [edit]);
                return Some(());
            }
            (Type::Section(name), ..) if name == "partition_by" && sql::is_identifier(&word) => {
                format!("{{'field': '{}'}}", tree.word(id)?)
            }
            _ => return None,
        };
        self.offer(format!("Change to `{new}`"), [document.edit(value, new)]);
        Some(())
    }

    /// For a script that creates its staging table, and spells it the same way throughout.
    fn stage_in_temporary_table(&mut self) -> Option<()> {
        const NAME: &str = "_staged";
        let (document, text) = (self.document, self.document.text);
        let table = Some(&text[self.range]).filter(|it| !it.is_empty() && !text.contains(NAME))?;
        let sketch = document.sketch(Some(self.range.start()), 0);
        let before = sql::significant_tokens(&sketch.sql[..self.range.start()]).collect_vec();
        let create = before.iter().rposition(|it| it.is("create"))?;
        let words = ["create", "or", "replace", "table", "if", "not", "exists"];
        before[create..].iter().all(|it| words.iter().any(|word| it.is(word))).then_some(())?;
        let head = before[create].range.cover(before.last()?.range);
        let is_upper = before[create].text == "CREATE";
        let create =
            document.edit(head, if is_upper { "CREATE TEMP TABLE" } else { "create temp table" });
        let uses =
            find_name(text, TextRange::at(0, text.len()), table).map(|it| document.edit(it, NAME));
        self.offer("Stage in a temporary table", uses.chain([create]));
        Some(())
    }
}
