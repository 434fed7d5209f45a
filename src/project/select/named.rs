//! The selectors of `selectors.yml`.

use std::rc::Rc;

use itertools::Itertools;

use super::spec::{Criterion, Indirect, Operator, Spec};
use crate::base::{Kind, Value};
use crate::project::Project;

/// Each may use the one before, and resolving that recurses.
const MAX_SELECTORS: usize = 1000;

/// The selector called `name` or, without one, the default.
pub(super) fn find(
    project: &Project,
    name: Option<&str>,
    indirect: Indirect,
) -> Result<Option<Rc<Spec>>, String> {
    let file = project.selectors()?;
    let entries = file.items();
    let name_of = |entry: &Value| entry.get("name").map(Value::to_string).unwrap_or_default();
    let is_meant = |entry: &Value| match name {
        Some(name) => name_of(entry) == name,
        None => entry.get("default").is_some_and(|it| it.to_string().eq_ignore_ascii_case("true")),
    };
    let place = match (entries.iter().positions(is_meant).at_most_one(), name) {
        (Ok(Some(place)), _) if entries.len() <= MAX_SELECTORS => place,
        (Ok(Some(_)), _) => {
            return Err(format!("selectors.yml has more than {MAX_SELECTORS} selectors"));
        }
        (Ok(None), None) => return Ok(None),
        (Ok(None), Some(name)) => {
            let names = entries.iter().map(|it| format!("`{}`", name_of(it))).join(", ");
            let names = if names.is_empty() { "none" } else { &names };
            return Err(format!("there is no selector `{name}`: selectors.yml has {names}"));
        }
        (Err(_), name) => {
            let what = name.map_or("with `default: true`".into(), |it| format!("named `{it}`"));
            return Err(format!("selectors.yml has several selectors {what}: keep one"));
        }
    };
    let mut reader = Reader { indirect, earlier: Vec::new() };
    for entry in &entries[..=place] {
        let spec = reader.definition(entry.get("definition").unwrap_or(&Value::NULL));
        let name = name_of(entry);
        let spec =
            spec.map_err(|why| format!("in the selector `{name}` of selectors.yml, {why}"))?;
        reader.earlier.push((name, spec));
    }
    Ok(reader.earlier.pop().map(|(_, spec)| spec))
}

impl Project {
    /// The list in `selectors.yml`, rendered, or null.
    pub fn selectors(&self) -> Result<Value, String> {
        let file = &self.files[self.setup.selectors];
        if !file.exists() {
            return Ok(Value::NULL);
        }
        let mut errors = Vec::from_iter(file.yaml().clone().err());
        let written = file.yaml().as_ref().unwrap_or(&Value::NULL);
        let renderer = self.properties_renderer(self.root());
        let rendered = renderer.render(written, &|_| false, &mut errors);
        match errors.first() {
            Some(error) => Err(format!("in selectors.yml: {}", error.message)),
            None => Ok(rendered.get("selectors").cloned().into()),
        }
    }
}

struct Reader {
    indirect: Indirect,
    earlier: Vec<(String, Rc<Spec>)>,
}

impl Reader {
    fn definition(&self, written: &Value) -> Result<Rc<Spec>, String> {
        if let Some(text) = written.as_str() {
            return Ok(Rc::new(Spec::Criterion(Criterion::parse(text, self.indirect)?)));
        }
        let criterion = match (written.get("method"), written.get("value"), written.entries()) {
            (Some(method), Some(value), _) => self.criterion(written, method, value)?,
            (_, _, [(key, parts)]) if key.as_str() == Some("union") => {
                return self.set(Operator::Union, parts);
            }
            (_, _, [(key, parts)]) if key.as_str() == Some("intersection") => {
                return self.set(Operator::Intersection, parts);
            }
            (_, _, [(method, value)]) => self.criterion(&Value::NULL, method, value)?,
            _ => {
                let forms = "a string, a `method` with a `value`, a `union` or an `intersection`";
                return Err(format!("a definition must be one of these: {forms}"));
            }
        };
        Ok(match written.get("exclude") {
            Some(excluded) => Spec::difference(criterion, self.set(Operator::Union, excluded)?),
            None => criterion,
        })
    }

    fn set(&self, operator: Operator, parts: &Value) -> Result<Rc<Spec>, String> {
        let parts = parts.as_list().ok_or_else(|| format!("`{parts}` must be a list"))?;
        let (mut included, mut excluded) = (Vec::new(), Vec::new());
        for part in parts {
            match part.get("exclude").filter(|_| part.get("method").is_none()) {
                Some(list) => excluded.push(self.set(Operator::Union, list)?),
                None => included.push(self.definition(part)?),
            }
        }
        Ok(excluded.into_iter().fold(Spec::set(operator, included), Spec::difference))
    }

    fn criterion(&self, entry: &Value, method: &Value, value: &Value) -> Result<Rc<Spec>, String> {
        if !matches!(value.kind, Kind::Str(_) | Kind::Bool(_) | Kind::Int(_) | Kind::Float(_)) {
            return Err(format!("the value for `{method}` is {}", value.describe()));
        }
        let (method, value) = (method.to_string(), value.to_string());
        if method == "selector" {
            let found = self.earlier.iter().find(|(name, _)| *name == value);
            return found.map(|it| it.1.clone()).ok_or(format!("no `{value}` is defined above"));
        }
        let is_on = |key| entry.get(key).is_some_and(Value::is_truthy);
        let depth = |key, depth_key| match entry.get(depth_key).filter(|it| it.is_truthy()) {
            _ if !is_on(key) => Ok(None),
            None => Ok(Some(usize::MAX)),
            Some(depth) => (depth.to_string().parse().map(Some))
                .map_err(|_| format!("`{depth_key}` must be a whole number")),
        };
        let indirect = entry.get("indirect_selection").map(|it| it.to_string().parse());
        Ok(Rc::new(Spec::Criterion(Criterion {
            parents: depth("parents", "parents_depth")?,
            children: depth("children", "children_depth")?,
            with_parents_of_children: is_on("childrens_parents"),
            indirect: indirect.unwrap_or(Ok(self.indirect))?,
            method,
            value,
        })))
    }
}
