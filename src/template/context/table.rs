//! The result of a query, as much like an agate table as macros need.

use std::sync::Arc;

use minijinja::Value;

use crate::base::{Column, DataType, Kind, Rows, ScalarType, Value as Data};
use crate::template::LogLevel;
use crate::template::python::{self, Args, Dict, Native, Py, Seq, View, json};
use crate::template::run::Run;
use crate::template::stop::{Result, fail};

/// Cells stay data until a template reads them.
#[derive(Clone)]
pub(super) struct Table(Arc<Rows>);

/// Rows, columns or cells: found by position, and by name where they have one.
#[derive(Clone)]
struct Part {
    table: Table,
    kind: PartKind,
}

#[derive(Clone, Copy)]
enum PartKind {
    Rows,
    Columns,
    Row(usize),
    Column(usize),
}

impl From<Rows> for Table {
    fn from(rows: Rows) -> Table {
        Table(Arc::new(rows))
    }
}

impl Table {
    /// The rows, as `load_result(…).data` has them.
    pub(super) fn matrix(&self) -> Value {
        Seq::list((0..self.0.rows.len()).map(|index| self.part(PartKind::Row(index))))
    }

    fn part(&self, kind: PartKind) -> Value {
        Part { table: self.clone(), kind }.into_value()
    }

    fn names(&self) -> Vec<Value> {
        self.0.columns.iter().map(|column| column.name.clone().into()).collect()
    }

    fn position(&self, name: &Value) -> Option<usize> {
        self.0.columns.iter().position(|column| name.as_str() == Some(&column.name))
    }

    /// dbt turns arrays and structs into JSON.
    fn cell(&self, row: usize, column: usize) -> Option<Value> {
        let cell = self.0.rows.get(row)?.get(column)?;
        let value = python::from_data(cell);
        if !matches!(cell.kind, Kind::List(_) | Kind::Map(_)) {
            return Some(value);
        }
        let text = json::Style { sort_keys: false, indent: None }.dump(&value);
        Some(text.unwrap_or_else(|_| cell.to_string()).into())
    }

    fn with_columns(&self, positions: &[usize]) -> Value {
        let pick =
            |row: &Vec<Data>| positions.iter().filter_map(|&it| row.get(it).cloned()).collect();
        let columns = positions.iter().map(|&it| self.0.columns[it].clone()).collect();
        Table::from(Rows { columns, rows: self.0.rows.iter().map(pick).collect() }).into_value()
    }

    fn print(&self, most: usize) -> Result<String> {
        let mut lines = vec![self.names()];
        for row in 0..self.0.rows.len().min(most) {
            lines.push(self.part(PartKind::Row(row)).items()?);
        }
        let line = |cells: &Vec<Value>| {
            Ok(format!(
                "| {} |",
                cells.iter().map(Py::str).collect::<Result<Vec<_>>>()?.join(" | ")
            ))
        };
        Ok(lines.iter().map(line).collect::<Result<Vec<_>>>()?.join("\n"))
    }
}

impl Native for Table {
    fn describe(&self) -> &'static str {
        "a table"
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        Some(match name {
            "rows" => self.part(PartKind::Rows),
            "columns" => self.part(PartKind::Columns),
            "column_names" => Seq::tuple(self.names()),
            "column_types" => Seq::tuple(self.0.columns.iter().map(agate_type).collect()),
            "row_names" => python::none(),
            _ => return None,
        })
    }

    fn methods(&self) -> &'static [&'static str] {
        &["print_table", "print_csv", "rename", "select", "exclude", "limit"]
    }

    fn call_method(&self, name: &str, mut args: Args) -> Result {
        match name {
            "rename" => {
                let names = args.shift().unwrap_or_else(|| args.take("column_names"));
                let mut rows = (*self.0).clone();
                for (index, column) in rows.columns.iter_mut().enumerate() {
                    let key = if let View::Dict(_) = names.view() {
                        column.name.clone().into()
                    } else {
                        index.into()
                    };
                    column.name =
                        python::item(&names, &key)?.to_str().unwrap_or(column.name.clone());
                }
                Ok(Table::from(rows).into_value())
            }
            "select" | "exclude" => {
                let [names] = args.bind(name, ["key"])?;
                let names = if names.as_str().is_some() { vec![names] } else { names.items()? };
                let mut positions: Vec<usize> =
                    names.iter().filter_map(|it| self.position(it)).collect();
                if name == "exclude" {
                    positions =
                        (0..self.0.columns.len()).filter(|it| !positions.contains(it)).collect();
                } else if positions.len() < names.len() {
                    fail!("the table lacks one of {}", Seq::list(names).repr()?);
                }
                Ok(self.with_columns(&positions))
            }
            "limit" => {
                let count = args.bind(name, ["start_or_stop"])?[0].int()?.max(0) as usize;
                let rows = self.0.rows.iter().take(count).cloned().collect();
                Ok(Table::from(Rows { columns: self.0.columns.clone(), rows }).into_value())
            }
            _ => {
                let most =
                    args.take("max_rows").or(if name == "print_table" { 20 } else { i64::MAX });
                let text = self.print(most.int_or(i64::MAX)?.max(0) as usize)?;
                Run::current().log(LogLevel::Info, &text);
                Ok(python::none())
            }
        }
    }

    fn item(&self, key: &Value) -> Option<Value> {
        Part { table: self.clone(), kind: PartKind::Rows }.item(key)
    }

    fn items(&self) -> Option<Vec<Value>> {
        Part { table: self.clone(), kind: PartKind::Rows }.items()
    }

    fn len(&self) -> Option<usize> {
        Some(self.0.rows.len())
    }
}

