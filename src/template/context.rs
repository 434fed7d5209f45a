//! The names that dbt gives a template. Each is looked up when first used, and then remembered.
//!
//! As in dbt, macros and packages hide built-in names, which stay within reach as `builtins`.

mod adapter;
mod column;
mod config;
mod functions;
mod gateway;
mod options;
mod relation;
mod table;

use std::cell::RefCell;
use std::sync::Arc;

use minijinja::Value;
use rustc_hash::FxHashMap;

pub(super) use self::relation::RelationObject;
use super::macros::Package;
use super::python::{self, Args, Dict, Native, Py, Seq};
use super::run::Run;
use super::stop::{Result, error, unsupported};
use super::{
    BUILT_IN_PACKAGE, DBT_VERSION, Macro, Phase, is_unsupported_dbt_macro, jinja, modules,
};
use crate::base::{Diagnostic, Value as Data};

#[derive(Default)]
pub(super) struct Context {
    names: RefCell<FxHashMap<Box<str>, Option<Value>>>,
    /// The host's answers, and their values.
    globals: RefCell<FxHashMap<Box<str>, Option<Value>>>,
    /// What `statement` has stored. A result can be loaded once.
    results: RefCell<FxHashMap<String, Option<Value>>>,
}

impl Run {
    pub(super) fn lookup(&self, name: &str) -> Option<Value> {
        remember(&self.context.names, name, || {
            self.macro_or_package(name)
                .or_else(|| self.built_in(name))
                .or_else(|| jinja::global(name))
                .or_else(|| self.scope.macros.as_ref().and_then(|_| UnsupportedMacro::named(name)))
        })
    }

    pub(super) fn undefined_name(&self, name: &str) -> Diagnostic {
        if name == "no_result_while_parsing" {
            return error("a query has no result while the project is being parsed")
                .help("use it inside `{% if execute %}`");
        }
        if let Some(missing) = self.scope.host.missing_packages() {
            return missing;
        }
        let error = error(format!("`{name}` is undefined"));
        let Some(macros) = &self.scope.macros else {
            return error.help("YAML files can use `var`, `env_var` and `target`, but no macros");
        };
        let names = macros.iter().flat_map(|it| [&*it.name, &*it.package]);
        let names =
            names.chain(["ref", "source", "config", "var", "env_var", "this", "target", "adapter"]);
        let help = "set it, define a macro of that name, or install the package with `deps`";
        error.suggest(name, names.filter(|&it| it != name), help)
    }

    fn macro_or_package(&self, name: &str) -> Option<Value> {
        let (macros, package) = (self.scope.macros.as_ref()?, &self.scope.package);
        let callable = |it: &Arc<Macro>| MacroObject(it.clone()).into_value();
        let in_project = macros.resolve_in_project(package, name).map(callable);
        let is_package = || macros.package(name).is_some_and(|it| !it.is_empty());
        in_project
            .or_else(|| is_package().then(|| PackageObject(name.into()).into_value()))
            .or_else(|| macros.get(BUILT_IN_PACKAGE, name).map(callable))
    }

    fn built_in(&self, name: &str) -> Option<Value> {
        let for_nodes = || match name {
            "execute" => Some((self.scope.phase == Phase::Compile).into()),
            "config" => Some(config::Config.into_value()),
            "adapter" => Some(adapter::Adapter.into_value()),
            "exceptions" => Some(functions::Exceptions.into_value()),
            "column" => Some(column::ColumnClass.into_value()),
            "api" => Some(Dict::from_named([
                ("Relation", relation::RelationClass.into_value()),
                ("Column", column::ColumnClass.into_value()),
            ])),
            _ => functions::for_nodes(name),
        };
        match name {
            "var" => Some(functions::Var.into_value()),
            "modules" => Some(modules::all()),
            "context" => Some(Names { with_macros: true }.into_value()),
            "builtins" => Some(Names { with_macros: false }.into_value()),
            _ => functions::for_all(name)
                .or_else(|| self.scope.macros.as_ref().and_then(|_| for_nodes()))
                .or_else(|| self.global(name)),
        }
    }

    /// The host's data of that name, or else what dbt would have where the host has nothing.
    fn global(&self, name: &str) -> Option<Value> {
        remember(&self.context.globals, name, || match (name, self.scope.host.global(name)) {
            ("flags", given) => Some(python::from_data(&flags(given.as_ref()))),
            (_, Some(data)) => Some(python::from_data(&data)),
            ("dbt_version", _) => Some(DBT_VERSION.into()),
            ("thread_id", _) => Some("MainThread".into()),
            _ if self.scope.macros.is_none() => None,
            ("database" | "schema", _) => {
                let owner =
                    self.global("this").filter(|it| !it.is_none()).or(self.global("target"));
                python::attribute(&owner?, name).ok()
            }
            ("env", _) => self.global("target"),
            ("sql_now", _) => Some("CURRENT_TIMESTAMP()".into()),
            ("graph" | "invocation_args_dict" | "dbt_metadata_envs", _) => Dict::of([]).ok(),
            ("selected_resources" | "pre_hooks" | "post_hooks", _) => Some(Seq::list([0; 0])),
            ("sql" | "compiled_code" | "defer_relation", _) => Some(python::none()),
            _ => None,
        })
    }
}

