//! Why a template stops early.

use crate::base::{Code, Diagnostic, Span};

pub(super) type Result<T = minijinja::Value> = std::result::Result<T, Stop>;

#[derive(Debug)]
pub(super) enum Stop {
    /// Its span is nowhere until the operation that failed gives it one.
    Error(Box<Diagnostic>),
    /// `return(value)`, on its way to the nearest macro.
    Return(minijinja::Value),
}

/// Returns a `jinja-error` with a formatted message.
macro_rules! fail {
    ($($message:tt)*) => {
        return Err($crate::template::stop::error(format!($($message)*)).into())
    };
}
pub(super) use fail;

pub(super) fn error(message: impl Into<String>) -> Diagnostic {
    Diagnostic::new(Code::JinjaError, Span::NOWHERE, message)
}

/// For what dbt can do and we cannot.
pub(super) fn unsupported(what: impl std::fmt::Display) -> Stop {
    error(format!("{what} is not supported by dbt-fanout")).into()
}

impl Stop {
    /// Whether a template may carry on after this.
    pub(super) fn is_recoverable(&self) -> bool {
        matches!(self, Stop::Error(error) if error.code != Code::LimitExceeded)
    }
}

impl From<Diagnostic> for Stop {
    fn from(diagnostic: Diagnostic) -> Stop {
        Stop::Error(Box::new(diagnostic))
    }
}

impl From<minijinja::Error> for Stop {
    fn from(cause: minijinja::Error) -> Stop {
        match cause.detail() {
            Some("recursion limit exceeded") => super::limits::too_deep(),
            Some(detail) => error(detail).into(),
            None => error(cause.kind().to_string()).into(),
        }
    }
}

impl From<jiff::Error> for Stop {
    fn from(cause: jiff::Error) -> Stop {
        error(cause.to_string()).into()
    }
}
