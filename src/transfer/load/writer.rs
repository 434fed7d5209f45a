//! Sees one table's requests through, across broken connections and rejected rows.
//!
//! After any answer but "written", nothing new is sent until every request on its way has been
//! answered. Those that were not written then go again, in their order, at the stream's true offset.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::task::JoinHandle;

use super::ledger::{BadRow, Ledger, Place, Stretch, merge};
use crate::base::TableName;
use crate::transfer::{CHANGE_TYPE, DATA_EDITOR, label, needs};
use crate::warehouse::storage::{Append, Connection, Reply, Retries, Storage};
use crate::warehouse::{Cause, Failure};

pub(super) struct Request {
    pub descriptor: Bytes,
    /// An encoded `ProtoRows`.
    pub bytes: Bytes,
    pub rows: Vec<Row>,
    pub defaults: Vec<Arc<str>>,
    pub stretch: Stretch,
    /// Whether it may have been written, though no answer has said so.
    pub is_in_doubt: bool,
    pub _in_flight: OwnedSemaphorePermit,
}

pub(super) struct Row {
    pub place: Place,
    pub range: Range<usize>,
    /// Kept only for a rejects file.
    pub original: Box<str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Delivery {
    Appends,
    Pending,
    /// Changes, which their sequence numbers put in order.
    Sequenced,
    /// Changes that count in the order of their arrival, so one request must follow another.
    InOrder,
}

/// A finalized pending stream.
pub(super) struct Staged {
    pub stream: String,
    pub stretches: Vec<Stretch>,
}

/// A running writer. It reports its own failure to the ledger.
pub(super) struct Handle {
    requests: mpsc::UnboundedSender<Request>,
    task: JoinHandle<Option<Staged>>,
}

struct Writer {
    storage: Storage,
    ledger: Arc<Ledger>,
    table: TableName,
    delivery: Delivery,
    stream: String,
    /// With the descriptor that it was opened with.
    connection: Option<(Bytes, Connection)>,
    waiting: VecDeque<Request>,
    sent: VecDeque<Request>,
    /// Answered, and not written.
    bounced: Vec<Request>,
    /// Why, unless it was for bad rows that have been taken out.
    trouble: Option<Failure>,
    failure: Option<anyhow::Error>,
    retries: Retries,
    written: Vec<Stretch>,
}

impl Handle {
    pub fn start(
        storage: Storage,
        ledger: Arc<Ledger>,
        table: TableName,
        delivery: Delivery,
    ) -> Handle {
        let (requests, queue) = mpsc::unbounded_channel();
        let mut writer = Writer {
            stream: Storage::default_stream(&table),
            storage,
            ledger,
            table,
            delivery,
            connection: None,
            waiting: VecDeque::new(),
            sent: VecDeque::new(),
            bounced: Vec::new(),
            trouble: None,
            failure: None,
            retries: Retries::default(),
            written: Vec::new(),
        };
        let task = tokio::spawn(async move {
            // Both outlive the failure's entry, so that free permits never pass for success.
            let mut queue = queue;
            writer.run(&mut queue).await.map_err(|error| writer.give_up(error)).ok().flatten()
        });
        Handle { requests, task }
    }

    pub fn send(&self, request: Request) {
        _ = self.requests.send(request);
    }

    /// Waits until each request is written or has failed.
    pub async fn finish(self) -> anyhow::Result<Option<Staged>> {
        drop(self.requests);
        Ok(self.task.await?)
    }
}

impl Writer {
    async fn run(
        &mut self,
        queue: &mut mpsc::UnboundedReceiver<Request>,
    ) -> anyhow::Result<Option<Staged>> {
        if self.delivery == Delivery::Pending {
            let created = self.storage.create_pending_stream(&self.table).await;
            self.stream = created.map_err(|failure| self.explain(failure))?;
        }
        let mut is_open = true;
        loop {
            if self.sent.is_empty() {
                self.recover().await?;
            }
            self.send();
            let reply = async {
                match &mut self.connection {
                    Some((_, connection)) if !self.sent.is_empty() => {
                        Some(connection.reply().await)
                    }
                    _ => None,
                }
            };
            tokio::select! {
                Some(reply) = reply => self.receive(reply),
                request = queue.recv(), if is_open => {
                    is_open = request.is_some();
                    self.waiting.extend(request);
                }
                else => break,
            }
        }
        if self.delivery != Delivery::Pending {
            return Ok(None);
        }
        self.connection = None;
        let rows = self.storage.finalize(&self.stream).await.map_err(|it| self.explain(it))?;
        ensure!(
            rows == self.offset(),
            "the stream holds {rows} rows, not the {} sent",
            self.offset()
        );
        Ok(Some(Staged {
            stream: self.stream.clone(),
            stretches: std::mem::take(&mut self.written),
        }))
    }

    /// Where the next request of a pending stream goes.
    fn offset(&self) -> i64 {
        let stretches = self.written.iter().chain(self.sent.iter().map(|it| &it.stretch));
        stretches.map(|stretch| stretch.rows as i64).sum()
    }

