//! The operations that minijinja's instructions call back into, each with the place where it was
//! written. An unknown operand makes the result unknown.

use std::sync::{Arc, LazyLock};

use minijinja::value::{Object, ObjectRepr};
use minijinja::{Environment, ErrorKind, Value};

use super::python::{self, Args, Dict, Operator, Py, Seq, SeqKind};
use super::run::{Caller, Run};
use super::stop::{Result, fail};
use super::{jinja, limits};
use crate::base::{Span, Value as Data};

/// The one filter that instructions apply. Its last argument is a [`Site`].
pub(super) const FILTER: &str = "op";
/// The variable that holds the running program. No template can spell it.
pub(super) const PROGRAM: &str = "";

pub(super) static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::empty();
    environment.set_debug(false);
    environment.add_filter(FILTER, apply);
    environment
});

#[derive(Debug)]
pub(super) struct Site {
    pub(super) op: Op,
    pub(super) span: Span,
}

#[derive(Debug)]
pub(super) enum Op {
    Text {
        text: Box<str>,
        is_verbatim: bool,
    },
    Emit {
        is_constant: bool,
    },
    EmitBlock,
    BeginCapture,
    EndCapture,
    Literal(Data),
    /// These three hold a guide to the spans of their items.
    List(Data),
    Tuple(Data),
    Dict(Data),
    Attribute(Arc<str>),
    SetAttribute(Box<str>),
    Item,
    Slice,
    Not,
    Negate,
    Binary(Operator),
    Iterate,
    Unpack(usize),
    Filter(Box<str>, Signature),
    Test(Box<str>, Signature),
    Call {
        method: Option<Arc<str>>,
        signature: Signature,
        has_caller: bool,
    },
    Caller {
        body: usize,
        names: Box<[Arc<str>]>,
    },
}

/// How a call passes its arguments.
#[derive(Debug)]
pub(super) struct Signature {
    pub(super) arguments: Box<[Argument]>,
    pub(super) guide: Option<Data>,
}

#[derive(Debug)]
pub(super) enum Argument {
    Positional,
    Named(Arc<str>),
    Spread,
    SpreadNamed,
}

impl Object for Site {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }
}

fn apply(arguments: &[Value]) -> std::result::Result<Value, minijinja::Error> {
    let (site, operands) = arguments.split_last().ok_or(ErrorKind::MissingArgument)?;
    let site = site.downcast_object_ref::<Site>().ok_or(ErrorKind::MissingArgument)?;
    let run = Run::current();
    run.arrive(site.span);
    site.apply(&run, operands).or_else(|stop| run.recover(stop))
}

impl Site {
    fn apply(&self, run: &Run, operands: &[Value]) -> Result {
        limits::spend(1)?;
        if run.is_sketch() && self.op.is_strict() && operands.iter().any(Py::is_unknown) {
            return Ok(python::unknown());
        }
        let value = match (&self.op, operands) {
            (Op::Text { text, is_verbatim }, []) => run.write(text, *is_verbatim)?.into(),
            (Op::Emit { is_constant }, [value]) => run.emit(value, *is_constant)?.into(),
            (Op::EmitBlock, [value]) if value.as_str().is_none() && !value.is_missing() => {
                if !value.is_unknown() {
                    fail!("a call block must give text, but this gives {}", value.describe());
                }
                run.emit(value, true)?.into()
            }
            (Op::EmitBlock, [value]) => run.emit(value, true)?.into(),
            (Op::BeginCapture, []) => {
                run.begin_capture();
                python::none()
            }
            (Op::EndCapture, []) => run.end_capture(),
            (Op::Literal(data), []) => python::from_data(data),
            (Op::List(guide), items) => Seq::literal(SeqKind::List, items, guide)?,
            (Op::Tuple(guide), items) => Seq::literal(SeqKind::Tuple, items, guide)?,
            (Op::Dict(guide), items) => Dict::literal(items, guide)?,
            (Op::Attribute(name), [value]) => python::attribute(value, name)?,
            (Op::SetAttribute(name), [value, target]) => {
                jinja::set_attribute(target, name, value)?.into()
            }
            (Op::Item, [value, key]) => python::item(value, key)?,
            (Op::Slice, [value, start, stop, step]) => python::slice(value, start, stop, step)?,
            (Op::Not, [value]) => (!value.is_true()).into(),
            (Op::Negate, [value]) => python::negate(value)?,
            (Op::Binary(operator), [left, right]) => operator.apply(left, right)?,
            (Op::Iterate, [value]) => Seq::for_loop(value)?,
            (Op::Unpack(count), [value]) => unpack(value, *count)?,
            (Op::Filter(name, signature), [subject, arguments @ ..]) => {
                jinja::filter(name, subject, signature.args(arguments)?)?
            }
            (Op::Test(name, signature), [subject, arguments @ ..]) => {
                jinja::test(name, subject, signature.args(arguments)?)?.into()
            }
            (Op::Call { method, signature, has_caller }, _) => {
                let (caller, operands) = operands.split_at(usize::from(*has_caller));
                let mut args = signature.args(&operands[1..])?;
                args.named.extend(caller.iter().map(|caller| ("caller".into(), caller.clone())));
                match method {
                    Some(name) => python::call_method(&operands[0], name, args)?,
                    None => python::call(&operands[0], args)?,
                }
            }
            (Op::Caller { body, names }, [program, values @ ..]) => {
                Caller::capture(run, program, *body, names, values)?
            }
            _ => unreachable!("each op is given its own number of operands"),
        };
        if self.op.allocates() {
            python::account_for(&value)?;
        }
        Ok(value)
    }
}

impl Op {
    fn is_strict(&self) -> bool {
        use Op::*;
        matches!(
            self,
            Attribute(_) | Item | Slice | Not | Negate | Binary(_) | Filter(..) | Test(..)
        )
    }

    fn allocates(&self) -> bool {
        use Op::*;
        matches!(self, EndCapture | Slice | Binary(_) | Filter(..) | Call { .. })
    }
}

impl Signature {
    fn args(&self, values: &[Value]) -> Result<Args> {
        let mut args = Args { guide: self.guide.clone(), ..Args::default() };
        for (index, (argument, value)) in self.arguments.iter().zip(values).enumerate() {
            match argument {
                Argument::Positional => args.positional.push(value.clone()),
                Argument::Named(name) => args.named.push((name.clone(), value.clone())),
                Argument::Spread => args.positional.extend(value.items()?),
                Argument::SpreadNamed => {
                    args.guide = args.guide.map(|guide| spread_guide(guide, index, value));
                    for (name, value) in value.entries()? {
                        args.named.push((name.text()?.into(), value));
                    }
                }
            }
        }
        Ok(args)
    }
}

/// Adds the entries of a `**dict`, the argument at `index`, to the guide of its call.
fn spread_guide(guide: Data, index: usize, dict: &Value) -> Data {
    let Ok(spread) = python::to_data(dict, &guide.entries()[index].1) else { return guide };
    Data::map([guide.entries(), spread.entries()].concat()).at(guide.span)
}

fn unpack(value: &Value, count: usize) -> Result {
    let items = if value.is_unknown() { vec![value.clone(); count] } else { value.items()? };
    if items.len() != count {
        fail!("expected {count} values to unpack, but found {}", items.len());
    }
    Ok(Value::from(items))
}
