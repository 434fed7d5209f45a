//! Caches the columns of the project's tables, for work offline. It starts no job.

use futures_util::{StreamExt, stream};
use itertools::Itertools;
use rayon::prelude::*;

use super::{Engine, Refusal};
use crate::analysis::{Analysis, store_schemas};
use crate::base::TableName;
use crate::project::NodeKind;

const CALLS_AT_ONCE: usize = 16;

pub struct Refreshed {
    pub found: usize,
    /// How many tables do not exist.
    pub absent: usize,
    /// The tables that could not be read, and why. What was cached of them stays.
    pub failures: Vec<(TableName, String)>,
}

impl Engine {
    pub fn refresh_schemas(&self, analysis: &Analysis) -> Result<Refreshed, Refusal> {
        let session = self.read_only(analysis)?;
        let (project, client) = (session.analysis.project(), &session.client);
        let has_table =
            |&id: &_| project.kind(id).is_refable() || project.kind(id) == NodeKind::Source;
        let names: Vec<TableName> = (project
            .in_parallel(project.ids().filter(has_table).collect()))
        .map(|id| project.node(id))
        .filter(|node| node.is_enabled() && !node.is_ephemeral() && node.errors.is_empty())
        .filter_map(|node| node.relation.table_name())
        .collect();
        let calls = stream::iter(names.into_iter().unique()).map(async |name| {
            match client.table(&name).await {
                Ok(table) => Ok((name, table.map(|table| table.columns))),
                Err(failure) => Err((name, failure.message)),
            }
        });
        let answers = calls.buffered(CALLS_AT_ONCE).collect::<Vec<_>>();
        let answers = session.block_on(self.cancel.run_until_cancelled(answers));
        let (tables, failures): (Vec<_>, _) =
            answers.ok_or(Refusal::Cancelled)?.into_iter().partition_result();
        let asked = tables.len();
        let found = tables.into_iter().filter_map(|(name, it)| Some((name, it?))).collect_vec();
        let refreshed = Refreshed { found: found.len(), absent: asked - found.len(), failures };
        store_schemas(project, found).map_err(Refusal::usage)?;
        Ok(refreshed)
    }
}
