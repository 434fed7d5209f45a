//! Gives what users write the fields that dbt's manifest has for it. `shapes.yml` lists them.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use super::field::{Field, Record, record};
use crate::base::{Kind, Span, Value};
use crate::project::config::listed;
use crate::project::{Package, Project, python, yaml};

enum Shape {
    /// The value as written, or else this.
    Default(Value),
    /// The same, where YAML may have taken text for a number.
    Text(Value),
    Rule(Arc<str>),
    List(Option<Box<Shape>>),
    Map(Fields),
    Optional(Fields),
}

pub(super) struct Fields {
    known: Vec<(Arc<str>, Shape)>,
    keeps_others: bool,
}

static SHAPES: LazyLock<Fields> = LazyLock::new(|| {
    let shapes = yaml::parse(include_str!("shapes.yml"), Span::NOWHERE.file);
    Fields::read(&shapes.expect("shapes.yml is valid"))
});

pub(super) fn shape(name: &str) -> &'static Fields {
    SHAPES.inner(name)
}

impl Fields {
    pub(super) fn inner(&self, name: &str) -> &Fields {
        match self.known.iter().find(|it| *it.0 == *name) {
            Some((_, Shape::Map(fields))) => fields,
            _ => unreachable!("shapes.yml has no `{name}`"),
        }
    }

    fn read(written: &Value) -> Fields {
        let field = |(key, value): &(Value, Value)| {
            let key = key.as_str().filter(|&key| key != "...")?;
            Some(match key.strip_suffix('?') {
                Some(key) => (key.into(), Shape::Optional(Fields::read(value))),
                None => (key.into(), Shape::read(value)),
            })
        };
        let known = written.entries().iter().filter_map(field).collect();
        Fields { known, keeps_others: written.get("...").is_some() }
    }
}

impl Shape {
    fn read(written: &Value) -> Shape {
        match &written.kind {
            Kind::Str(rule) if &**rule == "$any" => Shape::Default(Value::NULL),
            Kind::Str(rule) if rule.starts_with('$') => Shape::Rule(rule.clone()),
            Kind::Str(_) | Kind::Null => Shape::Text(written.clone()),
            Kind::List(items) => Shape::List(items.first().map(|it| Shape::read(it).into())),
            Kind::Map(entries) if !entries.is_empty() => Shape::Map(Fields::read(written)),
            _ => Shape::Default(written.clone()),
        }
    }
}

/// Descriptions are rendered in the scope of `package`.
#[derive(Clone, Copy)]
pub(super) struct Shaper<'a> {
    pub(super) project: &'a Arc<Project>,
    pub(super) package: &'a Arc<Package>,
}

impl<'a> Shaper<'a> {
    /// A lone string stands for a mapping with only the first field, as a hook does for its `sql`.
    pub(super) fn record(self, fields: &'a Fields, written: &'a Value) -> Record<'a> {
        let mut record = self.entries(fields, written.entries());
        if written.as_str().is_some() {
            record.0[0].1 = written.into();
        }
        record
    }

    pub(super) fn entries(self, fields: &'a Fields, entries: &'a [(Value, Value)]) -> Record<'a> {
        let mut record = Vec::with_capacity(fields.known.len() + 2);
        let mut taken = 0;
        for (key, shape) in &fields.known {
            let written = entries.iter().find(|it| it.0.as_str() == Some(key)).map(|it| &it.1);
            taken += usize::from(written.is_some());
            let written = written.filter(|it| !it.is_null() && !it.is_unknown());
            record.push((Cow::Borrowed(&**key), self.field(shape, written)));
        }
        if fields.keeps_others && taken < entries.len() {
            let is_known = |key: &Value| fields.known.iter().any(|it| key.as_str() == Some(&it.0));
            let others = entries.iter().filter(|(key, _)| !is_known(key));
            record.extend(others.map(|(key, value)| (python::str(key), value.into())));
        }
        Record(record)
    }

    fn field(self, shape: &'a Shape, written: Option<&'a Value>) -> Field<'a> {
        let given = written.unwrap_or(&Value::NULL);
        match shape {
            Shape::Default(default) => written.unwrap_or(default).into(),
            Shape::Text(default) => written.map_or(default.into(), |it| python::str(it).into()),
            Shape::List(None) => Field::list(listed(given)),
            Shape::List(Some(item)) => {
                Field::list(listed(given).iter().map(|it| self.field(item, Some(it))))
            }
            Shape::Map(fields) => self.record(fields, given).into(),
            Shape::Optional(fields) => written.map(|it| self.record(fields, it)).into(),
            Shape::Rule(rule) if &**rule == "$description" => self.description(written),
            Shape::Rule(rule) => written.map(|it| self.by_rule(rule, it)).into(),
        }
    }

    pub(super) fn description(self, written: Option<&'a Value>) -> Field<'a> {
        let Some(written) = written else { return "".into() };
        match written.as_str().filter(|it| !crate::template::has_jinja(it)) {
            Some(plain) => plain.into(),
            None => self.project.prose(self.package, written).map_or(written.into(), Field::from),
        }
    }

    fn by_rule(self, rule: &str, written: &'a Value) -> Field<'a> {
        match rule {
            "$description?" => self.description(Some(written)),
            "$lower" => written.to_string().to_lowercase().into(),
            "$filter" => {
                let filters = listed(written).iter().map(|it| record! { "where_sql_template": it });
                record! { "where_filters": Field::list(filters) }.into()
            }
            "$window" => {
                let text = written.to_string().to_lowercase();
                let (count, unit) = text.split_once(' ').unwrap_or_default();
                let unit = unit.strip_suffix('s').unwrap_or(unit).to_owned();
                record! { "count": Value::from(count.parse::<i64>().ok()), "granularity": unit }
                    .into()
            }
            _ => unreachable!("shapes.yml has no rule `{rule}`"),
        }
    }
}
