//! The filters on text and numbers, dbt's own among them.

use minijinja::Value;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::collections;
use crate::template::limits;
use crate::template::python::{self, Args, Dict, Py, Seq, SeqKind, View, json};
use crate::template::run::Run;
use crate::template::stop::{Result, error, fail, unsupported};
use crate::template::syntax::literal;

/// What dbt's `as_…` filters ask for, in YAML.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::template) enum Conversion {
    Text,
    Bool,
    Number,
    Native,
}

impl Conversion {
    pub(in crate::template) fn apply(self, text: &Value) -> Result {
        let literal = literal::python(text.text()?).filter(|_| self != Conversion::Text);
        let value = literal.map_or(text.clone(), |data| python::from_data(&data));
        let (filter, help) = match (self, value.view()) {
            (Conversion::Bool, View::Bool(_))
            | (Conversion::Number, View::Int(_) | View::Float(_))
            | (Conversion::Text | Conversion::Native, _) => return Ok(value),
            (Conversion::Bool, _) => ("as_bool", "it takes only `True` and `False`"),
            (Conversion::Number, _) => ("as_number", "it takes digits, such as `4` or `0.5`"),
        };
        Err(error(format!("`{filter}` cannot convert {}", text.repr()?)).help(help).into())
    }
}

pub(in crate::template) fn filter(name: &str, value: &Value, args: Args) -> Result {
    let method = |method, args| python::call_string_method(&value.str()?, method, args);
    Ok(match name {
        "as_text" => Run::current().mark(Conversion::Text, value)?,
        "as_bool" => Run::current().mark(Conversion::Bool, value)?,
        "as_number" => Run::current().mark(Conversion::Number, value)?,
        "as_native" => Run::current().mark(Conversion::Native, value)?,
        "is_list" => matches!(value.view(), View::Seq(Seq { kind: SeqKind::List, .. })).into(),
        "length" | "count" => value.length()?.into(),
        "string" | "safe" => value.str()?.into(),
        "pprint" => value.repr()?.into(),
        "lower" | "upper" | "capitalize" => method(name, args)?,
        "trim" => method("strip", args)?,
        "center" => method(name, Args::of([args.bind(name, ["width?"])?[0].or(80)]))?,
        "replace" => {
            let [old, new, count] = args.bind(name, ["old", "new", "count?"])?;
            method(name, Args::of([old.str()?.into(), new.str()?.into(), count]))?
        }
        "default" | "d" => {
            let [default, if_false] = args.bind(name, ["default_value?", "boolean?"])?;
            let is_absent = value.is_missing() || (if_false.is_true() && !value.is_true());
            if is_absent { default.or("") } else { value.clone() }
        }
        "format" => {
            let Args { positional, named, .. } = args;
            let values =
                if named.is_empty() { Seq::tuple(positional) } else { Dict::from_named(named) };
            python::percent_format(&value.str()?, &values)?.into()
        }
        "attr" => {
            let [name] = args.bind(name, ["name"])?;
            let name = name.str()?;
            python::own_attribute(value, &name).unwrap_or_else(|| python::undefined(&name, false))
        }
        "int" | "float" if value.is_missing() => return Err(value.mismatch("a number")),
        "int" => {
            let [default, base] = args.bind(name, ["default?", "base?"])?;
            to_int(value, base.int_or(10)?).map_or(default.or(0), Value::from)
        }
        "float" => to_float(value).map_or(args.bind(name, ["default?"])?[0].or(0.0), Value::from),
        "abs" if python::compare(value, &0.into())?.is_lt() => python::negate(value)?,
        "abs" => value.clone(),
        "round" => round(value, args)?,
        "title" => title(&value.str()?).into(),
        "indent" => indent(value.text()?, args)?.into(),
        "truncate" => truncate(value.text()?, args)?.into(),
        "wordcount" => {
            let text = value.str()?;
            let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
            words.filter(|word| !word.is_empty()).count().into()
        }
        "escape" | "e" | "forceescape" => {
            let entities = ["&amp;", "&lt;", "&gt;", "&#39;", "&#34;"];
            escape(&value.str()?, "&<>'\"", &entities).into()
        }
        "tojson" => {
            let [indent] = args.bind(name, ["indent?"])?;
            let indent = indent.given().map(Py::int).transpose()?.map(|it| it.max(0) as usize);
            let text = json::Style { sort_keys: true, indent }.dump(value)?;
            escape(&text, "&<>'", &["\\u0026", "\\u003c", "\\u003e", "\\u0027"]).into()
        }
        "urlencode" => urlencode(value)?.into(),
        "filesizeformat" | "striptags" | "urlize" | "wordwrap" | "xmlattr" => {
            return Err(unsupported(format!("the filter `{name}`")));
        }
        _ => return collections::filter(name, value, args),
    })
}

pub(super) fn unknown_filter(name: &str) -> crate::base::Diagnostic {
    let common = [
        "length",
        "join",
        "lower",
        "upper",
        "list",
        "replace",
        "map",
        "trim",
        "int",
        "float",
        "string",
        "default",
        "selectattr",
        "rejectattr",
        "unique",
        "sort",
        "tojson",
        "as_bool",
        "as_number",
        "as_native",
    ];
    error(format!("there is no filter `{name}`")).suggest(
        name,
        common,
        "Jinja's manual lists its filters",
    )
}

