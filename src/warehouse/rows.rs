//! Reads a query's result, page by page, into exact values.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::SignedDuration;
use jiff::civil::{DateTime, datetime};
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value as Json;

use super::client::Purpose;
use super::schema::Schema;
use super::{Cause, Client, Failure, JobRef, backoff};
use crate::base::{Column, DataType, Kind, Rows, ScalarType, Value};

/// A place in a job's result.
pub struct Pages<'a> {
    client: &'a Client,
    job: &'a JobRef,
    columns: Vec<Column>,
    token: Option<String>,
    has_ended: bool,
}

/// Bounds the memory of a page before it is decoded.
const PAGE_ROWS: usize = 50_000;
const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    job_complete: bool,
    schema: Option<Schema>,
    rows: Option<Vec<Row>>,
    page_token: Option<String>,
}

#[derive(Deserialize)]
struct Row {
    f: Box<[Cell]>,
}

#[derive(Deserialize)]
struct Cell {
    #[serde(default)]
    v: Json,
}

impl Client {
    /// The result of a job that succeeded. A RANGE is a map of `start` and `end`; JSON, GEOGRAPHY
    /// and INTERVAL are their text.
    pub async fn rows(&self, job: &JobRef, limit: Option<usize>) -> Result<Rows, Failure> {
        let limit = limit.unwrap_or(usize::MAX);
        let (mut pages, mut result) = (self.pages(job), Rows::default());
        while let Some(page) = pages.next(limit - result.rows.len()).await? {
            result.columns = page.columns;
            result.rows.extend(page.rows);
            if result.rows.len() == limit {
                break;
            }
        }
        Ok(result)
    }

    /// Like `rows`, for a result that need not fit in memory.
    pub fn pages<'a>(&'a self, job: &'a JobRef) -> Pages<'a> {
        Pages { client: self, job, columns: Vec::new(), token: None, has_ended: false }
    }
}

impl Pages<'_> {
    /// At most `wanted` rows, and maybe none. `None` after the last page.
    pub async fn next(&mut self, wanted: usize) -> Result<Option<Rows>, Failure> {
        while !self.has_ended {
            let request = (self.client.job_request(Method::GET, "queries", self.job, &[]).await?)
                .query(&[("formatOptions.useInt64Timestamp", true)])
                .query(&[("maxResults", wanted.min(PAGE_ROWS))])
                .query(&[("pageToken", &self.token)]);
            let page: Page = self.client.call(&request, Purpose::Plain).await?;
            if !page.job_complete {
                tokio::time::sleep(backoff(1)).await;
                continue;
            }
            if let Some(schema) = page.schema.filter(|_| self.columns.is_empty()) {
                self.columns = schema.columns();
            }
            let rows = page.rows.into_iter().flatten().take(wanted);
            let rows = rows.map(|row| decode_row(&self.columns, &row)).collect::<Result<_, _>>()?;
            self.token = page.page_token.filter(|token| !token.is_empty());
            self.has_ended = self.token.is_none();
            return Ok(Some(Rows { columns: self.columns.clone(), rows }));
        }
        Ok(None)
    }
}

fn decode_row(columns: &[Column], row: &Row) -> Result<Vec<Value>, Failure> {
    if columns.len() != row.f.len() {
        return Err(Failure::new(Cause::Other, "a row of the result does not match its schema"));
    }
    let mut values = Vec::with_capacity(columns.len());
    for (column, cell) in columns.iter().zip(&row.f) {
        values.push(decode(&column.data_type, &cell.v).ok_or_else(|| {
            Failure::new(Cause::Other, format!("could not read {} as {column}", cell.v))
        })?);
    }
    Ok(values)
}

fn decode(data_type: &DataType, cell: &Json) -> Option<Value> {
    Some(match (data_type, cell) {
        (DataType::Array(_), Json::Null) => Value::list::<Value>([]),
        (_, Json::Null) => Value::NULL,
        (DataType::Scalar(scalar), _) => decode_scalar(*scalar, cell.as_str()?)?.into(),
        (DataType::Array(element), _) => {
            let items = cell.as_array()?.iter().map(|item| decode(element, &item["v"]));
            Value::list(items.collect::<Option<Vec<_>>>()?)
        }
        (DataType::Struct(fields), _) => {
            let cells = cell["f"].as_array().filter(|cells| cells.len() == fields.len())?;
            let entries = fields.iter().zip(cells).map(|(field, cell)| {
                Some((field.name.clone(), decode(&field.data_type, &cell["v"])?))
            });
            Value::map(entries.collect::<Option<Vec<_>>>()?)
        }
        (DataType::Range(element), _) => {
            let bounds = cell.as_str()?.strip_prefix('[')?.strip_suffix(')')?;
            let (start, end) = bounds.split_once(", ")?;
            let bound = |text| match text {
                "UNBOUNDED" | "NULL" => Some(Value::NULL),
                _ => decode_scalar(*element, text).map(Value::from),
            };
            Value::map([("start", bound(start)?), ("end", bound(end)?)])
        }
        (DataType::Unknown, _) => cell.into(),
    })
}

fn decode_scalar(scalar: ScalarType, text: &str) -> Option<Kind> {
    Some(match scalar {
        ScalarType::String | ScalarType::Json | ScalarType::Geography | ScalarType::Interval => {
            Kind::Str(text.into())
        }
        ScalarType::Bytes => Kind::Bytes(BASE64_STANDARD.decode(text).ok()?.into()),
        ScalarType::Int64 => Kind::Int(text.parse().ok()?),
        ScalarType::Float64 => Kind::Float(text.parse().ok()?),
        ScalarType::Numeric | ScalarType::BigNumeric => Kind::Decimal(text.into()),
        ScalarType::Bool => Kind::Bool(text.parse().ok()?),
        ScalarType::Date => Kind::Date(text.parse().ok()?),
        ScalarType::Time => Kind::Time(text.parse().ok()?),
        ScalarType::DateTime => Kind::DateTime(text.parse().ok()?),
        ScalarType::Timestamp => Kind::Timestamp(from_epoch(text.parse().ok()?)?),
    })
}

/// The time on UTC's clock, so many microseconds after 1970 began.
pub fn from_epoch(microseconds: i64) -> Option<DateTime> {
    EPOCH.checked_add(SignedDuration::from_micros(microseconds)).ok()
}

/// The inverse of [`from_epoch`].
pub fn since_epoch(utc: DateTime) -> i64 {
    utc.duration_since(EPOCH).as_micros() as i64
}
