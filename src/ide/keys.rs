//! The catalogue of keys, from `keys.yml`, whose header gives the format. Completion, hover, quick
//! fixes and the JSON Schema all read this one table.

mod schema;

use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::Deserialize;

pub use schema::config_schema;

use crate::base::{ScalarType, Span};
use crate::project::yaml;

/// The keys of one kind of mapping.
pub(super) type Section = IndexMap<String, Key>;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Key {
    #[serde(skip)]
    pub name: String,
    pub is: Type,
    pub many: bool,
    pub doc: String,
    pub values: IndexMap<String, String>,
    pub unless: Vec<String>,
    pub hide: IndexMap<String, Vec<String>>,
    pub of: Vec<String>,
    pub ours: bool,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Type {
    #[default]
    String,
    Boolean,
    Integer,
    Number,
    Sql,
    /// A mapping with keys of the user's choice.
    Mapping,
    Any,
    /// A `ref` or a `source`, in Jinja's braces.
    Relation,
    /// A `ref` or a `source`, without braces.
    Call,
    Column,
    #[serde(rename = "data_type")]
    OfColumn,
    NodeName,
    SourceName,
    TableName,
    MacroName,
    /// A generic test's name, or a mapping from that to its properties.
    Test,
    /// A mapping from parameters to their values.
    Set,
    ParameterTypes,
    #[serde(rename = "parameter_type")]
    OfParameter,
    Vars,
    /// The configs and the folders in `dbt_project.yml`.
    Folders,
    #[serde(untagged)]
    Section(String),
}

static SECTIONS: LazyLock<IndexMap<String, Section>> = LazyLock::new(|| {
    let table = yaml::parse(include_str!("keys.yml"), Span::NOWHERE.file);
    let table = serde_json::json!(table.expect("a test reads the table"));
    let mut sections: IndexMap<String, Section> =
        serde_json::from_value(table).expect("a test reads the table");
    sections.values_mut().flatten().for_each(|(name, key)| key.name.clone_from(name));
    sections
});

pub(super) fn section(name: &str) -> &'static Section {
    &SECTIONS[name]
}

impl Type {
    pub fn section(&self) -> Option<&'static Section> {
        match self {
            Type::Section(name) => Some(section(name)),
            Type::Folders => Some(section("config")),
            _ => None,
        }
    }

    pub fn is_mapping(&self) -> bool {
        use Type::*;
        matches!(self, Section(_) | Folders | Mapping | Set | ParameterTypes | Vars)
    }

    /// Whether Jinja writes it without quotes.
    pub fn is_bare(&self) -> bool {
        matches!(self, Type::Boolean | Type::Integer | Type::Number | Type::Relation | Type::Any)
    }

    /// The values that the type itself suggests.
    pub fn values(&self) -> Vec<&'static str> {
        match self {
            Type::Boolean => vec!["true", "false"],
            Type::OfParameter | Type::OfColumn => ScalarType::ALL.map(ScalarType::as_str).into(),
            _ => Vec::new(),
        }
    }
}

impl Key {
    /// Such as `a list of columns`.
    pub fn describe_type(&self) -> &'static str {
        match (&self.is, self.many) {
            (Type::Boolean, _) => "boolean",
            (Type::Integer, _) => "integer",
            (Type::Number, _) => "number",
            (Type::Relation | Type::Call, false) => "relation",
            (Type::Column, false) => "column",
            (Type::Column, true) => "columns",
            (Type::Sql, false) => "SQL",
            (Type::Any, _) => "any value",
            (_, true) => "list",
            (other, false) if other.is_mapping() => "mapping",
            (_, false) => "string",
        }
    }

    pub fn markdown(&self) -> String {
        let values = self.values.iter().map(|(value, doc)| format!("\n- `{value}`: {doc}"));
        let values: String = values.collect();
        format!("**`{}`** · {}\n\n{}\n{values}", self.name, self.describe_type(), self.doc)
            .trim_end()
            .to_owned()
    }
}
