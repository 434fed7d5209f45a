//! One table of a load: its layout, how it is written, and the request that is being filled for it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use bytes::Bytes;
use rustc_hash::FxHashSet;
use tokio::sync::OwnedSemaphorePermit;

use super::encode::{Encoder, Mark, Problem, Result};
use super::layout::{CHANGE_TYPE_NUMBER, Layout, SEQUENCE_NUMBER_NUMBER};
use super::ledger::{Ledger, Place};
use super::options::WriteMode;
use super::scalar::put_bytes;
use super::writer::{Delivery, Handle, Request, Row, Staged};
use crate::base::TableName;
use crate::transfer::{CHANGE_TYPE, SEQUENCE_NUMBER, label};
use crate::warehouse::storage::{MAX_REQUEST_BYTES, Storage};
use crate::warehouse::{Definition, Field};

pub(super) struct Destination {
    pub name: TableName,
    pub layout: Layout,
    pub last_used: Instant,
    fields: Vec<Field>,
    key: Vec<usize>,
    /// The columns that have defaults.
    defaulted: Vec<usize>,
    /// Where no flag gives them, the first good row settles these.
    mode: Option<WriteMode>,
    is_sequenced: Option<bool>,
    descriptor: Option<Bytes>,
    read_at: Instant,
    /// Fields that the table lacked at that time.
    lacked: FxHashSet<Vec<String>>,
    bytes: Vec<u8>,
    rows: Vec<Row>,
    /// What those rows say of each of `defaulted`. One request cannot tell absent from null.
    defaults: Vec<Mark>,
    writer: Option<Handle>,
}

/// Large enough to hide a round trip, and within the 4 MiB that gRPC servers take by default.
const REQUEST_BYTES: usize = 2 << 20;
const REQUEST_ROWS: usize = 50_000;
const SCHEMA_LIFETIME: Duration = Duration::from_secs(5);

impl Destination {
    pub fn new(
        name: TableName,
        definition: Definition,
        mode: Option<WriteMode>,
    ) -> anyhow::Result<Self> {
        ensure!(
            !definition.primary_key.is_empty() || !mode.is_some_and(WriteMode::changes_rows),
            "{} has no primary key, which upserts need\n\
             help: run `ALTER TABLE {name} ADD PRIMARY KEY (…) NOT ENFORCED`",
            label(&name)
        );
        let mut destination = Destination {
            name,
            layout: Layout::of(&[]),
            last_used: Instant::now(),
            fields: Vec::new(),
            key: Vec::new(),
            defaulted: Vec::new(),
            mode,
            is_sequenced: None,
            descriptor: None,
            read_at: Instant::now(),
            lacked: FxHashSet::default(),
            bytes: Vec::new(),
            rows: Vec::new(),
            defaults: Vec::new(),
            writer: None,
        };
        destination.adopt(definition);
        Ok(destination)
    }

    /// Whether someone may have added this field since the schema was read.
    pub fn may_have_gained(&mut self, path: &[String]) -> bool {
        let is_old = self.read_at.elapsed() > SCHEMA_LIFETIME;
        if is_old {
            self.lacked.clear();
            self.read_at = Instant::now();
        }
        self.lacked.insert(path.to_vec())
    }

    pub fn is_laid_out_as(&self, definition: &Definition) -> bool {
        self.fields == definition.fields
    }

    /// Rows in the old layout must have been sent.
    pub fn adopt(&mut self, Definition { fields, primary_key, .. }: Definition) {
        self.layout = Layout::of(&fields);
        self.key = primary_key.iter().filter_map(|name| self.layout.find(name)).collect();
        let slots = &self.layout.slots;
        self.defaulted = (0..slots.len()).filter(|&index| slots[index].has_default).collect();
        self.defaults = vec![Mark::Given; self.defaulted.len()];
        (self.fields, self.descriptor) = (fields, None);
    }

