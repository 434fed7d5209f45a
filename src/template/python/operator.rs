//! Arithmetic and comparison. Integers have 128 bits, and it is an error to need more.

use std::cmp::Ordering;

use minijinja::Value;

use super::seq::set_operation;
use super::{Py, Seq, SeqKind, View, percent_format};
use crate::template::limits;
use crate::template::stop::{Result, Stop, error, fail, unsupported};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::template) enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    FloorDiv,
    Rem,
    Pow,
    Concat,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    In,
}

impl Operator {
    pub(in crate::template) fn apply(self, left: &Value, right: &Value) -> Result {
        let order = || compare(left, right);
        Ok(match self {
            Operator::Eq => equal(left, right)?.into(),
            Operator::Ne => (!equal(left, right)?).into(),
            Operator::Lt => order()?.is_lt().into(),
            Operator::Le => order()?.is_le().into(),
            Operator::Gt => order()?.is_gt().into(),
            Operator::Ge => order()?.is_ge().into(),
            Operator::In => contains(right, left)?.into(),
            Operator::Concat => [left.str()?, right.str()?].concat().into(),
            _ => self.arithmetic(left, right)?,
        })
    }

    fn arithmetic(self, left: &Value, right: &Value) -> Result {
        use Operator::{Add, Mul, Rem, Sub};
        if let (Some(left), Some(right)) = (integer(left), integer(right)) {
            return self.on_integers(left, right);
        }
        if let (Some(left), Some(right)) = (left.number(), right.number()) {
            return self.on_floats(left, right);
        }
        let is_row = |seq: &Seq| matches!(seq.kind, SeqKind::List | SeqKind::Tuple);
        let result = match (self, left.view(), right.view()) {
            (Add, View::Str(left), View::Str(right)) => Some([left, right].concat().into()),
            (Add, View::Seq(left), View::Seq(right)) if is_row(left) && left.kind == right.kind => {
                Some(Seq::of(left.kind, [left.to_vec(), right.to_vec()].concat()))
            }
            (Sub, View::Seq(seq), View::Seq(_)) if is_set(seq) => {
                Some(set_operation("difference", left.items()?, right.items()?)?)
            }
            (Mul, View::Int(_) | View::Bool(_), View::Str(_) | View::Seq(_)) => {
                Some(self.arithmetic(right, left)?)
            }
            (Mul, View::Str(text), View::Int(_) | View::Bool(_)) => {
                let times = right.int()?.max(0) as usize;
                limits::check_text(text.len().saturating_mul(times))?;
                Some(text.repeat(times).into())
            }
            (Mul, View::Seq(seq), View::Int(_) | View::Bool(_)) if is_row(seq) => {
                let len = seq.len().saturating_mul(right.int()?.max(0) as usize);
                limits::check_items(len)?;
                Some(Seq::of(seq.kind, seq.to_vec().iter().cycle().take(len).cloned().collect()))
            }
            (Rem, View::Str(format), _) => Some(percent_format(format, right)?.into()),
            (_, View::Native(native), _) => native.operate(self, right, false)?,
            (_, _, View::Native(native)) => native.operate(self, left, true)?,
            _ => None,
        };
        result.ok_or_else(|| {
            let verb = match self {
                Add => "added",
                Sub => "subtracted",
                Mul | Operator::Pow => "multiplied",
                _ => "divided",
            };
            incompatible(left, right, verb)
        })
    }

    fn on_integers(self, left: i128, right: i128) -> Result {
        let modulo = || {
            left.checked_rem(right)
                .map(|it| if it != 0 && (it < 0) != (right < 0) { it + right } else { it })
        };
        let result = match self {
            Operator::Add => left.checked_add(right),
            Operator::Sub => left.checked_sub(right),
            Operator::Mul => left.checked_mul(right),
            Operator::Pow if right >= 0 => {
                right.try_into().ok().and_then(|it| left.checked_pow(it))
            }
            Operator::Rem if right != 0 => modulo(),
            Operator::FloorDiv if right != 0 => {
                modulo().and_then(|rest| left.checked_sub(rest)?.checked_div(right))
            }
            _ => return self.on_floats(left as f64, right as f64),
        };
        let int = result.ok_or_else(|| unsupported("an integer of more than 128 bits"))?;
        Ok(i64::try_from(int).map_or(Value::from(int), Value::from))
    }

    fn on_floats(self, left: f64, right: f64) -> Result {
        let modulo = match left % right {
            rest if rest != 0.0 && (rest < 0.0) != (right < 0.0) => rest + right,
            rest => rest,
        };
        Ok(Value::from(match self {
            Operator::Add => left + right,
            Operator::Sub => left - right,
            Operator::Mul => left * right,
            Operator::Pow => left.powf(right),
            _ if right == 0.0 => fail!("division by zero"),
            Operator::Div => left / right,
            Operator::FloorDiv => ((left - modulo) / right).round(),
            _ => modulo,
        }))
    }
}

pub(in crate::template) fn negate(value: &Value) -> Result {
    match value.view() {
        View::Str(_) | View::Seq(_) | View::Dict(_) | View::None => Err(value.mismatch("a number")),
        _ => Operator::Mul.apply(value, &Value::from(-1)),
    }
}

