//! What can be known of each node offline: its typed config, its compiled SQL and its columns.
//!
//! Everything is computed on demand and remembered. An edit forgets the edited nodes and whatever
//! was computed from them.

mod columns;
mod compile;
mod config;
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

use crate::base::Code;
use crate::config::{NodeConfig, Parsed};
use crate::project::{NodeId, Project, Stale, Surroundings};
use crate::sql::Columns;
use crate::template::Macro;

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
        let overrides = || self.overrides.get_or_init(|| config::overrides(&self.project));
        self.memo(id).config.get_or_init(|| config::parse(&self.project, id, overrides()))
    }

    /// The node's SQL as an ordinary run would compile it, where an incremental model's table
    /// exists.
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
