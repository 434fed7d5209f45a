//! The tests that follow `is`.

use minijinja::Value;

use crate::template::python::{self, Args, Operator, Py, View};
use crate::template::stop::{Result, error};

pub(in crate::template) fn test(name: &str, value: &Value, args: Args) -> Result<bool> {
    let view = value.view();
    let remainder = |by: &Value| Ok(Operator::Rem.apply(value, by)?.number());
    let operator = match name {
        "eq" | "equalto" | "==" => Operator::Eq,
        "ne" | "!=" => Operator::Ne,
        "lt" | "lessthan" | "<" => Operator::Lt,
        "le" | "<=" => Operator::Le,
        "gt" | "greaterthan" | ">" => Operator::Gt,
        "ge" | ">=" => Operator::Ge,
        "in" => Operator::In,
        "sameas" => return Ok(minijinja::tests::is_sameas(value, &args.bind(name, ["other"])?[0])),
        "divisibleby" => return remainder(&args.bind(name, ["num"])?[0]).map(|it| it == Some(0.0)),
        _ => {
            let [] = args.bind(name, [])?;
            return Ok(match (name, view) {
                ("defined", _) => !value.is_missing(),
                ("undefined", _) => value.is_missing(),
                ("none", _) => value.is_none(),
                ("string", _) => matches!(view, View::Str(_)),
                ("number", _) => value.number().is_some(),
                ("integer", _) => matches!(view, View::Int(_)),
                ("float", _) => matches!(view, View::Float(_)),
                ("boolean", _) => matches!(view, View::Bool(_)),
                ("true", _) => matches!(view, View::Bool(true)),
                ("false", _) => matches!(view, View::Bool(false)),
                ("odd", _) => remainder(&2.into())? == Some(1.0),
                ("even", _) => remainder(&2.into())? == Some(0.0),
                ("lower" | "upper", _) => {
                    let method = ["is", name].concat();
                    python::call_string_method(&value.str()?, &method, Args::default())?.is_true()
                }
                ("mapping", View::Native(native)) => native.is_mapping(),
                ("mapping", _) => matches!(view, View::Dict(_)),
                ("callable", View::Native(native)) => native.is_callable(),
                ("callable", _) => matches!(view, View::Undefined | View::Loop),
                ("sequence", View::Seq(seq)) => seq.kind.is_indexed(),
                ("iterable", View::Seq(_)) => true,
                ("sequence" | "iterable", _) => value.length().is_ok(),
                ("escaped", _) => false,
                _ => {
                    let error = error(format!("there is no test `{name}`"));
                    return Err(error
                        .suggest(name, COMMON, "Jinja's manual lists its tests")
                        .into());
                }
            });
        }
    };
    let [other] = args.bind(name, ["other"])?;
    Ok(operator.apply(value, &other)?.is_true())
}

const COMMON: [&str; 9] = [
    "defined",
    "undefined",
    "none",
    "string",
    "number",
    "mapping",
    "iterable",
    "sequence",
    "equalto",
];
