//! Tests of the module's public interface, over one small catalog.

mod columns;
mod completion;
mod property;
mod script;
mod semantics;
mod syntax;
mod tokens;

use itertools::Itertools;

use super::{Catalog, Columns, parse_type};
use crate::base::{Column, DataType, ScalarType};

struct Shop;

impl Catalog for Shop {
    fn table(&self, path: &[&str]) -> Columns {
        let (fields, complete) = match path {
            ["orders"] | ["my-shop-1", "sales", "orders"] => (
                "id int64, customer_id int64, total numeric, placed timestamp, tags array<string>,
                 items array<struct<sku string, qty int64>>",
                true,
            ),
            ["customers"] => (
                "customer_id int64, name string, address struct<city string, zip string>, extra json",
                true,
            ),
            ["documented"] => ("id int64", false),
            _ => return Columns::default(),
        };
        let Some(DataType::Struct(known)) = parse_type(&format!("struct<{fields}>")) else {
            panic!("bad fields: {fields}");
        };
        Columns { known, complete }
    }

    fn parameter(&self, name: &str) -> Option<ScalarType> {
        match name {
            "day" => Some(ScalarType::Date),
            "text" => Some(ScalarType::String),
            _ => None,
        }
    }

    fn has_variable(&self, name: &str) -> bool {
        name == "from_header"
    }
}

fn show_column(column: &Column) -> String {
    column.to_string().replace('`', "").replace("UNKNOWN", "?")
}

/// Such as `id INT64, x ?, …`, where `…` stands for columns that are not known.
fn show_columns(columns: &Columns) -> String {
    columns.known.iter().map(show_column).chain((!columns.complete).then(|| "…".into())).join(", ")
}

/// The text without its `$0`, and the offset where that was.
fn cursor(fixture: &str) -> (String, usize) {
    (fixture.replace("$0", ""), fixture.find("$0").expect("the fixture has a cursor"))
}

/// `sql` with each of `ranges`, which are in order, between `«` and `»`.
fn marked(sql: &str, ranges: impl IntoIterator<Item = crate::base::TextRange>) -> String {
    let (mut text, mut done) = (String::new(), 0);
    for range in ranges {
        text.extend([&sql[done..range.start()], "«", &sql[range], "»"]);
        done = range.end();
    }
    text + &sql[done..]
}

fn unmarked(fixture: &str) -> String {
    fixture.replace(['«', '»'], "")
}

/// Compares every case before it fails, so that one run shows all that broke.
#[track_caller]
fn check_all(cases: &[(&str, &str)], actual: impl Fn(&str) -> String) {
    let results = cases.iter().map(|&(input, expected)| (input, expected, actual(input)));
    let failures = results
        .filter(|(_, expected, actual)| expected != actual)
        .map(|(input, expected, actual)| format!("{input}\n  want: {expected}\n   got: {actual}"))
        .join("\n");
    assert!(failures.is_empty(), "\n{failures}");
}
