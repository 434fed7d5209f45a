//! The target's gateway, and `adapter.gateway_*`.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::{Engine, Refusal, Session};
use crate::analysis::Analysis;
use crate::base::{Diagnostic, Kind, TableName, Value};
use crate::config::GatewayConfig;
use crate::gateway::{self, Error, Gateway, NewCheckpoint, PoolRequest, Relation, Result, Time};
use crate::plan;
use crate::template::LogLevel;

/// The arguments of a method, by name. Those that are none are absent.
struct Arguments<'a>(&'a Value);

impl Engine {
    /// A session for `gateway`'s commands. A fault in the profile's block is reported at its place.
    pub fn with_gateway(&self, analysis: &Analysis) -> std::result::Result<Arc<Session>, Refusal> {
        require_config(analysis).map_err(Refusal::Usage)?;
        self.read_only(analysis)
    }
}

pub(super) fn require_config(
    analysis: &Analysis,
) -> std::result::Result<GatewayConfig, Diagnostic> {
    GatewayConfig::require(analysis.project().target().output.as_ref().map_err(Diagnostic::clone)?)
}

impl Session {
    /// It connects when it is first asked something.
    pub fn gateway(&self) -> Result<&Gateway> {
        let open = || {
            Gateway::new(
                self.gateway_config()?,
                self.client.clone(),
                self.analysis.project().target().threads,
            )
        };
        self.gateway.get_or_init(open).as_ref().map_err(Error::clone)
    }

    fn gateway_config(&self) -> Result<GatewayConfig> {
        let config = require_config(&self.analysis)?;
        Ok(if self.engine.local { config.for_emulator() } else { config })
    }

    /// `init_on_connect`. A run that never uses the gateway is not stopped by it.
    pub(super) fn prepare_gateway(&self) {
        let is_wanted =
            self.gateway_config().is_ok_and(|it| it.database.is_some_and(|it| it.init_on_connect));
        if is_wanted
            && !self.request.dry_run
            && !self.engine.local
            && let Err(error) = self.ask_gateway(async { self.gateway()?.store()?.ensure().await })
        {
            self.log("", LogLevel::Warning, &error.to_string());
        }
    }

