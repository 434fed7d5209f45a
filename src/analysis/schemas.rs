//! The columns that tables had when someone last asked BigQuery: our `schemas.json`, and the
//! `catalog.json` of `dbt docs generate`. Both are caches, so one that cannot be read is as none.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Analysis;
use crate::base::{Column, DataType, TableName};
use crate::project::{NodeId, Project};
use crate::sql;

const FILE: &str = "schemas.json";
const VERSION: u32 = 1;

/// BigQuery's own limit.
const MAX_NESTING: usize = 15;

pub(super) struct Schemas {
    stored: Stored,
    catalog: Catalog,
}

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    version: u32,
    /// By each table's name in SQL, the types of its columns.
    tables: BTreeMap<String, IndexMap<String, String>>,
}

/// By unique id.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Catalog {
    nodes: FxHashMap<String, CatalogTable>,
    sources: FxHashMap<String, CatalogTable>,
}

#[derive(Deserialize)]
struct CatalogTable {
    columns: IndexMap<String, CatalogColumn>,
}

#[derive(Deserialize)]
struct CatalogColumn {
    #[serde(rename = "type")]
    data_type: String,
}

/// Adds to the project's stored schemas. A new [`Analysis`] sees them.
pub fn store_schemas(
    project: &Project,
    tables: impl IntoIterator<Item = (TableName, Vec<Column>)>,
) -> anyhow::Result<()> {
    let mut stored = Stored { version: VERSION, ..Stored::read(project) };
    for (table, columns) in tables {
        let columns = columns.iter().map(|it| (it.name.to_string(), it.data_type.to_string()));
        stored.tables.insert(table.to_string(), columns.collect());
    }
    project.write_artifact(FILE, &stored)
}

impl Stored {
    fn read(project: &Project) -> Stored {
        read(project, FILE).filter(|it: &Stored| it.version == VERSION).unwrap_or_default()
    }
}

fn read<T: DeserializeOwned>(project: &Project, name: &str) -> Option<T> {
    let text = std::fs::read_to_string(project.target_directory().join(name)).ok()?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()
}

impl Analysis {
    pub(super) fn stored_columns(&self, id: NodeId) -> Vec<Column> {
        let project = &self.project;
        let Schemas { stored, catalog } = self.schemas.get_or_init(|| Schemas {
            stored: Stored::read(project),
            catalog: read(project, "catalog.json").unwrap_or_default(),
        });
        if let Some(columns) = stored.tables.get(&project.node(id).table().to_string()) {
            return nested(columns.iter().map(|(name, data_type)| (&**name, &**data_type)));
        }
        let unique_id = &*project.declaration(id).unique_id;
        let table = catalog.nodes.get(unique_id).or(catalog.sources.get(unique_id));
        nested(table.iter().flat_map(|it| &it.columns).map(|(name, it)| (&**name, &*it.data_type)))
    }
}

/// A name and a type.
type Listed<'a> = (&'a str, &'a str);

/// Columns from their names and types, where `address.city` is a field of `address`.
pub(super) fn nested<'a>(listed: impl Iterator<Item = Listed<'a>>) -> Vec<Column> {
    let listed = listed.filter(|(path, _)| path.matches('.').count() < MAX_NESTING).collect_vec();
    let mut columns: IndexMap<&str, (&str, Vec<Listed>)> = IndexMap::new();
    for (path, data_type) in listed {
        match path.split_once('.') {
            Some((name, rest)) => columns.entry(name).or_default().1.push((rest, data_type)),
            None => columns.entry(path).or_default().0 = data_type,
        }
    }
    let column = |(name, (written, fields)): (&str, (&str, Vec<Listed>))| {
        let of_fields = || match nested(fields.into_iter()) {
            fields if fields.is_empty() => DataType::Unknown,
            fields if written.to_lowercase().starts_with("array") => {
                DataType::Array(DataType::Struct(fields.into()).into())
            }
            fields => DataType::Struct(fields.into()),
        };
        Column::new(name.trim_matches('`'), sql::parse_type(written).unwrap_or_else(of_fields))
    };
    columns.into_iter().map(column).collect()
}
