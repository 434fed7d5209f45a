//! `gateway`: checkpoints, the change pooler and its service.

mod serve;

use std::sync::Arc;

use clap::{Args, Subcommand, ValueEnum};
use serde_json::{Value as Json, json};

use super::arguments::{LocalArgument, ProjectArguments};
use super::{Exit, Outcome, engine, findings, print, refuse};
use crate::base::{Code, Column, Diagnostic, Rows, ScalarType, Span, TableName, Value};
use crate::config::PoolSize;
use crate::engine::Session;
use crate::gateway::{self, DEFAULT_GROUP, Error, PoolRequest, Result, Time};
use crate::plan;

/// A TABLE is a model's name, a source as `source.table`, or `project.dataset.table`. Times are in UTC
/// unless they have an offset.
#[derive(Subcommand)]
pub(super) enum Command {
    /// Create the gateway's tables that are missing
    Ensure(Common),
    /// Show a model's latest checkpoint, or set one
    Checkpoint {
        table: String,
        /// Record that the model is up to date as of this time, or of `now`
        #[arg(long, value_name = "TIME")]
        set: Option<String>,
        #[command(flatten)]
        common: Common,
    },
    /// Put tables on the pooler's schedule
    Register {
        /// [default: those with `enable_changetracking`]
        #[arg(value_name = "TABLE")]
        tables: Vec<String>,
        #[arg(long, alias = "schedule-group", default_value = DEFAULT_GROUP)]
        group: String,
        #[command(flatten)]
        common: Common,
    },
    /// Take tables off the schedule, and keep their logs
    Unregister {
        #[arg(value_name = "TABLE", required = true)]
        tables: Vec<String>,
        #[command(flatten)]
        common: Common,
    },
    /// Log which partitions have changed since each table was last pooled
    Pool(Pool),
    /// List the partitions of a table that changed between two times
    Partitions {
        table: String,
        #[arg(long, alias = "since", value_name = "TIME")]
        start: Time,
        /// [default: now]
        #[arg(long, value_name = "TIME")]
        end: Option<Time>,
        /// Answer from the log as it is; time that it does not cover means all partitions
        #[arg(long, requires = "end")]
        no_pool: bool,
        #[command(flatten)]
        common: Common,
    },
    /// Serve the pooler over HTTP, with pages for people
    Serve(serve::Arguments),
}

