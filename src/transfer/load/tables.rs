//! Finds the tables that a load writes to, creates them, and adds columns to them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use itertools::Itertools;
use serde_json::{Map, Value as Json};

use super::discover;
use super::layout::Layout;
use super::options::Tables;
use crate::base::{Column, RelationKind, ScalarType, TableName};
use crate::transfer::{DATA_EDITOR, SURROGATE_KEY, existing, label, needs, table_name};
use crate::warehouse::{Client, Definition, Field, NewTable};

impl Tables {
    pub(super) async fn resolve(
        &self,
        client: &Client,
        name: &TableName,
    ) -> anyhow::Result<Definition> {
        let find = async || client.definition(name).await.map_err(needs(DATA_EDITOR));
        let resolve = async {
            let mut found = find().await?;
            if found.is_none() && self.creates {
                self.create(client, name).await?;
                found = find().await?;
            }
            let help = "create it, or pass `--auto-create-table` with `--schema`, or `--like`";
            found.with_context(|| format!("there is no table {}\nhelp: {help}", label(name)))
        };
        let definition = within(self.resolve_timeout, "--schema-resolve-timeout", resolve).await?;
        ensure!(
            definition.table.kind == RelationKind::Table,
            "{} is not a base table",
            label(name)
        );
        let spelled = |key: &[Arc<str>]| key.iter().join(", ").to_lowercase();
        let (wanted, actual) = (spelled(&self.primary_key), spelled(&definition.primary_key));
        ensure!(
            wanted.is_empty() || wanted == actual,
            "`--primary-keys` is ({wanted}), but the primary key of {} is ({actual})",
            label(name)
        );
        Ok(definition)
    }

    /// Adds the fields of `row` that `layout` lacks, and gives their columns' names.
    pub(super) async fn widen(
        &self,
        client: &Client,
        name: &TableName,
        layout: &Layout,
        row: &Map<String, Json>,
    ) -> anyhow::Result<Vec<Column>> {
        let declared = self.declared(client).await?.0.iter().map(Field::column).collect_vec();
        let columns = discover::new_columns(layout, row, &declared);
        let add = async { client.add_columns(name, &columns).await.map_err(needs(DATA_EDITOR)) };
        let added = within(self.evolution_timeout, "--schema-evolution-timeout", add).await;
        added.with_context(|| format!("could not add columns to {}", label(name)))?;
        Ok(columns)
    }

    pub(super) fn new_table(
        &self,
        fields: Vec<Field>,
        key: Vec<Arc<str>>,
    ) -> anyhow::Result<NewTable> {
        let table = NewTable {
            fields,
            primary_key: if self.primary_key.is_empty() { key } else { self.primary_key.clone() },
            partitioning: self.partitioning.clone(),
            clustering: self.clustering.clone(),
        };
        table.validate().map_err(|problem| anyhow!(problem))?;
        Ok(table)
    }

    async fn create(&self, client: &Client, name: &TableName) -> anyhow::Result<()> {
        let (fields, key) = self.declared(client).await?;
        let table = self.new_table(fields, key)?;
        if self.creates_datasets {
            client.ensure_dataset(&name.project, &name.dataset).await?;
        }
        let created = client.create_table(name, &table).await.map_err(needs(DATA_EDITOR));
        created.with_context(|| format!("could not create {}", label(name)))
    }

    /// The columns and the key that the user gave, or that the model table has now.
    async fn declared(&self, client: &Client) -> anyhow::Result<(Vec<Field>, Vec<Arc<str>>)> {
        let Some(like) = &self.like else {
            return Ok((self.schema.clone().unwrap_or_default(), Vec::new()));
        };
        let mut model = existing(client, &table_name(client, like).await?).await?;
        if model.primary_key.is_empty()
            && Column::find(&model.table.columns, SURROGATE_KEY).is_none()
        {
            model.fields.push(Field::from(&Column::new(SURROGATE_KEY, ScalarType::String)));
        }
        Ok((model.fields, model.primary_key))
    }
}

async fn within<T>(
    limit: Duration,
    flag: &str,
    work: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    let late = |_| anyhow!("BigQuery took more than {limit:?}\nhelp: raise `{flag}`");
    tokio::time::timeout(limit, work).await.map_err(late)?
}
