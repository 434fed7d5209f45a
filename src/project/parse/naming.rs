//! Names a node's relation, through the project's `generate_…_name` macros.

use std::sync::Arc;

use super::Parser;
use crate::base::{Kind, Relation, Value};
use crate::project::record::while_parsing;
use crate::project::{Context, NodeKind, Package};
use crate::template::{BUILT_IN_PACKAGE, Macro, Unknown};

/// For each part of a relation: its config, its macro, and what the built-in macro dispatches to.
const PARTS: [[&str; 4]; 3] = [
    [
        "database",
        "generate_database_name",
        "default__generate_database_name",
        "bigquery__generate_database_name",
    ],
    [
        "schema",
        "generate_schema_name",
        "default__generate_schema_name",
        "bigquery__generate_schema_name",
    ],
    [
        "alias",
        "generate_alias_name",
        "default__generate_alias_name",
        "bigquery__generate_alias_name",
    ],
];

impl<'a> Parser<'a> {
    pub(super) fn name_relation(&mut self) {
        if let Some(quoting) = self.project.root().settings.get("quoting") {
            apply_quoting(&mut self.node.relation, quoting);
        }
        for (index, [key, name, implementations @ ..]) in PARTS.into_iter().enumerate() {
            let custom = self.node.config.get(key).cloned().unwrap_or(Value::NULL);
            match self.own_namer(name, implementations) {
                _ if custom.is_unknown() => self.set_part(index, &custom),
                Some((namer, package)) => self.call_namer(index, custom, namer, package),
                None => self.name_by_default(index, &custom),
            }
        }
        if self.declaration.kind == NodeKind::Snapshot {
            for (index, key) in ["target_database", "target_schema"].into_iter().enumerate() {
                let part = self.node.config.get(key).filter(|it| it.is_unknown() || it.is_truthy());
                part.cloned().inspect(|part| self.set_part(index, part));
            }
        }
    }

    /// A package's macro names its own nodes alone, and the root's names all others.
    fn own_namer(
        &self,
        name: &str,
        implementations: [&str; 2],
    ) -> Option<(&'a Arc<Macro>, &'a Arc<Package>)> {
        let (macros, root) = (self.project.macros(), self.project.root());
        let mut own = [&self.declaration.package, root].into_iter();
        own.find_map(|it| Some((macros.get(&it.name, name)?, it))).or_else(|| {
            let packages = self.project.packages();
            packages.iter().find(|it| {
                implementations.iter().any(|name| macros.get(&it.name, name).is_some())
            })?;
            Some((macros.get(BUILT_IN_PACKAGE, name)?, root))
        })
    }

    fn call_namer(
        &mut self,
        index: usize,
        custom: Value,
        namer: &Arc<Macro>,
        package: &Arc<Package>,
    ) {
        // Describing a node costs more than the call, and most such macros never look at it.
        let (signature, body) = namer.text().split_once("%}").unwrap_or_default();
        let is_unused = signature.contains("node")
            && !body.contains("node")
            && *namer.package != *BUILT_IN_PACKAGE;
        let node = match is_unused {
            true => Value::NULL,
            false => while_parsing(
                self.project,
                self.declaration,
                &self.node.config,
                &self.node.relation,
            ),
        };
        let span = custom.span.or(self.declaration.span);
        let named = namer.call(&[custom, node], &[], &Context::naming(self.project, package));
        self.node.macro_files.push(namer.block.span.file);
        let named = self.note_outcome(named);
        if named.error.is_none() {
            self.set_part(index, &named.value.at(span));
        }
    }

    /// What the built-in macros give, without their cost for each of a project's many tests.
    fn name_by_default(&mut self, index: usize, custom: &Value) {
        let name = match (index, &self.declaration.version) {
            (0 | 1, _) if custom.is_null() => return,
            (1, _) => format!("{}_{}", self.project.target().dataset, custom.to_string().trim()),
            _ if index == 0 || custom.is_truthy() => custom.to_string(),
            (_, Some(version)) => {
                format!("{}_v{}", self.declaration.name, version.own.to_string().replace('.', "_"))
            }
            (_, None) => return,
        };
        self.node.relation.parts[index] = Some(name.trim().into());
    }

    pub(super) fn set_part(&mut self, index: usize, part: &Value) {
        self.node.relation.parts[index] = match part.kind {
            Kind::Null => None,
            _ => Some(part.to_string().trim().into()),
        };
        if part.is_unknown() {
            let reason = "this name needs an environment variable that is not set".to_owned();
            self.node.unknown.get_or_insert(Unknown { span: part.span, reason });
        }
    }
}

pub(in crate::project) fn apply_quoting(relation: &mut Relation, quoting: &Value) {
    let keys = [["database", "project"], ["schema", "dataset"], ["identifier"; 2]];
    for (quoted, keys) in relation.quoted.iter_mut().zip(keys) {
        *quoted = keys.iter().find_map(|key| quoting.get(key)?.as_bool()).unwrap_or(*quoted);
    }
}
