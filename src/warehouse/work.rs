//! What a job is asked to do, and its spelling in the API.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use super::Profile;
use super::schema::{Field, TableReference};
use crate::base::{Column, TableName, VariableSet};

#[derive(Debug, Clone, Default)]
pub struct Query {
    pub sql: Arc<str>,
    pub parameters: VariableSet,
    /// Made legal on the way.
    pub labels: Vec<(String, String)>,
    /// Lowers the profile's limit.
    pub maximum_bytes_billed: Option<u64>,
    /// Replaces the profile's.
    pub reservation: Option<String>,
    /// Replaces the profile's limit on the job's time.
    pub timeout: Option<Duration>,
    pub session: Session,
}

#[derive(Debug, Clone, Default)]
pub enum Session {
    #[default]
    None,
    Create,
    Join(String),
}

pub enum Work {
    Query(Query),
    /// Replaces `to` atomically. Either name may have a `$partition` suffix.
    Copy {
        from: TableName,
        to: TableName,
    },
    /// Replaces the table's rows and columns with CSV that has no header, and whose rows end in `\n`.
    /// An empty cell is NULL.
    Load {
        table: TableName,
        columns: Vec<Column>,
        csv: Vec<u8>,
    },
}

const MAX_LABELS: usize = 64;
const MAX_LABEL_LENGTH: usize = 63;

impl Query {
    pub fn new(sql: impl Into<Arc<str>>) -> Query {
        Query { sql: sql.into(), ..Query::default() }
    }

    pub(super) fn configuration(&self, profile: &Profile) -> Json {
        let priority = if profile.is_batch { "BATCH" } else { "INTERACTIVE" };
        let mut query = json!({"query": self.sql, "useLegacySql": false, "priority": priority});
        if !self.parameters.0.is_empty() {
            query["parameterMode"] = json!("NAMED");
            query["queryParameters"] = Json::from_iter(self.parameters.0.iter().map(|parameter| {
                json!({
                    "name": parameter.name,
                    "parameterType": {"type": parameter.value.data_type().as_str()},
                    "parameterValue": {"value": parameter.value.text()},
                })
            }));
        }
        let limits = [self.maximum_bytes_billed, profile.maximum_bytes_billed];
        if let Some(limit) = limits.into_iter().flatten().min() {
            // BigQuery reads 0 as no limit.
            query["maximumBytesBilled"] = json!(limit.clamp(1, i64::MAX as u64).to_string());
        }
        match &self.session {
            Session::None => {}
            Session::Create => query["createSession"] = json!(true),
            Session::Join(id) => {
                query["connectionProperties"] = json!([{"key": "session_id", "value": id}]);
            }
        }
        let mut configuration = json!({"query": query});
        if !self.labels.is_empty() {
            configuration["labels"] = json!(legal_labels(&self.labels));
        }
        if let Some(reservation) = self.reservation.as_ref().or(profile.reservation.as_ref()) {
            configuration["reservation"] = json!(reservation);
        }
        configuration
    }
}

impl Work {
    pub(super) fn configuration(&self, profile: &Profile) -> Json {
        let mut configuration = match self {
            Work::Query(query) => query.configuration(profile),
            Work::Copy { from, to } => json!({"copy": {
                "sourceTable": TableReference::from(from),
                "destinationTable": TableReference::from(to),
                "writeDisposition": "WRITE_TRUNCATE",
            }}),
            Work::Load { table, columns, .. } => json!({"load": {
                "destinationTable": TableReference::from(table),
                "schema": {"fields": columns.iter().map(Field::from).collect::<Vec<_>>()},
                "sourceFormat": "CSV",
                "allowQuotedNewlines": true,
                "preserveAsciiControlCharacters": true,
                "writeDisposition": "WRITE_TRUNCATE",
            }}),
        };
        let timeout = match self {
            Work::Query(Query { timeout: Some(timeout), .. }) => *timeout,
            _ => profile.execution_timeout,
        };
        configuration["jobTimeoutMs"] = json!(timeout.as_millis().to_string());
        configuration
    }
}

/// Of labels that come to share a key, the last one counts.
fn legal_labels(labels: &[(String, String)]) -> IndexMap<String, String> {
    let legal = |text: &str| -> String {
        let is_legal = |c: char| c.is_ascii_alphanumeric() || c == '-';
        let characters = text.trim().chars().take(MAX_LABEL_LENGTH);
        characters.map(|c| if is_legal(c) { c.to_ascii_lowercase() } else { '_' }).collect()
    };
    let key = |key: &str| match key.trim().starts_with(|c: char| c.is_ascii_alphabetic()) {
        true => legal(key),
        false => legal(&format!("label_{}", key.trim())),
    };
    let mut labels: IndexMap<_, _> =
        labels.iter().map(|(name, value)| (key(name), legal(value))).collect();
    labels.truncate(MAX_LABELS);
    labels
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_can_replace_the_reservation_and_the_timeout() {
        let (reservation, timeout) = (Some("none".to_owned()), Some(Duration::from_secs(2)));
        let work = Work::Query(Query { reservation, timeout, ..Query::new("SELECT 1") });
        let configuration = work.configuration(&Profile::local("http://localhost", "p"));
        assert_eq!(configuration["reservation"], "none");
        assert_eq!(configuration["jobTimeoutMs"], "2000");
    }

    #[test]
    fn any_labels_become_legal() {
        let mut rng = fastrand::Rng::with_seed(1);
        let key = regex::Regex::new("^[a-z][a-z0-9_-]{0,62}$").unwrap();
        let value = regex::Regex::new("^[a-z0-9_-]{0,63}$").unwrap();
        let mut text = || -> String {
            (0..rng.usize(..80))
                .filter_map(|_| rng.choice(['a', 'Z', '1', ' ', 'é', '.']))
                .collect()
        };
        let labels = legal_labels(&(0..200).map(|_| (text(), text())).collect::<Vec<_>>());
        assert_eq!(labels.len(), 64);
        assert!(labels.iter().all(|label| key.is_match(label.0) && value.is_match(label.1)));
    }
}
