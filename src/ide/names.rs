//! What the names in Jinja and in YAML refer to. This reads the text, not a render, so it sees every
//! branch of an `if`, and works where the template is broken.

use std::sync::Arc;

use super::SymbolKind;
use super::builtins::Builtin;
use super::document::{Document, Language};
use super::keys::{self, Key, Type};
use super::navigation::node_kind;
use super::syntax::{EntryId, GroupId, Tag, TokenKind};
use crate::base::{Reference, TextRange};
use crate::project::{NodeId, Project};
use crate::template::{BUILT_IN_PACKAGE, Macro};

pub(super) struct Name {
    /// Without quotes or `@`.
    pub range: TextRange,
    pub referent: Referent,
    pub is_definition: bool,
}

#[derive(Clone, PartialEq)]
pub(super) enum Referent {
    Node(NodeId),
    Source(String),
    Package(String),
    /// By package and name.
    Macro(Arc<str>, Arc<str>),
    Var(String),
    Doc(String),
    /// A Jinja variable, by the place where it is first set.
    Local(TextRange),
    Builtin(&'static Builtin),
    Key(&'static Key),
    /// One of the key's `values`.
    Value(&'static Key, &'static str),
    /// In lower case.
    Parameter(String),
    /// A column that a config or a properties file names, in lower case.
    Column(NodeId, String),
}

/// A Jinja variable, and where it can be seen.
pub(super) struct Binding {
    pub name: TextRange,
    pub scope: TextRange,
}

impl Document<'_> {
    pub fn name_at(&self, offset: usize) -> Option<Name> {
        let is_near = |it: TextRange| it.start() <= offset + 1 && offset <= it.end() + 1;
        // A cursor on a quote or an `@` means the name inside.
        let is_marked = |at: Option<usize>| {
            matches!(at.and_then(|at| self.text.as_bytes().get(at)), Some(b'\'' | b'"' | b'@'))
        };
        let reaches = |name: &Name| {
            name.range.touches(offset)
                || is_marked(if offset < name.range.start() {
                    Some(offset)
                } else {
                    offset.checked_sub(1)
                })
        };
        let near = self.names(&is_near).into_iter().filter(reaches);
        near.max_by_key(|name| (name.range.touches(offset), name.range.start()))
    }

    /// In no order. Only those that are `wanted` are resolved, since that may parse other nodes.
    pub fn names(&self, wanted: &dyn Fn(TextRange) -> bool) -> Vec<Name> {
        let bindings = self.bindings();
        let mut names = Vec::new();
        let mut add = |range: TextRange, find: &dyn Fn() -> Option<(Referent, bool)>| {
            let found = (!range.is_empty() && wanted(range)).then(find).flatten();
            names.extend(found.map(|(referent, is_definition)| Name {
                range,
                referent,
                is_definition,
            }));
        };
        for tag in &self.tree.tags {
            for (index, token) in tag.tokens.iter().enumerate() {
                add(token.word.inner, &|| match token.kind {
                    TokenKind::Name => self.variable(tag, index, &bindings),
                    TokenKind::String if self.tree[token.entry].word == Some(token.word) => {
                        Some((self.argument(token.entry)?, false))
                    }
                    _ => None,
                });
            }
        }
        for id in self.tree.entry_ids() {
            let entry = &self.tree[id];
            entry.key.inspect(|key| add(key.inner, &|| self.key_name(id)));
            entry.word.inspect(|word| add(word.inner, &|| self.value_name(id)));
        }
        for range in self.parameter_uses() {
            add(range, &|| Some((Referent::Parameter(self.text[range].to_lowercase()), false)));
        }
        names
    }

    fn key_name(&self, id: EntryId) -> Option<(Referent, bool)> {
        let name = self.tree.key(id)?;
        Some(match self.mapping_type(id)? {
            Type::Set => (Referent::Parameter(name.to_lowercase()), true),
            Type::ParameterTypes => (Referent::Parameter(name.to_lowercase()), false),
            Type::Vars if self.is_package(name) => (Referent::Package(name.to_owned()), false),
            Type::Vars => (Referent::Var(name.to_owned()), true),
            Type::Test => (self.generic_test(name)?, false),
            Type::Folders if self.type_of(id) == Some(&Type::Folders) => {
                (Referent::Node(self.named_node(id)?), false)
            }
            _ => (Referent::Key(self.slot(id)?.key), false),
        })
    }

    fn value_name(&self, id: EntryId) -> Option<(Referent, bool)> {
        let (key, word) = (self.slot(id)?.key, self.tree.word(id)?);
        if self.language == Language::Sql && !self.tree[id].word?.is_quoted() && !key.is.is_bare() {
            return None;
        }
        Some(match key.is {
            Type::Column => (Referent::Column(self.subject(id)?, word.to_lowercase()), false),
            Type::NodeName => (Referent::Node(self.named_node(id)?), false),
            Type::TableName => (Referent::Node(self.named_node(id)?), true),
            Type::SourceName => (Referent::Source(word.to_owned()), true),
            Type::MacroName => (Referent::of(self.find_macro(word)?), false),
            Type::Test => (self.generic_test(word)?, false),
            _ => {
                let value = key.values.keys().find(|value| value.eq_ignore_ascii_case(word))?;
                (Referent::Value(key, value), false)
            }
        })
    }

    fn generic_test(&self, name: &str) -> Option<Referent> {
        let (package, name) = name.split_at(name.find('.').map_or(0, |dot| dot + 1));
        self.find_macro(&format!("{package}test_{name}")).map(Referent::of)
    }

    /// By its name, with or without a package.
    pub fn find_macro(&self, name: &str) -> Option<&Arc<Macro>> {
        match name.split_once('.') {
            Some((package, name)) => self.project.macros().get(package, name),
            None => self.project.macros().resolve(&self.package.name, name),
        }
    }

    /// What a string among a call's arguments names.
    fn argument(&self, id: EntryId) -> Option<Referent> {
        let (call, text) = (self.tree[id].group, self.tree.word(id)?);
        let (callee, arguments) = (self.tree.callee(call)?, self.tree.arguments(call));
        let index = arguments.iter().position(|&it| it == self.tree[id].word)?;
        Some(match (callee.trim_start_matches("builtins."), index, arguments.len()) {
            ("ref" | "doc", 0, 2) => Referent::Package(text.to_owned()),
            ("source", 0, _) => Referent::Source(text.to_owned()),
            ("ref" | "source", ..) => Referent::Node(self.lookup(&self.reference(call)?)?),
            ("var" | "var.has_var", 0, _) => Referent::Var(text.to_owned()),
            ("doc", ..) => Referent::Doc(text.to_owned()),
            ("config.get" | "config.require", 0, _) => {
                Referent::Key(keys::section("config").get(text)?)
            }
            ("adapter.dispatch", 0, _) => {
                let namespace = self.tree.written(call).nth(1).and_then(|it| self.tree.word(it));
                Referent::of(self.project.macros().dispatch(&self.package.name, text, namespace)?)
            }
            _ => return None,
        })
    }

    /// The call, if it is a `ref` or a `source` of plain strings.
    pub fn reference(&self, call: GroupId) -> Option<Reference> {
        let callee = self.tree.callee(call)?.trim_start_matches("builtins.");
        let arguments = self.tree.arguments(call).into_iter();
        let names: Option<Vec<Arc<str>>> =
            arguments.map(|it| Some(self.text[it?.inner].into())).collect();
        let mut names = names?;
        let (name, first) = (names.pop()?, names.pop());
        let version =
            ["v", "version"].iter().find_map(|it| self.tree.word(self.tree.get(call, it)?));
        match callee {
            "ref" => {
                Some(Reference::Ref { package: first, name, version: version.map(Into::into) })
            }
            "source" => Some(Reference::Source { source: first?, table: name }),
            _ => None,
        }
    }

    fn variable(&self, tag: &Tag, index: usize, bindings: &[Binding]) -> Option<(Referent, bool)> {
        let (token, name) = (tag.tokens[index], self.tree.token(tag, index));
        let before = |by: usize| index.checked_sub(by).map_or("", |it| self.tree.token(tag, it));
        let range = token.word.range;
        let defined = |name: &str| Referent::Macro(self.package.name.clone(), name.into());
        match (index, self.tree.keyword(tag)) {
            (1, "macro") => return Some((defined(name), true)),
            (1, "test") => return Some((defined(&format!("test_{name}")), true)),
            (1, "docs") => return Some((Referent::Doc(name.to_owned()), true)),
            (1, "snapshot") => return Some((Referent::Node(self.node_at(range.end())?), true)),
            (0, keyword) if !keyword.is_empty() => return None,
            _ => {}
        }
        let is_keyword_argument = self.tree[token.entry].key == Some(token.word)
            && self.tree.callee(self.tree[token.entry].group).is_some()
            && bindings.iter().all(|it| it.name != range);
        if is_keyword_argument
            || matches!(before(1), "|" | "is")
            || [before(1), before(3)] == ["."; 2]
        {
            return None;
        }
        let dotted = match before(1) {
            "." => format!("{}.{name}", before(2)),
            _ => name.to_owned(),
        };
        let visible = bindings.iter().filter(|it| it.scope.contains(range));
        let local =
            visible.filter(|it| self.text[it.name] == dotted).min_by_key(|it| it.scope.len());
        if let Some(local) = local {
            return Some((Referent::Local(local.name), local.name == range));
        }
        let is_qualifier = self.tree.token(tag, index + 1) == "." && dotted == name;
        let found = self.find_macro(&dotted).filter(|_| !is_qualifier);
        let referent = match (found, Builtin::find(&dotted)) {
            (Some(found), builtin) if builtin.is_none() || &*found.package != BUILT_IN_PACKAGE => {
                Referent::of(found)
            }
            (_, Some(builtin)) => Referent::Builtin(builtin),
            _ if is_qualifier && (self.is_package(name) || name == BUILT_IN_PACKAGE) => {
                Referent::Package(name.to_owned())
            }
            _ => return None,
        };
        Some((referent, false))
    }

    pub fn bindings(&self) -> Vec<Binding> {
        let (tree, blocks) = (&self.tree, self.tree.blocks());
        let whole = TextRange::at(0, self.text.len());
        let mut bindings = Vec::new();
        for (index, tag) in tree.tags.iter().enumerate() {
            let around = |keywords: &[&str]| {
                let mut open = blocks[..blocks.partition_point(|it| it.heads[0] <= index)].iter();
                let block =
                    open.rfind(|it| keywords.contains(&it.keyword) && it.range.contains(tag.range));
                block.map_or(whole, |block| block.range)
            };
            let until = |stop: &str| {
                let tokens = tag.tokens.iter().skip(1);
                let tokens =
                    tokens.take_while(|it| ![stop, ".", "|"].contains(&&self.text[it.word.range]));
                tokens.filter(|it| it.kind == TokenKind::Name).map(|it| it.word.range).collect()
            };
            let (names, scope): (Vec<TextRange>, _) = match tree.keyword(tag) {
                "set" => (until("="), around(&["macro", "test", "materialization"])),
                "for" => (until("in"), around(&["for"])),
                keyword @ ("macro" | "test") => {
                    let call = tag.tokens.get(3).map(|first| tree[first.entry].group);
                    let entries = call.into_iter().flat_map(|call| tree.written(call));
                    let names = entries.filter_map(|id| tree[id].key.or(tree[id].word));
                    (names.map(|word| word.range).collect(), around(&[keyword]))
                }
                _ => continue,
            };
            bindings.extend(names.into_iter().map(|name| Binding { name, scope }));
        }
        bindings
    }
}

impl Referent {
    fn of(definition: &Arc<Macro>) -> Referent {
        Referent::Macro(definition.package.clone(), definition.name.clone())
    }

    pub fn kind(&self, project: &Project) -> SymbolKind {
        match self {
            Referent::Node(id) => node_kind(project, *id),
            Referent::Source(_) => SymbolKind::Source,
            Referent::Package(_) => SymbolKind::Package,
            Referent::Macro(..) => SymbolKind::Macro,
            Referent::Var(_) => SymbolKind::Var,
            Referent::Doc(_) => SymbolKind::Doc,
            Referent::Builtin(builtin) if builtin.is_function() => SymbolKind::Function,
            Referent::Local(_) | Referent::Builtin(_) => SymbolKind::Local,
            Referent::Key(_) => SymbolKind::Key,
            Referent::Value(..) => SymbolKind::Value,
            Referent::Parameter(_) => SymbolKind::Parameter,
            Referent::Column(..) => SymbolKind::Column,
        }
    }
}
