//! A file, with its outline and the place in the catalogue of each of its entries.

use std::sync::Arc;

use super::keys::{self, Key, Type};
use super::syntax::{EntryId, GroupId, GroupKind, Tree};
use super::{FilePosition, TextEdit};
use crate::analysis::Analysis;
use crate::base::{FileId, Reference, Span, TextRange};
use crate::project::{File, NodeId, NodeKind, PROJECT_FILE, Package, Project};

pub(super) struct Document<'a> {
    pub analysis: &'a Analysis,
    pub project: &'a Arc<Project>,
    pub package: &'a Arc<Package>,
    pub file: &'a File,
    pub text: &'a str,
    pub language: Language,
    pub tree: Tree<'a>,
    /// For each entry, what its value should be.
    slots: Vec<Option<Slot>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Language {
    Sql,
    Markdown,
    Project,
    Properties,
    /// A seed, say. It has an empty tree.
    Other,
}

#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub key: &'static Key,
    /// False for an item of the list that the key takes.
    pub many: bool,
}

impl<'a> Document<'a> {
    pub fn open(analysis: &'a Analysis, file: FileId) -> Option<Document<'a>> {
        Document::new(analysis, file, None)
    }

    /// With the offset, made valid.
    pub fn at(analysis: &'a Analysis, position: FilePosition) -> Option<(Document<'a>, usize)> {
        let document = Document::new(analysis, position.file, Some(position.offset))?;
        let offset = document.text.floor_char_boundary(position.offset);
        Some((document, offset))
    }

    fn new(analysis: &'a Analysis, file: FileId, cursor: Option<usize>) -> Option<Document<'a>> {
        let project = analysis.project();
        let file = project.files().get(file)?;
        let (text, language) = (&**file.text().ok()?, Language::of(file));
        let tree = match language {
            Language::Sql | Language::Markdown => Tree::of_jinja(text),
            Language::Project | Language::Properties => Tree::of_yaml(text, cursor),
            Language::Other => Tree { text, ..Tree::default() },
        };
        let (package, slots) = (project.package_of(file), Vec::with_capacity(tree.entries.len()));
        let mut document =
            Document { analysis, project, package, file, text, language, tree, slots };
        for id in document.tree.entry_ids() {
            document.slots.push(document.find_slot(id));
        }
        Some(document)
    }

    pub fn span(&self, range: TextRange) -> Span {
        Span::new(self.file.id, range)
    }

    /// `range`, moved back into the text and onto the boundaries of characters.
    pub fn clamp(&self, range: TextRange) -> TextRange {
        let floor = |offset| self.text.floor_char_boundary(offset);
        TextRange::new(floor(range.start()), floor(range.end()))
    }

    pub fn edit(&self, range: TextRange, text: impl Into<String>) -> TextEdit {
        TextEdit::new(self.span(range), text)
    }

    pub fn slot(&self, id: EntryId) -> Option<Slot> {
        self.slots[id.0]
    }

    pub fn type_of(&self, id: EntryId) -> Option<&'static Type> {
        self.slot(id).map(|slot| &slot.key.is)
    }

    /// What the group as a whole should be.
    pub fn holder(&self, id: GroupId) -> Option<Slot> {
        let group = &self.tree[id];
        match (group.kind, group.parent, self.tree.callee(id)) {
            (GroupKind::Tag, ..) => None,
            (_, _, Some("config")) => Some(unnamed("config")),
            (_, Some(parent), None | Some("dict")) => {
                self.slot(parent).filter(|_| self.tree[parent].child == Some(id))
            }
            (_, None, _) if self.language == Language::Project => Some(unnamed("project")),
            (_, None, _) => Some(unnamed("properties")),
            _ => None,
        }
    }

    /// The type of the mapping that an entry is in.
    pub fn mapping_type(&self, id: EntryId) -> Option<&'static Type> {
        let group = self.tree[id].group;
        let holder = self.holder(group).filter(|_| self.tree[group].kind != GroupKind::List)?;
        Some(&holder.key.is)
    }

