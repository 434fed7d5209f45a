//! `load`: rows from files go to tables, through the Storage Write API.
//!
//! `input` cuts records on one thread. Here each becomes JSON if it is not (`csv`, `protobuf`), is
//! routed (`templates`), encoded (`encode`) and added to its table's request (`destination`). A
//! `writer` for each table sends those, and the `ledger` records what became of them.

mod csv;
mod destination;
mod discover;
mod encode;
mod input;
mod layout;
mod ledger;
mod options;
mod protobuf;
mod scalar;
mod streams;
mod tables;
mod templates;
mod usual;
mod writer;

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use serde_json::{Map, Value as Json};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use self::encode::{Encoder, Problem};
use self::input::{Block, Syntax};
use self::layout::Layout;
pub use self::ledger::Report;
use self::ledger::{BadRow, Ledger, Place};
pub use self::options::{
    Batching, EpochUnit, Format, Options, Reading, Spelling, Streams, Tables, UnknownFields,
    WriteMode, parse_schema,
};
use self::templates::Templates;
use super::{Event, Observer, label, table_name};
use crate::base::TableName;
use crate::warehouse::{Cause, Client, Failure};

/// A load whose options are sound. Nothing has been read or sent.
pub struct Load {
    options: Options,
    templates: Templates,
}

struct Loader<'a> {
    client: &'a Client,
    options: &'a Options,
    templates: &'a Templates,
    ledger: Arc<Ledger>,
    streams: streams::Streams<'a>,
    encoder: Encoder,
    /// The table of every row, unless they are routed.
    table: Option<TableName>,
    /// What protobuf is read by, where the table depends on the row.
    declared: Option<Layout>,
    /// That of the CSV input with this index.
    header: Option<(usize, csv::Header)>,
    batch: Batch,
    /// Encoded since all tables' requests were last sent.
    unsent_bytes: usize,
}

#[derive(Default)]
struct Batch {
    rows: u64,
    bytes: u64,
    deadline: Option<Instant>,
}

/// Why a row was not added.
enum Refusal {
    BadRow(Box<Problem>),
    Failure(anyhow::Error),
}

/// Bounds the memory of a load into many tables.
const MAX_UNSENT_BYTES: usize = 32 << 20;

impl Load {
    pub fn new(mut options: Options) -> anyhow::Result<Load> {
        options.settle()?;
        Ok(Load { templates: Templates::new(&options)?, options })
    }

    /// `cancel` ends the reading. What is on its way by then is still seen through.
    pub async fn run(
        &self,
        client: &Client,
        cancel: &CancellationToken,
        observer: Observer,
    ) -> anyhow::Result<Report> {
        let Load { options, templates } = self;
        let inputs = options.files.iter().map(|path| input::name(path)).collect();
        let ledger = Arc::new(Ledger::new(inputs, options.rejects.as_deref(), observer)?);
        let mut loader = Loader {
            client,
            options,
            templates,
            streams: streams::Streams::new(client, options, ledger.clone())?,
            ledger,
            encoder: Encoder::new(
                options.spelling.clone(),
                options.unknown_fields,
                templates.words(),
            ),
            table: match templates.routes() {
                true => None,
                false => Some(table_name(client, &options.table).await?),
            },
            declared: options.tables.schema.as_deref().map(Layout::of),
            header: None,
            batch: Batch::default(),
            unsent_bytes: 0,
        };
        if let Err(error) = loader.read(cancel).await {
            loader.ledger.fail(error);
        }
        if let Err(error) = loader.streams.close_all().await {
            loader.ledger.fail(error);
        }
        Ok(loader.ledger.report())
    }
}

