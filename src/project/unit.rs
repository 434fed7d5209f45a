//! Unit tests as data: the rows that a model is given, and those that it must give.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{NodeId, NodeKind, Package, Project, Role, reference_in};
use crate::base::{Code, Diagnostic, Span, Value};

pub struct UnitTest {
    pub model: NodeId,
    pub given: Vec<Given>,
    pub expect: Fixture,
    /// A map with `macros`, `vars` and `env_vars`, or null.
    pub overrides: Value,
}

pub struct Given {
    /// For `this`, the model itself.
    pub input: NodeId,
    pub fixture: Fixture,
    /// Of its `input`.
    pub span: Span,
}

pub enum Fixture {
    /// Maps from column to value. From CSV each value is a string, or null for an empty cell.
    Rows(Vec<Value>),
    /// A query, as a string. dbt does not render it.
    Sql(Value),
}

/// What stands in for the world while a model compiles for a unit test.
#[derive(Debug)]
pub struct Mocks {
    /// The query that each node is read as. It becomes a CTE.
    pub inputs: FxHashMap<NodeId, String>,
    /// See [`UnitTest::overrides`].
    pub overrides: Value,
}

impl Mocks {
    /// Unlike a config, an override that is null is set.
    pub(super) fn overridden(&self, section: &str, name: &str) -> Option<Value> {
        super::context::find_var(self.overrides.get(section).into_iter(), name)
    }
}

impl Project {
    /// `id` is a unit test.
    pub fn unit_test(self: &Arc<Project>, id: NodeId) -> Result<UnitTest, Diagnostic> {
        let (declaration, node) = (self.declaration(id), self.node(id));
        let (package, entry) = (&declaration.package, &node.properties);
        let missing = |key: &str, at: Span| {
            Diagnostic::new(
                Code::MissingKey,
                at,
                format!("this part of a unit test has no `{key}`"),
            )
            .help(format!("add `{key}:`"))
        };
        let (tested, at) =
            node.references.first().ok_or_else(|| missing("model", declaration.span))?;
        let model = self.lookup(package, tested, *at)?;
        let given = |written: &Value| {
            let call = written.get("input").ok_or_else(|| missing("input", written.span))?;
            let input = match call.as_str() {
                Some("this") => model,
                _ => self.lookup(package, &reference_in(call)?, call.span)?,
            };
            Ok(Given {
                input,
                fixture: self.fixture(package, written, Some(input))?,
                span: call.span,
            })
        };
        let expect = entry.get("expect").ok_or_else(|| missing("expect", declaration.span))?;
        Ok(UnitTest {
            model,
            given: entry
                .get("given")
                .into_iter()
                .flat_map(Value::items)
                .map(given)
                .collect::<Result<_, Diagnostic>>()?,
            expect: self.fixture(package, expect, None)?,
            overrides: entry.get("overrides").cloned().into(),
        })
    }

    fn fixture(
        &self,
        package: &Package,
        entry: &Value,
        input: Option<NodeId>,
    ) -> Result<Fixture, Diagnostic> {
        let format = entry.get("format");
        let text = |rows: &Value| match entry.get("fixture") {
            Some(name) => self.fixture_file(package, name),
            None if rows.as_str().is_some() => Ok(rows.clone()),
            None => Err(rows
                .clone()
                .at(rows.span.or(entry.span))
                .mismatch("rows", "a string, in this format")),
        };
        let rows = entry.get("rows").unwrap_or(&Value::NULL);
        let seed = input.map(|id| self.declaration(id)).filter(|it| it.kind == NodeKind::Seed);
        match (format.map_or(Some("dict"), Value::as_str), seed) {
            (Some("sql"), _) => text(rows).map(Fixture::Sql),
            (Some("csv"), _) => csv_rows(&text(rows)?),
            (Some("dict"), Some(seed)) if rows.is_null() => {
                csv_rows(&self.file_value(seed.span.file)?)
            }
            (Some("dict"), _) => match rows.as_list() {
                Some(rows) if rows.iter().all(|row| row.as_map().is_some()) => {
                    Ok(Fixture::Rows(rows.to_vec()))
                }
                _ => Err(rows
                    .clone()
                    .at(rows.span.or(entry.span))
                    .mismatch("rows", "a list of mappings")),
            },
            _ => {
                let span = format.map_or(entry.span, |it| it.span);
                Err(Diagnostic::new(Code::InvalidValue, span, "this is no format of a fixture")
                    .help("write `dict`, `csv` or `sql`"))
            }
        }
    }

    fn fixture_file(&self, package: &Package, name: &Value) -> Result<Value, Diagnostic> {
        let fixtures = package.resources.iter().filter(|it| it.role == Role::Fixture);
        let wanted = name.to_string();
        let found = fixtures.clone().find(|it| it.stem() == wanted).ok_or_else(|| {
            Diagnostic::new(Code::InvalidValue, name.span, format!("there is no fixture `{name}`"))
                .suggest(&wanted, fixtures.map(|it| it.stem()), "add it under tests/fixtures")
        })?;
        self.file_value(found.file)
    }

    fn file_value(&self, file: crate::base::FileId) -> Result<Value, Diagnostic> {
        let file = &self.files[file];
        Ok(Value::from(file.text().map_err(Clone::clone)?.clone()).at(file.start()))
    }
}

fn csv_rows(text: &Value) -> Result<Fixture, Diagnostic> {
    let invalid = |cause: String| {
        Diagnostic::new(
            Code::InvalidValue,
            text.span,
            format!("this fixture is not valid CSV: {cause}"),
        )
        .help("give each row at most as many cells as the header has")
    };
    let bytes = text.as_str().unwrap_or_default().as_bytes();
    let mut reader = csv::ReaderBuilder::new().flexible(true).from_reader(bytes);
    let header = reader.headers().map_err(|error| invalid(error.to_string()))?.clone();
    let row = |(index, record): (usize, csv::Result<csv::StringRecord>)| {
        let record = record.map_err(|error| invalid(error.to_string()))?;
        if record.len() > header.len() {
            return Err(invalid(format!("row {} has {} cells", index + 1, record.len())));
        }
        let cell = |index| Value::from(record.get(index).filter(|it| !it.is_empty())).at(text.span);
        let cells = header
            .iter()
            .enumerate()
            .map(|(index, name)| (Value::from(name).at(text.span), cell(index)));
        Ok(Value::map(cells).at(text.span))
    };
    reader.records().enumerate().map(row).collect::<Result<_, _>>().map(Fixture::Rows)
}
