//! Creates a table without a job. Only what BigQuery would accept gets as far as a request.

use std::sync::Arc;
use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde::de::IgnoredAny;
use serde_json::json;

use super::client::Purpose;
use super::schema::TableReference;
use super::{Client, Failure, Field};
use crate::base::{Column, DataType, Granularity, ScalarType, TableName};

#[derive(Debug, Clone)]
pub struct NewTable {
    pub fields: Vec<Field>,
    pub primary_key: Vec<Arc<str>>,
    pub partitioning: Option<TimePartitioning>,
    pub clustering: Vec<Arc<str>>,
}

#[derive(Debug, Clone)]
pub struct TimePartitioning {
    pub granularity: Granularity,
    /// By ingestion time, where there is none.
    pub field: Option<Arc<str>>,
    pub expiration: Option<Duration>,
    pub requires_filter: bool,
}

impl NewTable {
    /// Why BigQuery would refuse it.
    pub fn validate(&self) -> Result<(), String> {
        let columns: Vec<Column> = self.fields.iter().map(Field::column).collect();
        let find = |role: &str, name: &str| {
            Column::find(&columns, name)
                .ok_or_else(|| format!("the {role} column `{name}` is not in the schema"))
        };
        for (role, names, most) in
            [("primary key", &self.primary_key, 16), ("clustering", &self.clustering, 4)]
        {
            if names.len() > most {
                return Err(format!("a table has at most {most} {role} columns"));
            }
            names.iter().try_for_each(|name| find(role, name).map(drop))?;
        }
        let Some(TimePartitioning { field: Some(name), granularity, .. }) = &self.partitioning
        else {
            return Ok(());
        };
        match find("partition", name)?.data_type {
            DataType::Scalar(ScalarType::Timestamp | ScalarType::DateTime) => Ok(()),
            DataType::Scalar(ScalarType::Date) if *granularity != Granularity::Hour => Ok(()),
            ref other => {
                Err(format!("the {other} `{name}` cannot partition by {}", granularity.as_str()))
            }
        }
    }
}

impl Client {
    /// Succeeds too if someone else has created a table of that name.
    pub async fn create_table(&self, name: &TableName, table: &NewTable) -> Result<(), Failure> {
        let mut body = json!({
            "tableReference": TableReference::from(name),
            "schema": {"fields": table.fields},
        });
        if !table.primary_key.is_empty() {
            body["tableConstraints"] = json!({"primaryKey": {"columns": table.primary_key}});
        }
        if !table.clustering.is_empty() {
            body["clustering"] = json!({"fields": table.clustering});
        }
        if let Some(by_time) = &table.partitioning {
            body["requirePartitionFilter"] = json!(by_time.requires_filter);
            let partitioning = &mut body["timePartitioning"];
            partitioning["type"] = json!(by_time.granularity.as_str().to_uppercase());
            if let Some(field) = &by_time.field {
                partitioning["field"] = json!(field);
            }
            if let Some(expiration) = by_time.expiration.filter(|it| !it.is_zero()) {
                partitioning["expirationMs"] = json!(expiration.as_millis().to_string());
            }
        }
        let path = [&*name.project, "datasets", &name.dataset, "tables"];
        let request = self.request(Method::POST, &path)?.json(&body);
        match self.call::<IgnoredAny>(&request, Purpose::Plain).await {
            Err(refusal) if refusal.status != Some(StatusCode::CONFLICT) => Err(refusal.failure),
            _ => Ok(()),
        }
    }
}
