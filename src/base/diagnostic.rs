//! A finding: the one error type of everything that reads a project.

use super::{Code, Severity, Span};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Diagnostic {
    /// The culprit, in the file where it was written.
    pub span: Span,
    pub code: Code,
    pub severity: Severity,
    /// What is wrong, in lower case and without a full stop, as rustc has it.
    pub message: String,
    /// How to mend it.
    pub help: Option<String>,
    pub related: Vec<Related>,
    pub fix: Option<Box<Fix>>,
}

/// What a quick fix needs to know beyond the finding's code and place.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Fix {
    /// `written` stands somewhere in the finding's span.
    Respell { written: String, meant: String },
    /// The culprit is this column, whose name the span need not hold.
    Column(String),
    /// Alternatives: each is some text of a file, and what takes its place.
    Rewrite(Vec<(Span, String)>),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Related {
    pub span: Span,
    pub message: String,
}

impl Diagnostic {
    pub fn new(code: Code, span: Span, message: impl Into<String>) -> Diagnostic {
        let (severity, message) = (code.severity(), message.into());
        Diagnostic { span, code, severity, message, help: None, related: Vec::new(), fix: None }
    }

    pub fn help(mut self, help: impl Into<String>) -> Diagnostic {
        self.help = Some(help.into());
        self
    }

    /// Helps with the candidate that `name` is a misspelling of, or else with `otherwise`.
    pub fn suggest<'a>(
        self,
        name: &str,
        candidates: impl IntoIterator<Item = &'a str>,
        otherwise: impl Into<String>,
    ) -> Diagnostic {
        match closest(name, candidates) {
            Some(candidate) => self.respell(name, candidate),
            None => self.help(otherwise),
        }
    }

    pub fn respell(self, written: &str, meant: &str) -> Diagnostic {
        let fix = Fix::Respell { written: written.to_owned(), meant: meant.to_owned() };
        self.help(format!("did you mean `{meant}`?")).fix(fix)
    }

    pub fn fix(mut self, fix: Fix) -> Diagnostic {
        self.fix = Some(fix.into());
        self
    }

    pub fn related(mut self, span: Span, message: impl Into<String>) -> Diagnostic {
        if !span.is_nowhere() {
            self.related.push(Related { span, message: message.into() });
        }
        self
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// The message and the help, for places that show a finding as one piece of text.
impl std::fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "\nhelp: {help}"))
    }
}

impl std::error::Error for Diagnostic {}

/// The candidate that `name` is most likely a misspelling of.
pub fn closest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let allowed = (name.len() / 3).clamp(1, 3);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(name.len()) <= allowed)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate))
        .filter(|&(distance, _)| distance <= allowed && distance < name.len())
        .min()
        .map(|(_, candidate)| candidate)
}

/// `1 set`, `2 sets`.
pub fn counted(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
