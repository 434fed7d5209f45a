//! `manifest.json` in dbt's schema v12, the compiled SQL beside it, and the lines of `ls`.

mod listing;

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use anyhow::Context;
use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::project::{Graph, NodeId, NodeKind, Project};
use crate::template::DBT_VERSION;
pub use listing::{Listing, listed};

/// The SQL of the nodes that a command has compiled.
pub type CompiledCode<'a> = FxHashMap<NodeId, &'a str>;

/// Writes the manifest, and each of `compiled` to a file of its own. This parses the whole project.
pub fn write(project: &Arc<Project>, compiled: &CompiledCode<'_>) -> anyhow::Result<()> {
    let graph = Graph::whole(project);
    project.docs();
    compiled.par_iter().try_for_each(|(&id, sql)| {
        let path = project.compiled_path(project.declaration(id));
        let directory = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        let written = directory.and_then(|()| std::fs::write(&path, sql));
        written.with_context(|| format!("cannot write {}", path.display()))
    })?;
    project.replace_artifact("manifest.json", |out| {
        write!(out, "{{\"metadata\":{}", metadata(project))?;
        let mut writer = Writer { out };
        writer.nodes(project, compiled)?;
        writer.edges(project, &graph)?;
        writer.others(project, &graph)?;
        Ok(writer.out.write_all(b"}")?)
    })
}

fn metadata(project: &Project) -> Json {
    let invocation = &project.options().invocation;
    let time = |at: jiff::Timestamp| format!("{at:.6}");
    let quoting = |key| project.root().settings.get("quoting")?.get(key)?.as_bool();
    let [database, schema, identifier] =
        ["database", "schema", "identifier"].map(|key| quoting(key).unwrap_or(true));
    json!({
        "dbt_schema_version": "https://schemas.getdbt.com/dbt/manifest/v12.json",
        "dbt_version": DBT_VERSION,
        "generated_at": time(jiff::Timestamp::now()),
        "invocation_id": invocation.id,
        "invocation_started_at": time(invocation.started_at),
        "run_started_at": time(invocation.started_at),
        "env": project.options().custom_env(),
        "project_name": project.root().name,
        "project_id": project.root().hashed_name(),
        "user_id": null,
        "send_anonymous_usage_stats": false,
        "adapter_type": "bigquery",
        "quoting": {"database": database, "schema": schema, "identifier": identifier, "column": null},
    })
}

struct Writer<'a> {
    out: &'a mut (dyn Write + Send),
}

impl Writer<'_> {
    fn nodes(&mut self, project: &Arc<Project>, compiled: &CompiledCode<'_>) -> anyhow::Result<()> {
        let unique_id = |id: NodeId| &project.declaration(id).unique_id;
        let (enabled, disabled): (Vec<_>, Vec<_>) =
            project.ids().partition(|&id| !project.is_listed_as_disabled(id));
        let mut sections =
            enabled.into_iter().into_group_map_by(|&id| project.kind(id).manifest_section());
        for name in NodeKind::ALL.map(NodeKind::manifest_section).into_iter().unique() {
            self.section(name, &sections.remove(name).unwrap_or_default(), |&id| {
                (unique_id(id), project.record(id, compiled.get(&id).copied()))
            })?;
        }
        let disabled = disabled.into_iter().into_group_map_by(|&id| unique_id(id));
        self.section("disabled", &disabled.into_iter().sorted().collect_vec(), |(key, ids)| {
            (*key, ids.iter().map(|&id| project.record(id, None)).collect_vec())
        })
    }

    fn edges(&mut self, project: &Arc<Project>, graph: &Graph) -> anyhow::Result<()> {
        let unique_id = |&id: &NodeId| &project.declaration(id).unique_id;
        let names = |ids: &[NodeId]| ids.iter().map(unique_id).sorted().collect_vec();
        let ids = project.ids().filter(|&id| !project.is_listed_as_disabled(id)).collect_vec();
        self.section("parent_map", &ids, |id| (unique_id(id), names(graph.parents(*id))))?;
        self.section("child_map", &ids, |id| (unique_id(id), names(graph.children(*id))))
    }

    fn others(&mut self, project: &Arc<Project>, graph: &Graph) -> anyhow::Result<()> {
        let macros = project.macros().iter().collect_vec();
        self.section("macros", &macros, |it| project.macro_record(it))?;
        self.section("docs", project.docs(), |doc| project.doc_record(doc))?;
        self.section("groups", &project.group_records().collect_vec(), |(id, it)| (id, it))?;
        let mut members: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for (group, id) in graph.ids().filter_map(|id| Some((project.group(id)?, id))) {
            members.entry(group).or_default().push(&project.declaration(id).unique_id);
        }
        self.section("group_map", &Vec::from_iter(members), |(group, ids)| (group, ids))?;
        let selectors = project.selectors().unwrap_or(crate::base::Value::NULL);
        self.section("selectors", selectors.items(), |selector| {
            (selector.get("name").map(ToString::to_string).unwrap_or_default(), selector)
        })
    }

    /// Serializes one batch of entries in parallel while it writes the batch before.
    fn section<'a, T: Sync, K: Serialize, V: Serialize>(
        &mut self,
        name: &str,
        items: &'a [T],
        entry: impl Fn(&'a T) -> (K, V) + Sync,
    ) -> anyhow::Result<()> {
        const CHUNK: usize = 16;
        const BATCH: usize = CHUNK * 64;
        let serialize = |chunk: &'a [T]| -> serde_json::Result<Vec<u8>> {
            let mut json = Vec::with_capacity(1 << 16);
            for (key, value) in chunk.iter().map(&entry) {
                json.push(b',');
                serde_json::to_writer(&mut json, &key)?;
                json.push(b':');
                serde_json::to_writer(&mut json, &value)?;
            }
            Ok(json)
        };
        let mut ready = vec![format!(",\"{name}\":").into_bytes()];
        for (index, batch) in items.chunks(BATCH).enumerate() {
            let (written, next) = rayon::join(
                || ready.iter().try_for_each(|json| self.out.write_all(json)),
                || batch.par_chunks(CHUNK).map(serialize).collect::<Result<Vec<_>, _>>(),
            );
            written?;
            ready = next?;
            if index == 0 {
                ready[0][0] = b'{';
            }
        }
        ready.push(if items.is_empty() { b"{}".to_vec() } else { b"}".to_vec() });
        Ok(ready.iter().try_for_each(|json| self.out.write_all(json))?)
    }
}
