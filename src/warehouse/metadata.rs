//! Changes to columns, descriptions and policy tags. What is not named stays as it is.

use reqwest::header::IF_MATCH;
use reqwest::{Method, StatusCode};
use serde::de::IgnoredAny;
use serde_json::{Map, Value as Json, json};

use super::catalog::table_path;
use super::client::Purpose;
use super::schema::Field;
use super::{Client, Failure, backoff};
use crate::base::{Column, DataType, TableName};

#[derive(Debug, Clone, Default)]
pub struct Metadata {
    pub description: Option<String>,
    /// Columns that the table lacks are passed over, as in dbt.
    pub columns: Vec<ColumnMetadata>,
}

#[derive(Debug, Clone, Default)]
pub struct ColumnMetadata {
    /// Such as `address.city`, in any letter case.
    pub path: String,
    pub description: Option<String>,
    pub policy_tags: Option<Vec<String>>,
}

const ATTEMPTS: u32 = 8;

impl Client {
    pub async fn update_table(&self, name: &TableName, metadata: &Metadata) -> Result<(), Failure> {
        self.update(&table_path(name), |table| metadata.apply(table)).await
    }

    /// Adds each of `columns`, and each field nested in them, that the table lacks.
    pub async fn add_columns(&self, name: &TableName, columns: &[Column]) -> Result<(), Failure> {
        self.update(&table_path(name), |table| add_fields(&mut table["schema"], columns)).await
    }

    async fn update(&self, path: &[&str], edit: impl Fn(&mut Json)) -> Result<(), Failure> {
        let mut attempt = 1;
        loop {
            let current =
                Json::Object(self.call(&self.request(Method::GET, path)?, Purpose::Plain).await?);
            let mut wanted = current.clone();
            edit(&mut wanted);
            let patch: Map<_, _> = ["description", "schema"]
                .into_iter()
                .filter(|&key| wanted[key] != current[key])
                .map(|key| (key.to_owned(), wanted[key].clone()))
                .collect();
            // Each update counts against the table's rate limit.
            if patch.is_empty() {
                return Ok(());
            }
            let mut request = self.request(Method::PATCH, path)?.json(&patch);
            // A schema is sent whole, so it must not undo someone else's change.
            if let Some(etag) = current["etag"].as_str() {
                request = request.header(IF_MATCH, etag);
            }
            match self.call::<IgnoredAny>(&request, Purpose::Plain).await {
                Err(refusal)
                    if refusal.status == Some(StatusCode::PRECONDITION_FAILED)
                        && attempt < ATTEMPTS => {}
                result => return Ok(result.map(drop)?),
            }
            tokio::time::sleep(backoff(attempt)).await;
            attempt += 1;
        }
    }
}

impl Metadata {
    fn apply(&self, resource: &mut Json) {
        describe(resource, self.description.as_deref());
        if let Some(schema) = resource.get_mut("schema") {
            self.annotate(schema, "");
        }
    }

    fn annotate(&self, parent: &mut Json, prefix: &str) {
        for field in parent.get_mut("fields").and_then(Json::as_array_mut).into_iter().flatten() {
            let Some(name) = field["name"].as_str() else { continue };
            let path = format!("{prefix}{}", name.to_lowercase());
            if let Some(column) = self.columns.iter().find(|it| it.path.to_lowercase() == path) {
                describe(field, column.description.as_deref());
                // Only leaves can have policy tags.
                if let Some(tags) =
                    column.policy_tags.as_ref().filter(|_| field["type"] != "RECORD")
                {
                    field["policyTags"] = json!({"names": tags});
                }
            }
            self.annotate(field, &format!("{path}."));
        }
    }
}

fn describe(resource: &mut Json, description: Option<&str>) {
    let current = resource["description"].as_str().unwrap_or_default();
    if let Some(description) = description.filter(|&description| description != current) {
        resource["description"] = json!(description);
    }
}

fn add_fields(parent: &mut Json, columns: &[Column]) {
    let mut fields = parent["fields"].as_array().cloned().unwrap_or_default();
    for column in columns {
        let is_it =
            |field: &&mut Json| field["name"].as_str().is_some_and(|it| column.is_named(it));
        let Some(field) = fields.iter_mut().find(is_it) else {
            fields.push(json!(Field::from(column)));
            continue;
        };
        let element = match &column.data_type {
            DataType::Array(element) => element,
            other => other,
        };
        if let DataType::Struct(nested) = element
            && field["fields"].is_array()
        {
            add_fields(field, nested);
        }
    }
    parent["fields"] = fields.into();
}