    fn find_slot(&self, id: EntryId) -> Option<Slot> {
        let (entry, group) = (&self.tree[id], self.tree[id].group);
        let holder = self.holder(group)?;
        if self.tree[group].kind == GroupKind::List {
            return Some(Slot { many: false, ..holder });
        }
        let Some(name) = self.tree.key(id) else {
            // `config({…})`.
            return entry.child.and(self.tree.callee(group)).map(|_| holder);
        };
        let known = holder.key.is.section().and_then(|section| section.get(name));
        let known = known.map(|key| Slot { key, many: key.many });
        match holder.key.is {
            // As in dbt, a mapping without its `+` is a folder.
            Type::Folders if !self.text[entry.key?.inner].starts_with('+') => {
                let is_mapping = entry.child.is_some_and(|it| self.tree[it].kind == GroupKind::Map);
                known.filter(|_| !is_mapping).or(Some(unnamed("folder")))
            }
            Type::Vars if self.is_package(name) => Some(unnamed("vars")),
            Type::ParameterTypes => Some(unnamed("parameter_type")),
            Type::Test => Some(unnamed("test")),
            _ => known,
        }
    }

    pub fn is_package(&self, name: &str) -> bool {
        self.project.packages().iter().any(|package| &*package.name == name)
    }

    /// The `config()` calls.
    pub fn config_calls(&self) -> impl DoubleEndedIterator<Item = GroupId> {
        self.tree.group_ids().filter(|&id| self.tree.callee(id) == Some("config"))
    }

    /// The nodes whose SQL or rows are in this file.
    pub fn own_nodes(&self) -> impl DoubleEndedIterator<Item = NodeId> {
        let is_yaml = self.file.path.extension().is_some_and(|it| it == "yml" || it == "yaml");
        let ids = self.project.nodes_in(self.file.id).iter().copied();
        ids.filter(move |&id| !is_yaml && self.project.declaration(id).span.file == self.file.id)
    }

    /// The node that the text at `offset` belongs to, defines or describes.
    pub fn node_at(&self, offset: usize) -> Option<NodeId> {
        let starts_before =
            |&id: &NodeId| self.project.declaration(id).span.range.start() <= offset;
        let own = self.own_nodes().rfind(starts_before).or(self.own_nodes().next());
        own.or_else(|| {
            let in_yaml = |&id: &EntryId| {
                self.tree[id].extent.touches(offset) && self.holder(self.tree[id].group).is_some()
            };
            self.subject(self.tree.entry_ids().rfind(in_yaml)?)
        })
    }

    /// The node that an entry is about.
    pub fn subject(&self, id: EntryId) -> Option<NodeId> {
        if self.language == Language::Sql {
            self.own_nodes().next()?;
            return self.node_at(self.tree[id].extent.start());
        }
        self.tree.ancestors(id).find_map(|id| {
            if self.mapping_type(id) == Some(&Type::Folders) {
                return self.named_node(id);
            }
            let name =
                ["model", "name"].iter().find_map(|it| self.tree.get(self.tree[id].group, it));
            self.named_node(name?)
        })
    }

    /// The node that an entry of YAML names.
    pub fn named_node(&self, id: EntryId) -> Option<NodeId> {
        let named = |name: &str| Reference::Ref { package: None, name: name.into(), version: None };
        match self.type_of(id)? {
            Type::NodeName => self.lookup(&named(self.tree.word(id)?)),
            Type::TableName => {
                let source = self.tree.ancestors(id).nth(2)?;
                let source = self.tree.word(self.tree.get(self.tree[source].group, "name")?)?;
                let table = self.tree.word(id)?.into();
                self.lookup(&Reference::Source { source: source.into(), table })
            }
            Type::Folders => {
                let keys: Option<Vec<&str>> =
                    self.tree.ancestors(id).map(|it| self.tree.key(it)).collect();
                let (keys, project) = (keys?, self.project);
                let (section, path) = keys.split_last()?;
                project.named(path.first()?).iter().copied().find(|&id| {
                    let declaration = project.declaration(id);
                    declaration.fqn.iter().map(|it| &**it).eq(path.iter().rev().copied())
                        && section.starts_with(declaration.kind.as_str())
                })
            }
            _ => None,
        }
    }