#[derive(Args)]
pub(super) struct Pool {
    /// [default: the group `default`, and the tables with `enable_changetracking`]
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
    /// Pool the registered tables of this schedule group
    #[arg(long, alias = "schedule-group", conflicts_with = "tables")]
    group: Option<String>,
    /// [default: now]
    #[arg(long, value_name = "TIME")]
    end: Option<Time>,
    /// Tables at once: 0 for dbt's `threads`, -1 for all
    #[arg(long, value_name = "N", default_value = "0", allow_negative_numbers = true, value_parser = workers)]
    workers: PoolSize,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
pub(super) struct Common {
    #[arg(long, alias = "output", value_enum, default_value_t = Format::Text)]
    format: Format,
    /// The same as `--format json`
    #[arg(long, conflicts_with = "format")]
    json: bool,
    #[command(flatten)]
    local: LocalArgument,
    #[command(flatten)]
    project: ProjectArguments,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Json,
}

/// What a command has to say, for scripts and for people.
struct Output {
    json: Json,
    text: String,
    has_failed: bool,
}

pub(super) fn run(command: Command) -> Outcome {
    match command {
        Command::Serve(arguments) => serve::run(arguments),
        Command::Ensure(common) => common.run(async |session| {
            let states = session.gateway()?.store()?.ensure().await?;
            let rows = states.iter().map(|(table, state)| json!({"table": table, "state": state})).collect();
            Ok(Output { json: json!(states), ..Output::table(rows, &["table", "state"], "") })
        }),
        Command::Checkpoint { table, set, common } => common.run(async |session| checkpoint(session, &table, set).await),
        Command::Register { tables, group, common } => common.run(async |session| {
            let mut rows = Vec::new();
            for table in named_or_tracked(session, &tables)? {
                session.gateway()?.register(&table, &group).await?;
                rows.push(json!({"full_table_name": gateway::full_name(&table), "enabled": true, "schedule_group": group}));
            }
            Ok(Output::table(rows, &["full_table_name", "enabled", "schedule_group"], "No table has `enable_changetracking`."))
        }),
        Command::Unregister { tables, common } => common.run(async |session| {
            let mut rows = Vec::new();
            for table in named_or_tracked(session, &tables)? {
                let updated = session.gateway()?.unregister(&table).await?;
                rows.push(json!({"full_table_name": gateway::full_name(&table), "enabled": false, "updated": updated}));
            }
            Ok(Output::table(rows, &["full_table_name", "enabled", "updated"], ""))
        }),
        Command::Pool(arguments) => arguments.common.run(async |session| arguments.pool(session).await),
        Command::Partitions { table, start, end, no_pool, common } => common.run(async |session| {
            let (gateway, table) = (session.gateway()?, named(session, &table)?);
            let end = match end {
                Some(end) => end,
                None => gateway.latest().await?,
            };
            let lookup = gateway.partitions(&table, start, end, !no_pool).await?;
            let text = match lookup.partition_ids.as_deref() {
                None => "All partitions count as changed.".to_owned(),
                Some(ids) => {
                    let rows = ids.iter().map(|id| json!({"partition": id})).collect();
                    Output::table(rows, &["partition"], "No partition has changed.").text
                }
            };
            Ok(Output { json: json!(lookup), text, has_failed: false })
        }),
    }
}

async fn checkpoint(session: &Session, table: &str, set: Option<String>) -> Result<Output> {
    let (gateway, table) = (session.gateway()?, named(session, table)?);
    if let Some(end) = set {
        let end = if end == "now" { None } else { Some(end.parse()?) };
        let invocation = &session.analysis.project().options().invocation.id;
        gateway.declare_current(&table, end, invocation).await?;
    }
    let checkpoint = gateway.store()?.checkpoint(&table).await?;
    let columns =
        ["full_target_table_name", "delta_start_time", "delta_end_time", "node_finished_at"];
    let rows = checkpoint.iter().map(|it| json!(it)).collect();
    Ok(Output {
        json: json!(checkpoint),
        ..Output::table(rows, &columns, &format!("{table} has no checkpoint."))
    })
}

impl Pool {
    async fn pool(&self, session: &Session) -> Result<Output> {
        let gateway = session.gateway()?;
        let invocation_id = Some(session.analysis.project().options().invocation.id.clone());
        let mut request =
            PoolRequest { tables: Vec::new(), workers: self.workers, end: self.end, invocation_id };
        if self.group.is_none() {
            request.tables = named_or_tracked(session, &self.tables)?;
        }
        let results = match self.tables[..] {
            [] => {
                gateway.pool_group(self.group.as_deref().unwrap_or(DEFAULT_GROUP), request).await?
            }
            _ => gateway.pool(&request).await?,
        };
        let row = |it: &gateway::Pooled| {
            let partitions = match it.window.partition_ids.as_deref() {
                None if !it.status.is_covered() || it.status == gateway::Status::Skipped => {
                    String::new()
                }
                None => "all".to_owned(),
                Some([]) => "none".to_owned(),
                Some([first, .., _, _, last]) => format!(
                    "{}, from {first} to {last}",
                    it.window.partitions_changed_cnt.unwrap_or(0)
                ),
                Some(ids) => ids.join(", "),
            };
            let end = it.delta_end.filter(|_| it.status.is_covered());
            json!({"table": it.full_table_name, "status": it.status, "pooled up to": end, "partitions": partitions, "note": it.window.error})
        };
        let columns = ["table", "status", "pooled up to", "partitions", "note"];
        let if_empty = "Nothing to pool: name a table, or register one.";
        let text = Output::table(results.iter().map(row).collect(), &columns, if_empty).text;
        Ok(Output {
            json: json!(results),
            text,
            has_failed: results.iter().any(|it| !it.status.is_covered()),
        })
    }
}

impl Common {
    fn run(&self, command: impl AsyncFnOnce(&Session) -> Result<Output>) -> Outcome {
        let session = open(&self.project, &engine(self.local.local, |_| {}))?;
        let output = session.ask_gateway(command(&session)).map_err(fail)?;
        print(if self.json || self.format == Format::Json {
            output.json.to_string()
        } else {
            output.text
        });
        if output.has_failed { Err(Exit::Failure) } else { Ok(()) }
    }
}

impl Output {
    fn table(records: Vec<Json>, keys: &[&str], if_empty: &str) -> Output {
        let cell = |value: &Json| {
            value.as_str().map_or(Value::from(value), |text| text.replace('`', "").into())
        };
        let cell = |value: &Json| if value.is_null() { "".into() } else { cell(value) };
        let rows = Rows {
            columns: keys
                .iter()
                .map(|&key| Column::new(heading(key), ScalarType::String))
                .collect(),
            rows: records
                .iter()
                .map(|record| keys.iter().map(|key| cell(&record[key])).collect())
                .collect(),
        };
        let text = if records.is_empty() { if_empty.to_owned() } else { rows.markdown() };
        Output { json: records.into(), text, has_failed: false }
    }
}

/// What people call a key of the contract's records.
fn heading(key: &str) -> &str {
    match key {
        "full_table_name" | "full_target_table_name" => "table",
        "schedule_group" => "group",
        "updated" => "was registered",
        "delta_start_time" => "from",
        "delta_end_time" => "up to",
        "node_finished_at" => "recorded at",
        other => other,
    }
}

fn open(
    project: &ProjectArguments,
    engine: &crate::engine::Engine,
) -> std::result::Result<Arc<Session>, Exit> {
    let analysis = project.load("gateway", false)?;
    engine.with_gateway(analysis).map_err(|refusal| refuse(analysis.project(), refusal))
}

fn named(session: &Session, name: &str) -> Result<TableName> {
    Ok(plan::table_named(session.analysis.project(), name)?.1)
}

fn named_or_tracked(session: &Session, names: &[String]) -> Result<Vec<TableName>> {
    match names {
        [] => Ok(plan::tracked_tables(session.analysis.project())),
        _ => names.iter().map(|name| named(session, name)).collect(),
    }
}

fn workers(text: &str) -> Result<PoolSize> {
    gateway::pool_size(text.trim().parse().unwrap_or(i64::MIN))
}

fn fail(error: Error) -> Exit {
    let text = error.to_string();
    let (message, help) = text
        .split_once("\nhelp: ")
        .map_or((&*text, None), |(message, help)| (message, Some(help.to_owned())));
    let finding = Diagnostic { help, ..Diagnostic::new(Code::RunFailed, Span::NOWHERE, message) };
    anstream::eprintln!("{}", findings::text(None, &[finding]));
    if matches!(error, Error::Invalid(_)) { Exit::Usage } else { Exit::Failure }
}
