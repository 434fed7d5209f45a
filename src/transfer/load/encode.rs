//! A JSON object becomes a protobuf row in one pass, with no tree in between.

use jiter::{Jiter, JiterError, Peek};
use prost::encoding::{WireType, encode_key};
use serde_json::json;

use super::discover;
use super::layout::{Layout, Shape, Slot};
use super::options::{Spelling, UnknownFields};
use super::scalar::{self, Token};
use crate::base::{ScalarType, closest};
use crate::transfer::{CHANGE_TIMESTAMP, CHANGE_TYPE, SEQUENCE_NUMBER, SURROGATE_KEY};

pub(super) struct Encoder {
    /// The last row.
    pub row: Vec<u8>,
    /// What that row said of each column. While it is read, those of open records follow.
    pub marks: Vec<Mark>,
    pub change_type: Option<String>,
    pub sequence_number: Option<String>,
    /// In CSV, `""` is NULL for a column that holds no text.
    pub is_csv: bool,
    spelling: Spelling,
    unknown_fields: UnknownFields,
    /// Fields that may be in a row without being columns.
    asides: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Mark {
    Absent,
    Null,
    Given,
}

/// Why a row is bad.
#[derive(Debug, Default)]
pub(super) struct Problem {
    /// The culprit's offset in the row's text.
    pub at: usize,
    /// From the column inward. Empty if the fault is with the whole row.
    pub path: Vec<String>,
    pub cause: String,
    pub is_unknown_field: bool,
}

pub(super) type Result<T = ()> = std::result::Result<T, Box<Problem>>;

impl Encoder {
    pub fn new(spelling: Spelling, unknown_fields: UnknownFields, mut asides: Vec<String>) -> Self {
        asides.extend(
            [CHANGE_TYPE, SEQUENCE_NUMBER, CHANGE_TIMESTAMP, SURROGATE_KEY].map(String::from),
        );
        let (row, marks, change_type, sequence_number, is_csv) = Default::default();
        Encoder {
            row,
            marks,
            change_type,
            sequence_number,
            is_csv,
            spelling,
            unknown_fields,
            asides,
        }
    }

    /// Whether a row may have this key though its table has no such column.
    pub fn is_aside(&self, key: &str) -> bool {
        self.asides.iter().any(|aside| aside.eq_ignore_ascii_case(key))
    }

    /// Leaves it to the caller to ask for required columns, which a deletion need not have.
    pub fn encode(&mut self, layout: &Layout, text: &[u8]) -> Result {
        self.row.clear();
        self.marks.clear();
        (self.change_type, self.sequence_number) = (None, None);
        let mut json = Jiter::new(text).with_allow_inf_nan();
        if json.peek()? != Peek::Object {
            let cause = "each line must be one JSON object\n\
                         help: `jq -c '.[]'` makes lines of an array, and CSV needs `--format csv`";
            return Err(Problem::at(json.current_index(), cause));
        }
        self.fields(layout, &mut json, true)?;
        Ok(json.finish()?)
    }

    /// Whether the last row has every required column.
    pub fn require(&self, layout: &Layout) -> Result {
        require(layout, &self.marks, 0)
    }

    fn fields(&mut self, layout: &Layout, json: &mut Jiter<'_>, is_row: bool) -> Result {
        let base = self.marks.len();
        self.marks.resize(base + layout.slots.len(), Mark::Absent);
        // Rows mostly keep the table's order.
        let mut expected = 0;
        let mut key = json.known_object()?;
        while let Some(name) = key {
            let is_expected = layout.slots.get(expected).is_some_and(|slot| *slot.name == *name);
            if let Some(index) = is_expected.then_some(expected).or_else(|| layout.find(name)) {
                let (slot, peek) = (&layout.slots[index], json.peek()?);
                let mark = match self.marks[base + index] {
                    Mark::Absent => self.field(slot, json, peek),
                    _ => Err(Problem::at(json.current_index(), "it is given twice")),
                };
                self.marks[base + index] = mark.map_err(|problem| problem.within(&slot.name))?;
                expected = index + 1;
            } else {
                let name = name.to_owned();
                self.stray(layout, &name, json, is_row).map_err(|problem| problem.within(&name))?;
            }
            key = json.next_key()?;
        }
        Ok(())
    }

    /// A key that names no column.
    fn stray(&mut self, layout: &Layout, name: &str, json: &mut Jiter<'_>, is_row: bool) -> Result {
        let is = |other: &str| is_row && name.eq_ignore_ascii_case(other);
        let peek = json.peek()?;
        let at = json.current_index();
        if is(CHANGE_TYPE) || is(SEQUENCE_NUMBER) {
            let text = match peek {
                Peek::Null => return Ok(json.known_null()?),
                _ => Some(token(json, peek)?.0.to_owned()),
            };
            *if is(CHANGE_TYPE) { &mut self.change_type } else { &mut self.sequence_number } = text;
            return Ok(());
        }
        json.known_skip(peek)?;
        let is_passed_over = (is_row && self.is_aside(name))
            || match self.unknown_fields {
                UnknownFields::Refuse => false,
                UnknownFields::Ignore => true,
                UnknownFields::Add => discover::holds_nothing(json.slice_to_current(at)),
            };
        if is_passed_over {
            return Ok(());
        }
        let help = match closest(name, layout.slots.iter().map(|slot| &*slot.name)) {
            Some(column) => format!("did you mean `{column}`?"),
            None => "pass `--add-columns` or `--ignore-unknown-values`".to_owned(),
        };
        let cause = format!("the table has no such column\nhelp: {help}");
        Err(Box::new(Problem { at, cause, is_unknown_field: true, path: Vec::new() }))
    }

