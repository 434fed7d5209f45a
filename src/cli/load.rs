//! `load`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;

use super::transfer::{
    Connection, ConnectionArguments, duration, fail, positive_duration, progress, warn,
};
use super::{Exit, Outcome, print};
use crate::base::Granularity;
use crate::transfer::load::{
    self, Batching, EpochUnit, Format, Load, Options, Reading, Spelling, Streams, Tables,
    UnknownFields, WriteMode,
};
use crate::warehouse::TimePartitioning;

#[derive(Args)]
pub(super) struct Arguments {
    /// It may hold Jinja, which sees each row as `row`
    #[arg(value_name = "[PROJECT.]DATASET.TABLE")]
    table: String,
    /// [default: standard input]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// [default: upsert_delete for rows with a _CHANGE_TYPE and a table with a key, else default_stream]
    #[arg(long, ignore_case = true)]
    write_mode: Option<WriteMode>,
    /// UPSERT or DELETE, in Jinja [default: the row's _CHANGE_TYPE]
    #[arg(long, value_name = "JINJA")]
    change_type: Option<String>,
    /// Up to four hexadecimal numbers between slashes, in Jinja [default: the row's _CHANGE_SEQUENCE_NUMBER]
    #[arg(long, value_name = "JINJA")]
    change_sequence_number: Option<String>,
    /// Append bad rows to this file, and go on with the good ones
    #[arg(long, alias = "rejects-file", value_name = "FILE")]
    rejects: Option<PathBuf>,
    #[command(flatten)]
    input: InputArguments,
    #[command(flatten)]
    tables: TableArguments,
    #[command(flatten)]
    flow: FlowArguments,
    #[command(flatten)]
    connection: ConnectionArguments,
}

#[derive(Args)]
#[command(next_help_heading = "Input")]
struct InputArguments {
    /// [default: by each file's extension, or else json]
    #[arg(long, visible_alias = "message-format", ignore_case = true)]
    format: Option<Format>,
    /// Such as windows-1252 [default: UTF-8, or what a byte order mark says]
    #[arg(long, value_parser = encoding)]
    encoding: Option<&'static encoding_rs::Encoding>,
    /// What parts CSV cells [default: the commonest of `,`, `;`, tab and `|` in the header]
    #[arg(long, value_name = "CHARACTER", value_parser = delimiter)]
    delimiter: Option<u8>,
    /// An unquoted CSV cell that means NULL, as an empty one does
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    null_marker: Option<String>,
    /// How many lines stand above a CSV header
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip_leading_rows: u64,
    /// How dates and times are written, if not as in ISO 8601, such as '%d/%m/%Y'; repeat it for more
    #[arg(long, value_name = "FORMAT")]
    date_format: Vec<String>,
    /// What a number counts in a TIMESTAMP column
    #[arg(long, value_name = "UNIT")]
    epoch_unit: Option<EpochUnit>,
    /// Read `1,5` as one and a half
    #[arg(long)]
    decimal_comma: bool,
    /// Drop fields that the table has no column for
    #[arg(long, conflicts_with = "add_columns")]
    ignore_unknown_values: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Table")]
struct TableArguments {
    /// Create a table that does not exist, with `--schema`
    #[arg(long)]
    auto_create_table: bool,
    /// A file of fields as `bq` has them, such a list itself, or `id:INT64,name:STRING`
    #[arg(long)]
    schema: Option<String>,
    /// Create a table that does not exist with the columns and the key of this one
    #[arg(long, value_name = "TABLE", conflicts_with = "schema")]
    like: Option<String>,
    /// Add a column for each field that the table lacks
    #[arg(long)]
    add_columns: bool,
    /// The key of a new table; an existing table must have the same
    #[arg(long, alias = "primary-key", value_delimiter = ',', value_name = "COLUMNS")]
    primary_keys: Vec<String>,
    /// DAY, HOUR, MONTH or YEAR
    #[arg(long, value_name = "TYPE", value_parser = granularity)]
    time_partitioning_type: Option<Granularity>,
    /// [default: the time of ingestion]
    #[arg(long, value_name = "COLUMN", requires = "time_partitioning_type")]
    time_partitioning_field: Option<String>,
    /// How long a partition lasts
    #[arg(long, value_name = "DURATION", value_parser = duration, requires = "time_partitioning_type")]
    time_partitioning_expiration: Option<Duration>,
    /// Make queries filter on the partition column
    #[arg(long, requires = "time_partitioning_type")]
    time_partitioning_require_filter: bool,
    /// Up to four columns
    #[arg(long, value_delimiter = ',', value_name = "COLUMNS")]
    clustering: Vec<String>,
    /// The time allowed for finding or creating a table
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = positive_duration)]
    schema_resolve_timeout: Duration,
    /// The time allowed for adding columns
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = positive_duration)]
    schema_evolution_timeout: Duration,
}

