//! What became of each row: committed, in doubt or rejected. The writers and the loader share it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::base::{TableName, counted};
use crate::transfer::{Event, Observer, label};

pub(super) struct Ledger {
    pub observer: Observer,
    /// Cancelled by the first failure.
    pub failed: CancellationToken,
    inputs: Vec<String>,
    rejects: Option<(PathBuf, File)>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    tables: BTreeMap<TableName, Account>,
    rejected: u64,
    repeated: u64,
    failure: Option<anyhow::Error>,
}

#[derive(Default)]
struct Account {
    requests: u64,
    committed: Vec<Stretch>,
    in_doubt: Vec<Stretch>,
}

/// An index of the inputs, and a line or the number of a message.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    pub input: usize,
    pub line: u64,
}

/// The rows of consecutive requests to one table.
#[derive(Clone)]
pub(super) struct Stretch {
    requests: std::ops::Range<u64>,
    first: Place,
    last: Place,
    pub rows: u64,
}

pub(super) struct BadRow<'a> {
    pub place: Place,
    /// In characters, from 1.
    pub column: Option<usize>,
    pub field: Option<String>,
    pub cause: &'a str,
    /// As it was written, or in base64 if that is no text.
    pub row: &'a str,
}

/// How a load ended.
pub struct Report {
    pub failure: Option<anyhow::Error>,
    /// What was committed, a sentence for each table.
    pub outcome: Vec<String>,
    pub warnings: Vec<String>,
}

impl Ledger {
    pub fn new(
        inputs: Vec<String>,
        rejects: Option<&Path>,
        observer: Observer,
    ) -> anyhow::Result<Ledger> {
        // A restart must not erase the rejects of the run before it.
        let open = |path: &Path| {
            let file = File::options().append(true).create(true).open(path);
            file.map(|file| (path.to_owned(), file))
                .with_context(|| format!("could not write to {}", path.display()))
        };
        let (rejects, failed) = (rejects.map(open).transpose()?, CancellationToken::new());
        Ok(Ledger { observer, failed, inputs, rejects, state: Mutex::default() })
    }

    pub fn keeps_rejects(&self) -> bool {
        self.rejects.is_some()
    }

    /// Enters the next request to `table`.
    pub fn open(&self, table: &TableName, [first, last]: [Place; 2], rows: u64) -> Stretch {
        let mut state = self.state.lock();
        let account = state.tables.entry(table.clone()).or_default();
        account.requests += 1;
        Stretch { requests: account.requests - 1..account.requests, first, last, rows }
    }

    pub fn commit(&self, table: &TableName, stretch: Stretch) {
        (self.observer)(Event::Rows(stretch.rows));
        merge(&mut self.state.lock().tables.entry(table.clone()).or_default().committed, stretch);
    }

    pub fn doubt(&self, table: &TableName, stretch: Stretch) {
        merge(&mut self.state.lock().tables.entry(table.clone()).or_default().in_doubt, stretch);
    }

    /// Counts rows that were appended again, when the first attempt may have succeeded unseen.
    pub fn repeat(&self, rows: u64) {
        self.state.lock().repeated += rows;
    }

    /// Without a rejects file, this is the error that fails the load.
    pub fn reject(&self, bad: &BadRow<'_>) -> anyhow::Result<()> {
        let Some((path, file)) = &self.rejects else { return Err(self.error(bad)) };
        let entry = json!({
            "version": 1, "file": self.inputs[bad.place.input], "line": bad.place.line,
            "column": bad.column, "field": bad.field, "cause": bad.cause.lines().next(), "row": bad.row,
        });
        self.state.lock().rejected += 1;
        let written = (&*file).write_all(format!("{entry}\n").as_bytes());
        written.with_context(|| format!("could not write to {}", path.display()))
    }

    pub fn error(&self, BadRow { place, column, field, cause, .. }: &BadRow<'_>) -> anyhow::Error {
        let column = column.map(|column| format!(":{column}")).unwrap_or_default();
        let field = field.as_ref().map(|field| format!("column `{field}`: ")).unwrap_or_default();
        anyhow!("{}:{}{column}: {field}{cause}", self.inputs[place.input], place.line)
    }

    pub fn fail(&self, failure: anyhow::Error) {
        self.state.lock().failure.get_or_insert(failure);
        self.failed.cancel();
    }

    pub fn report(&self) -> Report {
        let State { tables, rejected, repeated, failure } = std::mem::take(&mut *self.state.lock());
        let mut outcome = Vec::new();
        for (table, account) in &tables {
            let whose = if tables.len() > 1 { "its rows in " } else { "" };
            for (stretches, fate) in [
                (&account.committed, "committed to"),
                (&account.in_doubt, "may or may not have been committed to"),
            ] {
                let rows = stretches.iter().map(|stretch| stretch.rows as usize).sum();
                let mut sentence = format!("{} {fate} {}", counted(rows, "row"), label(table));
                if failure.is_some() {
                    let lines = stretches.iter().map(|stretch| self.lines(stretch)).join(", ");
                    let but = if rejected > 0 { ", but for rejects" } else { "" };
                    sentence += &format!(": {whose}{lines}{but}");
                }
                outcome.extend((rows > 0).then_some(sentence));
            }
        }
        if outcome.is_empty() {
            outcome.push("0 rows committed".to_owned());
        } else if failure.is_some() {
            outcome.push("no other row was committed".to_owned());
        }
        let mut warnings = Vec::new();
        if let Some((path, _)) = self.rejects.as_ref().filter(|_| rejected > 0) {
            warnings.push(format!(
                "{} rejected: see {}",
                counted(rejected as usize, "row"),
                path.display()
            ));
        }
        if repeated > 0 {
            warnings.push(format!(
                "{} had to be sent again, and may be there twice; `pending_stream` prevents that",
                counted(repeated as usize, "row")
            ));
        }
        Report { failure, outcome, warnings }
    }

    fn lines(&self, Stretch { first, last, .. }: &Stretch) -> String {
        let [from, to] = [first, last].map(|place| &self.inputs[place.input]);
        match first.input == last.input {
            true => format!("lines {} to {} of {from}", first.line, last.line),
            false => format!("line {} of {from} to line {} of {to}", first.line, last.line),
        }
    }
}

/// Keeps `stretches` in order, and as few as can be.
pub(super) fn merge(stretches: &mut Vec<Stretch>, stretch: Stretch) {
    let index = stretches.partition_point(|it| it.requests.start < stretch.requests.start);
    stretches.insert(index, stretch);
    stretches.dedup_by(|next, kept| {
        let touches = kept.requests.end == next.requests.start;
        if touches {
            (kept.requests.end, kept.last) = (next.requests.end, next.last);
            kept.rows += next.rows;
        }
        touches
    });
}
