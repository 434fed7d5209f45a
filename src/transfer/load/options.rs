//! What a load is asked to do. docs/load.md explains each setting.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde_json::{Value as Json, json};

use crate::base::DataType;
use crate::warehouse::{Field, TimePartitioning};

pub struct Options {
    /// `[PROJECT.]DATASET.TABLE`, which may hold Jinja.
    pub table: String,
    /// `-` is standard input.
    pub files: Vec<PathBuf>,
    pub reading: Reading,
    pub spelling: Spelling,
    /// By default, rows with a `_CHANGE_TYPE` change a table with a key, and others are appended.
    pub write_mode: Option<WriteMode>,
    pub change_type: Option<String>,
    pub change_sequence_number: Option<String>,
    pub unknown_fields: UnknownFields,
    pub rejects: Option<PathBuf>,
    pub tables: Tables,
    pub batching: Batching,
    pub streams: Streams,
}

#[derive(Clone, Default)]
pub struct Reading {
    /// By default, the one that each file's extension implies.
    pub format: Option<Format>,
    /// By default UTF-8, or what a byte order mark says.
    pub encoding: Option<&'static encoding_rs::Encoding>,
    pub delimiter: Option<u8>,
    pub null_marker: Option<String>,
    pub skip_leading_rows: u64,
}

/// How values are written, where that cannot be told from them.
#[derive(Clone, Default)]
pub struct Spelling {
    pub epoch_unit: Option<EpochUnit>,
    pub date_formats: Vec<String>,
    pub decimal_comma: bool,
}

/// How tables are found, created and widened.
pub struct Tables {
    pub creates: bool,
    pub creates_datasets: bool,
    pub schema: Option<Vec<Field>>,
    /// A table whose columns and key stand in for `schema` and `primary_key`.
    pub like: Option<String>,
    pub primary_key: Vec<Arc<str>>,
    pub partitioning: Option<TimePartitioning>,
    pub clustering: Vec<Arc<str>>,
    pub resolve_timeout: Duration,
    pub evolution_timeout: Duration,
}

/// A batch ends at the first of these that is reached.
pub struct Batching {
    pub count: Option<u64>,
    pub bytes: Option<u64>,
    pub period: Option<Duration>,
    pub check: Option<String>,
}