fn remember(
    memory: &RefCell<FxHashMap<Box<str>, Option<Value>>>,
    name: &str,
    find: impl FnOnce() -> Option<Value>,
) -> Option<Value> {
    if let Some(value) = memory.borrow().get(name) {
        return value.clone();
    }
    let value = find();
    memory.borrow_mut().insert(name.into(), value.clone());
    value
}

/// The host's flags, and dbt's defaults for those that macros read.
fn flags(given: Option<&Data>) -> Data {
    let given = given.map_or(&[][..], Data::entries);
    let off = ["FULL_REFRESH", "STORE_FAILURES", "WARN_ERROR", "FAIL_FAST", "DEBUG", "EMPTY"];
    let absent =
        off.into_iter().filter(|&flag| given.iter().all(|(it, _)| it.as_str() != Some(flag)));
    Data::map(given.iter().cloned().chain(absent.map(|flag| (flag.into(), false.into()))))
}

/// `context` and `builtins`.
struct Names {
    with_macros: bool,
}

impl Native for Names {
    fn describe(&self) -> &'static str {
        "the context"
    }

    fn is_mapping(&self) -> bool {
        true
    }

    fn item(&self, key: &Value) -> Option<Value> {
        let (run, name) = (Run::current(), key.as_str()?);
        if self.with_macros { run.lookup(name) } else { run.built_in(name) }
    }

    fn methods(&self) -> &'static [&'static str] {
        if self.with_macros { &["update", "setdefault"] } else { &[] }
    }

    fn call_method(&self, name: &str, args: Args) -> Result {
        let run = Run::current();
        let set = |key: &Value, value: &Value| {
            python::keep(key).and(python::keep(value))?;
            run.context.names.borrow_mut().insert(key.text()?.into(), Some(value.clone()));
            Ok(value.clone())
        };
        if name == "setdefault" {
            let [key, default] = args.bind(name, ["key", "default?"])?;
            return self.item(&key).map_or_else(|| set(&key, &default.or(())), Ok);
        }
        for (key, value) in Dict::from_args(args)?.entries()? {
            set(&key, &value)?;
        }
        Ok(python::none())
    }
}

/// A package's macros, by name.
struct PackageObject(Box<str>);

impl PackageObject {
    fn with<T>(&self, read: impl FnOnce(&Package) -> Option<T>) -> Option<T> {
        read(Run::current().scope.macros.as_ref()?.package(&self.0)?)
    }
}

impl Native for PackageObject {
    fn describe(&self) -> &'static str {
        "the package"
    }

    fn is_mapping(&self) -> bool {
        true
    }

    fn item(&self, key: &Value) -> Option<Value> {
        let name = key.as_str()?;
        match self.with(|package| package.get(name).cloned()) {
            Some(found) => Some(MacroObject(found).into_value()),
            // The Python adapter has macros of these names, which only add markers.
            None if &*self.0 == BUILT_IN_PACKAGE && matches!(name, "ref" | "source") => {
                functions::for_nodes(name)
            }
            None if &*self.0 == BUILT_IN_PACKAGE => UnsupportedMacro::named(name),
            None => None,
        }
    }

    fn items(&self) -> Option<Vec<Value>> {
        self.with(|package| Some(package.keys().map(Value::from).collect()))
    }

    fn len(&self) -> Option<usize> {
        self.with(|package| Some(package.len()))
    }
}

struct MacroObject(Arc<Macro>);

impl Native for MacroObject {
    fn describe(&self) -> &'static str {
        "a macro"
    }

    fn is_callable(&self) -> bool {
        true
    }

    fn takes_unknown(&self) -> bool {
        true
    }

    fn call(&self, args: Args) -> Result {
        Run::current().call_macro(&self.0, args)
    }

    fn methods(&self) -> &'static [&'static str] {
        &["get_name"]
    }

    fn call_method(&self, _: &str, _: Args) -> Result {
        Ok(self.0.name.clone().into())
    }

    fn equals(&self, other: &Value) -> Option<bool> {
        Some(Arc::ptr_eq(&self.0, &other.native::<MacroObject>()?.0))
    }

    fn display(&self) -> Result<String> {
        Ok(format!("<macro {:?}>", self.0))
    }
}

/// One of dbt's own macros that we lack. Calling it is no mistake, so it fails only a run.
struct UnsupportedMacro(Box<str>);

impl UnsupportedMacro {
    fn named(name: &str) -> Option<Value> {
        is_unsupported_dbt_macro(name).then(|| UnsupportedMacro(name.into()).into_value())
    }
}

impl Native for UnsupportedMacro {
    fn describe(&self) -> &'static str {
        "a macro"
    }

    fn is_callable(&self) -> bool {
        true
    }

    fn call(&self, _: Args) -> Result {
        let (run, what) = (Run::current(), format!("dbt's macro `{}`", self.0));
        if run.scope.phase == Phase::Compile && run.scope.host.warehouse().is_some() {
            return Err(unsupported(what));
        }
        Ok(run.unknown(|| format!("{what} is not supported by dbt-fanout")))
    }
}
