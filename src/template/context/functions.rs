//! dbt's functions.

use std::sync::Arc;

use md5::{Digest, Md5};
use minijinja::Value;

use super::relation::RelationObject;
use super::table::Table;
use crate::base::{Code, Diagnostic, Reference, Relation, Rows, Span, Value as Data};
use crate::template::modules::yaml;
use crate::template::python::{self, Args, Dict, Native, Py, Seq, json};
use crate::template::run::Run;
use crate::template::stop::{Result, Stop, error, fail, unsupported};
use crate::template::{LogLevel, Phase, limits};

/// The functions that YAML files have too.
pub(super) fn for_all(name: &str) -> Option<Value> {
    function(ForAll, name)
}

pub(super) fn for_nodes(name: &str) -> Option<Value> {
    function(ForNodes, name)
}

fn function(owner: impl Native, name: &str) -> Option<Value> {
    let name = owner.methods().iter().find(|&&it| it == name)?;
    Some(python::bind_method(owner.into_value(), name))
}

struct ForAll;

impl Native for ForAll {
    fn describe(&self) -> &'static str {
        "dbt"
    }

    fn methods(&self) -> &'static [&'static str] {
        &[
            "return",
            "env_var",
            "log",
            "print",
            "doc",
            "tojson",
            "fromjson",
            "toyaml",
            "fromyaml",
            "local_md5",
            "set",
            "set_strict",
            "zip",
            "zip_strict",
            "diff_of_two_dicts",
        ]
    }

    fn takes_unknown(&self) -> bool {
        true
    }

    fn call_method(&self, name: &str, mut args: Args) -> Result {
        let run = Run::current();
        Ok(match name {
            "return" => {
                let [value] = args.bind(name, ["data"])?;
                return Err(Stop::Return(value));
            }
            "log" | "print" => {
                let [message, info] = args.bind(name, ["msg", "info?"])?;
                let is_shown = name == "print" || info.is_true();
                run.log(if is_shown { LogLevel::Info } else { LogLevel::Debug }, &message.str()?);
                "".into()
            }
            "env_var" => env_var(&run, args)?,
            _ if args.has_unknown() => python::unknown(),
            "doc" => doc(&run, args)?,
            "tojson" | "toyaml" => {
                let [value, _, sort_keys] = args.bind(name, ["value", "default?", "sort_keys?"])?;
                match (name, sort_keys.is_true()) {
                    ("tojson", sort_keys) => {
                        json::Style { sort_keys, indent: None }.dump(&value)?.into()
                    }
                    (_, sort_keys) => yaml::dump(&value, sort_keys)?.into(),
                }
            }
            "fromjson" => {
                let [text, default] = args.bind(name, ["string", "default?"])?;
                limits::spend(text.text()?.len() / 4)?;
                let parsed = serde_json::from_str::<serde_json::Value>(text.text()?);
                parsed.map_or(default.or(()), |json| python::from_data(&Data::from(&json)))
            }
            "fromyaml" => {
                let [text, default] = args.bind(name, ["value", "default?"])?;
                text.as_str().map(yaml::load).transpose()?.flatten().unwrap_or(default.or(()))
            }
            "local_md5" => {
                let [text] = args.bind(name, ["value"])?;
                limits::spend(text.text()?.len() / 16)?;
                let digest = u128::from_be_bytes(Md5::digest(text.text()?).into());
                format!("{digest:032x}").into()
            }
            "set" | "set_strict" => {
                let [items, default] = args.bind(name, ["value", "default?"])?;
                unless_strict(name, items.items().and_then(Seq::set), &default)?
            }
            "zip" | "zip_strict" => {
                let default = args.take("default");
                unless_strict(name, zip(&args.positional), &default)?
            }
            _ => diff_of_two_dicts(args)?,
        })
    }
}

struct ForNodes;

impl Native for ForNodes {
    fn attribute(&self, name: &str) -> Option<Value> {
        (name == "config").then(super::config::of_project)
    }

