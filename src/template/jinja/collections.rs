//! The filters on lists and dicts.

use std::cmp::Ordering;

use minijinja::Value;
use rustc_hash::FxHashSet;

use super::filters::unknown_filter;
use crate::template::limits;
use crate::template::python::{self, Args, Key, Operator, Py, Seq, SeqKind, View};
use crate::template::stop::{Result, fail};

pub(super) fn filter(name: &str, value: &Value, args: Args) -> Result {
    let or_undefined = |item: Option<Value>| item.unwrap_or_else(|| python::undefined(name, false));
    Ok(match name {
        "list" => Seq::list(value.items()?),
        "first" => or_undefined(match value.view() {
            View::Seq(seq) => seq.take(1).pop(),
            _ => value.items()?.into_iter().next(),
        }),
        "last" => {
            value.length().and_then(|_| value.items()).map(|mut it| or_undefined(it.pop()))?
        }
        "random" => or_undefined(fastrand::choice(value.items()?)),
        "reverse" => match value.view() {
            View::Str(text) => text.chars().rev().collect::<String>().into(),
            View::Seq(Seq { kind: SeqKind::Generator, .. }) => {
                Seq::list(value.items()?.into_iter().rev())
            }
            _ => Seq::generator(value.items()?.into_iter().rev().collect()),
        },
        "join" => {
            let [separator, path] = args.bind(name, ["d?", "attribute?"])?;
            let text = |item: Value| Ok(follow(&item, &path)?.str()?.into());
            let texts = Seq::tuple(value.items()?.into_iter().map(text).collect::<Result<_>>()?);
            python::call_string_method(&separator.str()?, name, Args::of([texts]))?
        }
        "sum" => {
            let [path, start] = args.bind(name, ["attribute?", "start?"])?;
            value.items()?.iter().try_fold(start.or(0), |sum, item| {
                let sum = Operator::Add.apply(&sum, &follow(item, &path)?)?;
                python::account_for(&sum).map(|()| sum)
            })?
        }
        "min" | "max" => {
            let [keeps_case, path] = args.bind(name, ["case_sensitive?", "attribute?"])?;
            let wanted = if name == "min" { Ordering::Less } else { Ordering::Greater };
            let mut best: Option<(Value, Value)> = None;
            for item in value.items()? {
                let key = sort_key(&item, &path, &keeps_case)?;
                if best.as_ref().map_or(Ok(wanted), |(best, _)| python::compare(&key, best))?
                    == wanted
                {
                    best = Some((key, item));
                }
            }
            or_undefined(best.map(|(_, item)| item))
        }
        "sort" => {
            let [reverse, keeps_case, paths] =
                args.bind(name, ["reverse?", "case_sensitive?", "attribute?"])?;
            let paths = paths
                .as_str()
                .map_or(vec![paths.clone()], |it| it.split(',').map(Value::from).collect());
            let key = |item: &Value| {
                paths
                    .iter()
                    .map(|path| sort_key(item, path, &keeps_case))
                    .collect::<Result<_>>()
                    .map(Seq::tuple)
            };
            Seq::list(python::sort_by_key(value.items()?, reverse.is_true(), key)?)
        }
        "items" if value.is_missing() => Seq::generator(Vec::new()),
        "items" => Seq::generator(pairs(value)?),
        "dictsort" => {
            let [keeps_case, by, reverse] =
                args.bind(name, ["case_sensitive?", "by?", "reverse?"])?;
            let position = Value::from(i64::from(by.as_str() == Some("value")));
            let key = |pair: &Value| sort_key(pair, &position, &keeps_case);
            Seq::list(python::sort_by_key(pairs(value)?, reverse.is_true(), key)?)
        }
        "unique" => {
            let [keeps_case, path] = args.bind(name, ["case_sensitive?", "attribute?"])?;
            let (mut seen, mut unique) = (FxHashSet::default(), Vec::new());
            for item in value.items()? {
                let key = Key::of(&sort_key(&item, &path, &keeps_case)?)?;
                unique.extend(seen.insert(key).then_some(item));
            }
            Seq::generator(unique)
        }
        "groupby" => group_by(value, args)?,
        "batch" | "slice" => split(name, value, args)?,
        "map" | "select" | "reject" | "selectattr" | "rejectattr" if !value.is_true() => {
            Seq::generator(Vec::new())
        }
        "map" => limits::nest(|| map(value, args))?,
        "select" | "reject" | "selectattr" | "rejectattr" => select(name, value, args)?,
        _ => return Err(unknown_filter(name).into()),
    })
}

