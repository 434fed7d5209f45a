//! Keys and values from the catalogue, in `config()` and in YAML alike.

use super::Completer;
use crate::ide::SymbolKind;
use crate::ide::document::{Document, Language, Slot};
use crate::ide::keys::{Key, Section, Type};
use crate::ide::macros;
use crate::ide::query::is_placeholder;
use crate::ide::syntax::{EntryId, GroupKind, Style, Word};
use crate::template::{BUILT_IN_PACKAGE, BlockKind};

/// How a key is written at the cursor.
#[derive(Clone, Copy, PartialEq)]
enum Spelling {
    /// Its quotes or its colon are there already.
    Alone,
    Argument,
    InJinja,
    InYaml,
}

impl Completer<'_> {
    /// Gives whether the catalogue has all that can stand here.
    pub(super) fn config(&mut self, id: EntryId) -> bool {
        let (document, offset) = (self.document, self.offset);
        let (entry, group) = (&document.tree[id], &document.tree[document.tree[id].group]);
        let is_jinja = group.style == Style::Jinja;
        let in_key =
            group.kind != GroupKind::List && entry.colon.is_none_or(|colon| offset < colon);
        let word = if in_key { entry.key.or(entry.word) } else { entry.word };
        let is_elsewhere = match word {
            Some(word) => !word.inner.touches(offset),
            None => entry.value.is_some(),
        };
        if is_elsewhere || (!is_jinja && group.style == Style::Block && entry.colon == Some(offset))
        {
            return word.is_some() && !is_jinja;
        }
        let is_quoted = word.is_some_and(Word::is_quoted);
        word.inspect(|word| self.replace(word.inner));
        let spelling = match group.kind {
            _ if is_quoted || (in_key && entry.colon.is_some()) => Spelling::Alone,
            GroupKind::Call(_) => Spelling::Argument,
            _ if is_jinja => Spelling::InJinja,
            _ => Spelling::InYaml,
        };
        if in_key {
            let Some(holder) = document.holder(entry.group) else { return false };
            self.keys(id, holder, spelling);
            return true;
        }
        let Some(slot) = document.slot(id) else { return false };
        let first = self.items.len();
        // An item of a list, whose first key is being typed.
        if group.kind == GroupKind::List && group.style == Style::Block && slot.key.is.is_mapping()
        {
            self.keys(id, slot, spelling);
        } else {
            self.values(id, slot, is_jinja, is_quoted);
        }
        if is_jinja && !is_quoted && !slot.key.is.is_bare() {
            self.quote_from(first);
        }
        // A bare name in Jinja may also be a variable's.
        is_quoted || (word.is_none() && self.items.len() > first)
    }

    fn keys(&mut self, id: EntryId, holder: Slot, spelling: Spelling) {
        let (document, tree) = (self.document, &self.document.tree);
        let first = self.items.len();
        match &holder.key.is {
            Type::Set | Type::ParameterTypes => {
                self.parameters("");
                for name in self.used_parameters(id) {
                    self.add(name, SymbolKind::Parameter);
                }
            }
            Type::Test => self.generic_tests(),
            Type::Folders if !document.text[self.range].starts_with('+') => self.folders(id),
            _ => {}
        }
        let is_written = |name: &str| {
            tree.written(tree[id].group)
                .any(|it| it != id && tree.key(it).is_some_and(|it| it.eq_ignore_ascii_case(name)))
        };
        let mut named = self.items.split_off(first);
        named.retain(|item| !is_written(&item.label));
        named.iter_mut().for_each(|item| item.text = spelling.of(&item.text));
        if let Some(section) = holder.key.is.section() {
            let prefix = if holder.key.is == Type::Folders { "+" } else { "" };
            self.section(id, section, prefix, spelling, &is_written);
        }
        self.items.append(&mut named);
    }

    fn section(
        &mut self,
        id: EntryId,
        section: &Section,
        prefix: &str,
        spelling: Spelling,
        is_written: &dyn Fn(&str) -> bool,
    ) {
        let document = self.document;
        let kind = document.node_section(id);
        let fits = |key: &&Key| {
            (key.of.is_empty() || key.of.contains(&kind))
                && !is_written(&key.name)
                && !document.excludes(id, &key.unless)
                && !(spelling == Spelling::Argument && key.name.contains('-'))
        };
        for key in section.values().filter(fits) {
            let item = self.add(format!("{prefix}{}", key.name), SymbolKind::Key);
            item.text = spelling.of(&item.label);
            item.detail = Some(key.describe_type().to_owned());
            item.documentation = Some(key.markdown());
            let value = match (&key.is, key.many) {
                (Type::Set, _) => "[{$0}]",
                (is, _) if is.is_bare() => continue,
                (is, false) if is.is_mapping() => "{$0}",
                _ => "'$0'",
            };
            if matches!(spelling, Spelling::Argument | Spelling::InJinja) {
                item.snippet = Some(format!("{}{value}", item.text));
            }
        }
    }

    /// The packages, folders and nodes one level below the entry's mapping.
    fn folders(&mut self, id: EntryId) {
        let (tree, project) = (&self.document.tree, self.document.project);
        let mut path: Vec<&str> =
            tree.ancestors(id).skip(1).filter_map(|it| tree.key(it)).collect();
        let section = path.pop().unwrap_or_default();
        path.reverse();
        let ids = project.ids().filter(|&id| {
            section.trim_start_matches("data_").starts_with(project.kind(id).as_str())
        });
        for declaration in ids.map(|id| project.declaration(id)) {
            let is_below =
                declaration.fqn.iter().zip(&path).all(|(own, written)| &**own == *written);
            if let Some(next) = declaration.fqn.get(path.len())
                && is_below
            {
                self.add(&**next, SymbolKind::Package);
            }
        }
    }

    /// The parameters that the SQL of the entry's model reads.
    fn used_parameters(&self, id: EntryId) -> Vec<String> {
        let document = self.document;
        let file = document
            .subject(id)
            .map_or(document.file.id, |it| document.project.declaration(it).span.file);
        let Some(model) = Document::open(document.analysis, file) else { return Vec::new() };
        model.parameter_uses().into_iter().map(|it| model.text[it].to_owned()).collect()
    }

    fn values(&mut self, id: EntryId, slot: Slot, is_jinja: bool, is_quoted: bool) {
        let (document, tree) = (self.document, &self.document.tree);
        for (value, doc) in document.allowed_values(id) {
            self.add(value, SymbolKind::Value).documentation = doc.map(str::to_owned);
        }
        match slot.key.is {
            Type::Column => {
                // The others in the same list, or the same list of properties.
                let around =
                    tree.ancestors(id).find(|&it| tree[tree[it].group].kind == GroupKind::List);
                let around = around.filter(|&it| it == id || tree.key(id) == Some("name"));
                let name = |item: EntryId| {
                    tree.word(tree[item].child.and_then(|it| tree.get(it, "name")).unwrap_or(item))
                };
                let others = around
                    .into_iter()
                    .flat_map(|own| tree.written(tree[own].group).filter(move |&it| it != own));
                let listed: Vec<&str> = others.filter_map(name).collect();
                let columns = match document.language {
                    Language::Sql => Some(document.query().semantics().columns),
                    _ => document
                        .subject(id)
                        .map(|node| document.analysis.likely_columns(node).clone()),
                };
                for column in columns.iter().flat_map(|columns| columns.known.iter()) {
                    if !listed.iter().any(|it| column.is_named(it)) && !is_placeholder(&column.name)
                    {
                        self.column(column);
                    }
                }
            }
            Type::NodeName => {
                let section = document.node_section(id);
                let section = if section == "unit_tests" { "models" } else { &section };
                for (node, declaration) in
                    self.referable().filter(|(_, it)| section.starts_with(it.kind.as_str()))
                {
                    self.node(node, &*declaration.name);
                }
            }
            Type::MacroName => {
                let own = document
                    .project
                    .macros()
                    .iter()
                    .filter(|it| it.package == document.package.name);
                own.for_each(|it| _ = self.add(&*it.name, SymbolKind::Macro));
            }
            Type::Test => self.generic_tests(),
            Type::Call => self.calls("", ""),
            Type::Relation if is_quoted => self.calls("{{ ", " }}"),
            Type::Relation if is_jinja => self.calls("", ""),
            Type::Relation => self.calls("\"{{ ", " }}\""),
            Type::Sql => _ = self.parameter(),
            _ => {}
        }
    }

    fn generic_tests(&mut self) {
        let document = self.document;
        let is_test = |name: &str, kind| kind == BlockKind::Test || name.starts_with("test_");
        for test in document.project.macros().iter().filter(|it| is_test(&it.name, it.block.kind)) {
            let name = test.name.strip_prefix("test_").unwrap_or(&test.name);
            let is_near =
                test.package == document.package.name || &*test.package == BUILT_IN_PACKAGE;
            let label = if is_near { name.to_owned() } else { format!("{}.{name}", test.package) };
            self.add(label, SymbolKind::Test).detail = Some(macros::signature(test));
        }
    }
}

impl Spelling {
    fn of(self, key: &str) -> String {
        match self {
            Spelling::Alone => key.to_owned(),
            Spelling::Argument => format!("{key}="),
            Spelling::InJinja => format!("'{key}': "),
            Spelling::InYaml => format!("{key}: "),
        }
    }
}
