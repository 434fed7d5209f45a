//! Relations, and `api.Relation`, which makes them.

use std::sync::Arc;

use minijinja::Value;

use crate::base::{Kind, Relation, RelationKind, TableName, quote};
use crate::template::python::{self, Args, Dict, Native, Py};
use crate::template::stop::{Result, fail};

const PARTS: [&str; 3] = ["database", "schema", "identifier"];
const OPTIONAL_PARTS: [&str; 3] = ["database?", "schema?", "identifier?"];
/// Each kind, with its name and its constant on `api.Relation`.
const KINDS: [(RelationKind, &str, &str); 5] = [
    (RelationKind::Table, "table", "Table"),
    (RelationKind::View, "view", "View"),
    (RelationKind::MaterializedView, "materialized_view", "MaterializedView"),
    (RelationKind::External, "external", "External"),
    (RelationKind::Cte, "cte", "CTE"),
];

#[derive(Clone, PartialEq)]
pub(in crate::template) struct RelationObject {
    pub(super) relation: Relation,
    location: Option<Arc<str>>,
    /// What follows the parts, in a relation that `information_schema` made.
    view: Option<Arc<str>>,
}

impl From<Relation> for RelationObject {
    fn from(relation: Relation) -> RelationObject {
        RelationObject { relation, location: None, view: None }
    }
}

impl RelationObject {
    pub(super) fn existing(name: TableName, kind: RelationKind) -> Value {
        RelationObject::from(Relation { kind: Some(kind), ..name.into() }).into_value()
    }

    pub(super) fn of(value: &Value) -> Result<&RelationObject> {
        value.native().ok_or_else(|| value.mismatch("a relation, such as `ref` gives"))
    }

    /// Takes keyword arguments that are named after the fields of dbt's class.
    fn incorporate(mut self, fields: Vec<(Arc<str>, Value)>) -> Result {
        let relation = &mut self.relation;
        for (field, value) in fields {
            match &*field {
                "path" => update(&mut relation.parts, by_part(&value)?, optional_text)?,
                "quote_policy" => {
                    update(&mut relation.quoted, by_part(&value)?, |it| Ok(it.is_true()))?
                }
                "include_policy" => {
                    update(&mut relation.included, by_part(&value)?, |it| Ok(it.is_true()))?
                }
                "type" => relation.kind = kind(&value)?,
                "relation_marker" => relation.marker = optional_text(&value)?,
                "location" => self.location = optional_text(&value)?,
                "information_schema_view" => self.view = optional_text(&value)?,
                _ => {}
            }
        }
        Ok(self.into_value())
    }

    fn information_schema(mut self, view: Option<Arc<str>>) -> Result {
        let name = view.as_deref();
        let is_regional = matches!(name, Some("OBJECT_PRIVILEGES" | "TABLE_STORAGE"));
        if is_regional && self.location.is_none() {
            fail!("this view of INFORMATION_SCHEMA needs a relation with a `location`");
        }
        let relation = &mut self.relation;
        relation.parts[2] = Some("INFORMATION_SCHEMA".into());
        relation.quoted[2] = false;
        relation.included[1] =
            !is_regional && !matches!(name, None | Some("SCHEMATA" | "SCHEMATA_OPTIONS"));
        relation.included[2] = name != Some("__TABLES__");
        (relation.kind, relation.marker) = (Some(RelationKind::View), None);
        let location = self.location.filter(|_| is_regional);
        Ok(RelationObject { relation: self.relation, location, view }.into_value())
    }
}

