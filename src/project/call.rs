//! Reads calls such as `ref('orders', v=2)` where dbt takes them from YAML without rendering.

use std::sync::Arc;

use crate::base::{Code, Diagnostic, Reference, Value};

/// A call whose arguments are all strings or numbers.
pub(super) struct Call<'a> {
    pub(super) function: &'a str,
    positional: Vec<&'a str>,
    version: Option<&'a str>,
}

impl<'a> Call<'a> {
    pub(super) fn parse(text: &'a str) -> Option<Call<'a>> {
        let (function, rest) = text.trim().strip_suffix(')')?.split_once('(')?;
        let mut call =
            Call { function: function.trim_end(), positional: Vec::new(), version: None };
        for argument in rest.split(',').map(str::trim).filter(|it| !it.is_empty()) {
            match argument.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
                Some(("v" | "version", value)) => {
                    call.version = Some(unquoted(value).unwrap_or(value))
                }
                _ => call.positional.push(unquoted(argument)?),
            }
        }
        Some(call)
    }

    /// The arguments as a name, perhaps after its package.
    pub(super) fn qualified_name(&self) -> Option<(Option<&'a str>, &'a str)> {
        match self.positional[..] {
            [name] => Some((None, name)),
            [package, name] => Some((Some(package), name)),
            _ => None,
        }
    }

    fn reference(&self) -> Option<Reference> {
        match (self.function, self.qualified_name()?) {
            ("source", (Some(source), table)) => {
                Some(Reference::Source { source: source.into(), table: table.into() })
            }
            ("ref", (package, name)) => Some(Reference::Ref {
                package: package.map(Arc::from),
                name: name.into(),
                version: self.version.map(Arc::from),
            }),
            _ => None,
        }
    }
}

/// What a string such as a foreign key's `to` refers to.
pub fn reference_in(value: &Value) -> Result<Reference, Diagnostic> {
    value.as_str().and_then(|text| Call::parse(text)?.reference()).ok_or_else(|| {
        Diagnostic::new(Code::InvalidValue, value.span, format!("`{value}` names no node"))
            .help("write `ref('model')` or `source('source', 'table')`")
    })
}

fn unquoted(text: &str) -> Option<&str> {
    let inner = ['\'', '"'].iter().find_map(|&it| text.strip_prefix(it)?.strip_suffix(it))?;
    (!inner.contains(['\'', '"', '\\'])).then_some(inner)
}
