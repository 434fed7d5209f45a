//! The settings that Jinja works out for each row.

use std::sync::{Arc, LazyLock};

use anyhow::anyhow;
use regex::Regex;
use serde_json::Value as Json;

use super::encode::{Problem, Result};
use super::options::Options;
use crate::base::{Span, Value};
use crate::template::{Host, Phase, Scope, Template, has_jinja};

pub(super) struct Templates {
    table: Setting,
    change_type: Option<Setting>,
    sequence_number: Option<Setting>,
    check: Option<Setting>,
}

/// What the settings come to for one row.
#[derive(Default)]
pub(super) struct Choices {
    /// `None` if every row has the same table.
    pub table: Option<String>,
    pub change_type: Option<String>,
    pub sequence_number: Option<String>,
    pub ends_batch: bool,
}

struct Setting {
    flag: &'static str,
    text: String,
    template: Option<Template>,
}

struct RowHost {
    row: Value,
    line: u64,
}

static TAG: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)\{\{.*?\}\}|\{%.*?%\}").expect("the pattern is valid"));
/// Stands on both sides of each value in a table's name, so that the values can be checked.
const FENCE: char = '\u{1}';

impl Templates {
    pub fn new(options: &Options) -> anyhow::Result<Templates> {
        let fenced = TAG.replace_all(&options.table, |tag: &regex::Captures<'_>| match &tag[0] {
            value if value.starts_with("{{") => format!("{FENCE}{value}{FENCE}"),
            statement => statement.to_owned(),
        });
        let check = options.batching.check.as_ref().map(|check| match has_jinja(check) {
            true => check.clone(),
            false => format!("{{% if {check} %}}true{{% endif %}}"),
        });
        let optional = |flag, text: &Option<String>| {
            text.as_deref().map(|text| Setting::new(flag, text)).transpose()
        };
        Ok(Templates {
            table: Setting::new("the table's name", &fenced)?,
            change_type: optional("`--change-type`", &options.change_type)?,
            sequence_number: optional(
                "`--change-sequence-number`",
                &options.change_sequence_number,
            )?,
            check: optional("`--batch-check`", &check)?,
        })
    }

    pub fn routes(&self) -> bool {
        self.table.template.is_some()
    }

    /// Every word in their tags. A field that steers a row need not be a column of its table.
    pub fn words(&self) -> Vec<String> {
        let tags = self.settings().flat_map(|setting| TAG.find_iter(&setting.text));
        let words =
            tags.flat_map(|tag| tag.as_str().split(|c: char| !c.is_alphanumeric() && c != '_'));
        words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
    }

    pub fn choose(&self, json: &[u8], line: u64) -> Result<Choices> {
        let mut scope = None;
        if self.settings().any(|setting| setting.template.is_some()) {
            let row: Json = serde_json::from_slice(json).map_err(|error| {
                let cause = error.to_string();
                let cause = cause.split(" at line").next().unwrap_or_default();
                Problem::at(error.column().saturating_sub(1), format!("invalid JSON: {cause}"))
            })?;
            let host = Arc::new(RowHost { row: (&row).into(), line });
            scope = Some(Scope { macros: None, package: "".into(), phase: Phase::Compile, host });
        }
        let render =
            |setting: Option<&Setting>| setting.map(|it| it.render(scope.as_ref())).transpose();
        let table = render(Some(&self.table).filter(|_| self.routes()))?;
        let check = render(self.check.as_ref())?.unwrap_or_default();
        Ok(Choices {
            table: table.map(|name| unfenced(&name)).transpose()?,
            change_type: render(self.change_type.as_ref())?,
            sequence_number: render(self.sequence_number.as_ref())?,
            ends_batch: match &*check.to_lowercase() {
                "true" => true,
                "false" | "" => false,
                _ => {
                    return Err(Problem::at(
                        0,
                        format!("`--batch-check` gave {check:?}, not a boolean"),
                    ));
                }
            },
        })
    }

    fn settings(&self) -> impl Iterator<Item = &Setting> {
        [&self.change_type, &self.sequence_number, &self.check]
            .into_iter()
            .flatten()
            .chain([&self.table])
    }
}

/// A missing value must not send its row to `events_`, nor a dot in it to another dataset.
fn unfenced(name: &str) -> Result<String> {
    let has_own_dots = name.split(FENCE).step_by(2).any(|text| text.contains('.'));
    for value in name.split(FENCE).skip(1).step_by(2) {
        if matches!(value, "" | "None") {
            return Err(Problem::at(0, "a value in the table's name is missing or null"));
        } else if has_own_dots && value.contains(['.', ':', '`']) {
            return Err(Problem::at(0, format!("{value:?} cannot be part of a table's name")));
        }
    }
    Ok(name.replace(FENCE, ""))
}

impl Setting {
    fn new(flag: &'static str, text: &str) -> anyhow::Result<Setting> {
        let template = has_jinja(text).then(|| Template::compile(text, Span::NOWHERE)).transpose();
        let template = template.map_err(|error| anyhow!("in {flag}: {error}"))?;
        Ok(Setting { flag, text: text.to_owned(), template })
    }

    fn render(&self, scope: Option<&Scope>) -> Result<String> {
        let Some((template, scope)) = self.template.as_ref().zip(scope) else {
            return Ok(self.text.clone());
        };
        let rendered = template.render(scope);
        match rendered.error.map(|error| error.message).or(rendered.unknown.map(|it| it.reason)) {
            Some(error) => Err(Problem::at(0, format!("in {}: {error}", self.flag))),
            None => Ok(rendered.text.trim().to_owned()),
        }
    }
}

impl Host for RowHost {
    fn env_var(&self, name: &str) -> Option<String> {
        std::env::var(name).ok()
    }

    fn global(&self, name: &str) -> Option<Value> {
        match name {
            "row" | "this" => Some(self.row.clone()),
            _ => (self.row.get(name).cloned())
                .or_else(|| (name == "line").then(|| (self.line as i64).into())),
        }
    }
}
