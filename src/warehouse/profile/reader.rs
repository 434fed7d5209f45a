//! Reads a target's keys by type, and gathers all that is wrong with them.
//!
//! `env_var` gives text, so numbers and booleans may be written as text, and empty text is absent.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use crate::base::{Code, Diagnostic, Kind, Span, Value};
use crate::warehouse::transport::SafeUrl;

/// A key and its aliases.
type Keys = &'static [&'static str];

pub(super) struct Reader<'a> {
    mapping: &'a Value,
    /// What messages call the mapping.
    name: String,
    findings: Rc<Findings>,
}

#[derive(Default)]
struct Findings {
    diagnostics: RefCell<Vec<Diagnostic>>,
    unknown: Cell<Option<&'static str>>,
}

/// Keeps sums of times far from overflow.
const LONGEST: Duration = Duration::from_secs(365 * 86_400);

impl<'a> Reader<'a> {
    pub fn new(mapping: &'a Value) -> Reader<'a> {
        Reader { mapping, name: "the target".to_owned(), findings: Rc::default() }
    }

    /// The errors, or else a key whose value is unknown.
    pub fn finish(self) -> Result<Option<&'static str>, Vec<Diagnostic>> {
        let diagnostics = self.findings.diagnostics.take();
        if diagnostics.is_empty() { Ok(self.findings.unknown.get()) } else { Err(diagnostics) }
    }

    pub fn has(&self, key: &str) -> bool {
        self.mapping.get(key).is_some_and(|value| value.as_str() != Some(""))
    }

    pub fn require(&self, keys: Keys, help: &str) {
        if !keys.iter().any(|key| self.has(key)) {
            // The method decides what is needed.
            let method = self.mapping.get("method").map(|method| method.span);
            let first = self.mapping.entries().first().map(|(key, _)| key.span);
            let span = method.or(first).unwrap_or(Span::NOWHERE).or(self.mapping.span);
            let message = format!("{} has no `{}`", self.name, keys[0]);
            self.report(Diagnostic::new(Code::Profile, span, message).help(help));
        }
    }

    /// Reports "`key` `problem`".
    pub fn reject(&self, key: &str, problem: &str, help: &str) {
        let span = self.mapping.get(key).unwrap_or(self.mapping).span;
        self.report(Diagnostic::new(Code::Profile, span, format!("`{key}` {problem}")).help(help));
    }

    /// The value of a key or its alias, converted; if that fails, it is not `expected`.
    pub fn read<T>(
        &self,
        keys: &[&'static str],
        expected: &str,
        convert: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Option<T> {
        let mut present = keys.iter().copied().filter(|key| self.has(key));
        let key = present.next()?;
        let value = self.mapping.get(key)?;
        if let Some(alias) = present.find(|alias| self.mapping.get(alias) != Some(value)) {
            self.reject(alias, &format!("is another name for `{key}`"), "keep one of them");
        }
        if is_unknown(value) {
            self.findings.unknown.set(Some(key));
            return None;
        }
        convert(value).or_else(|| {
            match value.kind {
                Kind::Int(..0) => self.reject(key, "is negative", &format!("write {expected}")),
                _ => self.report(value.mismatch(key, expected)),
            }
            None
        })
    }

    pub fn mapping(&self, key: &'static str) -> Option<Reader<'a>> {
        self.read(&[key], "a mapping", |mapping| {
            mapping.as_map().map(|_| Reader {
                mapping,
                name: format!("`{key}`"),
                findings: self.findings.clone(),
            })
        })
    }

    pub fn text(&self, keys: &[&'static str]) -> Option<String> {
        self.read(keys, "a string", |value| match value.kind {
            Kind::Str(_) | Kind::Int(_) | Kind::Decimal(_) => Some(value.to_string()),
            _ => None,
        })
    }

    pub fn flag(&self, key: &'static str) -> Option<bool> {
        self.read(&[key], "`true` or `false`", |it| it.to_string().to_lowercase().parse().ok())
    }

    pub fn count(&self, keys: Keys) -> Option<u64> {
        self.read(keys, "a whole number from 0 up", |value| match value.kind {
            Kind::Float(number) => number.to_string().parse().ok(),
            _ => value.to_string().trim().parse().ok(),
        })
    }

    pub fn seconds(&self, keys: Keys) -> Option<Duration> {
        self.read(keys, "a number of seconds from 0 up", |value| {
            let time = Duration::try_from_secs_f64(value.to_string().trim().parse().ok()?).ok()?;
            Some(time.min(LONGEST))
        })
    }

    pub fn choice(&self, key: &'static str, choices: Keys) -> Option<&'static str> {
        let text = self.text(&[key])?;
        let choice = choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(&text));
        if choice.is_none() {
            let message = format!("`{key}` has a value that dbt-fanout does not know");
            let span = self.mapping.get(key)?.span;
            let help = format!("write `{}`", choices.join("` or `"));
            let diagnostic = Diagnostic::new(Code::Profile, span, message);
            self.report(diagnostic.suggest(&text, choices.iter().copied(), help));
        }
        choice
    }

    pub fn url(&self, key: &'static str) -> Option<SafeUrl> {
        let help = "write an `https://` URL; `http://` is for localhost only";
        SafeUrl::parse(&self.text(&[key])?).map_err(|problem| self.reject(key, problem, help)).ok()
    }

    fn report(&self, diagnostic: Diagnostic) {
        self.findings.diagnostics.borrow_mut().push(diagnostic);
    }
}

fn is_unknown(value: &Value) -> bool {
    let mut parts = value.items().iter().chain(value.entries().iter().map(|(_, value)| value));
    value.is_unknown() || parts.any(Value::is_unknown)
}