    /// Waits for `call`, unless the command is stopped first. The gateway's writes are all or nothing.
    pub fn ask_gateway<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        self.ask(async { Ok(call.await) })?
    }

    /// A dry run or a preview writes nothing, so its writes answer as they do while parsing.
    pub(super) fn call_gateway(
        &self,
        node: &str,
        method: &str,
        arguments: &Value,
    ) -> Result<Value> {
        let (arguments, writes) = (Arguments(arguments), !self.request.dry_run);
        let call = async {
            Ok(match method.trim_start_matches("gateway_") {
                "tracked_relations" => json!(
                    plan::tracked_tables(self.analysis.project())
                        .iter()
                        .map(Relation::from)
                        .collect::<Vec<_>>()
                ),
                "ensure" if writes => json!(self.gateway()?.store()?.ensure().await?),
                "ensure" => json!({}),
                "get_checkpoint" => {
                    json!(self.gateway()?.store()?.checkpoint(&arguments.table(TARGET)?).await?)
                }
                "set_checkpoint" if writes => {
                    json!(self.gateway()?.store()?.set_checkpoint(&arguments.checkpoint()?).await?)
                }
                "set_checkpoint" => Json::Null,
                "change_metadata_pooler" if writes => self.pool(node, &arguments).await?,
                "change_metadata_pooler" => json!([]),
                "get_affected_partitions" => {
                    let table = arguments.table(["database", "schema", "table"])?;
                    let [start, end] = ["start_ts", "end_ts"]
                        .map(|name| arguments.time(name)?.ok_or_else(|| missing(name)));
                    let ensure_fresh = writes && arguments.flag("ensure_fresh").unwrap_or(true);
                    json!(
                        self.gateway()?
                            .partitions(&table, start?, end?, ensure_fresh)
                            .await?
                            .partition_ids
                    )
                }
                _ => return Err(Error::Invalid(format!("`adapter` has no method `{method}`"))),
            })
        };
        self.ask_gateway(call).map(|answer| Value::from(&answer))
    }

    async fn pool(&self, node: &str, arguments: &Arguments<'_>) -> Result<Json> {
        let relations = match arguments.0.get("relations") {
            Some(relations) => relations
                .as_list()
                .ok_or_else(|| Error::Invalid("`relations` must be a list".into()))?,
            None => &[],
        };
        let size = arguments.text("worker_pool_size").map_or(Ok(0), |size| size.parse());
        let request = PoolRequest {
            tables: relations.iter().map(table_of).collect::<Result<_>>()?,
            workers: gateway::pool_size(size.unwrap_or(i64::MIN))?,
            end: arguments.time("end_ts")?,
            invocation_id: arguments.text("invocation_id"),
        };
        let mirror =
            arguments.text("bq_mirror_table").filter(|_| arguments.flag("write_bq") == Some(true));
        let mirror =
            mirror.map(|name| plan::table_named(self.analysis.project(), &name)).transpose()?;
        let results = self.gateway()?.pool(&request).await?;
        let warn = |message: String| self.log(node, LogLevel::Warning, &message);
        for pooled in results.iter().filter(|it| !it.status.is_covered()) {
            warn(format!(
                "could not pool {}: {}",
                pooled.full_table_name,
                pooled.window.error.as_deref().unwrap_or_default()
            ));
        }
        if let Some((_, mirror)) =
            mirror.filter(|_| self.gateway().is_ok_and(Gateway::pools_in_process))
            && let Err(error) = gateway::mirror(&self.client, &mirror, &results).await
        {
            warn(format!("could not append to {mirror}: {error}"));
        }
        Ok(json!(results))
    }
}

const TARGET: [&str; 3] = ["target_database", "target_schema", "target_table_name"];

impl Arguments<'_> {
    fn text(&self, name: &str) -> Option<String> {
        self.0.get(name).map(Value::to_string)
    }

    fn flag(&self, name: &str) -> Option<bool> {
        self.0.get(name).map(Value::is_truthy)
    }

    /// `none | string` is how a template passes no time.
    fn time(&self, name: &str) -> Result<Option<Time>> {
        let text = self.text(name).filter(|text| !matches!(text.trim(), "" | "None"));
        text.map(|text| text.parse().map_err(|error| Error::Invalid(format!("`{name}`: {error}"))))
            .transpose()
    }

    fn table(&self, names: [&str; 3]) -> Result<TableName> {
        let [project, dataset, table] =
            names.map(|name| self.text(name).ok_or_else(|| missing(name)));
        Ok(TableName { project: project?.into(), dataset: dataset?.into(), table: table?.into() })
    }

    fn checkpoint(&self) -> Result<NewCheckpoint> {
        Ok(NewCheckpoint {
            name: self.table(TARGET)?,
            invocation_id: self.text("invocation_id"),
            run_started_at: self.time("run_started_at")?,
            node_started_at: self.time("node_started_at")?,
            node_finished_at: self.time("node_finished_at")?,
            delta_start_time: self.time("delta_start_time")?,
            delta_end_time: self.time("delta_end_time")?,
            success: self.flag("success").unwrap_or(true),
            full_refresh: self.flag("full_refresh"),
        })
    }
}

/// Of what `ref` gives, or of a mapping.
fn table_of(relation: &Value) -> Result<TableName> {
    let named =
        if let Kind::Relation(relation) = &relation.kind { relation.table_name() } else { None };
    named.map_or_else(
        || serde_json::from_value::<Relation>(json!(relation)).unwrap_or_default().table_name(),
        Ok,
    )
}

fn missing(name: &str) -> Error {
    Error::Invalid(format!("`{name}` cannot be none"))
}