    fn send(&mut self) {
        while self.bounced.is_empty()
            && let Some(next) = self.waiting.front()
        {
            let is_connected = self.connection.as_ref().is_some_and(|it| it.0 == next.descriptor);
            let must_wait =
                !is_connected || next.rows.is_empty() || self.delivery == Delivery::InOrder;
            let Some(request) = self.waiting.pop_front_if(|_| !must_wait || self.sent.is_empty())
            else {
                return;
            };
            if request.rows.is_empty() {
                self.record(&request);
                continue;
            }
            let offset = (self.delivery == Delivery::Pending).then(|| self.offset());
            self.connection.take_if(|_| !is_connected);
            let (_, connection) = self.connection.get_or_insert_with(|| {
                let descriptor = request.descriptor.clone();
                (descriptor.clone(), self.storage.connect(&self.stream, descriptor))
            });
            connection.send(Append {
                rows: request.bytes.clone(),
                offset,
                defaults: &request.defaults,
            });
            self.sent.push_back(request);
        }
    }

    fn receive(&mut self, reply: Result<Reply, Failure>) {
        let Some(mut request) = self.sent.pop_front() else { return };
        match reply {
            Ok(Reply::Written) => {
                self.retries = Retries::default();
                return self.record(&request);
            }
            Ok(Reply::BadRows(rows)) => {
                self.retries = Retries::default();
                if let Err(error) = self.take_out(&mut request, rows) {
                    self.failure.get_or_insert(error);
                }
            }
            // Its offset follows rows that were not written, which is no new trouble.
            Ok(Reply::Refused(_))
                if self.delivery == Delivery::Pending && !self.bounced.is_empty() => {}
            Ok(Reply::Refused(failure)) => {
                request.is_in_doubt |= failure.cause == Cause::Transient;
                self.trouble.get_or_insert(failure);
            }
            Err(failure) => {
                let is_refusal = matches!(
                    failure.cause,
                    Cause::AccessDenied | Cause::Credentials | Cause::NotFound
                );
                self.sent.push_front(request);
                for mut request in self.sent.drain(..) {
                    request.is_in_doubt |= !is_refusal && self.storage.has_connected();
                    self.bounced.push(request);
                }
                self.trouble.get_or_insert(failure);
                return;
            }
        }
        self.bounced.push(request);
    }

    fn record(&mut self, request: &Request) {
        match self.delivery {
            Delivery::Pending => return merge(&mut self.written, request.stretch.clone()),
            Delivery::Appends if request.is_in_doubt => self.ledger.repeat(request.stretch.rows),
            _ => {}
        }
        self.ledger.commit(&self.table, request.stretch.clone());
    }

    /// Rejects the rows that BigQuery has named, and leaves the rest in `request`.
    fn take_out(&self, request: &mut Request, mut bad: Vec<(usize, String)>) -> anyhow::Result<()> {
        bad.sort_by_key(|&(index, _)| index);
        bad.dedup_by_key(|(index, _)| *index);
        for (index, cause) in &bad {
            if cause.contains("no such field") && cause.contains(CHANGE_TYPE) {
                bail!(
                    "this server applies no upserts: {cause}\n\
                     help: use `--local`, or append with `--write-mode default_stream`"
                );
            }
            let row =
                request.rows.get(*index).context("BigQuery refused a row that was not sent")?;
            self.ledger.reject(&BadRow {
                place: row.place,
                column: None,
                field: field_in(cause),
                cause: &format!("BigQuery refused the row: {cause}"),
                row: &row.original,
            })?;
        }
        let (mut bytes, mut indexes) = (Vec::new(), 0..);
        request.rows.retain_mut(|row| {
            let is_good = bad.binary_search_by_key(&indexes.next(), |it| Some(it.0)).is_err();
            if is_good {
                let start = bytes.len();
                bytes.extend_from_slice(&request.bytes[row.range.clone()]);
                row.range = start..bytes.len();
            }
            is_good
        });
        (request.bytes, request.stretch.rows) = (bytes.into(), request.rows.len() as u64);
        Ok(())
    }

    async fn recover(&mut self) -> anyhow::Result<()> {
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        if let Some(trouble) = self.trouble.take() {
            self.connection = None;
            self.storage.pause(&mut self.retries, trouble).await.map_err(|it| self.explain(it))?;
        }
        self.bounced.drain(..).rev().for_each(|request| self.waiting.push_front(request));
        Ok(())
    }

    fn explain(&self, failure: Failure) -> anyhow::Error {
        needs(DATA_EDITOR)(failure).context(format!("could not write to {}", label(&self.table)))
    }

    fn give_up(&self, error: anyhow::Error) {
        self.ledger.fail(error);
        for request in self.bounced.iter().chain(&self.waiting) {
            if request.is_in_doubt && self.delivery != Delivery::Pending {
                self.ledger.doubt(&self.table, request.stretch.clone());
            }
        }
    }
}

/// BigQuery's row errors say "field NAME" or "Field NAME:".
fn field_in(message: &str) -> Option<String> {
    let (_, rest) = message.split_once("ield ")?;
    let name = rest.trim_start_matches("value of ").split([' ', ':', ',']).next()?;
    Some(name.trim_matches(['\'', '"', '`', '.']).to_owned()).filter(|name| !name.is_empty())
}
