//! A node's typed config, and what in the project keeps us from building it as dbt would.

use std::sync::Arc;

use crate::base::{Code, Diagnostic};
use crate::config::{MATERIALIZATIONS, NodeConfig, Parsed, overridden_by};
use crate::project::{NodeId, Project};
use crate::template::{BUILT_IN_PACKAGE, Macro};

pub(super) fn parse(
    project: &Arc<Project>,
    id: NodeId,
    overrides: &[Arc<Macro>],
) -> Parsed<NodeConfig> {
    let (declaration, node) = (project.declaration(id), project.node(id));
    if declaration.is_python() {
        let message = "dbt-fanout does not support Python models";
        let refusal = Diagnostic::new(Code::Unsupported, declaration.span, message)
            .help("build this node with dbt, and leave it out here with `--exclude`");
        return Parsed { config: None, findings: vec![refusal], unknown: None };
    }
    let is_custom = |name: &str| defines_materialization(project, name);
    let mut parsed =
        NodeConfig::parse(&node.config, &node.properties, declaration.span, &is_custom);
    let kind = node.config.materialized().unwrap_or_default();
    for found in overrides.iter().filter(|it| overridden_by(&it.name).contains(&kind)) {
        let name = &found.name;
        let message = format!(
            "dbt-fanout never calls `{name}`, so it cannot build `{kind}` nodes as dbt would"
        );
        let refusal = Diagnostic::new(Code::Unsupported, found.block.name_span, message);
        parsed.findings.push(refusal.help("remove this override, or build those nodes with dbt"));
    }
    parsed
}

fn defines_materialization(project: &Project, name: &str) -> bool {
    // As in dbt, only the root project can replace a built-in materialization.
    let is_built_in =
        MATERIALIZATIONS.contains(&name) || matches!(name, "seed" | "snapshot" | "test");
    let mut packages = project.packages().iter().filter(|it| it.is_root || !is_built_in);
    let names = ["bigquery", "default"].map(|adapter| format!("materialization_{name}_{adapter}"));
    packages.any(|it| names.iter().any(|name| project.macros().get(&it.name, name).is_some()))
}

/// The project's macros that take the place of one that dbt's materializations call.
pub(super) fn overrides(project: &Project) -> Vec<Arc<Macro>> {
    let root = project.root();
    let searched: Vec<Arc<str>> = (root.dispatch().into_iter())
        .filter(|(namespace, _)| &**namespace == BUILT_IN_PACKAGE)
        .flat_map(|(_, order)| order)
        .filter(|it| &**it != BUILT_IN_PACKAGE)
        .collect();
    let is_found = |it: &Macro| {
        it.package == root.name || (searched.contains(&it.package) && it.name.contains("__"))
    };
    let macros = project.macros().iter();
    macros.filter(|it| is_found(it) && !overridden_by(&it.name).is_empty()).cloned().collect()
}
