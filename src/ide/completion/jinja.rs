//! The inside of a Jinja tag: the arguments of `ref` and its kin, macros, variables and keywords.

use itertools::Itertools;

use super::Completer;
use crate::ide::builtins::{BUILTINS, Builtin};
use crate::ide::document::Language;
use crate::ide::navigation::var_entries;
use crate::ide::syntax::{EntryId, Tag, TagKind, TokenKind};
use crate::ide::{SymbolKind, keys, macros, signature};
use crate::template::{BUILT_IN_PACKAGE, BlockKind, Macro};

const STATEMENTS: &[&str] =
    &["if", "for", "set", "do", "call", "macro", "test", "snapshot", "docs", "raw", "filter"];

const FILTERS: &[&str] = &[
    "abs",
    "as_bool",
    "as_native",
    "as_number",
    "as_text",
    "capitalize",
    "default",
    "first",
    "float",
    "format",
    "indent",
    "int",
    "items",
    "join",
    "last",
    "length",
    "list",
    "lower",
    "map",
    "max",
    "min",
    "reject",
    "rejectattr",
    "replace",
    "reverse",
    "round",
    "select",
    "selectattr",
    "sort",
    "string",
    "sum",
    "title",
    "tojson",
    "trim",
    "unique",
    "upper",
];

