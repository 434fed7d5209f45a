//! Moves rows: `changes` writes a table's rows and changes as JSON lines, and `load` sends such
//! lines, or CSV or protobuf, through the Storage Write API. A pipe between the two keeps a replica.

pub mod changes;
pub mod load;

use anyhow::{Context, anyhow, bail};

use crate::base::TableName;
use crate::gateway;
use crate::warehouse::{Cause, Client, Definition, Failure};

/// What a transfer tells its user on the way.
pub enum Event<'a> {
    /// So many more rows have been written.
    Rows(u64),
    Note(&'a str),
    Warning(&'a str),
}

pub type Observer = std::sync::Arc<dyn Fn(Event<'_>) + Send + Sync>;

// The keys that a line has beside its columns. BigQuery reserves the first three names.
const CHANGE_TYPE: &str = "_CHANGE_TYPE";
const CHANGE_TIMESTAMP: &str = "_CHANGE_TIMESTAMP";
const SEQUENCE_NUMBER: &str = "_CHANGE_SEQUENCE_NUMBER";
const SURROGATE_KEY: &str = "_iio_id";

/// A pipe has no way back, so `changes` asks `load` for a commit in JSON's white space. It ends its
/// last row with this byte, and sends the line feed only once the pipe is empty. `load` reads no
/// further until it has committed that row. So a pipe that is empty again means "committed".
const COMMIT_REQUEST: u8 = b'\t';

/// The project that `[PROJECT.]DATASET.TABLE` names, if it does.
pub fn project_of(table: &str) -> Option<String> {
    Some(gateway::parse_table(&dotted(table)).ok()?.project.to_string())
}

/// Reads `[PROJECT.]DATASET.TABLE`.
pub async fn table_name(client: &Client, text: &str) -> anyhow::Result<TableName> {
    let text = dotted(text);
    let whole = match text.matches('.').count() {
        0 => bail!("`{text}` is not `[PROJECT.]DATASET.TABLE`"),
        1 => {
            let unnamed =
                "no project is named\nhelp: write PROJECT.DATASET.TABLE, or pass `--project`";
            format!("{}.{text}", client.project().await.ok().context(unnamed)?)
        }
        _ => text,
    };
    Ok(gateway::parse_table(&whole)?)
}

/// `bq` writes `project:dataset.table`.
fn dotted(text: &str) -> String {
    match text.rsplit_once(':') {
        Some((project, rest)) if rest.matches('.').count() == 1 => format!("{project}.{rest}"),
        _ => text.to_owned(),
    }
}

/// A table's name in a message.
pub fn label(TableName { project, dataset, table }: &TableName) -> String {
    format!("{project}.{dataset}.{table}")
}

fn write_json(out: &mut Vec<u8>, value: &(impl serde::Serialize + ?Sized)) {
    serde_json::to_writer(out, value).expect("memory can be written, and every key is text");
}

async fn existing(client: &Client, table: &TableName) -> anyhow::Result<Definition> {
    let definition = client.definition(table).await.map_err(needs(DATA_VIEWER))?;
    definition.with_context(|| format!("there is no table {}", label(table)))
}

/// A role's title and its id.
type Role = (&'static str, &'static str);

const DATA_VIEWER: Role = ("BigQuery Data Viewer", "roles/bigquery.dataViewer");
const DATA_EDITOR: Role = ("BigQuery Data Editor", "roles/bigquery.dataEditor");
const JOB_USER: Role = ("BigQuery Job User", "roles/bigquery.jobUser");
const READ_SESSION_USER: Role = ("BigQuery Read Session User", "roles/bigquery.readSessionUser");

/// Adds the missing role to a refusal: the one with the permission that it names, or else `usual`.
fn needs(usual: Role) -> impl Fn(Failure) -> anyhow::Error {
    move |failure| {
        let titled = |(title, id): Role| format!("{title} ({id})");
        let role = match failure.missing_role() {
            // Data Viewer has these permissions too, and is needed anyway.
            Some("roles/bigquery.metadataViewer") if usual != DATA_EDITOR => titled(DATA_VIEWER),
            Some("roles/bigquery.metadataViewer") => titled(DATA_EDITOR),
            Some(id) => [DATA_VIEWER, DATA_EDITOR, JOB_USER, READ_SESSION_USER]
                .into_iter()
                .find(|role| role.1 == id)
                .map_or(id.to_owned(), titled),
            None if failure.cause == Cause::AccessDenied => titled(usual),
            None => return failure.into(),
        };
        anyhow!("{failure}\nhelp: ask for the role {role}")
    }
}
