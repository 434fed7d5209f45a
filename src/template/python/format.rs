//! `%` and `str.format`. We find each field's value and its text; minijinja applies the spec.

use minijinja::Value;
use minijinja::formatting::{FormatStyle, format};

use super::{Args, Py, Seq, SeqKind, View, attribute, item};
use crate::template::limits;
use crate::template::stop::{Result, fail};

pub(in crate::template) fn percent_format(template: &str, values: &Value) -> Result<String> {
    let mut positional = match values.view() {
        View::Seq(seq @ Seq { kind: SeqKind::Tuple, .. }) => seq.to_vec().into_iter(),
        _ => vec![values.clone()].into_iter(),
    };
    let (mut out, mut rest) = (String::new(), template);
    while let Some((before, mut field)) = rest.split_once('%') {
        out.push_str(before);
        let mut named = None;
        if let Some((key, after)) = field.strip_prefix('(').and_then(|it| it.split_once(')')) {
            (named, field) = (Some(defined(item(values, &key.into())?)?), after);
        }
        let Some(end) = field.find(|c: char| c.is_ascii_alphabetic() || c == '%') else {
            fail!("the format ends in the middle of a field; write `%%` for a percent sign");
        };
        let (spec, conversion) = (&field[..end], &field[end..=end]);
        rest = &field[end + 1..];
        if conversion == "%" {
            out.push('%');
            continue;
        }
        let Some(value) = named.or_else(|| positional.next()) else {
            fail!("the format has more fields than values");
        };
        let (conversion, value) = match (conversion, value.view()) {
            ("s", _) => ("s", value.str()?.into()),
            ("r", _) => ("s", value.repr()?.into()),
            ("d" | "i", View::Int(_)) => ("d", value),
            (_, View::Int(_)) => (conversion, value),
            _ => {
                let number = value.number().ok_or_else(|| value.mismatch("a number"))?;
                let is_whole = matches!(conversion, "d" | "i");
                (conversion, if is_whole { (number as i128).into() } else { number.into() })
            }
        };
        append(&mut out, FormatStyle::Printf, &format!("%{spec}{conversion}"), value)?;
    }
    let is_subscriptable =
        matches!(values.view(), View::Dict(_) | View::Seq(Seq { kind: SeqKind::List, .. }));
    if positional.next().is_some() && !is_subscriptable {
        fail!("the format has fewer fields than values");
    }
    Ok(out + rest)
}

pub(super) fn brace_format(template: &str, args: &Args) -> Result<String> {
    expand(template, args, &mut 0)
}

/// `next` is the position that the next `{}` takes.
fn expand(template: &str, args: &Args, next: &mut usize) -> Result<String> {
    let (mut out, mut rest) = (String::new(), template);
    while let Some(at) = rest.find(['{', '}']) {
        out.push_str(&rest[..at]);
        let (brace, after) = rest[at..].split_at(1);
        if let Some(after) = after.strip_prefix(brace) {
            out.push_str(brace);
            rest = after;
            continue;
        }
        let mut depth = 1;
        let end = after.find(|c| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            depth == 0
        });
        let Some(end) = end.filter(|_| brace == "{") else {
            fail!("the format has a single `{brace}`; write it twice");
        };
        rest = &after[end + 1..];
        let (field, spec) = after[..end].split_once(':').unwrap_or((&after[..end], ""));
        let (path, conversion) = field.split_once('!').unwrap_or((field, ""));
        let value = field_value(path, args, next)?;
        let spec = limits::nest(|| expand(spec, args, next))?;
        let value = match (conversion, value.view()) {
            ("r" | "a", _) => value.repr()?.into(),
            ("", View::Native(native))
                if spec.contains('%') && native.methods().contains(&"strftime") =>
            {
                out.push_str(native.call_method("strftime", Args::of([spec.into()]))?.text()?);
                continue;
            }
            ("", _) if spec.ends_with('%') && value.number().is_some() => {
                out.push_str(&percentage(&spec, &value)?);
                continue;
            }
            ("", View::Int(_)) => value,
            ("", _) if !spec.is_empty() && value.number().is_some() => value.number().into(),
            _ => value.str()?.into(),
        };
        append(&mut out, FormatStyle::StrFormat, &format!("{{:{spec}}}"), value)?;
    }
    Ok(out + rest)
}

/// minijinja lacks the `%` type. The sign counts towards the width.
fn percentage(spec: &str, value: &Value) -> Result<String> {
    let spec = spec.trim_end_matches('%');
    let (layout, precision) = spec.rsplit_once('.').unwrap_or((spec, "6"));
    let (mut number, mut out) = (String::new(), String::new());
    let hundredfold = value.number().map(|it| it * 100.0).into();
    append(&mut number, FormatStyle::StrFormat, &format!("{{:.{precision}f}}"), hundredfold)?;
    let align = if layout.contains(['<', '>', '^']) { "" } else { ">" };
    append(
        &mut out,
        FormatStyle::StrFormat,
        &format!("{{:{align}{layout}}}"),
        (number + "%").into(),
    )?;
    Ok(out)
}

/// Follows a path such as `0`, `name.attribute` or `name[key]`.
fn field_value(path: &str, args: &Args, next: &mut usize) -> Result {
    let mut steps = path.split(['.', '[']);
    let name = steps.next().unwrap_or_default();
    let position =
        if name.is_empty() { Ok(std::mem::replace(next, *next + 1)) } else { name.parse() };
    let value = match position {
        Ok(position) => args.positional.get(position),
        Err(_) => args.named.iter().find(|(it, _)| &**it == name).map(|(_, value)| value),
    };
    let Some(value) = value else { fail!("`format` has no value for `{{{name}}}`") };
    steps.try_fold(value.clone(), |value, step| match step.strip_suffix(']') {
        Some(key) => item(&value, &key.parse::<i64>().map_or(key.into(), Value::from)),
        None => attribute(&value, step),
    })
}

fn defined(value: Value) -> Result {
    if value.is_missing() { Err(value.mismatch("a value")) } else { Ok(value) }
}

fn append(out: &mut String, style: FormatStyle, field: &str, value: Value) -> Result<()> {
    for width in field.split(|c: char| !c.is_ascii_digit()).filter(|it| !it.is_empty()) {
        limits::check_text(width.parse().unwrap_or(usize::MAX))?;
    }
    match field {
        "%s" | "{:}" => out.push_str(&value.str()?),
        _ => out.push_str(&format(style, field, &[value])?),
    }
    limits::spend(1)?;
    limits::check_text(out.len())
}