impl Loader<'_> {
    async fn read(&mut self, cancel: &CancellationToken) -> anyhow::Result<()> {
        self.open_only_table().await?;
        let mut blocks = input::start(self.options.files.clone(), self.options.reading.clone());
        let mut sweeps = tokio::time::interval(self.options.streams.sweep_interval);
        let failed = self.ledger.failed.clone();
        loop {
            let deadline = self.batch.deadline;
            let period = sleep_until(deadline.unwrap_or_else(Instant::now));
            tokio::select! {
                biased;
                () = failed.cancelled() => return Ok(()),
                () = cancel.cancelled() => bail!("the load was interrupted"),
                () = period, if deadline.is_some() => self.end_batch().await?,
                _ = sweeps.tick() => self.streams.sweep().await?,
                block = blocks.recv() => match block {
                    Some(block) => self.take(block?).await?,
                    None => return self.end_batch().await,
                },
            }
        }
    }

    async fn open_only_table(&mut self) -> anyhow::Result<Option<usize>> {
        match &self.table {
            Some(table) => self.streams.open(table).await.map(Some),
            None => Ok(None),
        }
    }

    async fn take(&mut self, block: Block) -> anyhow::Result<()> {
        let only_table = self.open_only_table().await?;
        let mut transcript = Vec::new();
        for (line, range) in block.records {
            let (place, record) = (Place { input: block.input, line }, &block.bytes[range]);
            transcript.clear();
            let json = self.as_json(record, block.syntax, place, only_table, &mut transcript);
            let is_transcribed = json.is_ok();
            let added = match json {
                Ok(None) => continue,
                Ok(Some(json)) => self.add(json, (record, block.syntax), place, only_table).await,
                Err(refusal) => Err(refusal),
            };
            match added {
                Ok(ends_batch) => self.count(record.len(), ends_batch).await?,
                Err(Refusal::Failure(error)) => return Err(error),
                Err(Refusal::BadRow(problem)) => {
                    self.reject(&problem, (record, block.syntax), place, is_transcribed)?;
                }
            }
        }
        if let Some(on_commit) = block.on_commit {
            self.end_batch().await?;
            self.streams.settle().await?;
            _ = on_commit.send(());
        }
        Ok(())
    }

    /// `None` for a record that is no row.
    fn as_json<'r>(
        &mut self,
        record: &'r [u8],
        syntax: Syntax,
        place: Place,
        only_table: Option<usize>,
        transcript: &'r mut Vec<u8>,
    ) -> Result<Option<&'r [u8]>, Refusal> {
        self.encoder.is_csv = matches!(syntax, Syntax::Csv { .. });
        match (syntax, &self.header) {
            (Syntax::Json, _) => Ok(Some(record)),
            (Syntax::Csv { .. }, Some((input, header))) if *input == place.input => {
                Ok(header.transcribe(record, transcript)?.then_some(transcript))
            }
            (Syntax::Csv { delimiter }, _) => {
                let header = csv::Header::parse(record, delimiter, &self.options.reading);
                let header = header.map_err(|problem| {
                    let (column, cause) = (Some(column_of(record, problem.at)), problem.cause);
                    self.ledger.error(&BadRow {
                        place,
                        column,
                        field: None,
                        cause: &cause,
                        row: "",
                    })
                })?;
                self.header = header.map(|header| (place.input, header));
                Ok(None)
            }
            (Syntax::Protobuf, _) => {
                let layout = only_table.map(|index| &self.streams.destinations[index].layout);
                let layout = layout.or(self.declared.as_ref());
                let layout = layout.context("routing protobuf needs `--schema`, to read it by")?;
                protobuf::transcribe(layout, record, transcript)?;
                Ok(Some(transcript))
            }
        }
    }

    /// Says whether the row ends its batch.
    async fn add(
        &mut self,
        json: &[u8],
        record: (&[u8], Syntax),
        place: Place,
        only_table: Option<usize>,
    ) -> Result<bool, Refusal> {
        let choices = self.templates.choose(json, place.line)?;
        let index = match only_table {
            Some(index) => index,
            None => {
                let name = table_name(self.client, &choices.table.unwrap_or_default()).await;
                self.streams.open(&name.map_err(|error| Problem::at(0, error.to_string()))?).await?
            }
        };
        match self.encoder.encode(&self.streams.destinations[index].layout, json) {
            Err(problem) if problem.is_unknown_field => {
                Box::pin(self.widen(index, json, problem)).await?
            }
            result => result?,
        }
        let encoder = &mut self.encoder;
        encoder.change_type = choices.change_type.or(encoder.change_type.take());
        encoder.sequence_number = choices.sequence_number.or(encoder.sequence_number.take());
        self.streams.destinations[index].complete(encoder)?;
        if !self.streams.destinations[index].has_room_for(encoder) {
            self.unsent_bytes -=
                self.streams.destinations[index].unsent_bytes().min(self.unsent_bytes);
            self.streams.send(index).await?;
        }
        let original =
            if self.ledger.keeps_rejects() { original(record).into() } else { Box::default() };
        self.streams.destinations[index].push(encoder, place, original);
        self.unsent_bytes += encoder.row.len();
        Ok(choices.ends_batch)
    }

    /// Encodes a row with an unknown field again, once the table has it if it is going to.
    async fn widen(
        &mut self,
        index: usize,
        json: &[u8],
        problem: Box<Problem>,
    ) -> Result<(), Refusal> {
        if self.options.unknown_fields == UnknownFields::Add {
            let mut row: Map<String, Json> = match serde_json::from_slice(json) {
                Ok(row) => row,
                Err(_) => return Err(problem.into()),
            };
            let destination = &self.streams.destinations[index];
            let (name, layout) = (&destination.name, &destination.layout);
            row.retain(|key, _| layout.find(key).is_some() || !self.encoder.is_aside(key));
            let added = self.options.tables.widen(self.client, name, layout, &row).await;
            let added = added.map_err(|error| match error.downcast_ref() {
                // Such as a name that no column may have.
                Some(Failure { cause: Cause::Other, .. }) => {
                    Refusal::BadRow(Box::new(Problem { cause: format!("{error:#}"), ..*problem }))
                }
                _ => Refusal::Failure(error),
            })?;
            let note = format!("added {} to {}", added.iter().join(", "), label(name));
            (self.ledger.observer)(Event::Note(&note));
        } else if !self.streams.destinations[index].may_have_gained(&problem.path) {
            return Err(problem.into());
        }
        self.streams.refresh(index).await?;
        Ok(self.encoder.encode(&self.streams.destinations[index].layout, json)?)
    }

    async fn count(&mut self, bytes: usize, ends_batch: bool) -> anyhow::Result<()> {
        let (batch, limits) = (&mut self.batch, &self.options.batching);
        if batch.rows == 0 {
            batch.deadline = limits.period.and_then(|period| Instant::now().checked_add(period));
        }
        (batch.rows, batch.bytes) = (batch.rows + 1, batch.bytes + bytes as u64);
        let reaches = |limit: Option<u64>, amount| limit.is_some_and(|limit| amount >= limit);
        if ends_batch || reaches(limits.count, batch.rows) || reaches(limits.bytes, batch.bytes) {
            Box::pin(self.end_batch()).await?;
        } else if self.unsent_bytes > MAX_UNSENT_BYTES {
            self.unsent_bytes = 0;
            self.streams.send_all().await?;
        }
        Ok(())
    }

    async fn end_batch(&mut self) -> anyhow::Result<()> {
        (self.batch, self.unsent_bytes) = Default::default();
        self.streams.end_batch().await
    }

    /// The offset of a problem is in the record's JSON if that was made, and else in the record.
    fn reject(
        &self,
        problem: &Problem,
        (record, syntax): (&[u8], Syntax),
        place: Place,
        is_transcribed: bool,
    ) -> anyhow::Result<()> {
        let at = match (syntax, &self.header) {
            (Syntax::Protobuf, _) => None,
            (Syntax::Csv { .. }, Some((_, header))) if is_transcribed => {
                problem.path.first().and_then(|column| header.locate(record, column))
            }
            _ => Some(problem.at),
        };
        self.ledger.reject(&BadRow {
            place,
            column: at.map(|at| column_of(record, at)),
            field: Some(problem.path.join(".")).filter(|path| !path.is_empty()),
            cause: &problem.cause,
            row: &original((record, syntax)),
        })
    }
}

fn column_of(record: &[u8], at: usize) -> usize {
    String::from_utf8_lossy(&record[..at.min(record.len())]).chars().count() + 1
}

/// A record as the rejects file holds it.
fn original((record, syntax): (&[u8], Syntax)) -> Cow<'_, str> {
    let text = str::from_utf8(record).ok().filter(|_| !matches!(syntax, Syntax::Protobuf));
    text.map_or_else(|| BASE64_STANDARD.encode(record).into(), Cow::from)
}

impl From<Box<Problem>> for Refusal {
    fn from(problem: Box<Problem>) -> Refusal {
        Refusal::BadRow(problem)
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Refusal {
        Refusal::Failure(error)
    }
}