    fn describe(&self) -> &'static str {
        "dbt"
    }

    fn methods(&self) -> &'static [&'static str] {
        &[
            "ref",
            "source",
            "is_incremental",
            "render",
            "store_result",
            "store_raw_result",
            "load_result",
            "try_or_compiler_error",
            "write",
            "metric",
            "function",
            "load_agate_table",
            "submit_python_job",
        ]
    }

    fn takes_unknown(&self) -> bool {
        true
    }

    fn call_method(&self, name: &str, mut args: Args) -> Result {
        let run = Run::current();
        match name {
            "store_result" => {
                let [key, response, table] =
                    args.bind(name, ["name", "response", "agate_table?"])?;
                store_result(&run, &key, response, &table)
            }
            _ if args.has_unknown() => Ok(python::unknown()),
            "ref" => {
                let version =
                    [args.take("version"), args.take("v")].into_iter().find(Value::is_true);
                let version = version.map(|it| it.str().map(Arc::from)).transpose()?;
                let (package, name) = match &args.positional[..] {
                    [name] => (None, name),
                    [package, name] => (package.given(), name),
                    _ => fail!("`ref` takes a model's name, or a package and a name"),
                };
                let package = package.map(|it| it.text().map(Arc::from)).transpose()?;
                resolve(&run, Reference::Ref { package, name: name.text()?.into(), version })
            }
            "source" => {
                let [source, table] = args.bind(name, ["source_name", "table_name"])?;
                resolve(
                    &run,
                    Reference::Source {
                        source: source.text()?.into(),
                        table: table.text()?.into(),
                    },
                )
            }
            "function" => {
                let (package, name) = qualified_name("`function` takes a function's name", &args)?;
                let at = run.place();
                run.rendered().functions.push((package.map(Arc::from), name.into(), at));
                Ok(RelationObject::from(run.scope.host.function(package, name, at)?).into_value())
            }
            "metric" => Ok(run.unknown(|| "`metric()` is not supported by dbt-fanout".to_owned())),
            "is_incremental" => {
                let place = run.place();
                run.rendered().is_incremental.get_or_insert(place);
                match run.scope.phase {
                    Phase::Parse => Ok(false.into()),
                    Phase::Compile => Ok(run.scope.host.is_incremental().map_err(error)?.into()),
                }
            }
            "render" => run.render_text(&args.bind(name, ["string"])?[0].str()?, Span::NOWHERE),
            "store_raw_result" => {
                let names = ["name", "message?", "code?", "rows_affected?", "agate_table?"];
                let [key, message, code, rows, table] = args.bind(name, names)?;
                let fields = [
                    ("_message", message.or(())),
                    ("code", code.or(())),
                    ("rows_affected", rows.or(())),
                ];
                store_result(&run, &key, Dict::from_named(fields), &table)
            }
            "load_result" => {
                let [key] = args.bind(name, ["name"])?;
                let key = key.str()?;
                match run.context.results.borrow_mut().get_mut(&*key) {
                    None => Ok(python::none()),
                    Some(None) => fail!("the result `{key}` has been loaded already"),
                    Some(result) => {
                        Ok(if key == "main" { result.clone() } else { result.take() }.into())
                    }
                }
            }
            "try_or_compiler_error" => {
                let (Some(message), Some(function)) = (args.shift(), args.shift()) else {
                    fail!("`{name}` takes a message and a function");
                };
                match limits::nest(|| python::call(&function, args)) {
                    Err(stop) if stop.is_recoverable() => fail!("{}", message.str()?),
                    outcome => outcome,
                }
            }
            // dbt keeps a copy of the SQL under `target/run`. Templates write no file here.
            "write" => Ok("".into()),
            _ => Err(unsupported(format!("`{name}()`"))),
        }
    }
}

pub(super) struct Var;

impl Native for Var {
    fn describe(&self) -> &'static str {
        "the function `var`"
    }

    fn is_callable(&self) -> bool {
        true
    }

    fn takes_unknown(&self) -> bool {
        true
    }

    fn call(&self, args: Args) -> Result {
        let run = Run::current();
        let [name, default] = args.bind("var", ["var_name", "default?"])?;
        if name.is_unknown() {
            return Ok(name);
        }
        let name = name.str()?;
        match run.scope.host.var(&name) {
            // As in dbt, only a node renders the Jinja in a var. A YAML file takes it as it is.
            Some(value) => match value.as_str().filter(|_| run.scope.macros.is_some()) {
                Some(text) => run.render_text(text, value.span),
                None => Ok(python::from_data(&value)),
            },
            None if !default.is_undefined() || run.is_parsing_node() => Ok(default.or(())),
            None => {
                let message = format!("the variable `{name}` is not set");
                let help = format!(
                    "set it under `vars` or with `--vars`, or write `var('{name}', default)`"
                );
                Err(Diagnostic::new(Code::UndefinedVar, Span::NOWHERE, message).help(help).into())
            }
        }
    }

    fn methods(&self) -> &'static [&'static str] {
        &["has_var"]
    }

    fn call_method(&self, name: &str, args: Args) -> Result {
        let [name] = args.bind(name, ["var_name"])?;
        Ok(Run::current().scope.host.var(&name.str()?).is_some().into())
    }
}

pub(super) struct Exceptions;

