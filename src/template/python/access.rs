//! Attributes, items, slices and calls, by Jinja2's rules: `a.b` falls back to `a['b']`, the other
//! way round too, and what neither finds is undefined.

use minijinja::Value;

use super::native::Undefined;
use super::{Args, Dict, Native, Py, Seq, SeqKind, View, bind_method, string, unknown};
use crate::template::limits;
use crate::template::op::ENVIRONMENT;
use crate::template::run::Run;
use crate::template::stop::{Result, fail};

pub(in crate::template) fn attribute(value: &Value, name: &str) -> Result {
    let found = own_attribute(value, name).or_else(|| match value.view() {
        View::Dict(dict) => dict.get_str(name),
        View::Native(native) => native.item(&name.into()),
        _ => None,
    });
    found.map_or_else(|| missing(value, name), Ok)
}

/// An attribute that is no item.
pub(in crate::template) fn own_attribute(value: &Value, name: &str) -> Option<Value> {
    if let Some(method) = method_named(value, name) {
        return Some(bind_method(value.clone(), method));
    }
    match (value.view(), name) {
        (View::Native(native), _) => native.attribute(name),
        (View::Seq(seq @ Seq { kind: SeqKind::Group, .. }), "grouper") => seq.get(0),
        (View::Seq(seq @ Seq { kind: SeqKind::Group, .. }), "list") => seq.get(1),
        (View::Loop, _) => value.get_attr(name).ok().filter(|it| !it.is_undefined()),
        _ => None,
    }
}

pub(in crate::template) fn item(value: &Value, key: &Value) -> Result {
    let found = match (value.view(), key.view()) {
        _ if value.is_unknown() => Some(unknown()),
        (View::Dict(dict), _) => dict.get(key).ok().flatten(),
        (View::Seq(seq), View::Int(index)) if seq.kind.is_indexed() => {
            position(index, seq.len()).and_then(|index| seq.get(index))
        }
        (View::Str(text), View::Int(index)) => {
            limits::spend(text.len() / 256)?;
            let index = position(index, text.chars().count());
            index.and_then(|index| text.chars().nth(index)).map(Value::from)
        }
        (View::Native(native), View::Int(index)) if index < 0 && !native.is_mapping() => {
            let index = native.len().and_then(|len| position(index, len));
            index.and_then(|index| native.item(&index.into()))
        }
        (View::Native(native), _) => native.item(key),
        _ => None,
    };
    match found.or_else(|| own_attribute(value, key.as_str()?)) {
        Some(found) => Ok(found),
        None => missing(value, &key.str()?),
    }
}

pub(in crate::template) fn slice(
    value: &Value,
    start: &Value,
    stop: &Value,
    step: &Value,
) -> Result {
    fn pick<T: Clone>(items: &[T], start: &Value, stop: &Value, step: &Value) -> Result<Vec<T>> {
        let (len, step) = (items.len() as i64, step.int_or(1)?);
        let (low, high) = if step < 0 { (-1, len - 1) } else { (0, len) };
        let bound = |value: &Value, default| match value.given() {
            Some(value) => {
                value.int().map(|it| if it < 0 { it + len } else { it }.clamp(low, high))
            }
            None => Ok(default),
        };
        let stride = step.unsigned_abs() as usize;
        let at = |index: i64| items[index as usize].clone();
        limits::spend(items.len() / 64)?;
        Ok(match step {
            0 => fail!("a slice's step cannot be zero"),
            1.. => (bound(start, low)?..bound(stop, high)?).step_by(stride).map(at).collect(),
            _ => (bound(stop, low)? + 1..=bound(start, high)?)
                .rev()
                .step_by(stride)
                .map(at)
                .collect(),
        })
    }
    Ok(match value.view() {
        View::Str(text) => {
            String::from_iter(pick(&Vec::from_iter(text.chars()), start, stop, step)?).into()
        }
        View::Seq(seq) if seq.kind.is_indexed() => {
            let kind = if seq.kind == SeqKind::Tuple { seq.kind } else { SeqKind::List };
            Seq::of(kind, pick(&seq.to_vec(), start, stop, step)?)
        }
        View::Native(native) if native.len().is_some() => {
            Seq::tuple(pick(&value.items()?, start, stop, step)?)
        }
        _ => missing(value, "slice")?,
    })
}