fn to_float(value: &Value) -> Option<f64> {
    value.number().or_else(|| value.as_str()?.trim().replace('_', "").parse().ok())
}

fn to_int(value: &Value, base: i64) -> Option<i128> {
    let exact = match value.view() {
        View::Int(int) => Some(int),
        View::Str(text) if (2..=36).contains(&base) => {
            let digits = text.trim().replace('_', "").to_ascii_lowercase();
            let prefix = [(2, "0b"), (8, "0o"), (16, "0x")].into_iter().find(|it| it.0 == base);
            let digits = prefix.and_then(|(_, it)| digits.strip_prefix(it)).unwrap_or(&digits);
            i128::from_str_radix(digits, base as u32).ok()
        }
        _ => value.native::<python::Decimal>().and_then(|it| it.0.split('.').next()?.parse().ok()),
    };
    exact.or_else(|| to_float(value).filter(|it| it.is_finite()).map(|it| it as i128))
}

fn round(value: &Value, args: Args) -> Result {
    let [precision, method] = args.bind("round", ["precision?", "method?"])?;
    let number = value.number().ok_or_else(|| value.mismatch("a number"))?;
    let precision = precision.int_or(0)?.clamp(-300, 300) as i32;
    let scale = 10_f64.powi(precision);
    Ok(match (method.or("common").text()?, value.is_integer()) {
        ("ceil", _) => ((number * scale).ceil() / scale).into(),
        ("floor", _) => ((number * scale).floor() / scale).into(),
        ("common", true) if precision >= 0 => value.clone(),
        ("common", true) => (((number * scale).round_ties_even() / scale).round() as i128).into(),
        // Printing rounds the exact value, as Python does; scaling would round twice.
        ("common", false) if precision >= 0 => {
            format!("{number:.*}", precision as usize).parse().unwrap_or(number).into()
        }
        ("common", false) => ((number * scale).round_ties_even() / scale).into(),
        _ => fail!("`round` takes the methods 'common', 'ceil' and 'floor'"),
    })
}

fn title(text: &str) -> String {
    let words = text.split_inclusive(|c: char| c.is_whitespace() || "-({[<".contains(c));
    let title = |word: &str| {
        let (first, rest) = word.split_at(word.ceil_char_boundary(1));
        first.to_uppercase() + &rest.to_lowercase()
    };
    words.map(title).collect()
}

fn indent(text: &str, args: Args) -> Result<String> {
    let [width, first, blank] = args.bind("indent", ["width?", "first?", "blank?"])?;
    let margin = match width.view() {
        View::Str(_) => width,
        _ => python::Operator::Mul.apply(&" ".into(), &width.or(4))?,
    };
    let (text, mut out) = (format!("{text}\n"), String::new());
    for (index, line) in python::split_lines(&text, false).into_iter().enumerate() {
        let is_indented =
            if index == 0 { first.is_true() } else { blank.is_true() || !line.is_empty() };
        out.extend([
            if index == 0 { "" } else { "\n" },
            if is_indented { margin.text()? } else { "" },
            line,
        ]);
        limits::check_text(out.len())?;
    }
    Ok(out)
}

fn truncate(text: &str, args: Args) -> Result<String> {
    let [length, cut_words, end, leeway] =
        args.bind("truncate", ["length?", "killwords?", "end?", "leeway?"])?;
    let (length, end) = (length.int_or(255)?, end.or("..."));
    let Ok(kept) = usize::try_from(length.saturating_sub(end.length()? as i64)) else {
        fail!("`truncate` has no room for its ending");
    };
    if text.chars().count() as i64 <= length.saturating_add(leeway.int_or(5)?) {
        return Ok(text.to_owned());
    }
    let head: String = text.chars().take(kept).collect();
    let whole_words = head.rsplit_once(' ').filter(|_| !cut_words.is_true()).map(|it| it.0);
    Ok([whole_words.unwrap_or(&head), end.text()?].concat())
}

/// Replaces each of the ASCII `specials` by the replacement at its position.
fn escape(text: &str, specials: &str, replacements: &[&str]) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match specials.find(c) {
            Some(index) => out.push_str(replacements[index]),
            None => out.push(c),
        }
    }
    out
}

fn urlencode(value: &Value) -> Result<String> {
    const QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-').remove(b'~');
    const PATH: &AsciiSet = &QUERY.remove(b'/');
    if !matches!(value.view(), View::Dict(_) | View::Seq(_)) {
        return Ok(utf8_percent_encode(&value.str()?, PATH).to_string());
    }
    let encode =
        |part: &Value| Ok(utf8_percent_encode(&part.str()?, QUERY).to_string().replace("%20", "+"));
    let mut out = String::new();
    for (key, value) in Dict::from_args(Args::of([value.clone()]))?.entries()? {
        let parts: [Result<String>; 2] = [encode(&key), encode(&value)];
        let [key, value] = parts;
        out += &format!("{}{}={}", if out.is_empty() { "" } else { "&" }, key?, value?);
        limits::check_text(out.len())?;
    }
    Ok(out)
}
