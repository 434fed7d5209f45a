//! `config`: called, it records settings with their spans; asked, it answers from the host.

use minijinja::Value;

use crate::base::{Kind, Value as Data};
use crate::template::Phase;
use crate::template::python::{self, Args, Dict, Native, Py, View};
use crate::template::run::Run;
use crate::template::stop::{Result, error, fail};

pub(super) struct Config;

impl Native for Config {
    fn describe(&self) -> &'static str {
        "`config`"
    }

    fn is_callable(&self) -> bool {
        true
    }

    fn takes_unknown(&self) -> bool {
        true
    }

    fn call(&self, args: Args) -> Result {
        let run = Run::current();
        let guide = guide(&run, &args);
        let settings = match (&args.positional[..], args.named.is_empty()) {
            ([], false) => python::to_data(&Dict::from_named(args.named), &guide),
            ([settings], true) if matches!(settings.view(), View::Dict(_)) => {
                python::to_data(settings, argument(&guide, 0))
            }
            _ => Err(error("`config` takes keyword arguments, or else one dict")
                .help("write `config(materialized='table')`")
                .into()),
        };
        record(&run, settings)
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        (name == "model").then(|| Run::current().global(name))?
    }

    fn methods(&self) -> &'static [&'static str] {
        &[
            "get",
            "require",
            "set",
            "meta_get",
            "meta_require",
            "persist_relation_docs",
            "persist_column_docs",
        ]
    }

    fn call_method(&self, name: &str, mut args: Args) -> Result {
        let run = Run::current();
        let setting = |key: &str| run.scope.host.config(key).filter(|_| !run.is_parsing_node());
        let is_on = |key| {
            setting("persist_docs").is_some_and(|it| it.get(key).is_some_and(Data::is_truthy))
        };
        match name {
            "set" => {
                let guide = guide(&run, &args);
                let [key, value] = args.bind(name, ["name", "value"])?;
                let entry = python::to_data(&key, argument(&guide, 0))
                    .and_then(|key| Ok((key, python::to_data(&value, argument(&guide, 1))?)));
                return record(&run, entry.map(|entry| Data::map([entry]).at(guide.span)));
            }
            "persist_relation_docs" => return Ok(is_on("relation").into()),
            "persist_column_docs" => return Ok(is_on("columns").into()),
            _ if run.is_parsing_node() => return Ok("".into()),
            _ => {}
        }
        args.take("validator");
        let [key, default] = args.bind(name, ["name", "default?"])?;
        let key = key.str()?;
        let found = match name.starts_with("meta_") {
            true => setting("meta").and_then(|meta| meta.get(&key).cloned()),
            false => setting(&key),
        };
        match found {
            Some(value) => Ok(python::from_data(&value)),
            None if name.ends_with("require") => fail!("this node needs the config `{key}`"),
            None => Ok(default.or(())),
        }
    }
}

/// The part of dbt's own settings object that packages read.
pub(super) fn of_project() -> Value {
    let run = Run::current();
    let global = |name| run.global(name).unwrap_or_else(python::none);
    let field = |owner, name| python::attribute(&global(owner), name).unwrap_or_default();
    Dict::from_named([
        ("project_name", global("project_name")),
        ("profile_name", field("target", "profile_name")),
        ("target_name", field("target", "name")),
        ("threads", field("target", "threads")),
        ("credentials", global("target")),
        ("args", global("invocation_args_dict")),
        ("cli_vars", field("invocation_args_dict", "vars")),
        ("dependencies", global("config.dependencies")),
    ])
}

/// dbt looks at the arguments only while parsing, so only then can they be wrong.
fn record(run: &Run, settings: Result<Data>) -> Result {
    match settings {
        Ok(settings) => run.rendered().configs.push(settings),
        Err(stop) if run.scope.phase == Phase::Compile && stop.is_recoverable() => {}
        Err(stop) => return Err(stop),
    }
    Ok("".into())
}

/// How the call was written; for a call in a built-in macro, where that was called.
fn guide(run: &Run, args: &Args) -> Data {
    let written = args.guide.clone().filter(|guide| !guide.span.is_nowhere());
    written.unwrap_or_else(|| Data::new(Kind::Unknown, run.nearest_place()))
}

fn argument(guide: &Data, position: usize) -> &Data {
    guide.entries().get(position).map_or(guide, |(_, value)| value)
}
