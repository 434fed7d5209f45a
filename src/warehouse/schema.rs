//! The API's spellings of names, numbers and schemas.

use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};

use crate::base::{Column, DataType, ScalarType, TableName};

/// A 64-bit number, which the API sends as a string.
#[derive(Debug, Clone, Copy)]
pub(super) struct Number<T>(pub T);

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TableReference {
    project_id: Option<Arc<str>>,
    dataset_id: Option<Arc<str>>,
    #[serde(alias = "routineId")]
    table_id: Option<Arc<str>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Schema {
    pub fields: Vec<Field>,
}

/// A column or a field of one, as the API and `bq`'s schema files spell it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Field {
    #[serde(skip_serializing_if = "str::is_empty")]
    name: Arc<str>,
    r#type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    mode: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    fields: Vec<Field>,
    #[serde(skip_serializing_if = "Option::is_none")]
    range_element_type: Option<Box<Field>>,
    /// Such as its description, its default and its precision.
    #[serde(flatten)]
    rest: serde_json::Map<String, serde_json::Value>,
}

impl<'de, T: FromStr> Deserialize<'de> for Number<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text,
            other => other.to_string(),
        };
        text.parse().map(Number).map_err(|_| serde::de::Error::custom("expected an integer"))
    }
}

impl TableReference {
    pub fn name(self) -> Option<TableName> {
        let TableReference { project_id, dataset_id, table_id } = self;
        // The emulator gives a temporary table no dataset.
        let dataset = dataset_id.unwrap_or_else(|| "_script".into());
        Some(TableName { project: project_id?, dataset, table: table_id? })
    }
}

impl From<&TableName> for TableReference {
    fn from(name: &TableName) -> TableReference {
        let TableName { project, dataset, table } = name.clone();
        TableReference {
            project_id: Some(project),
            dataset_id: Some(dataset),
            table_id: Some(table),
        }
    }
}

impl Schema {
    pub fn columns(&self) -> Vec<Column> {
        self.fields.iter().map(Field::column).collect()
    }
}

impl Field {
    pub fn column(&self) -> Column {
        let element = match self.r#type.to_ascii_uppercase().as_str() {
            "RECORD" | "STRUCT" => {
                DataType::Struct(self.fields.iter().map(Field::column).collect())
            }
            "RANGE" => (self.range_element_type.as_ref())
                .and_then(|element| ScalarType::parse(&element.r#type))
                .map_or(DataType::Unknown, DataType::Range),
            name => ScalarType::parse(name).map_or(DataType::Unknown, DataType::Scalar),
        };
        let is_repeated = self.has_mode("REPEATED");
        let data_type = if is_repeated { DataType::Array(element.into()) } else { element };
        Column::new(self.name.clone(), data_type)
    }

    pub fn members(&self) -> &[Field] {
        &self.fields
    }

    pub fn is_required(&self) -> bool {
        self.has_mode("REQUIRED")
    }

    pub fn has_default(&self) -> bool {
        self.rest.get("defaultValueExpression").is_some_and(|expression| expression.is_string())
    }

    fn has_mode(&self, mode: &str) -> bool {
        self.mode.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(mode))
    }

    fn of_type(data_type: &DataType) -> Field {
        let named = |name: &str| Field { r#type: name.to_owned(), ..Field::default() };
        match data_type {
            DataType::Scalar(_) | DataType::Unknown => named(&data_type.to_string()),
            DataType::Array(element) => {
                Field { mode: Some("REPEATED".to_owned()), ..Field::of_type(element) }
            }
            DataType::Struct(columns) => {
                Field { fields: columns.iter().map(Field::from).collect(), ..named("RECORD") }
            }
            DataType::Range(element) => {
                Field { range_element_type: Some(named(element.as_str()).into()), ..named("RANGE") }
            }
        }
    }
}

impl From<&Column> for Field {
    fn from(column: &Column) -> Field {
        Field { name: column.name.clone(), ..Field::of_type(&column.data_type) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_survives_the_wire() {
        let inner = [Column::new("r", DataType::Range(ScalarType::Date))].into_iter();
        let fields = inner.chain(ScalarType::ALL.map(|it| Column::new(it.as_str(), it))).collect();
        let column = Column::new("c", DataType::Array(DataType::Struct(fields).into()));
        let sent = serde_json::to_string(&Field::from(&column)).unwrap();
        assert_eq!(serde_json::from_str::<Field>(&sent).unwrap().column(), column);
    }
}