pub struct Streams {
    pub max_in_flight: u32,
    pub max_cached: Option<usize>,
    pub idle_timeout: Duration,
    pub sweep_interval: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[value(aliases = ["jsonl", "ndjson"])]
    Json,
    Csv,
    #[value(alias = "proto")]
    Protobuf,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum WriteMode {
    DefaultStream,
    PendingStream,
    Upsert,
    UpsertDelete,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum EpochUnit {
    #[value(name = "s")]
    Seconds,
    #[value(name = "ms")]
    Milliseconds,
    #[value(name = "us")]
    Microseconds,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UnknownFields {
    Refuse,
    Ignore,
    Add,
}

impl Reading {
    pub(super) fn format_of(&self, path: &Path) -> Format {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        self.format.unwrap_or(match extension.to_str() {
            Some("csv" | "tsv") => Format::Csv,
            Some("pb" | "binpb" | "protobuf") => Format::Protobuf,
            _ => Format::Json,
        })
    }
}

impl WriteMode {
    pub(super) fn changes_rows(self) -> bool {
        matches!(self, WriteMode::Upsert | WriteMode::UpsertDelete)
    }
}

impl Options {
    /// Settles what follows from other settings, and refuses those that contradict each other.
    pub(super) fn settle(&mut self) -> anyhow::Result<()> {
        if self.files.is_empty() {
            self.files.push("-".into());
        }
        for file in self.files.iter().filter(|file| *file != Path::new("-")) {
            let unreadable = || format!("could not read {}", file.display());
            ensure!(
                !file.metadata().with_context(unreadable)?.is_dir(),
                "{}: it is a directory",
                unreadable()
            );
            let rejects = self.rejects.as_ref().and_then(|rejects| rejects.canonicalize().ok());
            let is_rejects = rejects.is_some() && rejects == file.canonicalize().ok();
            ensure!(!is_rejects, "{} is both an input and the rejects file", file.display());
        }
        if self.change_type.is_some() || self.change_sequence_number.is_some() {
            ensure!(
                self.write_mode.get_or_insert(WriteMode::UpsertDelete).changes_rows(),
                "change types and sequence numbers need `--write-mode upsert` or `upsert_delete`"
            );
        }
        // A pending stream is one batch unless asked otherwise, so that all of it lands or none.
        if self.write_mode != Some(WriteMode::PendingStream) {
            self.batching.period.get_or_insert(Duration::from_secs(1));
        }
        self.batching.period.take_if(|period| period.is_zero());
        let tables = &self.tables;
        if tables.creates && tables.like.is_none() {
            let schema = tables.schema.clone().context("`--auto-create-table` needs `--schema`")?;
            tables.new_table(schema, Vec::new())?;
            ensure!(
                !tables.primary_key.is_empty()
                    || !self.write_mode.is_some_and(WriteMode::changes_rows),
                "a table that is created for upserts needs `--primary-keys`"
            );
        }
        Ok(())
    }
}

/// Reads a list of fields in JSON or YAML, a file that holds one, or `id:INT64,name:STRING`.
pub fn parse_schema(argument: &str) -> anyhow::Result<Vec<Field>> {
    let is_inline = argument.trim_start().starts_with(['[', '{']);
    let listed: Json = if is_inline {
        dbt_yaml::from_str(argument)?
    } else if argument.contains(':') && !Path::new(argument).exists() {
        let field = |text: &str| {
            let (name, kind) = text.split_once(':').unwrap_or((text, "STRING"));
            json!({"name": name.trim(), "type": kind.trim()})
        };
        argument.split(',').map(field).collect()
    } else {
        let text = std::fs::read_to_string(argument)?;
        let text = text.trim_start_matches('\u{feff}');
        // YAML allows no tab where JSON does.
        serde_json::from_str(text).or_else(|_| dbt_yaml::from_str(text))?
    };
    let listed = listed.get("schema").unwrap_or(&listed);
    let mut listed = listed.get("fields").unwrap_or(listed).clone();
    tidy(&mut listed)?;
    let fields: Vec<Field> = serde_json::from_value(listed)?;
    check_types(&fields)?;
    Ok(fields)
}

/// The API takes types and modes in capitals only.
fn tidy(fields: &mut Json) -> anyhow::Result<()> {
    let fields = fields.as_array_mut().filter(|fields| !fields.is_empty());
    for field in fields.context("it must be a list of fields, each with a `name` and a `type`")? {
        let name = field["name"].as_str().context("a field has no `name`")?.to_owned();
        for key in ["type", "mode"] {
            if let Some(Json::String(word)) = field.get_mut(key) {
                word.make_ascii_uppercase();
            }
        }
        if !matches!(field["mode"].as_str(), None | Some("NULLABLE" | "REQUIRED" | "REPEATED")) {
            bail!("the mode of `{name}` is not NULLABLE, REQUIRED or REPEATED");
        }
        if matches!(field["type"].as_str(), Some("RECORD" | "STRUCT")) {
            tidy(&mut field["fields"]).with_context(|| format!("in the `fields` of `{name}`"))?;
        }
    }
    Ok(())
}

fn check_types(fields: &[Field]) -> anyhow::Result<()> {
    for (index, field) in fields.iter().enumerate() {
        let column = field.column();
        let unknown = [DataType::Unknown, DataType::Array(DataType::Unknown.into())];
        ensure!(!unknown.contains(&column.data_type), "`{}` has no BigQuery type", column.name);
        let is_repeat = fields[..index].iter().any(|it| it.column().is_named(&column.name));
        ensure!(!is_repeat, "`{}` is there twice", column.name);
        check_types(field.members())?;
    }
    Ok(())
}
