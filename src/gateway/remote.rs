//! The client of a pooler service, ours or the adapter's.

use std::time::{Duration, Instant};

use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};
use tokio::sync::Mutex;

use super::google::Api;
use super::{Coverage, Error, Lookup, PoolRequest, Pooled, Relation, Result, Status, Time};
use crate::base::TableName;
use crate::config::PoolSize;
use crate::warehouse::Client;

pub(super) struct Remote {
    api: Api,
    audience: String,
    client: Client,
    token: Mutex<Option<(Option<String>, Instant)>>,
}

/// The metadata server may give a token that has only five minutes left.
const TOKEN_LIFE: Duration = Duration::from_secs(180);

impl Remote {
    pub fn new(url: &str, client: Client) -> Result<Remote> {
        Ok(Remote {
            api: Api::new(url)?,
            audience: url.to_owned(),
            client,
            token: Mutex::default(),
        })
    }

    pub async fn pool(&self, request: &PoolRequest, group: Option<&str>) -> Result<Vec<Pooled>> {
        let workers = match request.workers {
            PoolSize::Threads => 0,
            PoolSize::OnePerSet => -1,
            PoolSize::Fixed(workers) => workers as i64,
        };
        let mut body = json!({"worker_pool_size": workers, "end_ts": request.end, "invocation_id": request.invocation_id});
        match group {
            Some(group) => body["schedule_group"] = json!(group),
            None => {
                body["relations"] =
                    json!(request.tables.iter().map(Relation::from).collect::<Vec<_>>())
            }
        }
        let mut reply =
            self.send(self.api.request(Method::POST, &["v1", "pool"])?.json(&body)).await?;
        self.read(reply["results"].take())
    }

    pub async fn partitions(
        &self,
        table: &TableName,
        start: Time,
        end: Time,
        ensure_fresh: bool,
    ) -> Result<Lookup> {
        let request =
            self.api.request(Method::GET, &["v1", "partitions"])?.query(&Relation::from(table));
        let request = request
            .query(&[("start", start), ("end", end)])
            .query(&[("ensure_fresh", ensure_fresh)]);
        let mut lookup: Lookup = self.read(self.send(request).await?)?;
        // The adapter's service lists what it has, even for time that its log does not cover.
        if lookup.coverage == Coverage::Incomplete || lookup.status_summary == Some(Status::Initial)
        {
            lookup.partition_ids = None;
        }
        Ok(lookup)
    }

    pub async fn register(&self, table: &TableName, group: &str) -> Result<()> {
        let mut body = json!(Relation::from(table));
        body["schedule_group"] = json!(group);
        self.send(self.api.request(Method::POST, &["v1", "tables", "register"])?.json(&body))
            .await
            .map(drop)
    }

    pub async fn unregister(&self, table: &TableName) -> Result<bool> {
        let request = self.api.request(Method::POST, &["v1", "tables", "unregister"])?;
        self.read(self.send(request.json(&Relation::from(table))).await?["updated"].take())
    }

    async fn send(&self, request: RequestBuilder) -> Result<Json> {
        match self.token().await? {
            Some(token) => self.api.send(request.bearer_auth(token)).await,
            None if self.api.is_local() => self.api.send(request).await,
            None => Err(Error::Invalid(
                "`pooler_url` needs an ID token, which the profile's credentials cannot give\n\
                 help: set `impersonate_service_account`, or use a service account's key"
                    .into(),
            )),
        }
    }

    async fn token(&self) -> Result<Option<String>> {
        let mut held = self.token.lock().await;
        if let Some((token, _)) = held.as_ref().filter(|(_, since)| since.elapsed() < TOKEN_LIFE) {
            return Ok(token.clone());
        }
        let token = self.client.id_token(&self.audience).await?;
        *held = Some((token.clone(), Instant::now()));
        Ok(token)
    }

    fn read<T: DeserializeOwned>(&self, reply: Json) -> Result<T> {
        serde_json::from_value(reply).map_err(|error| {
            Error::Unavailable(format!("could not read the answer of {}: {error}", self.audience))
        })
    }
}