    fn field(&mut self, slot: &Slot, json: &mut Jiter<'_>, peek: Peek) -> Result<Mark> {
        let at = json.current_index();
        let is_text = matches!(slot.shape, Shape::Scalar(ScalarType::String | ScalarType::Bytes));
        if self.is_csv
            && (slot.is_repeated || !is_text)
            && json.clone().next_str().is_ok_and(|it| it.trim().is_empty())
        {
            return Ok(json.known_skip(peek).map(|()| Mark::Null)?);
        }
        match peek {
            Peek::Null => Ok(json.known_null().map(|()| Mark::Null)?),
            Peek::String if slot.is_repeated || !matches!(slot.shape, Shape::Scalar(_)) => {
                let text = json.known_str()?;
                self.quoted(slot, text).map_err(|problem| Box::new(Problem { at, ..*problem }))
            }
            Peek::Array if slot.is_repeated => {
                let mut item = json.known_array()?;
                while let Some(peek) = item {
                    self.element(slot, json, peek)?;
                    item = json.array_step()?;
                }
                Ok(Mark::Given)
            }
            _ if slot.is_repeated => Err(Problem::at(at, "it must be an array")),
            _ => self.element(slot, json, peek).map(|()| Mark::Given),
        }
    }

    /// A nested value that comes as a string of JSON, or a range as BigQuery prints it.
    fn quoted(&mut self, slot: &Slot, text: &str) -> Result<Mark> {
        let range = range(text).filter(|_| matches!(slot.shape, Shape::Range(_)));
        let mut json = Jiter::new(range.as_deref().unwrap_or(text).as_bytes()).with_allow_inf_nan();
        let Ok(peek @ (Peek::Object | Peek::Array)) = json.peek() else {
            let expected = if slot.is_repeated { "an array" } else { "an object" };
            return Err(Problem::at(
                0,
                format!("it must be {expected}, or a string that holds one"),
            ));
        };
        let mark = self.field(slot, &mut json, peek)?;
        json.finish()?;
        Ok(mark)
    }

    fn element(&mut self, slot: &Slot, json: &mut Jiter<'_>, peek: Peek) -> Result {
        let at = json.current_index();
        match (&slot.shape, peek) {
            (_, Peek::Null) => Err(Problem::at(at, "an array cannot hold null")),
            (&Shape::Scalar(scalar), _) => {
                let (text, token) = token(json, peek)?;
                scalar::encode((scalar, slot.number), (text, token), &self.spelling, &mut self.row)
                    .map_err(|reason| {
                        let shown = excerpt(text, token);
                        Problem::at(at, format!("{shown} is not a valid {scalar}: {reason}"))
                    })
            }
            (Shape::Record(layout) | Shape::Range(layout), Peek::Object) => {
                encode_key(slot.number, WireType::LengthDelimited, &mut self.row);
                let (start, base) = (self.row.len(), self.marks.len());
                self.fields(layout, json, false)?;
                require(layout, &self.marks[base..], at)?;
                self.marks.truncate(base);
                let end = self.row.len();
                prost::encoding::encode_varint((end - start) as u64, &mut self.row);
                let length_bytes = self.row.len() - end;
                self.row[start..].rotate_right(length_bytes);
                Ok(())
            }
            (Shape::Unknown, _) => Err(Problem::at(at, "dbt-fanout does not know its type")),
            _ => Err(Problem::at(at, "it must be an object")),
        }
    }
}

/// A string's content, or any other value as it is written.
fn token<'a>(json: &'a mut Jiter<'_>, peek: Peek) -> Result<(&'a str, Token)> {
    let at = json.current_index();
    let token = match peek {
        Peek::String => return Ok((json.known_str()?, Token::String)),
        Peek::Object | Peek::Array => Token::Nested,
        Peek::True | Peek::False => Token::Bool,
        _ => Token::Number,
    };
    json.known_skip(peek)?;
    let text = str::from_utf8(json.slice_to_current(at));
    Ok((text.map_err(|_| Problem::at(at, "it is not UTF-8"))?, token))
}

fn require(layout: &Layout, marks: &[Mark], at: usize) -> Result {
    let lacks = |(slot, mark): &(&Slot, &Mark)| match mark {
        Mark::Given => false,
        Mark::Null => slot.is_required,
        Mark::Absent => slot.is_required && !slot.has_default,
    };
    match layout.slots.iter().zip(marks).find(lacks) {
        Some((slot, _)) => {
            Err(Problem::at(at, "it is required, and has no value").within(&slot.name))
        }
        None => Ok(()),
    }
}

/// `[2026-01-01, UNBOUNDED)` as an object.
fn range(text: &str) -> Option<String> {
    let (start, end) = text.trim().strip_prefix('[')?.strip_suffix(')')?.split_once(',')?;
    let [start, end] = [start.trim(), end.trim()].map(|bound| {
        let is_open = ["UNBOUNDED", "NULL"].iter().any(|word| word.eq_ignore_ascii_case(bound));
        (!is_open).then_some(bound)
    });
    Some(json!({"start": start, "end": end}).to_string())
}

fn excerpt(text: &str, token: Token) -> String {
    let start = &text[..text.floor_char_boundary(60)];
    let more = if start.len() < text.len() { "…" } else { "" };
    if token == Token::String { format!("{start:?}{more}") } else { format!("{start}{more}") }
}

impl Problem {
    pub fn at(at: usize, cause: impl Into<String>) -> Box<Problem> {
        Box::new(Problem { at, cause: cause.into(), ..Problem::default() })
    }

    pub fn within(mut self: Box<Problem>, name: &str) -> Box<Problem> {
        self.path.insert(0, name.to_owned());
        self
    }
}

impl From<JiterError> for Box<Problem> {
    fn from(error: JiterError) -> Box<Problem> {
        Problem::at(error.index, format!("invalid JSON: {}", error.error_type))
    }
}