    /// The node that a `ref` or a `source` here means, even if that is disabled.
    pub fn lookup(&self, reference: &Reference) -> Option<NodeId> {
        let (name, source) = match reference {
            Reference::Ref { name, .. } => (name, None),
            Reference::Source { source, table } => (table, Some(&**source)),
        };
        let namesake = self.project.named(name).iter().copied().find(|&id| {
            let declaration = self.project.declaration(id);
            declaration.source_name() == source
                && (source.is_some() || declaration.kind.is_refable())
        })?;
        Some(self.project.lookup(self.package, reference, Span::NOWHERE).unwrap_or(namesake))
    }

    /// The section of `dbt_project.yml` for the kind of node that an entry configures.
    pub fn node_section(&self, id: EntryId) -> String {
        if self.tree.ancestors(id).skip(1).any(|it| self.type_of(it) == Some(&Type::Test)) {
            return "tests".to_owned();
        }
        match (self.language, self.tree.ancestors(id).last().and_then(|it| self.tree.key(it))) {
            (Language::Sql, _) => {
                let node = self.subject(id).map(|it| self.project.declaration(it).kind);
                format!("{}s", node.unwrap_or(NodeKind::Model).as_str())
            }
            (_, section) => section.unwrap_or_default().trim_start_matches("data_").to_owned(),
        }
    }

    /// Whether one of `conditions` holds around the entry `id`, which itself does not count.
    pub fn excludes(&self, id: EntryId, conditions: &[String]) -> bool {
        conditions.iter().any(|condition| {
            let (key, values) = condition.split_once('=').unwrap_or((condition, ""));
            let mut around = self.tree.ancestors(id).map(|it| (it, self.tree[it].group));
            let found = around.find_map(|(own, group)| {
                self.tree.written(group).find(|&it| it != own && self.tree.key(it) == Some(key))
            });
            found.is_some_and(|found| match self.tree.word(found).map(str::to_lowercase) {
                Some(word) if values.is_empty() => !["none", "null", "~"].contains(&word.as_str()),
                Some(word) => values.split('|').any(|value| value == word),
                None => values.is_empty(),
            })
        })
    }

    /// The values of an entry's key that those around it allow, each with its meaning.
    pub fn allowed_values(&self, id: EntryId) -> Vec<(&'static str, Option<&'static str>)> {
        let Some(Slot { key, .. }) = self.slot(id) else { return Vec::new() };
        let is_hidden = |value| key.hide.get(value).is_some_and(|it| self.excludes(id, it));
        let listed = key.values.iter().filter(|(value, _)| !is_hidden(*value));
        let listed = listed.map(|(value, doc)| (value.as_str(), Some(doc.as_str())));
        listed.chain(key.is.values().into_iter().map(|value| (value, None))).collect()
    }
}

impl Language {
    pub fn of(file: &File) -> Language {
        let name = file.path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        match name.rsplit_once('.').unwrap_or_default() {
            _ if name == PROJECT_FILE => Language::Project,
            (_, "sql") => Language::Sql,
            (_, "md") => Language::Markdown,
            ("profiles" | "packages" | "dependencies" | "selectors" | "package-lock", _) => {
                Language::Other
            }
            (_, "yml" | "yaml") => Language::Properties,
            _ => Language::Other,
        }
    }
}

/// Every file of the project that may hold names.
pub(super) fn source_files(project: &Project) -> Vec<&Arc<File>> {
    let files = project.packages().iter().flat_map(|package| {
        let listed = package.resources.iter().map(|resource| &project.files()[resource.file]);
        listed.chain(project.files().find(&package.directory.join(PROJECT_FILE)))
    });
    files.filter(|file| Language::of(file) != Language::Other).collect()
}

/// The text at `span`; `None` if that is in no file.
pub(super) fn text_at(project: &Project, span: Span) -> Option<&str> {
    project.files().get(span.file)?.text().ok()?.get(std::ops::Range::from(span.range))
}

fn unnamed(name: &str) -> Slot {
    Slot { key: &keys::section("unnamed")[name], many: false }
}
