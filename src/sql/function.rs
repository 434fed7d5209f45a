//! BigQuery's built-in functions, from `functions.txt`, whose header gives the format. The same
//! entries serve signature help and type inference.

use std::borrow::Cow;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::parse_type;
use super::typing::{self, Form, Typed};
use crate::base::{DataType, ScalarType};

#[derive(Debug, PartialEq)]
pub struct Function {
    /// In upper case, such as `NET.HOST`.
    pub name: &'static str,
    /// Such as `ROUND(x, [digits], [rounding_mode])`.
    pub signature: &'static str,
    /// Each is a piece of `signature`. `[x]` is optional, and `x…` repeats.
    pub parameters: Vec<&'static str>,
    pub description: &'static str,
    returns: Returns,
}

#[derive(Debug, PartialEq)]
enum Returns {
    Fixed(DataType),
    /// The common type of the arguments at these positions.
    Common(std::ops::Range<usize>),
    Fractional(Box<Returns>),
    Array(Box<Returns>),
    Element,
    Text,
    /// This type, unless the first argument is a later one of `DATE`, `DATETIME` and `TIMESTAMP`.
    Temporal(ScalarType),
}

static FUNCTIONS: LazyLock<Vec<Function>> = LazyLock::new(|| {
    let entries = include_str!("functions.txt").lines();
    let entries = entries.filter(|line| !line.is_empty() && !line.starts_with('#'));
    entries.map(|line| Function::parse(line).expect("a test reads every entry")).collect()
});

static BY_NAME: LazyLock<FxHashMap<&'static str, &'static Function>> =
    LazyLock::new(|| FUNCTIONS.iter().map(|function| (function.name, function)).collect());

impl Function {
    pub fn all() -> &'static [Function] {
        &FUNCTIONS
    }

    /// Finds a function by its name in any letter case, with or without `SAFE.`.
    pub fn find(name: &str) -> Option<&'static Function> {
        let name = name.to_ascii_uppercase();
        BY_NAME.get(name.strip_prefix("SAFE.").unwrap_or(&name)).copied()
    }

    /// The index in `parameters` of the one that takes the argument at `index`.
    pub fn parameter_for(&self, index: usize) -> Option<usize> {
        let last = self.parameters.len().checked_sub(1)?;
        (index <= last || self.parameters[last].contains('…')).then_some(index.min(last))
    }

    /// The result's type in words, such as `INT64` or `the type of x`.
    pub fn returns(&self) -> Cow<'static, str> {
        self.returns.describe(&self.parameters)
    }

    /// Whether the argument at `index` is a keyword, such as `DAY`, and so names no column.
    pub(super) fn takes_keyword(&self, index: usize) -> bool {
        self.takes_date_part(index) || self.parameters.get(index) == Some(&"[normal_form]")
    }

    pub(super) fn takes_date_part(&self, index: usize) -> bool {
        matches!(self.parameters.get(index), Some(&("part" | "[part]")))
    }

    pub(super) fn result(&self, arguments: &[Typed]) -> DataType {
        self.returns.apply(arguments)
    }

    fn parse(line: &'static str) -> Option<Function> {
        let (signature, rest) = line.split_once(" -> ")?;
        let (returns, description) = rest.split_once(": ")?;
        let (name, parameters) = signature.strip_suffix(')')?.split_once('(')?;
        let parameters = parameters.split(", ").filter(|it| !it.is_empty()).collect();
        Some(Function {
            name,
            signature,
            parameters,
            description,
            returns: Returns::parse(returns)?,
        })
    }
}

impl Returns {
    fn parse(text: &str) -> Option<Returns> {
        let position = |text: &str| text.parse::<usize>().ok()?.checked_sub(1);
        Some(if let Some(data_type) = parse_type(text) {
            Returns::Fixed(data_type)
        } else if let Some(inner) = text.strip_prefix("array ") {
            Returns::Array(Box::new(Returns::parse(inner)?))
        } else if let Some(inner) = text.strip_prefix("fractional ") {
            Returns::Fractional(Box::new(Returns::parse(inner)?))
        } else if let Some(own) = text.strip_suffix('+') {
            Returns::Temporal(ScalarType::parse(own)?)
        } else if let Some(first) = text.strip_suffix("..") {
            Returns::Common(position(first)?..usize::MAX)
        } else {
            match text {
                "element" => Returns::Element,
                "text" => Returns::Text,
                "?" => Returns::Fixed(DataType::Unknown),
                _ => Returns::Common(position(text).map(|only| only..only + 1)?),
            }
        })
    }

    fn apply(&self, arguments: &[Typed]) -> DataType {
        let first = arguments.first().unwrap_or(&Typed::UNKNOWN);
        match self {
            Returns::Fixed(data_type) => data_type.clone(),
            Returns::Common(at) => {
                typing::common(arguments.get(at.start..at.end.min(arguments.len())).unwrap_or(&[]))
            }
            Returns::Fractional(inner) => typing::fractional(inner.apply(arguments)),
            Returns::Array(inner) => typing::array_of(inner.apply(arguments)),
            Returns::Element => typing::element(&first.data_type),
            Returns::Text => typing::text(arguments),
            Returns::Temporal(own) => match first.scalar() {
                _ if first.form != Form::Computed => (*own).into(),
                Some(given) if given == *own || given == ScalarType::Timestamp => given.into(),
                Some(ScalarType::DateTime) => ScalarType::DateTime.into(),
                _ => DataType::Unknown,
            },
        }
    }

    fn describe(&self, parameters: &[&str]) -> Cow<'static, str> {
        match self {
            Returns::Fixed(DataType::Unknown) => "a type that depends on the arguments".into(),
            Returns::Fixed(data_type) => data_type.to_string().replace('`', "").into(),
            Returns::Common(at) if at.len() == 1 => {
                format!("the type of {}", parameters[at.start].trim_end_matches('…')).into()
            }
            Returns::Common(_) => "the common type of the values".into(),
            Returns::Fractional(_) => "FLOAT64, or a decimal type for decimal arguments".into(),
            Returns::Array(inner) => format!("an ARRAY of {}", inner.describe(parameters)).into(),
            Returns::Element => "the element's type".into(),
            Returns::Text => "STRING or BYTES".into(),
            Returns::Temporal(own) => own.as_str().into(),
        }
    }
}
