//! The commands that read from a warehouse, and write nothing to it.

use serde_json::{Value as Json, json};
use tower_lsp_server::jsonrpc::Result;

use super::commands::Call;
use super::run::reasons;
use super::snapshot::Snapshot;
use super::{Server, compute, extensions};
use crate::base::{Kind, Value, counted};
use crate::config::SetSource;
use crate::engine::{Engine, Refusal, Shown, Status, Subject};

const DEFAULT_ROWS: usize = 100;
const MAX_ROWS: usize = 10_000;

impl Server {
    pub(super) async fn show(&self, call: Call) -> Result<Json> {
        let (choices, prepared) = (&call.arguments.choices, call.clone());
        let (analysis, id, label) = compute(move || {
            let snapshot = prepared.reload("show");
            let excerpt =
                extensions::excerpt(&snapshot, prepared.file, &prepared.arguments.choices);
            // This renders the template, which the thread that reads messages must not wait for.
            excerpt.inspect(|(analysis, id, _)| _ = analysis.config(*id))
        })
        .await?;
        let name = analysis.project().declaration(id).name.clone();
        let set_index = choices.first_set().unwrap_or(0);
        let fan_out = analysis.config(id).config.as_ref().and_then(|it| it.fan_out());
        let set = fan_out.map_or(String::new(), |fan_out| match &fan_out.source {
            SetSource::Values(sets) if set_index < sets.len() => {
                format!(" for {}", sets[set_index])
            }
            _ => format!(" for set {set_index}"),
        });
        let shown = Shown {
            subject: Subject::Node(id),
            set_index,
            limit: Some(choices.limit.unwrap_or(DEFAULT_ROWS).min(MAX_ROWS)),
        };
        let query = move |engine: &Engine| engine.show(&analysis, &shown);
        let rows = match self.read(&call, format!("Querying {label}"), query).await? {
            Ok(rows) => rows,
            Err(refusal) => {
                return Ok(self.refused(&call, &format!("{label} has no rows to show"), &refusal));
            }
        };
        let message = format!("{label}{set}: {}", counted(rows.rows.len(), "row"));
        if !call.snapshot.client.is_plugin {
            let page = format!("# {message}\n\n{}\n", rows.markdown());
            self.open_document(&call.snapshot, format!("{name}.rows.md"), &page).await?;
        }
        let cell = |value: &Value| (!matches!(value.kind, Kind::Null)).then(|| value.to_string());
        let cells = rows.rows.iter().map(|row| Json::from_iter(row.iter().map(cell)));
        let columns = rows.columns.iter();
        let columns = columns.map(|it| json!({"name": it.name, "type": it.data_type.to_string()}));
        Ok(json!({
            "status": Status::Success, "message": message, "label": label,
            "columns": Json::from_iter(columns), "rows": Json::from_iter(cells),
        }))
    }

    pub(super) async fn refresh_schemas(&self, call: Call) -> Result<Json> {
        let prepared = call.clone();
        let refresh =
            move |engine: &Engine| engine.refresh_schemas(&prepared.reload("compile").analysis);
        let refreshed = match self.read(&call, "Refreshing schemas".into(), refresh).await? {
            Ok(refreshed) => refreshed,
            Err(refusal) => {
                return Ok(self.refused(&call, "The schemas were not refreshed", &refusal));
            }
        };
        self.write(|workspace| workspace.reload(&call.snapshot));
        let mut message = format!("Cached the columns of {}.", counted(refreshed.found, "table"));
        if refreshed.absent > 0 {
            message += &format!(" Not built yet: {}.", refreshed.absent);
        }
        if let [(table, cause), ..] = &refreshed.failures[..] {
            let count = refreshed.failures.len();
            message += &format!(" Unreadable: {count}, such as {table}: {cause}");
        }
        let status = if refreshed.failures.is_empty() { Status::Success } else { Status::Error };
        let outcome = json!({"status": status, "message": message});
        self.conclude(&call, &outcome);
        Ok(outcome)
    }

    async fn read<T: Send + 'static>(
        &self,
        call: &Call,
        title: String,
        work: impl FnOnce(&Engine) -> std::result::Result<T, Refusal> + Send + 'static,
    ) -> Result<std::result::Result<T, Refusal>> {
        let snapshot: Snapshot = call.snapshot.clone();
        let work = move |server: &Server, engine: Engine| {
            if engine.local {
                server.keep_warm(&engine, snapshot.project());
            }
            work(&engine)
        };
        self.register(call, None)?.carry_out(title, |_| {}, || None, work).await
    }

    fn refused(&self, call: &Call, heading: &str, refusal: &Refusal) -> Json {
        let cause = reasons(refusal).first().map(|it| it.to_string().replace('\n', "; "));
        let status = if cause.is_some() { Status::Error } else { Status::Cancelled };
        let message = format!("{heading}: {}", cause.as_deref().unwrap_or("it was cancelled"));
        let outcome = json!({"status": status, "message": message});
        self.conclude(call, &outcome);
        outcome
    }
}
