//! Jinja2's global functions, and the objects that they make.

use std::sync::atomic::{AtomicUsize, Ordering};

use minijinja::Value;

use crate::template::limits;
use crate::template::python::{self, Args, Dict, Mutated, Native, Py, Seq, SeqKind};
use crate::template::stop::{Result, error, fail};

pub(in crate::template) fn global(name: &str) -> Option<Value> {
    let name = Functions.methods().iter().find(|&&it| it == name)?;
    Some(python::bind_method(Functions.into_value(), name))
}

/// `{% set target.name = value %}`.
pub(in crate::template) fn set_attribute(target: &Value, name: &str, value: &Value) -> Result<()> {
    let Some(Namespace(attributes)) = target.native() else {
        let error = error(format!("cannot set an attribute of {}", target.describe()));
        return Err(error.help("use a `namespace()`, or a dict's `update`").into());
    };
    Mutated::note(attributes);
    let dict = attributes.downcast_object_ref::<Dict>();
    dict.map_or(Ok(()), |dict| dict.replace(name.into(), value.clone()))
}

struct Functions;

impl Native for Functions {
    fn describe(&self) -> &'static str {
        "Jinja"
    }

    fn methods(&self) -> &'static [&'static str] {
        &["range", "dict", "namespace", "cycler", "joiner"]
    }

    fn takes_unknown(&self) -> bool {
        true
    }

    fn call_method(&self, name: &str, args: Args) -> Result {
        Ok(match name {
            "range" => range(args)?,
            "dict" => Dict::from_args(args)?,
            "namespace" => Namespace(Dict::from_args(args)?).into_value(),
            "cycler" if args.positional.is_empty() => fail!("`cycler` needs at least one item"),
            "cycler" => Cycler { items: Seq::tuple(args.positional), turn: 0.into() }.into_value(),
            _ => {
                let [separator] = args.bind(name, ["sep?"])?;
                Joiner { separator: separator.or(", ").str()?.into(), calls: 0.into() }.into_value()
            }
        })
    }
}

fn range(args: Args) -> Result {
    let [first, second, step] = args.bind("range", ["stop", "stop?", "step?"])?;
    let (start, stop) = match second.given() {
        Some(stop) => (first.int()?, stop.int()?),
        None => (0, first.int()?),
    };
    let step = step.int_or(1)?;
    if step == 0 {
        fail!("the step of a `range` cannot be zero");
    }
    let distance = (i128::from(stop) - i128::from(start)) * i128::from(step.signum());
    let len = (distance.max(0) as u128).div_ceil(step.unsigned_abs().into());
    limits::check_items(len.try_into().unwrap_or(usize::MAX))?;
    let items = (0..len as i64).map(|index| start.wrapping_add(index.wrapping_mul(step)).into());
    Ok(Seq::of(SeqKind::Range { start, stop, step }, items.collect()))
}

/// Holds a dict.
struct Namespace(Value);

impl Native for Namespace {
    fn describe(&self) -> &'static str {
        "a namespace"
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        self.0.downcast_object_ref::<Dict>()?.get_str(name)
    }

    fn display(&self) -> Result<String> {
        Ok(format!("<Namespace {}>", self.0.repr()?))
    }
}

struct Cycler {
    items: Value,
    turn: AtomicUsize,
}

impl Native for Cycler {
    fn describe(&self) -> &'static str {
        "a cycler"
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        let items = self.items.downcast_object_ref::<Seq>().filter(|_| name == "current")?;
        items.get(self.turn.load(Ordering::Relaxed) % items.len())
    }

    fn methods(&self) -> &'static [&'static str] {
        &["next", "reset"]
    }

    fn call_method(&self, name: &str, _: Args) -> Result {
        if name == "reset" {
            self.turn.store(0, Ordering::Relaxed);
            return Ok(python::none());
        }
        let current = self.attribute("current");
        self.turn.fetch_add(1, Ordering::Relaxed);
        Ok(current.into())
    }
}

struct Joiner {
    separator: String,
    calls: AtomicUsize,
}

impl Native for Joiner {
    fn describe(&self) -> &'static str {
        "a joiner"
    }

    fn is_callable(&self) -> bool {
        true
    }

    fn call(&self, _: Args) -> Result {
        Ok(if self.calls.fetch_add(1, Ordering::Relaxed) == 0 { "" } else { &self.separator }
            .into())
    }
}
