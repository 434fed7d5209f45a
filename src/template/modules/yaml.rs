//! `fromyaml` and `toyaml`.

use dbt_yaml::Value as Yaml;
use minijinja::Value;

use crate::base::{Code, Span, yaml};
use crate::template::limits;
use crate::template::python::{self, Py, View};
use crate::template::stop::{Result, error};

/// `None` if the text is no YAML.
pub(in crate::template) fn load(text: &str) -> Result<Option<Value>> {
    limits::spend(text.len())?;
    match yaml::parse(text, Span::NOWHERE.file) {
        Ok(data) => Ok(Some(python::from_data(&data))),
        Err(error) if error.code == Code::LimitExceeded => Err(error.into()),
        Err(_) => Ok(None),
    }
}

pub(in crate::template) fn dump(value: &Value, sort_keys: bool) -> Result<String> {
    let text = dbt_yaml::to_string(&to_yaml(value, sort_keys)?);
    Ok(text.map_err(|cause| error(cause.to_string()))?)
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
