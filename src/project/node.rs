//! The things that a project defines.

use std::sync::Arc;

use super::{Config, Package};
use crate::base::{Diagnostic, FileId, Reference, Relation, Span, TableName, Value};
use crate::template::{Template, Unknown};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub(super) u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum NodeKind {
    Model,
    Seed,
    Source,
}

/// What is known of a node without rendering it.
pub struct Declaration {
    pub kind: NodeKind,
    pub package: Arc<Package>,
    /// For a source, the table's name.
    pub name: Arc<str>,
    pub unique_id: Arc<str>,
    /// The package, the directories and the name: the path to the node's config in `dbt_project.yml`.
    pub fqn: Vec<Arc<str>>,
    /// The start of the node's file, or its name in a properties file.
    pub span: Span,
    /// See [`super::Resource::path`].
    pub path: Arc<str>,
    /// The node's entry in a properties file, unrendered, or null.
    pub properties: Value,
    /// For a source table, the entry of its source.
    pub parent_properties: Value,
}

/// A node as dbt's parser leaves it.
pub struct Node {
    pub config: Config,
    /// How `this` prints.
    pub relation: Relation,
    /// The node's entry in a properties file, rendered, or null.
    pub properties: Value,
    pub template: Option<Arc<Template>>,
    pub references: Vec<(Reference, Span)>,
    pub errors: Vec<Diagnostic>,
    /// What the node's config or name depends on and cannot be known.
    pub unknown: Option<Unknown>,
    pub(super) macro_files: Vec<FileId>,
}

impl NodeId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl NodeKind {
    /// dbt's `resource_type`.
    pub fn as_str(self) -> &'static str {
        match self {
            NodeKind::Model => "model",
            NodeKind::Seed => "seed",
            NodeKind::Source => "source",
        }
    }

    /// The key that nodes of this kind stand under, in `dbt_project.yml` and in properties files.
    pub(super) fn section(self) -> &'static str {
        match self {
            NodeKind::Model => "models",
            NodeKind::Seed => "seeds",
            NodeKind::Source => "sources",
        }
    }
}

impl Declaration {
    pub fn is_python(&self) -> bool {
        self.path.rsplit('.').next().is_some_and(|it| it.eq_ignore_ascii_case("py"))
    }

    /// The name of a source table's source.
    pub fn source_name(&self) -> Option<&str> {
        (self.kind == NodeKind::Source).then(|| &*self.fqn[self.fqn.len() - 2])
    }
}

impl Node {
    pub fn is_enabled(&self) -> bool {
        self.config.get("enabled").is_none_or(|it| it.is_unknown() || it.is_truthy())
    }

    pub fn is_ephemeral(&self) -> bool {
        self.config.materialized() == Some("ephemeral")
    }

    pub fn table(&self) -> TableName {
        let [project, dataset, table] = self.relation.parts.clone().map(Option::unwrap_or_default);
        TableName { project, dataset, table }
    }

    /// The name under which an ephemeral model is a CTE of those that read it.
    pub fn cte_name(&self) -> Arc<str> {
        format!("__dbt__cte__{}", self.table().table).into()
    }
}
