//! The columns of a relation, and `api.Column`, as dbt has them for BigQuery.

use minijinja::Value;

use crate::base::{Column, DataType, ScalarType, quote};
use crate::template::python::{self, Args, Native, Py, Seq};
use crate::template::stop::{Result, fail};

#[derive(Clone, PartialEq)]
pub(super) struct ColumnObject {
    name: String,
    /// The type of one item, if the column is repeated.
    dtype: String,
    is_repeated: bool,
    fields: Vec<ColumnObject>,
}

impl ColumnObject {
    pub(super) fn list<'a>(columns: impl IntoIterator<Item = &'a Column>) -> Value {
        Seq::list(columns.into_iter().map(|column| ColumnObject::from(column).into_value()))
    }

    fn data_type(&self) -> String {
        let field =
            |it: &ColumnObject| format!("{} {}", quote::identifier(&it.name), it.data_type());
        let item = match self.dtype.eq_ignore_ascii_case("record") {
            true => {
                format!("STRUCT<{}>", self.fields.iter().map(field).collect::<Vec<_>>().join(", "))
            }
            false => self.dtype.clone(),
        };
        if self.is_repeated { format!("ARRAY<{item}>") } else { item }
    }

    /// The columns at the leaves, named by their paths.
    fn flatten(&self, prefix: &str) -> Vec<Value> {
        let name = format!("{prefix}{}", self.name);
        if self.fields.is_empty() {
            return vec![ColumnObject { name, ..self.clone() }.into_value()];
        }
        self.fields.iter().flat_map(|field| field.flatten(&format!("{name}."))).collect()
    }

    fn is(&self, dtype: &str) -> bool {
        self.dtype.eq_ignore_ascii_case(dtype)
    }
}

impl From<&Column> for ColumnObject {
    fn from(column: &Column) -> ColumnObject {
        let (item, is_repeated) = match &column.data_type {
            DataType::Array(item) => (&**item, true),
            data_type => (data_type, false),
        };
        // dbt keeps the REST API's names for these.
        let (dtype, fields) = match item {
            DataType::Struct(fields) => {
                ("RECORD".to_owned(), fields.iter().map(Into::into).collect())
            }
            DataType::Scalar(ScalarType::Bool) => ("BOOLEAN".to_owned(), Vec::new()),
            DataType::Range(_) => ("RANGE".to_owned(), Vec::new()),
            other => (other.to_string(), Vec::new()),
        };
        ColumnObject { name: column.name.to_string(), dtype, is_repeated, fields }
    }
}

impl Native for ColumnObject {
    fn describe(&self) -> &'static str {
        "a column"
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        Some(match name {
            "name" | "column" => self.name.as_str().into(),
            "quoted" => quote::identifier(&self.name).into(),
            "dtype" => self.dtype.as_str().into(),
            "data_type" | "expanded_data_type" => self.data_type().into(),
            "mode" => if self.is_repeated { "REPEATED" } else { "NULLABLE" }.into(),
            "fields" => Seq::list(self.fields.iter().map(|field| field.clone().into_value())),
            "char_size" | "numeric_precision" | "numeric_scale" => python::none(),
            _ => return None,
        })
    }

    fn methods(&self) -> &'static [&'static str] {
        &[
            "is_string",
            "is_integer",
            "is_float",
            "is_numeric",
            "is_number",
            "string_size",
            "can_expand_to",
            "literal",
            "flatten",
            "translate_type",
            "numeric_type",
            "string_type",
        ]
    }

    fn call_method(&self, name: &str, args: Args) -> Result {
        Ok(match name {
            "is_string" => self.is("string").into(),
            "is_integer" => self.is("int64").into(),
            "is_float" => self.is("float64").into(),
            "is_numeric" => self.is("numeric").into(),
            "is_number" => ["int64", "float64", "numeric"].iter().any(|it| self.is(it)).into(),
            "string_size" if self.is("string") => 256.into(),
            "string_size" => fail!("the column `{}` is no string", self.name),
            "can_expand_to" => {
                let [other] = args.bind(name, ["other_column"])?;
                (self.is("string") && other.native::<Self>().is_some_and(|it| it.is("string")))
                    .into()
            }
            "literal" => {
                format!("cast({} as {})", args.bind(name, ["value"])?[0].str()?, self.dtype).into()
            }
            "flatten" => Seq::list(self.flatten("")),
            _ => ColumnClass.call_method(name, args)?,
        })
    }

    fn equals(&self, other: &Value) -> Option<bool> {
        Some(self == other.native()?)
    }

    fn display(&self) -> Result<String> {
        let mode = self.attribute("mode").unwrap_or_default();
        Ok(format!("<BigQueryColumn {} ({}, {mode})>", self.name, self.data_type()))
    }
}

pub(super) struct ColumnClass;

impl Native for ColumnClass {
    fn describe(&self) -> &'static str {
        "`api.Column`"
    }

    fn is_callable(&self) -> bool {
        true
    }

    fn call(&self, args: Args) -> Result {
        let [name, dtype, _, mode] =
            args.bind("Column", ["column", "dtype", "fields?", "mode?"])?;
        let is_repeated = mode.str()?.eq_ignore_ascii_case("repeated");
        let (name, dtype) = (name.str()?.into(), dtype.str()?.into());
        Ok(ColumnObject { name, dtype, is_repeated, fields: Vec::new() }.into_value())
    }

    fn methods(&self) -> &'static [&'static str] {
        &["translate_type", "numeric_type", "string_type", "create", "from_description"]
    }

    fn call_method(&self, name: &str, args: Args) -> Result {
        match name {
            "translate_type" => translate(&args.bind(name, ["dtype"])?[0]),
            "numeric_type" => Ok(args.bind(name, ["dtype", "precision", "scale"])?[0].clone()),
            "string_type" => {
                Ok(format!("character varying({})", args.bind(name, ["size"])?[0].str()?).into())
            }
            "create" => {
                let [name, dtype] = args.bind(name, ["name", "label_or_dtype"])?;
                self.call(Args::of([name, translate(&dtype)?]))
            }
            _ => {
                let [name, written] = args.bind(name, ["name", "raw_data_type"])?;
                self.call(Args::of([name, written.text()?.split('(').next().into()]))
            }
        }
    }
}

fn translate(dtype: &Value) -> Result {
    Ok(match dtype.text()?.to_ascii_uppercase().as_str() {
        "TEXT" => "STRING".into(),
        "FLOAT" => "FLOAT64".into(),
        "INTEGER" => "INT64".into(),
        _ => dtype.clone(),
    })
}
