//! The things that a project defines.

use std::sync::Arc;

use super::{Config, GenericTest, Package};
use crate::base::{Diagnostic, FileId, Reference, Relation, Span, TableName, Value};
use crate::template::{Block, Template, Unknown};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub(super) u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeKind {
    Model,
    Seed,
    Source,
    Snapshot,
    /// A data test, singular or generic.
    Test,
    UnitTest,
    Analysis,
    /// One hook of `on-run-start` or `on-run-end`.
    Operation,
    Function,
    Exposure,
    Metric,
    SemanticModel,
    SavedQuery,
}

/// What is known of a node without rendering it.
pub struct Declaration {
    pub kind: NodeKind,
    pub package: Arc<Package>,
    /// For a source, the table's name. The versions of a model share theirs.
    pub name: Arc<str>,
    pub unique_id: Arc<str>,
    /// The package, the directories and the name: the path to the node's config in `dbt_project.yml`.
    pub fqn: Vec<Arc<str>>,
    /// The start of the node's file, or its name if it shares a file.
    pub span: Span,
    /// dbt's `path`, which for a file of its own is [`super::Resource::path`].
    pub path: Arc<str>,
    /// The node's entry in a properties file, unrendered, or null. That of a model's version holds
    /// what it inherits.
    pub properties: Value,
    /// For a source table, the entry of its source, without `tables`.
    pub parent_properties: Value,
    /// Of a model, or of the model that a unit test is for.
    pub version: Option<Box<Version>>,
    pub definition: Definition,
}

/// Where a node's code is.
pub enum Definition {
    /// The whole of its file.
    File,
    /// A `{% snapshot %}` block.
    Block(Box<Block>),
    /// A string in `dbt_project.yml`, at `index` of its list.
    Hook {
        when: RunHook,
        index: usize,
        sql: Value,
    },
    Generic(Box<GenericTest>),
    /// Its entry in a properties file is all that there is.
    Entry,
    /// A model of a project in `dependencies.yml`, of which only the table is known.
    Upstream(Box<Relation>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RunHook {
    Start,
    End,
}

/// Versions are numbers or strings, as written.
#[derive(Debug, Clone)]
pub struct Version {
    pub own: Value,
    pub latest: Value,
}

/// A node as dbt's parser leaves it.
pub struct Node {
    pub config: Config,
    /// How `this` prints. For a test, where its failures are stored.
    pub relation: Relation,
    /// The node's entry in a properties file, or null. All but descriptions and tests is rendered.
    pub properties: Value,
    /// `None` for a generic test, whose code [`super::Project::render`] puts together.
    pub template: Option<Arc<Template>>,
    pub references: Vec<(Reference, Span)>,
    pub errors: Vec<Diagnostic>,
    /// What the node's config or name depends on and cannot be known.
    pub unknown: Option<Unknown>,
    pub(super) kind: NodeKind,
    /// What it reads other than through `ref` and `source`.
    pub(super) links: Vec<Link>,
    /// The arguments of each `config()` call.
    pub(super) calls: Vec<Value>,
    /// The package and the name of each macro that its own code calls.
    pub(super) macros: Vec<(Arc<str>, Arc<str>)>,
    pub(super) macro_files: Vec<FileId>,
}

/// Names a function or a metric, or a semantic model by one of its measures.
#[derive(Debug, Clone)]
pub(super) struct Link {
    pub(super) kind: NodeKind,
    pub(super) package: Option<Arc<str>>,
    pub(super) name: Arc<str>,
    pub(super) span: Span,
}

impl NodeId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl NodeKind {
    pub const ALL: [NodeKind; 13] = {
        use NodeKind::*;
        [
            Model,
            Seed,
            Source,
            Snapshot,
            Test,
            UnitTest,
            Analysis,
            Operation,
            Function,
            Exposure,
            Metric,
            SemanticModel,
            SavedQuery,
        ]
    };

    /// The words of `--resource-type`, which may also be `default` or `all`.
    pub fn parse_list(text: &str) -> Result<Vec<NodeKind>, String> {
        let kinds = |word: &str| match word {
            "all" => Ok(NodeKind::ALL.to_vec()),
            "default" => {
                Ok(NodeKind::ALL.into_iter().filter(|&it| it != NodeKind::Analysis).collect())
            }
            _ => word.parse().map(|kind| vec![kind]),
        };
        Ok(text.split_whitespace().map(kinds).collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// dbt's `resource_type`.
    pub fn as_str(self) -> &'static str {
        self.names().0
    }

    /// The key that nodes of this kind stand under in properties files.
    pub(super) fn section(self) -> &'static str {
        self.names().1
    }

    fn names(self) -> (&'static str, &'static str) {
        match self {
            NodeKind::Model => ("model", "models"),
            NodeKind::Seed => ("seed", "seeds"),
            NodeKind::Source => ("source", "sources"),
            NodeKind::Snapshot => ("snapshot", "snapshots"),
            NodeKind::Test => ("test", "data_tests"),
            NodeKind::UnitTest => ("unit_test", "unit_tests"),
            NodeKind::Analysis => ("analysis", "analyses"),
            NodeKind::Operation => ("operation", "operations"),
            NodeKind::Function => ("function", "functions"),
            NodeKind::Exposure => ("exposure", "exposures"),
            NodeKind::Metric => ("metric", "metrics"),
            NodeKind::SemanticModel => ("semantic_model", "semantic_models"),
            NodeKind::SavedQuery => ("saved_query", "saved_queries"),
        }
    }

    /// Whether `ref` can name it. These are the nodes that are built as a table or a view.
    pub fn is_refable(self) -> bool {
        matches!(self, NodeKind::Model | NodeKind::Seed | NodeKind::Snapshot)
    }

    pub fn is_test(self) -> bool {
        matches!(self, NodeKind::Test | NodeKind::UnitTest)
    }

    /// Whether compiling it gives SQL.
    pub fn has_code(self) -> bool {
        use NodeKind::*;
        matches!(self, Model | Snapshot | Test | Analysis | Operation | Function)
    }
}

impl std::str::FromStr for NodeKind {
    type Err = String;

    fn from_str(text: &str) -> Result<NodeKind, String> {
        NodeKind::ALL.into_iter().find(|kind| kind.as_str() == text).ok_or_else(|| {
            let known = NodeKind::ALL.map(NodeKind::as_str).join(", ");
            format!("`{text}` is no resource type: they are {known}")
        })
    }
}

impl RunHook {
    /// Its key in `dbt_project.yml`.
    pub fn as_str(self) -> &'static str {
        match self {
            RunHook::Start => "on-run-start",
            RunHook::End => "on-run-end",
        }
    }
}

impl Version {
    /// As numbers if both are, and else as text.
    pub(super) fn order(a: &Value, b: &Value) -> std::cmp::Ordering {
        let (a, b) = (a.to_string(), b.to_string());
        match (a.parse::<f64>(), b.parse::<f64>()) {
            (Ok(a), Ok(b)) => a.total_cmp(&b),
            _ => a.cmp(&b),
        }
    }

