//! Reads a seed, and infers its columns' types as dbt does.

use csv::StringRecord;

use crate::base::{
    Code, Column, Diagnostic, Kind, Moment, Scalar, ScalarType, Span, Value, counted,
};
use crate::config::Seed;
use crate::project::File;
use crate::sql;

pub struct SeedTable {
    pub columns: Vec<Column>,
    /// Each cell is spelt as BigQuery loads it. An empty one is NULL.
    pub rows: Vec<StringRecord>,
}

/// What a column can be, the most specific first. It is the first that fits all its cells.
const CANDIDATES: [ScalarType; 6] = {
    use ScalarType::*;
    [Int64, Float64, Date, DateTime, Timestamp, Bool]
};

pub fn read(file: &File, seed: &Seed) -> Result<SeedTable, Diagnostic> {
    let text = file.text().map_err(Clone::clone)?;
    let invalid = |row: &StringRecord, message: String| {
        let start = row.position().map_or(0, |it| it.byte() as usize);
        let rest = text[start..].trim_start_matches(['\r', '\n']);
        let start = text.len() - rest.len();
        let line = Span::new(file.id, start..start + rest.lines().next().map_or(0, str::len));
        Diagnostic::new(Code::InvalidSeed, line, message)
    };
    let mut rows = records(text, seed.delimiter);
    if let Some(last) = rows.last().filter(|last| is_left_open(text, last, seed.delimiter)) {
        let finding = invalid(last, "a double quote in this row is never closed".into());
        return Err(finding.help("close it, and double each quote inside the cell"));
    }
    if rows.is_empty() {
        return Err(Diagnostic::new(Code::InvalidSeed, file.start(), "this seed is empty")
            .help("start it with a line of column names"));
    }
    drop_padding(&mut rows);
    let header = rows.remove(0);
    check_header(&header, seed.delimiter)
        .map_err(|(message, help)| invalid(&header, message).help(help))?;
    if let Some(row) = rows.iter().find(|row| row.len() != header.len()) {
        let (cells, names) = (counted(row.len(), "cell"), header.len());
        let help = match row.len() > names && names > 1 {
            true => "put a cell that holds the delimiter in double quotes",
            false => "a seed is one line of column names, then rows with a cell for each",
        };
        return Err(
            invalid(row, format!("this row has {cells}, but the header has {names}")).help(help)
        );
    }
    let types =
        header.iter().enumerate().map(|(index, name)| match declared_type(seed, name.trim())? {
            Some(declared) => Ok(declared),
            None => Ok(infer(rows.iter().map(|row| &row[index]))),
        });
    let types = types.collect::<Result<Vec<ScalarType>, Diagnostic>>()?;
    let columns = header
        .iter()
        .zip(&types)
        .map(|(name, &data_type)| Column::new(name.trim(), data_type))
        .collect();
    for row in &mut rows {
        let cells = row.iter().zip(&types).zip(&header).map(|((cell, &data_type), name)| {
            loadable(cell, data_type).ok_or_else(|| {
                let message = format!("`{cell}` in the column `{name}` is not a valid {data_type}");
                invalid(row, message)
                    .help("mend the cell, or set the column's type in `column_types`")
            })
        });
        *row = cells.collect::<Result<_, _>>()?;
    }
    Ok(SeedTable { columns, rows })
}

fn records(text: &str, delimiter: u8) -> Vec<StringRecord> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true);
    let records = builder.from_reader(text.as_bytes()).into_records();
    records.map(|record| record.expect("text in rows of any length can be read")).collect()
}

/// Whether the last row ends inside quotes, which the reader takes for a cell that runs to the end
/// of the file. Only then does a further line not start a further row.
fn is_left_open(text: &str, last: &StringRecord, delimiter: u8) -> bool {
    let rest = &text[last.position().map_or(0, |it| it.byte() as usize)..];
    records(&format!("{rest}\nnext"), delimiter).len() == 1
}

/// Drops what editors and spreadsheets leave around a table: lines of spaces, and columns at the
/// end with neither a name nor a value.
fn drop_padding(rows: &mut Vec<StringRecord>) {
    if rows[0].len() > 1 {
        rows.retain(|row| row.len() > 1 || !row[0].trim().is_empty());
    }
    let used = |row: &StringRecord| {
        row.len() - row.iter().rev().take_while(|cell| cell.trim().is_empty()).count()
    };
    let width = rows.iter().map(used).max().unwrap_or(0).max(1);
    rows.iter_mut().for_each(|row| row.truncate(width));
}