fn map(value: &Value, mut args: Args) -> Result {
    let items = value.items()?.into_iter();
    let mapped = match args.shift() {
        Some(name) => items
            .map(|item| {
                let mapped = super::filter(name.text()?, &item, args.clone())?;
                python::keep(&mapped).map(|()| mapped)
            })
            .collect::<Result<_>>(),
        None => {
            let [path, default] = args.bind("map", ["attribute", "default?"])?;
            items.map(|item| follow_or(&item, &path, &default)).collect()
        }
    };
    mapped.map(Seq::generator)
}

fn select(name: &str, value: &Value, mut args: Args) -> Result {
    let path = match name.ends_with("attr").then(|| args.shift()) {
        Some(None) => fail!("`{name}` needs the name of an attribute"),
        path => path.flatten().unwrap_or_default(),
    };
    let (test, mut selected) = (args.shift(), Vec::new());
    for item in value.items()? {
        let subject = follow(&item, &path)?;
        let passes = match &test {
            Some(test) => super::test(test.text()?, &subject, args.clone())?,
            None => subject.is_true(),
        };
        selected.extend((passes == name.starts_with("select")).then_some(item));
    }
    Ok(Seq::generator(selected))
}

fn group_by(value: &Value, args: Args) -> Result {
    let [path, default, keeps_case] =
        args.bind("groupby", ["attribute", "default?", "case_sensitive?"])?;
    let key =
        |item: &Value| sort_key(&follow_or(item, &path, &default)?, &Value::UNDEFINED, &keeps_case);
    let mut groups: Vec<(Value, Vec<Value>)> = Vec::new();
    for item in python::sort_by_key(value.items()?, false, key)? {
        match groups.last_mut() {
            Some((_, members)) if python::equal(&key(&members[0])?, &key(&item)?)? => {
                members.push(item)
            }
            _ => groups.push((follow_or(&item, &path, &default)?, vec![item])),
        }
    }
    let group = |(grouper, members)| Seq::of(SeqKind::Group, vec![grouper, Seq::list(members)]);
    Ok(Seq::list(groups.into_iter().map(group)))
}

/// `batch` makes lists of a given length; `slice` makes a given number of lists.
fn split(name: &str, value: &Value, args: Args) -> Result {
    let is_batch = name == "batch";
    let [count, fill] =
        args.bind(name, [if is_batch { "linecount" } else { "slices" }, "fill_with?"])?;
    let Ok(count @ 1..) = usize::try_from(count.int()?) else {
        fail!("`{name}` needs a positive number")
    };
    limits::check_items(count)?;
    let mut items = value.items()?.into_iter();
    let total = items.len();
    let (lists, full) =
        if is_batch { (total.div_ceil(count), count) } else { (count, total / count + 1) };
    let lists = (0..lists).map(|index| {
        let len = if is_batch || index < total % count { full } else { full - 1 };
        let mut list: Vec<Value> = items.by_ref().take(len).collect();
        fill.given().inspect(|&fill| list.resize(full, fill.clone()));
        Seq::list(list)
    });
    Ok(Seq::generator(lists.collect()))
}

fn pairs(mapping: &Value) -> Result<Vec<Value>> {
    Ok(mapping.entries()?.into_iter().map(|(key, value)| Seq::tuple(vec![key, value])).collect())
}

/// Follows an `attribute` argument, such as `config.tags.0`.
fn follow(item: &Value, path: &Value) -> Result {
    follow_or(item, path, &Value::UNDEFINED)
}

fn follow_or(item: &Value, path: &Value, default: &Value) -> Result {
    let step = |item: Value, key: Value| {
        let found = python::item(&item, &key)?;
        Ok(default.given().filter(|_| found.is_missing()).cloned().unwrap_or(found))
    };
    match (path.given(), path.as_str()) {
        (None, _) => Ok(item.clone()),
        (Some(index), None) => step(item.clone(), index.clone()),
        (_, Some(path)) => {
            let key = |key: &str| key.parse::<u32>().map_or(key.into(), Value::from);
            path.split('.').map(key).try_fold(item.clone(), step)
        }
    }
}

fn sort_key(item: &Value, path: &Value, keeps_case: &Value) -> Result {
    let key = follow(item, path)?;
    match key.view() {
        View::Str(text) if !keeps_case.is_true() => {
            python::keep(&key).map(|()| text.to_lowercase().into())
        }
        _ => Ok(key),
    }
}
