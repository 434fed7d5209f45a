//! What can be known of each node offline: its typed config, its compiled SQL and its columns.
//!
//! Everything is computed on demand and remembered. An edit forgets the edited nodes and whatever
//! was computed from them.

mod columns;
mod compile;
mod config;
mod dependents;
mod mapped;
mod schemas;
pub mod seed;

use std::path::Path;
use std::sync::{Arc, OnceLock};

pub use columns::Upstream;
pub use compile::{Compiled, compile, compile_inline, compile_text};
pub use mapped::MappedSql;
pub use schemas::store_schemas;

use crate::config::{NodeConfig, Parsed};
use crate::project::{NodeId, Project, Stale, Surroundings};
use crate::sql::Columns;
use crate::template::Macro;

/// A snapshot. Cloning copies pointers, and shares all that has been computed.
#[derive(Clone)]
pub struct Analysis {
    project: Arc<Project>,
    memos: OnceLock<Vec<Arc<Memo>>>,
    dependents: Arc<dependents::Dependents>,
    schemas: Arc<OnceLock<schemas::Schemas>>,
    overrides: OnceLock<Vec<Arc<Macro>>>,
}

#[derive(Default)]
struct Memo {
    /// Set once the node is among the dependents of its inputs.
    is_used: OnceLock<()>,
    config: OnceLock<Parsed<NodeConfig>>,
    compiled: OnceLock<Compiled>,
    /// `None` in a cycle, and downstream of one.
    columns: OnceLock<Option<Columns>>,
    likely_columns: OnceLock<Option<Columns>>,
}

impl Analysis {
    pub fn new(project: Project) -> Analysis {
        let (memos, dependents, schemas, overrides) = Default::default();
        Analysis { project: Arc::new(project), memos, dependents, schemas, overrides }
    }

    pub fn project(&self) -> &Arc<Project> {
        &self.project
    }

    /// See [`Project::edit`]. Gives the edited nodes, and the compiled or watched ones whose
    /// findings may have changed; or `None` for all.
    pub fn edit(&mut self, path: &Path, text: Option<&str>) -> Option<Vec<NodeId>> {
        let edited = match Arc::make_mut(&mut self.project).edit(path, text) {
            Stale::Nothing => return Some(Vec::new()),
            Stale::Nodes(ids) => ids,
            Stale::Macros(_) | Stale::Everything => {
                (self.memos, self.dependents, self.overrides) = Default::default();
                return None;
            }
        };
        Some(self.forget_downstream_of(edited))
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
            let surroundings = Surroundings { is_incremental, ..Surroundings::default() };
            let compiled = compile(&self.project, id, &surroundings);
            self.note_inputs(id, &compiled);
            compiled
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