    /// Checks the encoder's row as a whole, and adds its change type and sequence number to it.
    pub fn complete(&mut self, encoder: &mut Encoder) -> Result {
        let bad = |name: &str, cause: &str| Err(Problem::at(0, cause).within(name));
        let has_both = encoder.change_type.is_some() && !self.key.is_empty();
        let implied = if has_both { WriteMode::UpsertDelete } else { WriteMode::DefaultStream };
        let mode = self.mode.unwrap_or(implied);
        let change = encoder.change_type.take().map(|word| word.trim().to_ascii_uppercase());
        let is_deletion = match (mode, change.as_deref()) {
            (WriteMode::UpsertDelete, None) => {
                return bad(
                    CHANGE_TYPE,
                    "it has no value\nhelp: give each row one, or pass `--change-type`",
                );
            }
            (_, None | Some("INSERT")) => false,
            (WriteMode::UpsertDelete, Some("DELETE")) => true,
            (WriteMode::Upsert | WriteMode::UpsertDelete, Some("UPSERT" | "UPDATE")) => false,
            (_, Some(word @ ("UPSERT" | "UPDATE" | "DELETE"))) => {
                let needed = "a table with a primary key, and `--write-mode upsert_delete`";
                return bad(CHANGE_TYPE, &format!("{word} needs {needed}"));
            }
            (_, Some(word)) => {
                return bad(CHANGE_TYPE, &format!("{word:?} is not UPSERT or DELETE"));
            }
        };
        if !is_deletion {
            encoder.require(&self.layout)?;
        }
        let sequence = encoder.sequence_number.take().filter(|_| mode.changes_rows());
        if mode.changes_rows() {
            if let Some(&index) = self.key.iter().find(|&&it| encoder.marks[it] != Mark::Given) {
                return bad(
                    &self.layout.slots[index].name,
                    "it is in the primary key, and has no value",
                );
            }
            let change = if is_deletion { "DELETE" } else { "UPSERT" };
            put_bytes(CHANGE_TYPE_NUMBER, change.as_bytes(), &mut encoder.row);
        }
        if self.is_sequenced.is_some_and(|is_sequenced| is_sequenced != sequence.is_some()) {
            return bad(SEQUENCE_NUMBER, "either every row has one, or none");
        }
        if let Some(sequence) = &sequence {
            let is_part = |it: &str| {
                (1..=16).contains(&it.len()) && it.bytes().all(|it| it.is_ascii_hexdigit())
            };
            if sequence.split('/').count() > 4 || !sequence.split('/').all(is_part) {
                let form = "1 to 4 groups of 1 to 16 hexadecimal digits, between slashes";
                return bad(SEQUENCE_NUMBER, &format!("{sequence:?} is not {form}"));
            }
            put_bytes(SEQUENCE_NUMBER_NUMBER, sequence.as_bytes(), &mut encoder.row);
        }
        if encoder.row.len() > MAX_REQUEST_BYTES {
            return Err(Problem::at(
                0,
                "the row is larger than the 19 MB that one request can hold",
            ));
        }
        (self.mode, self.is_sequenced) = (Some(mode), Some(sequence.is_some()));
        Ok(())
    }

    pub fn has_room_for(&self, encoder: &Encoder) -> bool {
        let agrees = |(&index, &so_far): (&usize, &Mark)| {
            let mark = encoder.marks[index];
            mark == so_far || mark == Mark::Given || so_far == Mark::Given
        };
        self.bytes.len() + encoder.row.len() <= REQUEST_BYTES
            && self.rows.len() < REQUEST_ROWS
            && self.defaulted.iter().zip(&self.defaults).all(agrees)
    }

    pub fn push(&mut self, encoder: &Encoder, place: Place, original: Box<str>) {
        for (&index, so_far) in self.defaulted.iter().zip(&mut self.defaults) {
            if encoder.marks[index] != Mark::Given {
                *so_far = encoder.marks[index];
            }
        }
        let start = self.bytes.len();
        put_bytes(1, &encoder.row, &mut self.bytes);
        self.rows.push(Row { place, range: start..self.bytes.len(), original });
    }

    /// The size of the request that is being filled.
    pub fn unsent_bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn send(
        &mut self,
        storage: &Storage,
        ledger: &Arc<Ledger>,
        in_flight: OwnedSemaphorePermit,
    ) {
        let (Some(first), Some(last)) = (self.rows.first(), self.rows.last()) else { return };
        let stretch = ledger.open(&self.name, [first.place, last.place], self.rows.len() as u64);
        let is_sequenced = self.is_sequenced == Some(true);
        let changes_rows = self.mode.is_some_and(WriteMode::changes_rows);
        let delivery = match self.mode {
            Some(WriteMode::PendingStream) => Delivery::Pending,
            _ if is_sequenced => Delivery::Sequenced,
            _ if changes_rows => Delivery::InOrder,
            _ => Delivery::Appends,
        };
        let absent = self.defaulted.iter().zip(&self.defaults).filter(|it| *it.1 == Mark::Absent);
        let describe = || self.layout.descriptor(changes_rows, is_sequenced);
        let request = Request {
            descriptor: self.descriptor.get_or_insert_with(describe).clone(),
            bytes: std::mem::take(&mut self.bytes).into(),
            rows: std::mem::take(&mut self.rows),
            defaults: absent.map(|(&index, _)| self.layout.slots[index].name.clone()).collect(),
            stretch,
            is_in_doubt: false,
            _in_flight: in_flight,
        };
        self.defaults.fill(Mark::Given);
        let start = || Handle::start(storage.clone(), ledger.clone(), self.name.clone(), delivery);
        self.writer.get_or_insert_with(start).send(request);
    }

    /// Ends the stream, once what was sent is written or has failed. More rows would open another.
    pub async fn close(&mut self) -> anyhow::Result<Option<Staged>> {
        match self.writer.take() {
            Some(writer) => writer.finish().await,
            None => Ok(None),
        }
    }
}
