//! `fromyaml` and `toyaml`.

use dbt_yaml::Value as Yaml;
use minijinja::Value;

use crate::template::limits;
use crate::template::python::{self, Dict, Py, Seq, View};
use crate::template::stop::{Result, error};

/// `None` if the text is no YAML.
pub(in crate::template) fn load(text: &str) -> Result<Option<Value>> {
    limits::spend(text.len())?;
    let Ok(mut yaml) = dbt_yaml::from_str::<Yaml>(text) else { return Ok(None) };
    yaml.apply_merge().ok().map(|()| from_yaml(&yaml)).transpose()
}

pub(in crate::template) fn dump(value: &Value, sort_keys: bool) -> Result<String> {
    let text = dbt_yaml::to_string(&to_yaml(value, sort_keys)?);
    Ok(text.map_err(|cause| error(cause.to_string()))?)
}

fn from_yaml(yaml: &Yaml) -> Result {
    limits::nest(|| match yaml {
        Yaml::Null(_) => Ok(python::none()),
        Yaml::Bool(value, _) => Ok((*value).into()),
        Yaml::Number(number, _) => Ok(number.as_i64().map_or(number.as_f64().into(), Value::from)),
        Yaml::String(text, _) => Ok(text.into()),
        Yaml::Timestamp(timestamp, _) => {
            use crate::base::{Kind, Moment};
            let text = timestamp.to_string();
            let kind = match Moment::parse(&text) {
                Some(Moment::Date(date)) => Kind::Date(date),
                Some(Moment::Civil(civil)) => Kind::DateTime(civil),
                Some(Moment::Utc(civil)) => Kind::Timestamp(civil),
                None => Kind::Str(text.into()),
            };
            Ok(python::from_data(&kind.into()))
        }
        Yaml::Sequence(items, _) => {
            items.iter().map(from_yaml).collect::<Result<Vec<_>>>().map(Seq::list)
        }
        Yaml::Mapping(entries, _) => {
            let entry = |(key, value)| Ok((from_yaml(key)?, from_yaml(value)?));
            Dict::of(entries.iter().map(entry).collect::<Result<Vec<_>>>()?)
        }
        Yaml::Tagged(tagged, _) => from_yaml(&tagged.value),
    })
}

fn to_yaml(value: &Value, sort_keys: bool) -> Result<Yaml> {
    python::keep(value)?;
    // A node of the YAML tree is several times the size of a value.
    limits::spend(8)?;
    limits::nest(|| {
        Ok(match value.view() {
            View::None => Yaml::null(),
            View::Bool(value) => value.into(),
            View::Int(_) => value.int()?.into(),
            View::Float(float) => float.into(),
            View::Str(_) | View::Native(_) => value.str()?.as_ref().into(),
            View::Seq(seq) => seq
                .to_vec()
                .iter()
                .map(|it| to_yaml(it, sort_keys))
                .collect::<Result<Vec<_>>>()?
                .into(),
            View::Dict(_) => {
                let mut keys = value.items()?;
                if sort_keys {
                    keys = python::sort_by_key(keys, false, |key| Ok(key.clone()))?;
                }
                let entry = |key| {
                    Ok((to_yaml(key, sort_keys)?, to_yaml(&python::item(value, key)?, sort_keys)?))
                };
                keys.iter().map(entry).collect::<Result<dbt_yaml::Mapping>>()?.into()
            }
            _ => return Err(value.mismatch("a value that YAML can hold")),
        })
    })
}
