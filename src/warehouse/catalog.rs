//! Datasets and tables, read and changed without a job.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::client::{Purpose, found};
use super::schema::{Field, Number, Schema, TableReference};
use super::{Cause, Client, Failure};
use crate::base::{Granularity, Partitioning, RelationKind, Table, TableName};

/// A table, with what it takes to move its rows.
#[derive(Debug, Clone)]
pub struct Definition {
    pub table: Table,
    pub fields: Vec<Field>,
    pub primary_key: Vec<Arc<str>>,
    pub location: Option<String>,
}

impl Client {
    pub async fn table(&self, name: &TableName) -> Result<Option<Table>, Failure> {
        let request = self.table_request(Method::GET, name)?;
        Ok(found(self.call(&request, Purpose::Plain).await)?.map(TableResource::into_table))
    }

    pub async fn definition(&self, name: &TableName) -> Result<Option<Definition>, Failure> {
        let request = self.table_request(Method::GET, name)?;
        Ok(found(self.call(&request, Purpose::Plain).await)?.map(TableResource::into_definition))
    }

    /// Succeeds if there is no such table.
    pub async fn delete_table(&self, name: &TableName) -> Result<(), Failure> {
        let request = self.table_request(Method::DELETE, name)?;
        found(self.call::<IgnoredAny>(&request, Purpose::Plain).await).map(drop)
    }

    /// Creates the dataset unless it exists, and gives its location.
    pub async fn ensure_dataset(
        &self,
        project: &str,
        dataset: &str,
    ) -> Result<Option<String>, Failure> {
        if let Some(existing) = self.dataset(project, dataset).await? {
            return Ok(existing.location);
        }
        let mut body = json!({"datasetReference": {"projectId": project, "datasetId": dataset}});
        if let Some(location) = &self.profile().location {
            body["location"] = json!(location);
        }
        let request = self.request(Method::POST, &[project, "datasets"])?.json(&body);
        let refusal = match self.call::<Dataset>(&request, Purpose::Plain).await {
            Ok(created) => return Ok(created.location),
            Err(refusal) => refusal,
        };
        // Another run made it first, or our own attempt whose reply was lost.
        if (refusal.status == Some(StatusCode::CONFLICT)
            || refusal.failure.cause == Cause::Conflict)
            && let Some(existing) = self.dataset(project, dataset).await?
        {
            return Ok(existing.location);
        }
        Err(refusal.failure)
    }

    /// `None` if there is no such dataset.
    pub async fn tables(
        &self,
        project: &str,
        dataset: &str,
    ) -> Result<Option<Vec<(TableName, RelationKind)>>, Failure> {
        let request = self.request(Method::GET, &[project, "datasets", dataset, "tables"])?;
        let listed = found(self.list(&request.query(&[("maxResults", 1000)]), "tables").await)?;
        let entry = |table: TableResource| {
            let kind = table.kind();
            Some((table.table_reference.name()?, kind))
        };
        Ok(listed.map(|tables| tables.into_iter().filter_map(entry).collect()))
    }

    pub async fn datasets(&self, project: &str) -> Result<Vec<String>, Failure> {
        let request = self.request(Method::GET, &[project, "datasets"])?;
        let request = request.query(&[("all", "true"), ("maxResults", "1000")]);
        let datasets: Vec<Dataset> = self.list(&request, "datasets").await?;
        Ok(datasets.into_iter().map(|dataset| dataset.dataset_reference.dataset_id).collect())
    }

    /// How far back the history of the dataset's tables reaches.
    pub async fn time_travel(&self, name: &TableName) -> Result<SignedDuration, Failure> {
        let hours = match self.dataset(&name.project, &name.dataset).await {
            Ok(dataset) => dataset.and_then(|dataset| dataset.max_time_travel_hours),
            // A role on the table alone does not show its dataset.
            Err(Failure { cause: Cause::AccessDenied, .. }) => None,
            Err(failure) => return Err(failure),
        };
        Ok(SignedDuration::from_hours(hours.map_or(7 * 24, |hours| hours.0.into())))
    }

    pub async fn has_row_access_policies(&self, name: &TableName) -> Result<bool, Failure> {
        let TableName { project, dataset, table } = name;
        let path = [project, "datasets", dataset, "tables", table, "rowAccessPolicies"];
        let request = self.request(Method::GET, &path)?;
        let policies = found(self.list::<IgnoredAny>(&request, "rowAccessPolicies").await)?;
        Ok(policies.is_some_and(|policies| !policies.is_empty()))
    }