impl Completer<'_> {
    pub(super) fn jinja(&mut self, tag: &Tag) {
        let (tree, offset) = (&self.document.tree, self.offset);
        let Some(entry) = tree.entry_at(offset) else { return };
        let string = tag
            .tokens
            .iter()
            .find(|it| it.kind == TokenKind::String && it.word.inner.touches(offset));
        if (string.is_some() && self.parameter()) || self.config(entry) {
            return;
        }
        let first = self.items.len();
        if let Some(string) = string {
            self.replace(string.word.inner);
            return self.argument(entry);
        }
        if tree[entry].value.is_none() {
            self.argument(entry);
            self.quote_from(first);
            if self.items.len() > first {
                return;
            }
        }
        let index = tag.tokens.partition_point(|it| it.word.range.end() <= self.range.start());
        let before = |by: usize| index.checked_sub(by).map_or("", |it| tree.token(tag, it));
        match (before(1), tree.keyword(tag)) {
            ("", _) if tag.kind == TagKind::Statement => self.statements(tag),
            (_, "macro" | "test" | "snapshot" | "docs") => {}
            ("set" | "for", _) if index == 1 => {}
            ("|", _) => FILTERS.iter().for_each(|&it| _ = self.add(it, SymbolKind::Function)),
            (".", _) => self.members(before(2)),
            _ => {
                self.keyword_arguments(entry);
                self.globals();
            }
        }
    }

    /// The strings that a call takes at this entry.
    fn argument(&mut self, id: EntryId) {
        let (document, tree, project) = (self.document, &self.document.tree, self.document.project);
        let call = tree[id].group;
        let Some(callee) = tree.callee(call).filter(|_| tree[id].key.is_none()) else { return };
        let index = tree[call].entries.iter().position(|&it| it == id).unwrap_or(0);
        let first = tree.word(tree[call].entries[0]).unwrap_or_default();
        let has_two = tree.arguments(call).len() == 2;
        match (callee.trim_start_matches("builtins."), index) {
            ("ref" | "doc", 0) if has_two => self.packages(),
            ("ref", 0 | 1) => {
                for (node, declaration) in
                    self.referable().filter(|(_, it)| index == 0 || *it.package.name == *first)
                {
                    self.node(node, &*declaration.name);
                }
            }
            ("source", 0) => {
                self.sources()
                    .map(|it| it.1)
                    .unique()
                    .for_each(|it| _ = self.add(it, SymbolKind::Source));
            }
            ("source", 1) => {
                self.sources()
                    .filter(|it| it.1 == first)
                    .for_each(|(node, _, table)| _ = self.node(node, table));
            }
            ("var" | "var.has_var", 0) => {
                let given = project.options().vars.value().entries().iter();
                for (name, value) in given.chain(var_entries(project, document.package)) {
                    self.add(name.to_string(), SymbolKind::Var).detail = Some(value.to_string());
                }
            }
            ("doc", 0 | 1) => {
                for doc in project.docs() {
                    self.add(&*doc.name, SymbolKind::Doc).documentation =
                        Some(doc.text.to_string());
                }
            }
            // Their values may be secrets.
            ("env_var", 0) => {
                project.options().env.keys().for_each(|it| _ = self.add(it, SymbolKind::Var))
            }
            ("config.get" | "config.require", 0) => {
                for key in keys::section("config").values() {
                    self.add(&key.name, SymbolKind::Key).documentation = Some(key.markdown());
                }
            }
            _ => {}
        }
    }

    fn statements(&mut self, tag: &Tag) {
        let start = tag.range.start();
        let blocks = self.document.tree.blocks();
        let open = blocks.iter().rfind(|it| it.range.start() < start && start < it.range.end());
        if let Some(keyword) = open.map(|block| block.keyword) {
            self.add(format!("end{keyword}"), SymbolKind::Keyword);
            let branches = if keyword == "if" { &["else", "elif"][..] } else { &[] };
            branches.iter().for_each(|&it| _ = self.add(it, SymbolKind::Keyword));
        }
        STATEMENTS.iter().for_each(|&it| _ = self.add(it, SymbolKind::Keyword));
    }

    fn keyword_arguments(&mut self, id: EntryId) {
        let (document, tree) = (self.document, &self.document.tree);
        let call = tree[id].group;
        let callee = tree.callee(call).filter(|_| tree[id].key.is_none());
        let Some((label, _)) = callee.and_then(|callee| document.signature(callee)) else { return };
        let given = tree.written(call).take_while(|&it| it != id && tree[it].key.is_none()).count();
        for parameter in signature::parameters(&label).iter().skip(given) {
            let name = signature::parameter_name(parameter);
            if tree.get(call, name).is_none() && !name.starts_with('*') {
                let item = self.add(name, SymbolKind::Key);
                (item.text, item.detail) = (format!("{name}="), Some(parameter.clone()));
            }
        }
    }

    fn globals(&mut self) {
        let document = self.document;
        for binding in document.bindings() {
            if binding.scope.touches(self.offset) && binding.name.end() < self.range.start() {
                self.add(&document.text[binding.name], SymbolKind::Local);
            }
        }
        self.builtins("");
        // YAML sees macros only in the strings that are rendered with their node.
        let entry = document.tree.entry_ids().rfind(|&id| {
            document.tree[id].extent.touches(self.offset) && document.slot(id).is_some()
        });
        let is_late = entry.and_then(|it| document.tree.key(it)) != Some("description");
        if document.language == Language::Sql || is_late {
            let near = [&*document.package.name, &*document.project.root().name];
            near.into_iter().unique().for_each(|package| self.macros(package, ""));
            self.packages();
            self.add(BUILT_IN_PACKAGE, SymbolKind::Package);
            for package in
                document.project.packages().iter().filter(|it| !near.contains(&&*it.name))
            {
                self.macros(&package.name, &format!("{}.", package.name));
            }
            self.macros(BUILT_IN_PACKAGE, "");
        }
    }

    fn members(&mut self, owner: &str) {
        self.builtins(&format!("{owner}."));
        self.macros(owner, "");
    }

    fn builtins(&mut self, prefix: &str) {
        for builtin in BUILTINS.iter() {
            let Some(name) = builtin.name.strip_prefix(prefix).filter(|it| !it.contains('.'))
            else {
                continue;
            };
            let item = match builtin.is_function() {
                true => self.callable(name, SymbolKind::Function),
                false => self.add(name, SymbolKind::Local),
            };
            item.detail = Some(builtin.signature.to_owned());
            item.documentation = Some(builtin.doc.to_owned());
        }
    }

    fn packages(&mut self) {
        for package in self.document.project.packages() {
            self.add(&*package.name, SymbolKind::Package);
        }
    }

    fn macros(&mut self, package: &str, prefix: &str) {
        let is_for_people = |it: &Macro| {
            let is_hidden = it.name.contains("__") || Builtin::find(&it.name).is_some();
            it.block.kind == BlockKind::Macro && &*it.package == package && !is_hidden
        };
        for definition in self.document.project.macros().iter().filter(|it| is_for_people(it)) {
            let item = self.callable(&format!("{prefix}{}", definition.name), SymbolKind::Macro);
            item.detail = Some(macros::signature(definition));
        }
    }
}
