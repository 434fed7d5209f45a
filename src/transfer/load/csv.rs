//! A CSV record becomes a JSON object of strings, named by the file's header.
//!
//! The `csv` crate forgives an unclosed quote, and does not tell `""` from an empty cell, which is NULL.

use std::borrow::Cow;
use std::io::{BufRead, Read};

use super::encode::{Problem, Result};
use super::options::Reading;
use crate::base::counted;
use crate::transfer::write_json;

pub(super) struct Header {
    names: Vec<String>,
    delimiter: u8,
    /// Whether a space follows each delimiter of the header, and so belongs to no cell.
    is_spaced: bool,
    null_marker: Option<String>,
}

struct Cell<'a> {
    at: usize,
    text: Cow<'a, str>,
    is_quoted: bool,
}

const MAX_HEADER_BYTES: u64 = 4 << 20;

/// Reads up to the header. Gives the delimiter, the header's text and its line.
pub(super) fn begin(
    source: &mut impl BufRead,
    reading: &Reading,
) -> std::io::Result<(u8, Vec<u8>, u64)> {
    let (mut delimiter, mut line) = (reading.delimiter, 0);
    loop {
        let mut text = Vec::new();
        let length = source.take(MAX_HEADER_BYTES).read_until(b'\n', &mut text)?;
        line += 1;
        match text.trim_ascii_end() {
            _ if length > 0 && line <= reading.skip_leading_rows => {}
            [] if length > 0 => {}
            // Excel's way to say it.
            [b's', b'e', b'p', b'=', named] => _ = delimiter.get_or_insert(*named),
            header => {
                let header = header.split(|&byte| byte == b'\r').next().unwrap_or_default();
                let unquoted = header.split(|&byte| byte == b'"').step_by(2).flatten();
                let count = |wanted: &u8| unquoted.clone().filter(|&byte| byte == wanted).count();
                let commonest = (*b"|\t;,").into_iter().max_by_key(count);
                return Ok((delimiter.or(commonest).unwrap_or(b','), text, line));
            }
        }
    }
}

impl Header {
    /// `None` for a row of empty cells.
    pub fn parse(record: &[u8], delimiter: u8, reading: &Reading) -> Result<Option<Header>> {
        let cells = cells(record, delimiter)?;
        let names: Vec<String> = cells.iter().map(|cell| cell.text.trim().to_owned()).collect();
        let is_header = names.iter().any(|name| !name.is_empty());
        let starts_with_space =
            |cell: &Cell<'_>| record.get(cell.at).is_none_or(|&byte| byte == b' ');
        let is_spaced = cells.get(1).is_some_and(|it| !it.text.is_empty())
            && cells[1..].iter().all(starts_with_space);
        let null_marker = reading.null_marker.clone();
        Ok(is_header.then_some(Header { names, delimiter, is_spaced, null_marker }))
    }

    /// False for a row of empty cells, as spreadsheets leave them.
    pub fn transcribe(&self, record: &[u8], json: &mut Vec<u8>) -> Result<bool> {
        let mut cells = cells(record, self.delimiter)?;
        for cell in cells.iter_mut().skip(1).filter(|cell| self.is_spaced && !cell.is_quoted) {
            cell.text = cell.text.trim_start_matches(' ').to_owned().into();
        }
        if cells.iter().all(|cell| cell.text.is_empty() && !cell.is_quoted) {
            return Ok(false);
        }
        let named = self.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let miscounted = |at| {
            let cause =
                format!("the row has {}, and the header {named}", counted(cells.len(), "cell"));
            let help =
                "quote cells that hold the delimiter; pass over a title with `--skip-leading-rows`";
            Problem::at(at, format!("{cause}\nhelp: {help}"))
        };
        if cells.len() < named {
            return Err(miscounted(record.len()));
        }
        json.push(b'{');
        for (index, cell) in cells.iter().enumerate() {
            let name = match self.names.get(index).filter(|name| !name.is_empty()) {
                Some(name) => name,
                None if cell.text.is_empty() => continue,
                None if index >= named => return Err(miscounted(cell.at)),
                None => return Err(Problem::at(cell.at, "the header has no name for this cell")),
            };
            let is_null = cell.text.is_empty() || self.null_marker.as_deref() == Some(&cell.text);
            let value = (cell.is_quoted || !is_null).then_some(&cell.text);
            if json.len() > 1 {
                json.push(b',');
            }
            write_json(json, name);
            json.push(b':');
            write_json(json, &value);
        }
        json.push(b'}');
        Ok(true)
    }

    /// Where the cell of a column starts.
    pub fn locate(&self, record: &[u8], column: &str) -> Option<usize> {
        let index =
            self.names.iter().rposition(|name| name.to_lowercase() == column.to_lowercase())?;
        Some(cells(record, self.delimiter).ok()?.get(index)?.at)
    }
}

fn cells(record: &[u8], delimiter: u8) -> Result<Vec<Cell<'_>>> {
    let record = str::from_utf8(record).map_err(|error| {
        let cause =
            "the text is not UTF-8\nhelp: name its encoding, as in `--encoding windows-1252`";
        Problem::at(error.valid_up_to(), cause)
    })?;
    let (mut cells, mut rest, delimiter) = (Vec::new(), record, char::from(delimiter));
    loop {
        let at = record.len() - rest.len();
        let cell = if let Some(inner) = rest.trim_start_matches(' ').strip_prefix('"') {
            let mut end = 0;
            loop {
                end += inner[end..]
                    .find('"')
                    .ok_or_else(|| Problem::at(at, "the quote is never closed"))?;
                if !inner[end + 1..].starts_with('"') {
                    break;
                }
                end += 2;
            }
            let text = &inner[..end];
            rest = inner[end + 1..].trim_start_matches(|c| c == ' ' && c != delimiter);
            let text =
                if text.contains('"') { text.replace("\"\"", "\"").into() } else { text.into() };
            Cell { at, text, is_quoted: true }
        } else {
            let text;
            (text, rest) = rest.split_at(rest.find(delimiter).unwrap_or(rest.len()));
            Cell { at, text: text.into(), is_quoted: false }
        };
        cells.push(cell);
        if rest.is_empty() {
            return Ok(cells);
        }
        let stray = "text follows the closing quote\nhelp: write a quote inside a cell twice";
        rest = rest
            .strip_prefix(delimiter)
            .ok_or_else(|| Problem::at(record.len() - rest.len(), stray))?;
    }
}
