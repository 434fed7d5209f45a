//! What can be known of each node offline: its typed config, its compiled SQL and its columns.
//!
//! Everything is computed on demand and remembered. An edit forgets the edited nodes and whatever
//! was computed from them.

mod columns;
mod compile;
mod mapped;
mod schemas;
pub mod seed;

use std::path::Path;
use std::sync::{Arc, OnceLock};

use rustc_hash::{FxHashMap, FxHashSet};

pub use columns::Upstream;
pub use compile::{Compiled, compile, compile_inline, compile_text};
pub use mapped::MappedSql;
pub use schemas::store_schemas;

use crate::base::{Code, Diagnostic};
use crate::config::{NodeConfig, Parsed, overridden_by};
use crate::project::{NodeId, Project, Stale, Surroundings};
use crate::sql::Columns;
use crate::template::{BUILT_IN_PACKAGE, Macro};

/// A snapshot. Cloning copies pointers, and shares all that has been computed.
#[derive(Clone)]
pub struct Analysis {
    project: Arc<Project>,
    memos: OnceLock<Vec<Arc<Memo>>>,
    schemas: Arc<OnceLock<schemas::Schemas>>,
    overrides: OnceLock<Vec<Arc<Macro>>>,
}

#[derive(Default)]
struct Memo {
    config: OnceLock<Parsed<NodeConfig>>,
    compiled: OnceLock<Compiled>,
    /// `None` in a cycle, and downstream of one.
    columns: OnceLock<Option<Columns>>,
    likely_columns: OnceLock<Option<Columns>>,
}

impl Analysis {
    pub fn new(project: Project) -> Analysis {
        let (memos, schemas, overrides) = Default::default();
        Analysis { project: Arc::new(project), memos, schemas, overrides }
    }

    pub fn project(&self) -> &Arc<Project> {
        &self.project
    }

    /// See [`Project::edit`]. Gives the nodes whose findings may have changed, or `None` for all.
    pub fn edit(&mut self, path: &Path, text: Option<&str>) -> Option<Vec<NodeId>> {
        let edited = match Arc::make_mut(&mut self.project).edit(path, text) {
            Stale::Nothing => return Some(Vec::new()),
            Stale::Nodes(ids) => ids,
            Stale::Macros(_) | Stale::Everything => {
                (self.memos, self.overrides) = Default::default();
                return None;
            }
        };
        Some(self.forget_downstream_of(edited))
    }

    fn forget_downstream_of(&mut self, edited: Vec<NodeId>) -> Vec<NodeId> {
        let mut memos = self.memos.take().unwrap_or_default();
        let mut readers: FxHashMap<NodeId, Vec<NodeId>> = FxHashMap::default();
        let mut pending = edited;
        for (id, memo) in self.project.ids().zip(&mut memos) {
            match memo.compiled.get() {
                // A failed `ref` has no edge, and the edit may have enabled what it names.
                Some(compiled) if compiled.errors.iter().any(|it| it.code == Code::UnknownRef) => {
                    pending.push(id)
                }
                Some(compiled) => compiled
                    .reads
                    .iter()
                    .for_each(|&read| readers.entry(read).or_default().push(id)),
                // An older snapshot may yet fill a memo that it shares, from its own text.
                None if Arc::strong_count(memo) > 1 => *memo = Arc::default(),
                None => {}
            }
        }
        let mut stale = FxHashSet::default();
        while let Some(id) = pending.pop() {
            if stale.insert(id) {
                pending.extend(readers.remove(&id).unwrap_or_default());
                memos.get_mut(id.index()).map(std::mem::take);
            }
        }
        if !memos.is_empty() {
            self.memos = memos.into();
        }
        stale.into_iter().collect()
    }

    fn memo(&self, id: NodeId) -> &Memo {
        &self.memos.get_or_init(|| self.project.ids().map(|_| Arc::default()).collect())[id.index()]
    }

    /// Of a node that is built: not of a source.
    pub fn config(&self, id: NodeId) -> &Parsed<NodeConfig> {
        self.memo(id).config.get_or_init(|| {
            let (declaration, macros) = (self.project.declaration(id), self.project.macros());
            if declaration.is_python() {
                let refusal = Diagnostic::new(
                    Code::Unsupported,
                    declaration.span,
                    "dbt-fanout does not support Python models",
                )
                .help("build this node with dbt, and leave it out here with `--exclude`");
                return Parsed { config: None, findings: vec![refusal], unknown: None };
            }
            let is_custom = |name: &str| {
                // As in dbt, only the root project can replace a built-in materialization.
                let is_built_in = crate::config::MATERIALIZATIONS.contains(&name) || matches!(name, "seed" | "snapshot" | "test");
                let mut packages =
                    self.project.packages().iter().filter(|it| it.is_root || !is_built_in);
                let names = ["bigquery", "default"]
                    .map(|adapter| format!("materialization_{name}_{adapter}"));
                packages.any(|package| {
                    names.iter().any(|name| macros.get(&package.name, name).is_some())
                })
            };
            let node = self.project.node(id);
            let mut parsed = NodeConfig::parse(&node.config, &node.properties, declaration.span, &is_custom);
            let materialized = node.config.materialized().unwrap_or_default();
            let overrides = self.overrides().iter().filter(|it| overridden_by(&it.name).contains(&materialized));
            parsed.findings.extend(overrides.map(|it| {
                let message = format!("dbt-fanout never calls `{}`, so it cannot build `{materialized}` nodes as dbt would", it.name);
                Diagnostic::new(Code::Unsupported, it.block.name_span, message).help("remove this override, or build those nodes with dbt")
            }));
            parsed
        })
    }

    /// The project's macros that take the place of one that dbt's materializations call.
    fn overrides(&self) -> &[Arc<Macro>] {
        self.overrides.get_or_init(|| {
            let root = self.project.root();
            let dispatch = root
                .dispatch()
                .into_iter()
                .filter(|(namespace, _)| &**namespace == BUILT_IN_PACKAGE);
            let searched: Vec<Arc<str>> = dispatch
                .flat_map(|(_, order)| order)
                .filter(|it| &**it != BUILT_IN_PACKAGE)
                .collect();
            let is_found = |it: &Macro| {
                it.package == root.name
                    || (searched.contains(&it.package) && it.name.contains("__"))
            };
            self.project
                .macros()
                .iter()
                .filter(|it| is_found(it) && !overridden_by(&it.name).is_empty())
                .cloned()
                .collect()
        })
    }

    /// The node's SQL as an ordinary run would compile it, where an incremental model's table exists.
    pub fn compiled(&self, id: NodeId) -> &Compiled {
        self.memo(id).compiled.get_or_init(|| {
            let is_incremental = self.assumes_incremental(id);
            compile(&self.project, id, &Surroundings { is_incremental, ..Surroundings::default() })
        })
    }

    /// What `is_incremental()` answers if the node's table exists.
    pub fn assumes_incremental(&self, id: NodeId) -> bool {
        self.project.node(id).config.materialized() == Some("incremental")
            && !self.is_full_refresh(id)
    }

    /// Whether this invocation rebuilds the node from nothing.
    pub fn is_full_refresh(&self, id: NodeId) -> bool {
        let configured =
            self.project.node(id).config.get("full_refresh").and_then(|it| it.as_bool());
        configured.unwrap_or(self.project.options().invocation.full_refresh)
    }
}
