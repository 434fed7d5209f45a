//! How far a feed has come, kept in a file or among the gateway's checkpoints.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use jiff::Timestamp;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::RESYNC;
use crate::base::TableName;
use crate::gateway::{Gateway, NewCheckpoint};
use crate::transfer::label;

pub enum Keeper {
    Nobody,
    File(PathBuf),
    /// Each consumer has a position of its own.
    Gateway {
        gateway: Gateway,
        consumer: String,
    },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Position {
    pub stage: Stage,
    /// The first instant whose changes have not been delivered.
    #[serde(rename = "position")]
    pub next: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stage {
    /// The snapshot of the instant before has been begun, and not delivered.
    Snapshot,
    Appends,
    /// The table is known to have had a change history at that instant.
    Changes,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    table: String,
    #[serde(flatten)]
    position: Position,
}

const VERSION: u32 = 1;

impl Keeper {
    pub(super) fn keeps(&self) -> bool {
        !matches!(self, Keeper::Nobody)
    }

    pub(super) async fn load(&self, table: &TableName) -> anyhow::Result<Option<Position>> {
        match self {
            Keeper::Nobody => Ok(None),
            Keeper::File(path) => read(path, table).map_err(|error| {
                anyhow::anyhow!(
                    "could not use the position in {}: {error:#}\n{RESYNC}",
                    path.display()
                )
            }),
            Keeper::Gateway { gateway, consumer } => {
                let Some(checkpoint) = gateway.store()?.checkpoint(&name(consumer, table)).await?
                else {
                    return Ok(None);
                };
                let mark = checkpoint.invocation_id.unwrap_or_default();
                // The column is padded with spaces.
                let stage = mark.trim_end().strip_prefix(&format!("changes/{VERSION}/"));
                let stage = stage.and_then(|stage| serde_json::from_value(json!(stage)).ok());
                let (stage, next) = stage.zip(checkpoint.delta_end_time).with_context(|| {
                    format!("the gateway's position is not in the format {VERSION}\n{RESYNC}")
                })?;
                Ok(Some(Position { stage, next: Offset::UTC.to_timestamp(next.0)? }))
            }
        }
    }

    pub(super) async fn save(&self, table: &TableName, position: Position) -> anyhow::Result<()> {
        match self {
            Keeper::Nobody => {}
            Keeper::File(path) => {
                let stored = Stored { version: VERSION, table: label(table), position };
                write(path, &stored)
                    .with_context(|| format!("could not write to {}", path.display()))?;
            }
            Keeper::Gateway { gateway, consumer } => {
                let stage = json!(position.stage);
                let mark = format!("changes/{VERSION}/{}", stage.as_str().unwrap_or_default());
                let checkpoint =
                    NewCheckpoint::new(name(consumer, table), &mark, None, position.next.into());
                gateway.store()?.set_checkpoint(&checkpoint).await?;
            }
        }
        Ok(())
    }
}

fn name(consumer: &str, table: &TableName) -> TableName {
    TableName {
        project: "gateway.changes".into(),
        dataset: consumer.into(),
        table: label(table).into(),
    }
}

fn read(path: &Path, table: &TableName) -> anyhow::Result<Option<Position>> {
    let text = match std::fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        text => text?,
    };
    // As `mktemp` leaves it. Ours are never seen half written.
    if text.is_empty() {
        return Ok(None);
    }
    let json: Json = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
    ensure!(json["version"] == VERSION, "it is not in the format {VERSION}");
    let stored: Stored = serde_json::from_value(json)?;
    ensure!(stored.table == label(table), "it is that of {}", stored.table);
    Ok(Some(stored.position))
}

fn write(path: &Path, stored: &Stored) -> anyhow::Result<()> {
    let path = std::path::absolute(path)?;
    let directory = path.parent().context("it names no file")?;
    std::fs::create_dir_all(directory)?;
    let mut draft = tempfile::NamedTempFile::new_in(directory)?;
    draft.write_all(format!("{}\n", json!(stored)).as_bytes())?;
    draft.as_file().sync_data()?;
    draft.persist(&path)?;
    Ok(())
}