impl Native for Exceptions {
    fn describe(&self) -> &'static str {
        "`exceptions`"
    }

    fn methods(&self) -> &'static [&'static str] {
        &[
            "warn",
            "raise_compiler_error",
            "raise_database_error",
            "raise_not_implemented",
            "raise_dependency_error",
            "raise_fail_fast_error",
            "missing_config",
            "missing_relation",
            "relation_wrong_type",
            "column_type_missing",
        ]
    }

    fn call_method(&self, name: &str, args: Args) -> Result {
        if name != "warn" && !name.starts_with("raise_") {
            fail!("{}: {}", name.replace('_', " "), Seq::tuple(args.positional).repr()?);
        }
        let [message, _] = args.bind(name, ["msg", "node?"])?;
        if name != "warn" {
            fail!("{}", message.str()?.trim());
        }
        Run::current().log(LogLevel::Warning, &message.str()?);
        Ok("".into())
    }
}

/// A reference that fails is noted, and stood in for, so that later ones are found too.
fn resolve(run: &Run, reference: Reference) -> Result {
    let at = run.place();
    limits::spend(16)?;
    let relation = run.scope.host.resolve(&reference, at).unwrap_or_else(|error| {
        run.report(error);
        let (Reference::Ref { name, .. } | Reference::Source { table: name, .. }) = &reference;
        Relation { kind: None, ..Relation::cte(name.clone()) }
    });
    run.rendered().references.push((reference, at));
    Ok(RelationObject::from(relation).into_value())
}

fn env_var(run: &Run, args: Args) -> Result {
    let [name, default] = args.bind("env_var", ["var", "default?"])?;
    let name = name.text()?;
    let is_secret = name.starts_with("DBT_ENV_SECRET");
    if is_secret && !run.scope.host.allows_secrets() {
        let error = error(format!("`{name}` is a secret, which cannot be read here"));
        return Err(error.help("only profiles.yml and packages.yml may read secrets").into());
    }
    Ok(match (run.scope.host.env_var(name), default.given()) {
        (Some(value), _) => {
            if is_secret {
                run.note_secret();
            }
            value.into()
        }
        (None, Some(default)) => default.clone(),
        (None, None) => run.unknown(|| format!("the environment variable `{name}` is not set")),
    })
}

fn qualified_name<'a>(usage: &str, args: &'a Args) -> Result<(Option<&'a str>, &'a str)> {
    match &args.positional[..] {
        [name] => Ok((None, name.text()?)),
        [package, name] => Ok((Some(package.text()?), name.text()?)),
        _ => fail!("{usage}, or a package and a name"),
    }
}

fn doc(run: &Run, args: Args) -> Result {
    let (package, name) = qualified_name("`doc` takes a block's name", &args)?;
    run.scope.host.doc(package, name).map(Value::from).ok_or_else(|| {
        let help = format!("write `{{% docs {name} %}} … {{% enddocs %}}` in a Markdown file");
        error(format!("there is no docs block `{name}`")).help(help).into()
    })
}

fn store_result(run: &Run, name: &Value, response: Value, table: &Value) -> Result {
    let table = table.given().cloned().unwrap_or_else(|| Table::from(Rows::default()).into_value());
    let data = table.native::<Table>().map_or(table.clone(), Table::matrix);
    let result = Dict::from_named([("response", response), ("data", data), ("table", table)]);
    run.context.results.borrow_mut().insert(name.str()?.into(), Some(result));
    Ok("".into())
}

fn unless_strict(name: &str, outcome: Result, default: &Value) -> Result {
    match outcome {
        Err(stop) if stop.is_recoverable() && !name.ends_with("_strict") => Ok(default.or(())),
        outcome => outcome,
    }
}

fn zip(lists: &[Value]) -> Result {
    let lists = lists.iter().map(Py::items).collect::<Result<Vec<_>>>()?;
    let row = |index: usize| Seq::tuple(lists.iter().map(|list| list[index].clone()).collect());
    Ok(Seq::generator((0..lists.iter().map(Vec::len).min().unwrap_or(0)).map(row).collect()))
}

/// The items of each list in the first dict that the second lacks, in any letter case.
fn diff_of_two_dicts(args: Args) -> Result {
    let [first, second] = args.bind("diff_of_two_dicts", ["dict_a", "dict_b"])?;
    let folded = |value: &Value| value.as_str().map(str::to_lowercase);
    let (second, mut difference) = (second.entries()?, Vec::new());
    for (key, list) in first.entries()? {
        let other = second.iter().find(|(other, _)| folded(other) == folded(&key));
        let known = other.map(|(_, list)| list.items()).transpose()?.unwrap_or_default();
        let mut items = list.items()?;
        limits::spend(second.len() + items.len() * known.len())?;
        items.retain(|item| known.iter().all(|it| folded(it) != folded(item)));
        if other.is_none() || !items.is_empty() {
            difference.push((key, Seq::list(items)));
        }
    }
    Dict::of(difference)
}