#[derive(Args)]
#[command(next_help_heading = "Batches and streams")]
struct FlowArguments {
    /// End a batch at so many rows; 0 for no limit
    #[arg(long, alias = "batching-count", value_name = "N", default_value_t = 0)]
    batch_count: u64,
    /// End a batch at so many bytes of input; 0 for no limit
    #[arg(long, aliases = ["batch-byte-size", "batching-byte-size"], value_name = "N", default_value_t = 0)]
    batch_bytes: u64,
    /// End a batch this long after its first row; 0 for never [default: 1s, or 0 for pending_stream]
    #[arg(long, alias = "batching-period", value_name = "DURATION", value_parser = duration)]
    batch_period: Option<Duration>,
    /// End a batch with a row for which this Jinja expression is true
    #[arg(long, alias = "batching-check", value_name = "JINJA")]
    batch_check: Option<String>,
    /// How many requests may await their answer
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..=1024))]
    max_in_flight: u32,
    /// How many tables' streams stay open; 0 for no limit
    #[arg(long, value_name = "N", default_value_t = 1024)]
    max_cached_streams: usize,
    /// Close a stream that has had no row for so long
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = positive_duration)]
    stream_idle_timeout: Duration,
    /// How often to look for such streams
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = positive_duration)]
    stream_sweep_interval: Duration,
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    let load = arguments.options().and_then(Load::new).map_err(|error| fail(Exit::Usage, error))?;
    let Connection { client, engine, .. } = &arguments.connection.connect(&arguments.table)?;
    let (bar, observer) = progress("Loading");
    let report = engine.runtime.block_on(load.run(client, &engine.cancel, observer));
    bar.finish_and_clear();
    let report = report.map_err(|error| fail(Exit::Usage, error))?;
    let outcome = report.failure.map_or(Ok(()), |error| Err(fail(Exit::Failure, error)));
    report.warnings.iter().for_each(|warning| warn(warning));
    match outcome {
        Ok(()) => print(report.outcome.join("\n")),
        Err(_) => anstream::eprintln!("{}", report.outcome.join("\n")),
    }
    outcome
}

impl Arguments {
    fn options(&self) -> anyhow::Result<Options> {
        let Arguments { input, flow, .. } = self;
        Ok(Options {
            table: self.table.clone(),
            files: self.files.clone(),
            reading: Reading {
                format: input.format,
                encoding: input.encoding,
                delimiter: input.delimiter,
                null_marker: input.null_marker.clone(),
                skip_leading_rows: input.skip_leading_rows,
            },
            spelling: Spelling {
                epoch_unit: input.epoch_unit,
                date_formats: input.date_format.clone(),
                decimal_comma: input.decimal_comma,
            },
            write_mode: self.write_mode,
            change_type: self.change_type.clone(),
            change_sequence_number: self.change_sequence_number.clone(),
            unknown_fields: match (self.tables.add_columns, input.ignore_unknown_values) {
                (true, _) => UnknownFields::Add,
                (_, true) => UnknownFields::Ignore,
                _ => UnknownFields::Refuse,
            },
            rejects: self.rejects.clone(),
            tables: self.tables.tables(self.connection.local.local)?,
            batching: Batching {
                count: Some(flow.batch_count).filter(|&count| count > 0),
                bytes: Some(flow.batch_bytes).filter(|&bytes| bytes > 0),
                period: flow.batch_period,
                check: flow.batch_check.clone(),
            },
            streams: Streams {
                max_in_flight: flow.max_in_flight,
                max_cached: Some(flow.max_cached_streams).filter(|&most| most > 0),
                idle_timeout: flow.stream_idle_timeout,
                sweep_interval: flow.stream_sweep_interval,
            },
        })
    }
}

impl TableArguments {
    fn tables(&self, is_local: bool) -> anyhow::Result<Tables> {
        let names = |names: &[String]| names.iter().map(|name| Arc::from(name.trim())).collect();
        let schema = self.schema.as_deref().map(load::parse_schema).transpose();
        Ok(Tables {
            creates: self.auto_create_table || self.like.is_some(),
            creates_datasets: is_local,
            schema: schema.map_err(|error| error.context("could not read `--schema`"))?,
            like: self.like.clone(),
            primary_key: names(&self.primary_keys),
            partitioning: self.time_partitioning_type.map(|granularity| TimePartitioning {
                granularity,
                field: self.time_partitioning_field.as_deref().map(Arc::from),
                expiration: self.time_partitioning_expiration,
                requires_filter: self.time_partitioning_require_filter,
            }),
            clustering: names(&self.clustering),
            resolve_timeout: self.schema_resolve_timeout,
            evolution_timeout: self.schema_evolution_timeout,
        })
    }
}

fn encoding(label: &str) -> Result<&'static encoding_rs::Encoding, &'static str> {
    let encoding = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
    encoding.ok_or("write a name such as windows-1252, latin1 or utf-16le")
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("write one ASCII character, or `tab`"),
    }
}

fn granularity(text: &str) -> Result<Granularity, &'static str> {
    Granularity::parse(text).ok_or("write DAY, HOUR, MONTH or YEAR")
}