fn check_header(header: &StringRecord, delimiter: u8) -> Result<(), (String, String)> {
    let names: Vec<String> = header.iter().map(|name| name.trim().to_lowercase()).collect();
    if names[0].starts_with("sep=") {
        let help = "delete this line, and set the seed's config `delimiter` instead";
        return Err(("the first line names a delimiter, not the columns".into(), help.into()));
    }
    let other = [';', '\t', '|', ',']
        .into_iter()
        .find(|&it| it != char::from(delimiter) && names[0].contains(it));
    if let (1, Some(other)) = (names.len(), other) {
        let message =
            format!("the cells seem to be apart by {other:?}, not by {:?}", char::from(delimiter));
        return Err((
            message,
            format!("set the seed's config `delimiter` to {:?}", other.to_string()),
        ));
    }
    for (index, name) in names.iter().enumerate() {
        let fault = match name.as_str() {
            "" => "has no name".to_owned(),
            _ if names[..index].contains(name) => format!("repeats the name `{name}`"),
            _ => continue,
        };
        return Err((
            format!("column {} {fault}", index + 1),
            "the first line must name each column once".into(),
        ));
    }
    Ok(())
}

fn declared_type(seed: &Seed, column: &str) -> Result<Option<ScalarType>, Diagnostic> {
    let is_named = |name: &Value| name.to_string().to_lowercase() == column.to_lowercase();
    let Some((_, written)) =
        seed.column_types.iter().find(|(name, it)| is_named(name) && !it.is_unknown())
    else {
        return Ok(None);
    };
    let text = written.to_string();
    let parsed = ScalarType::parse(&text).or_else(|| sql::parse_type(&text)?.as_scalar());
    parsed.map(Some).ok_or_else(|| {
        let names = ScalarType::ALL.map(ScalarType::as_str);
        Diagnostic::new(
            Code::InvalidValue,
            written.span,
            format!("a seed's column cannot be of type `{text}`"),
        )
        .suggest(&text, names, format!("use one of {}", names.join(", ")))
    })
}

fn infer<'a>(cells: impl Iterator<Item = &'a str> + Clone) -> ScalarType {
    let cells = cells.map(str::trim).filter(|cell| !is_null(cell));
    let fits = |&data_type: &ScalarType| cells.clone().all(|cell| looks_like(cell, data_type));
    CANDIDATES.into_iter().find(fits).unwrap_or(ScalarType::String)
}

fn is_null(cell: &str) -> bool {
    cell.is_empty() || cell.eq_ignore_ascii_case("null")
}

/// Stricter than [`loadable`], since this is a guess. dbt takes `1,5` and `$3` for numbers, which
/// BigQuery then refuses; here they stay text.
fn looks_like(cell: &str, data_type: ScalarType) -> bool {
    match data_type {
        ScalarType::Bool => cell.eq_ignore_ascii_case("true") || cell.eq_ignore_ascii_case("false"),
        ScalarType::Float64 => {
            // A whole number too long for INT64, such as an id, would lose digits.
            let is_exact = cell.contains(['.', 'e', 'E']) || cell.len() <= 15;
            is_exact && cell.parse::<f64>().is_ok_and(f64::is_finite)
        }
        ScalarType::DateTime => {
            matches!(Moment::parse(cell), Some(Moment::Date(_) | Moment::Civil(_)))
        }
        ScalarType::Timestamp => Moment::parse(cell).is_some(),
        _ => loadable(cell, data_type).is_some(),
    }
}

fn loadable(cell: &str, data_type: ScalarType) -> Option<String> {
    let trimmed = cell.trim();
    let value = match data_type {
        // dbt hands BigQuery the file itself, which keeps the text `null` in a string.
        ScalarType::String => return Some(cell.to_owned()),
        _ if is_null(trimmed) => return Some(String::new()),
        // Spreadsheets write 1 as `1.0`, which dbt takes for a whole number.
        ScalarType::Int64 => match trimmed.split_once('.') {
            Some((whole, fraction)) if fraction.bytes().all(|digit| digit == b'0') => whole.into(),
            _ => trimmed.into(),
        },
        ScalarType::Bool => match trimmed.to_lowercase().as_str() {
            "t" | "y" | "yes" | "1" => Kind::Bool(true).into(),
            "f" | "n" | "no" | "0" => Kind::Bool(false).into(),
            _ => trimmed.into(),
        },
        // A load also takes slashes.
        ScalarType::Timestamp if trimmed.get(4..5) == Some("/") => {
            trimmed.replacen('/', "-", 2).into()
        }
        _ => Value::from(trimmed),
    };
    Scalar::new(data_type, &value).map(|scalar| scalar.text().to_owned())
}

/// The rows as a load job takes them, with no header.
pub fn to_csv(rows: &[StringRecord]) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    rows.iter().try_for_each(|row| writer.write_record(row)).expect("the rows are equally long");
    writer.into_inner().expect("a vector takes any write")
}