impl Native for RelationObject {
    fn describe(&self) -> &'static str {
        "a relation"
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        let Relation { parts, included, quoted, kind, marker, .. } = &self.relation;
        let by_part = |values: [Value; 3]| Dict::from_named(PARTS.into_iter().zip(values));
        let kind_name = KINDS.iter().find(|it| Some(it.0) == *kind).map(|it| it.1);
        Some(match name {
            "database" | "project" => parts[0].clone().into(),
            "schema" | "dataset" => parts[1].clone().into(),
            "identifier" | "name" | "table" => parts[2].clone().into(),
            "type" => kind_name.into(),
            "is_table"
            | "is_view"
            | "is_cte"
            | "is_materialized_view"
            | "is_pointer"
            | "is_function" => (name.strip_prefix("is_") == kind_name).into(),
            "can_be_renamed" => (kind_name == Some("table")).into(),
            "can_be_replaced" => matches!(kind_name, Some("table" | "view")).into(),
            "path" => by_part(parts.clone().map(Value::from)),
            "quote_policy" => by_part(quoted.map(Value::from)),
            "include_policy" => by_part(included.map(Value::from)),
            "quote_character" => "`".into(),
            "relation_marker" => marker.clone().into(),
            "location" => self.location.clone().into(),
            "limit" | "event_time_filter" | "catalog" => python::none(),
            "dbt_created" => false.into(),
            _ => return RelationClass.attribute(name),
        })
    }

    fn methods(&self) -> &'static [&'static str] {
        &[
            "render",
            "include",
            "quote",
            "incorporate",
            "replace_path",
            "without_identifier",
            "information_schema",
            "information_schema_only",
            "matches",
            "quoted",
            "create",
        ]
    }

    fn call_method(&self, name: &str, args: Args) -> Result {
        let mut copy = self.clone();
        let relation = &mut copy.relation;
        match name {
            "render" => {
                let unfiltered = Relation { filter: None, ..self.relation.clone() };
                return Self { relation: unfiltered, ..self.clone() }.display().map(Value::from);
            }
            "quoted" => {
                return Ok(quote::identifier(&args.bind(name, ["identifier"])?[0].str()?).into());
            }
            "create" => return RelationClass.call_method(name, args),
            "incorporate" => return copy.incorporate(args.named),
            "information_schema" | "information_schema_only" => {
                let [view] = args.bind(name, ["identifier?"])?;
                return copy.information_schema(view.to_str());
            }
            "matches" => {
                let mut parts = args.bind(name, OPTIONAL_PARTS)?.into_iter().zip(&relation.parts);
                return Ok(parts
                    .all(|(it, part)| it.given().is_none() || it.as_str() == part.as_deref())
                    .into());
            }
            "without_identifier" => (relation.parts[2], relation.included[2]) = (None, false),
            "replace_path" => {
                update(&mut relation.parts, args.bind(name, OPTIONAL_PARTS)?, optional_text)?
            }
            _ => {
                let flags = args
                    .bind(name, OPTIONAL_PARTS)?
                    .map(|it| it.given().cloned().unwrap_or_default());
                let policy =
                    if name == "quote" { &mut relation.quoted } else { &mut relation.included };
                update(policy, flags, |it| Ok(it.is_true()))?;
            }
        }
        Ok(copy.into_value())
    }

    /// Packages tell a relation by `is mapping` and its `metadata`.
    fn is_mapping(&self) -> bool {
        true
    }

    fn item(&self, key: &Value) -> Option<Value> {
        match key.as_str()? {
            "metadata" => Some(Dict::from_named([("type", "BigQueryRelation".into())])),
            name => self.attribute(name),
        }
    }

    fn items(&self) -> Option<Vec<Value>> {
        Some(
            ["path", "type", "quote_character", "include_policy", "quote_policy"]
                .map(Value::from)
                .into(),
        )
    }

    fn is_true(&self) -> bool {
        true
    }

    fn display(&self) -> Result<String> {
        let Some(view) = &self.view else { return Ok(self.relation.to_string()) };
        let mut relation = self.relation.clone();
        let mut text = String::new();
        if let Some(location) = &self.location {
            let project = Relation { included: [true, false, false], ..relation.clone() };
            text = format!("{project}.{}.", quote::identifier(&format!("region-{location}")));
            relation.included[0] = false;
        }
        Ok(format!("{text}{relation}.{view}"))
    }

    fn repr(&self) -> Result<String> {
        Ok(format!("<BigQueryRelation {}>", self.display()?))
    }

    fn equals(&self, other: &Value) -> Option<bool> {
        Some(self == other.native()?)
    }

    fn to_data(&self) -> Option<Kind> {
        self.view.is_none().then(|| Kind::Relation(self.relation.clone().into()))
    }
}

pub(super) struct RelationClass;

impl Native for RelationClass {
    fn describe(&self) -> &'static str {
        "`api.Relation`"
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        KINDS.iter().find(|it| it.2 == name).map(|it| it.1.into())
    }

    fn methods(&self) -> &'static [&'static str] {
        &["create", "add_ephemeral_prefix"]
    }

    fn call_method(&self, name: &str, mut args: Args) -> Result {
        if name == "add_ephemeral_prefix" {
            return Ok(format!("__dbt__cte__{}", args.bind(name, ["name"])?[0].str()?).into());
        }
        let (path, others) = args.named.into_iter().partition(|(it, _)| PARTS.contains(&&**it));
        args.named = path;
        let [database, schema, identifier, given_kind] =
            args.bind(name, ["database?", "schema?", "identifier?", "type?"])?;
        let mut relation = Relation { quoted: [true; 3], ..Relation::cte("".into()) };
        relation.kind = kind(&given_kind)?;
        update(
            &mut relation.parts,
            [database, schema, identifier].map(|it| it.or(())),
            optional_text,
        )?;
        RelationObject::from(relation).incorporate(others)
    }
}

/// Sets each of the three parts for which a value was given.
fn update<T>(
    parts: &mut [T; 3],
    values: [Value; 3],
    read: impl Fn(&Value) -> Result<T>,
) -> Result<()> {
    for (part, value) in parts.iter_mut().zip(values).filter(|(_, it)| !it.is_undefined()) {
        *part = read(&value)?;
    }
    Ok(())
}

fn by_part(mapping: &Value) -> Result<[Value; 3]> {
    let entries = mapping.entries()?;
    let find = |part| entries.iter().find(|(key, _)| key.as_str() == Some(part));
    Ok(PARTS.map(|part| find(part).map(|(_, value)| value.clone()).unwrap_or_default()))
}

fn optional_text(value: &Value) -> Result<Option<Arc<str>>> {
    value.given().map(|value| value.str().map(Arc::from)).transpose()
}

fn kind(value: &Value) -> Result<Option<RelationKind>> {
    let Some(name) = value.given().map(Py::str).transpose()? else { return Ok(None) };
    match KINDS.iter().find(|it| it.1 == name) {
        None if !matches!(&*name, "ephemeral" | "dynamic_table" | "pointer_table" | "function") => {
            fail!("'{name}' is no type of relation")
        }
        found => Ok(found.map(|it| it.0)),
    }
}