pub(in crate::template) fn call(callee: &Value, args: Args) -> Result {
    match callee.view() {
        View::Undefined => missing(callee, ""),
        _ if callee.is_unknown() => Ok(unknown()),
        View::Native(native) if !native.takes_unknown() && args.has_unknown() => Ok(unknown()),
        View::Native(native) => limits::spend(1).and_then(|()| native.call(args)),
        _ => fail!("{} cannot be called", callee.describe()),
    }
}

pub(in crate::template) fn call_method(receiver: &Value, name: &str, args: Args) -> Result {
    if receiver.is_unknown() {
        return Ok(unknown());
    }
    if method_named(receiver, name).is_none() {
        return call(&attribute(receiver, name)?, args);
    }
    match receiver.view() {
        View::Seq(seq) => seq.call_method(receiver, name, args),
        View::Dict(dict) => dict.call_method(receiver, name, args),
        View::Native(native) if native.methods().contains(&name) && native.takes_unknown() => {
            native.call_method(name, args)
        }
        _ if args.has_unknown() => Ok(unknown()),
        View::Str(text) => string::call(text, name, args),
        View::Bytes(bytes) => Ok(String::from_utf8_lossy(bytes).into()),
        View::Native(native) if native.methods().contains(&name) => native.call_method(name, args),
        View::Native(native) if name == "get" => {
            let [key, default] = args.bind(name, ["key", "default?"])?;
            Ok(native.item(&key).unwrap_or(default.or(())))
        }
        View::Native(_) => call_method(&Dict::of(receiver.entries()?)?, name, args),
        _ if args.positional.is_empty() => fail!("`loop.{name}` needs an argument"),
        _ => {
            // minijinja would compare our objects by identity.
            let mut values = args.positional;
            if name == "changed" {
                values = vec![Seq::tuple(values).repr()?.into()];
            }
            Ok(receiver.call_method(&mut ENVIRONMENT.empty_state(), name, &values)?)
        }
    }
}

pub(super) fn items(value: &Value) -> Result<Vec<Value>> {
    let items = match value.view() {
        View::Seq(seq) => Some(seq.take(usize::MAX)),
        View::Dict(dict) => Some(dict.keys()),
        View::Str(text) => {
            limits::check_items(text.len())?;
            Some(text.chars().map(Value::from).collect())
        }
        View::Undefined => Some(Vec::new()),
        View::Native(native) => native.items(),
        _ => None,
    };
    let Some(items) = items else { fail!("{} cannot be looped over", value.describe()) };
    limits::spend(items.len())?;
    Ok(items)
}

/// Where a Python index points, if anywhere.
pub(super) fn position(index: i128, len: usize) -> Option<usize> {
    usize::try_from(if index < 0 { index + len as i128 } else { index }).ok().filter(|&it| it < len)
}

pub(super) fn methods(value: &Value) -> &'static [&'static str] {
    match value.view() {
        View::Str(_) => string::METHODS,
        View::Bytes(_) => &["decode"],
        View::Seq(seq) => seq.kind.methods(),
        View::Dict(_) => Dict::METHODS,
        View::Native(native) => native.methods(),
        View::Loop => &["cycle", "changed"],
        _ => &[],
    }
}

fn method_named(value: &Value, name: &str) -> Option<&'static str> {
    let inherited: &[&str] = match value.view() {
        View::Native(native) if native.is_mapping() => &["get", "keys", "values", "items"],
        _ => &[],
    };
    methods(value).iter().chain(inherited).copied().find(|&method| method == name)
}

/// What looking inside `owner` gives when nothing is there.
fn missing(owner: &Value, name: &str) -> Result {
    match owner.native::<Undefined>() {
        Some(undefined) if undefined.forgiving => Ok(owner.clone()),
        Some(undefined) => Err(undefined.error()),
        None => {
            let forgiving = Run::current().forgives_undefined();
            Ok(Undefined { name: name.into(), owner: Some(owner.clone()), forgiving }.into_value())
        }
    }
}
