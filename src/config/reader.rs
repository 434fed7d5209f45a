//! Reads typed values out of mappings, and gathers what is wrong with them.

use itertools::Itertools;

use super::Parsed;
use crate::base::{Code, Diagnostic, Span, Value};

#[derive(Default)]
pub(super) struct Reader {
    findings: Vec<Diagnostic>,
    unknown: Option<Span>,
}

impl Reader {
    pub(super) fn finish<T>(self, config: Option<T>) -> Parsed<T> {
        let config = config.filter(|_| !self.findings.iter().any(Diagnostic::is_error));
        Parsed { config, findings: self.findings, unknown: self.unknown }
    }

    pub(super) fn report(&mut self, finding: Diagnostic) {
        self.findings.push(finding);
    }

    pub(super) fn mismatch(&mut self, value: &Value, what: &str, expected: &str) {
        if self.known(value).is_some() {
            self.report(value.mismatch(what, expected));
        }
    }

    /// What dbt can run and we cannot. It is no error, but `run` refuses the node.
    pub(super) fn unsupported(&mut self, span: Span, what: &str) {
        let finding =
            Diagnostic::new(Code::Unsupported, span, format!("dbt-fanout does not support {what}"));
        self.report(
            finding.help("build this node with dbt, and leave it out here with `--exclude`"),
        );
    }

    pub(super) fn known<'a>(&mut self, value: &'a Value) -> Option<&'a Value> {
        if value.is_unknown() {
            self.unknown.get_or_insert(value.span);
        }
        Some(value).filter(|value| !value.is_unknown())
    }

    /// `None` if the key is absent, or if its value is unknown or not `expected`.
    pub(super) fn read<'a, T>(
        &mut self,
        holder: &'a Value,
        key: &str,
        expected: &str,
        convert: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Option<T> {
        let value = self.known(holder.get(key)?)?;
        let converted = convert(value);
        if converted.is_none() {
            self.mismatch(value, key, expected);
        }
        converted
    }

    pub(super) fn string<'a>(&mut self, holder: &'a Value, key: &str) -> Option<&'a Value> {
        self.read(holder, key, "a string", |value| value.as_str().map(|_| value))
    }

    pub(super) fn mapping<'a>(&mut self, holder: &'a Value, key: &str) -> Option<&'a Value> {
        self.read(holder, key, "a mapping", |value| value.as_map().map(|_| value))
    }

    pub(super) fn boolean(&mut self, holder: &Value, key: &str) -> Option<bool> {
        self.read(holder, key, "`true` or `false`", Value::as_bool)
    }

    /// For what dbt prints into SQL, where `'7'` from `env_var` is as good as `7`.
    pub(super) fn printed<T: std::str::FromStr>(
        &mut self,
        holder: &Value,
        key: &str,
        expected: &str,
    ) -> Option<T> {
        self.read(holder, key, expected, |value| {
            value.to_string().trim().to_lowercase().parse().ok()
        })
    }

    /// One string, or a list of them.
    pub(super) fn strings<'a>(&mut self, holder: &'a Value, key: &str) -> Option<Vec<&'a Value>> {
        let items = self.read(holder, key, "a string or a list of strings", |value| {
            value.as_str().map(|_| std::slice::from_ref(value)).or(value.as_list())
        })?;
        let (strings, others): (Vec<_>, Vec<_>) =
            items.iter().partition(|it| it.as_str().is_some());
        others.iter().for_each(|other| self.mismatch(other, key, "a list of strings"));
        Some(strings)
    }

    pub(super) fn warn_of_unknown_keys(&mut self, holder: &Value, name: &str, known: &[&str]) {
        for (key, _) in holder.entries() {
            let written = key.to_string();
            if !known.contains(&written.as_str()) {
                let message = format!("`{name}` has no key `{written}`, so this is ignored");
                let help = format!("remove it; the keys are {}", list(known));
                let finding = Diagnostic::new(Code::UnknownKey, key.span, message);
                self.report(finding.suggest(&written, known.iter().copied(), help));
            }
        }
    }

    /// Reports it if more than one of `keys` is set.
    pub(super) fn exclusive(
        &mut self,
        code: Code,
        holder: &Value,
        keys: &[&str],
        is_set: fn(&Value) -> bool,
    ) {
        let entries = holder.entries().iter().filter(|(_, value)| is_set(value));
        let mut present = entries
            .map(|(key, _)| key)
            .filter(|key| key.as_str().is_some_and(|it| keys.contains(&it)));
        let Some(first) = present.next() else { return };
        for other in present {
            let message = format!("`{other}` and `{first}` exclude each other");
            let finding =
                Diagnostic::new(code, other.span, message).related(first.span, "the other one");
            self.report(finding.help(format!("keep only one of {}", list(keys))));
        }
    }
}

pub(super) fn list(names: &[&str]) -> String {
    names.iter().map(|name| format!("`{name}`")).join(", ")
}