impl Part {
    fn at(&self, index: usize) -> Option<Value> {
        match self.kind {
            _ if Some(index) >= self.len() => None,
            PartKind::Rows => Some(self.table.part(PartKind::Row(index))),
            PartKind::Columns => Some(self.table.part(PartKind::Column(index))),
            PartKind::Row(row) => self.table.cell(row, index),
            PartKind::Column(column) => self.table.cell(index, column),
        }
    }

    fn has_names(&self) -> bool {
        matches!(self.kind, PartKind::Columns | PartKind::Row(_))
    }

    fn values(&self) -> Vec<Value> {
        (0..).map_while(|index| self.at(index)).collect()
    }
}

impl Native for Part {
    fn describe(&self) -> &'static str {
        match self.kind {
            PartKind::Rows => "the rows of a table",
            PartKind::Columns => "the columns of a table",
            PartKind::Row(_) => "a row",
            PartKind::Column(_) => "a column",
        }
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        let PartKind::Column(index) = self.kind else { return None };
        match name {
            "name" => Some(self.table.0.columns[index].name.clone().into()),
            "data_type" => Some(agate_type(&self.table.0.columns[index])),
            _ => None,
        }
    }

    fn methods(&self) -> &'static [&'static str] {
        &["values", "keys", "items", "get", "dict", "values_distinct", "values_without_nulls"]
    }

    fn call_method(&self, name: &str, args: Args) -> Result {
        let entries = || self.table.names().into_iter().zip(self.values());
        Ok(match name {
            "values" => Seq::tuple(self.values()),
            "values_distinct" => Seq::tuple(Seq::set(self.values())?.items()?),
            "values_without_nulls" => {
                Seq::tuple(self.values().into_iter().filter(|it| !it.is_none()).collect())
            }
            "get" => {
                let [key, default] = args.bind(name, ["key", "default?"])?;
                self.item(&key).unwrap_or(default.or(()))
            }
            "keys" => self.has_names().then(|| Seq::tuple(self.table.names())).into(),
            _ if !self.has_names() => fail!("{} have no names", self.describe()),
            "items" => {
                Seq::tuple(entries().map(|(key, value)| Seq::tuple(vec![key, value])).collect())
            }
            _ => Dict::from_named(entries()),
        })
    }

    fn item(&self, key: &Value) -> Option<Value> {
        self.at(key.as_usize().or_else(|| self.table.position(key).filter(|_| self.has_names()))?)
    }

    fn items(&self) -> Option<Vec<Value>> {
        Some(self.values())
    }

    fn len(&self) -> Option<usize> {
        Some(if self.has_names() { self.table.0.columns.len() } else { self.table.0.rows.len() })
    }

    fn equals(&self, other: &Value) -> Option<bool> {
        python::equal(&Seq::tuple(self.values()), &Seq::tuple(other.items().ok()?)).ok()
    }

    fn display(&self) -> Result<String> {
        let class = match self.kind {
            PartKind::Row(_) => "Row",
            PartKind::Column(_) => "Column",
            PartKind::Rows | PartKind::Columns => "MappedSequence",
        };
        Ok(format!("<agate.{class}: {}>", Seq::tuple(self.values()).repr()?))
    }
}

fn agate_type(column: &Column) -> Value {
    use ScalarType::*;
    let DataType::Scalar(scalar) = column.data_type else { return "Text".into() };
    Value::from(match scalar {
        Int64 => "Integer",
        Float64 | Numeric | BigNumeric => "Number",
        Bool => "Boolean",
        Date => "Date",
        DateTime | Timestamp => "DateTime",
        _ => "Text",
    })
}