    pub fn is_latest(&self) -> bool {
        self.own.to_string() == self.latest.to_string()
    }
}

impl Declaration {
    pub fn is_python(&self) -> bool {
        matches!(self.definition, Definition::File)
            && self.path.rsplit('.').next().is_some_and(|it| it.eq_ignore_ascii_case("py"))
    }

    /// Whether another project builds it.
    pub fn is_upstream(&self) -> bool {
        matches!(self.definition, Definition::Upstream(_))
    }

    /// The name of a source table's source.
    pub fn source_name(&self) -> Option<&str> {
        (self.kind == NodeKind::Source).then(|| &*self.fqn[self.fqn.len() - 2])
    }

    pub fn generic_test(&self) -> Option<&GenericTest> {
        if let Definition::Generic(test) = &self.definition { Some(test) } else { None }
    }

    /// A node named by the last part of `fqn`, with nothing but its place known.
    pub(super) fn new(
        kind: NodeKind,
        package: &Arc<Package>,
        fqn: Vec<Arc<str>>,
        span: Span,
        path: Arc<str>,
    ) -> Declaration {
        let name = fqn.last().cloned().unwrap_or_default();
        Declaration {
            kind,
            package: package.clone(),
            unique_id: [kind.as_str(), &package.name, &name].join(".").into(),
            name,
            fqn,
            span,
            path,
            properties: Value::NULL,
            parent_properties: Value::NULL,
            version: None,
            definition: Definition::Entry,
        }
    }
}

impl Node {
    /// By its own config. [`super::Project::is_enabled`] also knows of tests of disabled nodes.
    pub fn is_enabled(&self) -> bool {
        self.config.get("enabled").is_none_or(|it| it.is_unknown() || it.is_truthy())
    }

    pub fn is_ephemeral(&self) -> bool {
        self.kind == NodeKind::Model && self.config.materialized() == Some("ephemeral")
    }

    pub fn table(&self) -> TableName {
        let [project, dataset, table] = self.relation.parts.clone().map(Option::unwrap_or_default);
        TableName { project, dataset, table }
    }

    /// The name under which an ephemeral or a mocked node is a CTE of those that read it.
    pub fn cte_name(&self) -> Arc<str> {
        let TableName { dataset, table, .. } = self.table();
        match self.kind {
            // A model may have the name of its source's table, which may be any text.
            NodeKind::Source => format!("__dbt__cte__{dataset}__{table}")
                .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
                .into(),
            _ => format!("__dbt__cte__{table}").into(),
        }
    }
}