pub(in crate::template) fn equal(left: &Value, right: &Value) -> Result<bool> {
    let is_same = || left.as_object().is_some() && minijinja::tests::is_sameas(left, right);
    Ok(match (left.view(), right.view()) {
        (View::Str(left), View::Str(right)) => {
            limits::spend(left.len().min(right.len()) / 256)?;
            left == right
        }
        (View::Int(left), View::Int(right)) => left == right,
        (View::Bytes(left), View::Bytes(right)) => left == right,
        (View::None, View::None) | (View::Undefined, View::Undefined) => true,
        _ if left.number().is_some() => left.number() == right.number(),
        _ if is_same() => true,
        (View::Seq(one), View::Seq(other)) if is_set(one) && is_set(other) => {
            set_operation("==", left.items()?, right.items()?)?.is_true()
        }
        (View::Seq(left), View::Seq(right)) => {
            left.kind == right.kind
                && left.len() == right.len()
                && limits::nest(|| Ok(first_difference(left, right)?.is_none()))?
        }
        (View::Dict(left), View::Dict(right)) if left.len() == right.len() => limits::nest(|| {
            limits::spend(left.len())?;
            for (key, value) in left.entries() {
                if !right.get(&key)?.map_or(Ok(false), |other| equal(&value, &other))? {
                    return Ok(false);
                }
            }
            Ok(true)
        })?,
        (View::Native(native), _) => native.equals(right) == Some(true),
        (_, View::Native(native)) => native.equals(left) == Some(true),
        _ => false,
    })
}

pub(in crate::template) fn compare(left: &Value, right: &Value) -> Result<Ordering> {
    let order = match (left.view(), right.view()) {
        (View::Str(left), View::Str(right)) => Some(left.cmp(right)),
        (View::Int(left), View::Int(right)) => Some(left.cmp(&right)),
        (View::Seq(left), View::Seq(right)) if left.kind == right.kind => {
            Some(limits::nest(|| match first_difference(left, right)? {
                Some((left, right)) => compare(&left, &right),
                None => Ok(left.len().cmp(&right.len())),
            })?)
        }
        _ if left.number().is_some() => {
            left.number().zip(right.number()).and_then(|(left, right)| left.partial_cmp(&right))
        }
        (View::Native(native), _) => native.compare(right),
        _ => None,
    };
    order.ok_or_else(|| incompatible(left, right, "compared"))
}

/// A stable merge sort, since the standard one has no way for a comparison to fail.
pub(in crate::template) fn sort_by_key(
    items: Vec<Value>,
    is_reversed: bool,
    key: impl Fn(&Value) -> Result,
) -> Result<Vec<Value>> {
    fn sort(mut left: Vec<(Value, Value)>, first: Ordering) -> Result<Vec<(Value, Value)>> {
        if left.len() < 2 {
            return Ok(left);
        }
        limits::spend(left.len())?;
        let mut merged = Vec::with_capacity(left.len());
        let mut right = sort(left.split_off(left.len() / 2), first)?.into_iter().peekable();
        for item in sort(left, first)? {
            while right
                .peek()
                .map_or(Ok(false), |it| compare(&it.0, &item.0).map(|it| it == first))?
            {
                merged.extend(right.next());
            }
            merged.push(item);
        }
        merged.extend(right);
        Ok(merged)
    }
    let keyed = items.into_iter().map(|item| Ok((key(&item)?, item))).collect::<Result<_>>()?;
    let first = if is_reversed { Ordering::Greater } else { Ordering::Less };
    Ok(sort(keyed, first)?.into_iter().map(|(_, item)| item).collect())
}

fn contains(container: &Value, wanted: &Value) -> Result<bool> {
    match container.view() {
        View::Str(text) => limits::spend(text.len() / 256).and(Ok(text.contains(wanted.text()?))),
        View::Dict(dict) => Ok(dict.get(wanted)?.is_some()),
        View::Seq(seq) => {
            let position = seq.position(wanted)?;
            if seq.kind == SeqKind::Generator {
                seq.take(position.map_or(usize::MAX, |index| index + 1));
            }
            Ok(position.is_some())
        }
        View::Native(native) if native.is_mapping() => Ok(native.item(wanted).is_some()),
        View::Native(_) | View::Undefined => contains(&Seq::tuple(container.items()?), wanted),
        _ => Err(container.mismatch("a string, a list or a dict after `in`")),
    }
}

fn first_difference(left: &Seq, right: &Seq) -> Result<Option<(Value, Value)>> {
    limits::spend(left.len())?;
    for (left, right) in left.to_vec().into_iter().zip(right.to_vec()) {
        if !equal(&left, &right)? {
            return Ok(Some((left, right)));
        }
    }
    Ok(None)
}

fn integer(value: &Value) -> Option<i128> {
    match value.view() {
        View::Bool(value) => Some(value.into()),
        View::Int(int) => Some(int),
        _ => None,
    }
}

fn is_set(seq: &Seq) -> bool {
    matches!(seq.kind, SeqKind::Set | SeqKind::Keys)
}

fn incompatible(left: &Value, right: &Value, verb: &str) -> Stop {
    if let Some(missing) = [left, right].into_iter().find(|it| it.is_missing()) {
        return missing.mismatch("a value");
    }
    error(format!("{} and {} cannot be {verb}", left.describe(), right.describe()))
        .help("convert one with `| int` or `| string`; `~` joins any two values as text")
        .into()
}
