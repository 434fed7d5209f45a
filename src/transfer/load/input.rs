//! Cuts the inputs into records, on a thread of its own, since a read may block for ever.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use tokio::sync::{mpsc, oneshot};

use super::csv;
use super::options::{Format, Reading};
use crate::transfer::COMMIT_REQUEST;

/// Whole records of one input.
pub(super) struct Block {
    pub input: usize,
    pub syntax: Syntax,
    pub bytes: Vec<u8>,
    /// Each record's first line, or its number if it is binary, and its place in `bytes`.
    pub records: Vec<(u64, Range<usize>)>,
    /// Nothing more is read until this is told that every record so far is committed.
    pub on_commit: Option<oneshot::Sender<()>>,
}

#[derive(Clone, Copy)]
pub(super) enum Syntax {
    Json,
    Csv { delimiter: u8 },
    Protobuf,
}

type Blocks = mpsc::Sender<anyhow::Result<Block>>;

const BLOCK_BYTES: usize = 256 << 10;
const MAX_RECORD_BYTES: usize = 64 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) fn name(path: &Path) -> String {
    if path == Path::new("-") { "<stdin>".to_owned() } else { path.display().to_string() }
}

pub(super) fn start(
    files: Vec<PathBuf>,
    reading: Reading,
) -> mpsc::Receiver<anyhow::Result<Block>> {
    let (blocks, receiver) = mpsc::channel(2);
    std::thread::spawn(move || {
        for (input, path) in files.iter().enumerate() {
            if let Err(error) = read(input, path, &reading, &blocks) {
                _ = blocks
                    .blocking_send(Err(error.context(format!("could not read {}", name(path)))));
                return;
            }
        }
    });
    receiver
}

fn read(input: usize, path: &Path, reading: &Reading, blocks: &Blocks) -> anyhow::Result<()> {
    let format = reading.format_of(path);
    let mut source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    if format != Format::Protobuf {
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(reading.encoding).bom_override(true).utf8_passthru(true).strip_bom(true);
        source = Box::new(decoder.build(source));
    }
    let mut source = BufReader::with_capacity(BLOCK_BYTES, source);
    let mut cutter = Cutter { line: 1, ..Cutter::default() };
    let mut bytes = Vec::new();
    let syntax = match format {
        Format::Json => Syntax::Json,
        Format::Protobuf => Syntax::Protobuf,
        Format::Csv => {
            let delimiter;
            (delimiter, bytes, cutter.line) = csv::begin(&mut source, reading)?;
            Syntax::Csv { delimiter }
        }
    };
    loop {
        let fresh = source.fill_buf()?;
        bytes.extend_from_slice(fresh);
        let length = fresh.len();
        source.consume(length);
        let is_packed = [&b"\x1f\x8b"[..], b"PK\x03\x04"].iter().any(|it| bytes.starts_with(it));
        if is_packed && cutter.line == 1 && format != Format::Protobuf {
            bail!("it is compressed, or a workbook\nhelp: decompress it, or save it as CSV");
        }

        let has_ended = length == 0;
        let wants_commit = format == Format::Json && wants_commit(&bytes);
        let cut = match syntax {
            Syntax::Protobuf => cutter.messages(&bytes, has_ended),
            _ => Ok(cutter.lines(&bytes, syntax, has_ended || wants_commit)),
        };
        let rest = bytes.split_off(*cut.as_ref().unwrap_or(&0).max(&cutter.last_end()));
        let (on_commit, committed) = wants_commit.then(oneshot::channel).unzip();
        let records = std::mem::take(&mut cutter.records);
        let block =
            Block { input, syntax, bytes: std::mem::replace(&mut bytes, rest), records, on_commit };
        blocks.blocking_send(Ok(block)).ok().context("the load has ended")?;
        cut?;
        committed.map(oneshot::Receiver::blocking_recv).transpose()?;
        let line = cutter.line;
        ensure!(bytes.len() <= MAX_RECORD_BYTES, "the record at line {line} is longer than 64 MiB");
        if has_ended {
            return Ok(());
        }
    }
}

/// Whether `bytes` end in a whole row and a request to commit it.
fn wants_commit(bytes: &[u8]) -> bool {
    bytes.ends_with(&[b'}', COMMIT_REQUEST]) && {
        let row = &bytes[memchr::memrchr(b'\n', bytes).map_or(0, |end| end + 1)..];
        serde_json::from_slice::<serde::de::IgnoredAny>(row).is_ok()
    }
}