    pub(super) async fn dataset(
        &self,
        project: &str,
        dataset: &str,
    ) -> Result<Option<Dataset>, Failure> {
        let request = self.request(Method::GET, &[project, "datasets", dataset])?;
        found(self.call(&request, Purpose::Plain).await)
    }

    fn table_request(&self, method: Method, name: &TableName) -> Result<RequestBuilder, Failure> {
        self.request(method, &table_path(name))
    }
}

pub(super) fn table_path(name: &TableName) -> [&str; 5] {
    [&name.project, "datasets", &name.dataset, "tables", &name.table]
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Dataset {
    dataset_reference: DatasetReference,
    pub location: Option<String>,
    max_time_travel_hours: Option<Number<u16>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DatasetReference {
    dataset_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TableResource {
    table_reference: TableReference,
    r#type: Option<String>,
    schema: Option<Schema>,
    time_partitioning: Option<TimePartitioning>,
    range_partitioning: Option<RangePartitioning>,
    clustering: Option<Clustering>,
    require_partition_filter: Option<bool>,
    num_rows: Option<Number<u64>>,
    creation_time: Option<Number<i64>>,
    last_modified_time: Option<Number<i64>>,
    expiration_time: Option<Number<i64>>,
    location: Option<String>,
    table_constraints: Option<Constraints>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Constraints {
    primary_key: Option<Key>,
}

#[derive(Deserialize)]
struct Key {
    columns: Vec<Arc<str>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TimePartitioning {
    r#type: Option<String>,
    field: Option<Arc<str>>,
    expiration_ms: Option<Number<i64>>,
    require_partition_filter: Option<bool>,
}

#[derive(Deserialize)]
struct RangePartitioning {
    field: Arc<str>,
    range: Buckets,
}

#[derive(Deserialize)]
struct Buckets {
    start: Number<i64>,
    end: Number<i64>,
    interval: Number<i64>,
}

#[derive(Deserialize)]
struct Clustering {
    #[serde(default)]
    fields: Vec<Arc<str>>,
}

impl TableResource {
    fn kind(&self) -> RelationKind {
        match self.r#type.as_deref() {
            Some("VIEW") => RelationKind::View,
            Some("MATERIALIZED_VIEW") => RelationKind::MaterializedView,
            Some("EXTERNAL") => RelationKind::External,
            _ => RelationKind::Table,
        }
    }

    fn into_definition(mut self) -> Definition {
        let key = self.table_constraints.take().and_then(|constraints| constraints.primary_key);
        Definition {
            fields: self.schema.as_ref().map(|schema| schema.fields.clone()).unwrap_or_default(),
            primary_key: key.map(|key| key.columns).unwrap_or_default(),
            location: self.location.take(),
            table: self.into_table(),
        }
    }

    fn into_table(self) -> Table {
        let kind = self.kind();
        let by_time = self.time_partitioning.as_ref();
        let time = by_time.map(|time| Partitioning::Time {
            field: time.field.clone(),
            granularity: (time.r#type.as_deref().and_then(Granularity::parse))
                .unwrap_or(Granularity::Day),
        });
        let range = self.range_partitioning.map(|RangePartitioning { field, range }| {
            let Buckets { start, end, interval } = range;
            Partitioning::Range { field, start: start.0, end: end.0, interval: interval.0 }
        });
        let moment = |at: Option<Number<i64>>| Timestamp::from_millisecond(at?.0).ok();
        Table {
            kind,
            columns: self.schema.unwrap_or_default().columns(),
            partitioning: time.or(range),
            clustering: self.clustering.map(|it| it.fields).unwrap_or_default(),
            requires_partition_filter: (self.require_partition_filter)
                .or(by_time.and_then(|time| time.require_partition_filter))
                .unwrap_or(false),
            partition_expiration: (by_time.and_then(|time| time.expiration_ms))
                .map(|lifetime| SignedDuration::from_millis(lifetime.0)),
            rows: self.num_rows.map(|it| it.0),
            created: moment(self.creation_time),
            modified: moment(self.last_modified_time),
            expires: moment(self.expiration_time),
        }
    }
}