/// Each call gets what the last one left over, and more, and says how much of that it has used.
#[derive(Default)]
struct Cutter {
    records: Vec<(u64, Range<usize>)>,
    /// That of the next record.
    line: u64,
    /// How much of the next record has been looked at, and what was found there.
    scanned: usize,
    quoted_lines: u64,
    is_quoted: bool,
    follows_quote: bool,
    follows_carriage_return: bool,
}

impl Cutter {
    fn last_end(&self) -> usize {
        self.records.last().map_or(0, |(_, range)| range.end)
    }

    /// A line ends in LF, CRLF or CR, except inside a quoted CSV cell.
    fn lines(&mut self, bytes: &[u8], syntax: Syntax, takes_rest: bool) -> usize {
        let (quote, delimiter) = match syntax {
            Syntax::Csv { delimiter } => (b'"', delimiter),
            _ => (b'\n', 0),
        };
        let (mut start, scanned) = (0, self.scanned);
        for at in
            memchr::memchr3_iter(b'\n', b'\r', quote, &bytes[scanned..]).map(|at| scanned + at)
        {
            let previous = at.checked_sub(1).map(|before| bytes[before]);
            let ends_crlf = bytes[at] == b'\n'
                && previous.map_or(self.follows_carriage_return, |byte| byte == b'\r');
            if bytes[at] == b'"' {
                // A quote opens a cell only at its start, or doubles the one that closed it.
                let is_doubled = self.follows_quote && previous == Some(b'"');
                let before = &bytes[start..at];
                let opens =
                    before.iter().rfind(|&&it| it != b' ').is_none_or(|&it| it == delimiter);
                self.follows_quote = self.is_quoted;
                self.is_quoted = !self.is_quoted && (opens || is_doubled);
            } else if self.is_quoted {
                self.quoted_lines += u64::from(!ends_crlf);
            } else {
                if !ends_crlf {
                    self.push(bytes, start..at);
                    self.line += 1 + std::mem::take(&mut self.quoted_lines);
                }
                start = at + 1;
            }
        }
        if takes_rest {
            self.push(bytes, start..bytes.len());
            start = bytes.len();
        }
        if start > 0 {
            self.follows_carriage_return = bytes[start - 1] == b'\r';
        }
        self.scanned = bytes.len() - start;
        start
    }

    fn push(&mut self, bytes: &[u8], mut range: Range<usize>) {
        // Files that were joined keep their marks.
        if bytes[range.clone()].starts_with(BYTE_ORDER_MARK) {
            range.start += BYTE_ORDER_MARK.len();
        }
        if !bytes[range.clone()].trim_ascii().is_empty() {
            self.records.push((self.line, range));
        }
    }

    /// Each message follows its length, which is a varint.
    fn messages(&mut self, bytes: &[u8], has_ended: bool) -> anyhow::Result<usize> {
        let mut used = 0;
        loop {
            let mut rest = &bytes[used..];
            let (length, number) = (prost::encoding::decode_varint(&mut rest).ok(), self.line);
            let is_absurd =
                length.map_or(bytes.len() - used >= 10, |it| it > MAX_RECORD_BYTES as u64);
            ensure!(!is_absurd, "message {number} does not start with a length of at most 64 MiB");
            let Some(length) = length.map(|it| it as usize).filter(|&it| it <= rest.len()) else {
                ensure!(!has_ended || used == bytes.len(), "message {number} is cut short");
                return Ok(used);
            };
            let start = bytes.len() - rest.len();
            used = start + length;
            self.records.push((number, start..used));
            self.line += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_do_not_depend_on_where_reads_end() {
        let text = "a,b\r\n\r\n\"x\r\n\"\"\ny\",5\" nail\r1, \"\"\"\"\n\u{feff}last";
        let expected =
            [(1, "a,b"), (3, "\"x\r\n\"\"\ny\",5\" nail"), (6, "1, \"\"\"\""), (7, "last")];
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut cutter = Cutter { line: 1, ..Cutter::default() };
            let (mut unread, mut bytes, mut found) = (text.as_bytes(), Vec::new(), Vec::new());
            while !unread.is_empty() {
                bytes.extend(unread.split_off(..rng.usize(1..6).min(unread.len())).unwrap());
                let used = cutter.lines(&bytes, Syntax::Csv { delimiter: b',' }, unread.is_empty());
                for (line, range) in cutter.records.drain(..) {
                    found.push((line, String::from_utf8(bytes[range].to_vec()).unwrap()));
                }
                bytes.drain(..used);
            }
            assert_eq!(found, expected.map(|(line, text)| (line, text.to_owned())));
        }
    }
}
