//! dbt's Jinja, on stock minijinja, with a map from output back to source.
//!
//! No minijinja type leaves this module. Templates reach the project and the warehouse only through
//! [`Host`]. From text to output:
//!
//! - `syntax` cuts out blocks, patches what minijinja would refuse, and rewrites its tree so that
//!   every operation is an `op` with a span. minijinja keeps the variables and the control flow.
//! - `python` gives values the behaviour that they have under Jinja2; `jinja` holds Jinja2's filters,
//!   tests and functions; `modules` holds what dbt exposes of Python's library.
//! - `context` is what dbt adds, and `dbt/*.sql` the macros of its built-in package.
//! - `run` is the state of one render, and `limits` keeps it finite.

mod context;
mod host;
mod jinja;
mod limits;
mod macros;
mod modules;
mod op;
mod python;
mod run;
mod source_map;
mod stop;
mod syntax;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use host::{Host, LogLevel, Response, Warehouse};
pub use limits::STACK_SIZE;
pub use macros::{BUILT_IN_PACKAGE, Macro, Macros, is_unsupported_dbt_macro};
pub use source_map::SourceMap;
pub use syntax::blocks::{Block, BlockKind, blocks};

use self::run::{Purpose, Run};
use self::syntax::{Origin, Program};
use crate::base::{Diagnostic, Reference, Span, Value};

/// The release of dbt-core that templates are told they run under.
pub const DBT_VERSION: &str = "1.11.17";

/// A compiled model, hook or other text.
pub struct Template {
    origin: Origin,
    content: Content,
}

enum Content {
    Plain(Box<str>),
    Jinja(Arc<Program>),
    /// Valid Jinja, which is compiled anew for each render.
    Shelved(Box<str>),
}

impl Template {
    /// `origin` is where `text` stands in its file. Where their lengths differ (a string with escapes
    /// in YAML or in a `config()` call), everything in the text maps to the whole of `origin`.
    pub fn compile(text: &str, origin: Span) -> Result<Template, Diagnostic> {
        let origin = Origin::new(origin, text.len());
        let content = if has_jinja(text) {
            Content::Jinja(Program::template(text, origin)?)
        } else {
            Content::Plain(text.into())
        };
        Ok(Template { origin, content })
    }

    /// The same template, for keeping thousands: a program takes 8 KiB however small its text, and a
    /// small text compiles in microseconds.
    pub fn shelved(self) -> Template {
        match &self.content {
            Content::Jinja(program) if program.text().len() < 4096 => {
                Template { content: Content::Shelved(program.text().into()), ..self }
            }
            _ => self,
        }
    }

    pub fn render(&self, scope: &Scope) -> Rendered {
        self.run(scope, Purpose::Text)
    }

    /// Renders as dbt does a string in YAML, where `as_bool`, `as_number` and `as_native` convert
    /// and a lone expression keeps its type, unless it is constant. The result is in `value`.
    pub fn evaluate(&self, scope: &Scope) -> Rendered {
        self.run(scope, Purpose::Value)
    }

    fn run(&self, scope: &Scope, purpose: Purpose) -> Rendered {
        let whole = self.origin.whole();
        let execute = |program: Result<Arc<Program>, Diagnostic>| {
            Run::start(scope, whole, purpose, |run| {
                run.execute_template(&program?)?;
                run.template_value()
            })
        };
        match &self.content {
            Content::Plain(text) => {
                let mut rendered = Rendered::empty(whole);
                rendered.map.push(text.len(), whole, self.origin.is_exact());
                rendered.text = text.to_string();
                if purpose == Purpose::Value {
                    rendered.value = Value::from(&**text).at(whole);
                }
                rendered
            }
            Content::Jinja(program) => execute(Ok(program.clone())),
            Content::Shelved(text) => execute(Program::template(text, self.origin)),
        }
    }
}

/// Whether `text` holds a Jinja delimiter.
pub fn has_jinja(text: &str) -> bool {
    let bytes = text.as_bytes();
    memchr::memchr2_iter(b'{', b'}', bytes).any(|at| match bytes[at] {
        b'{' => matches!(bytes.get(at + 1), Some(b'{' | b'%' | b'#')),
        _ => matches!(bytes[..at].last(), Some(b'}' | b'%' | b'#')),
    })
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// `execute` is false, and the warehouse is never asked.
    Parse,
    Compile,
}

/// What a template can see.
#[derive(Clone)]
pub struct Scope {
    /// `None` in YAML files, which see no macros, `adapter`, `ref`, `source` or `config`.
    pub macros: Option<Arc<Macros>>,
    /// The package of the node being rendered.
    pub package: Arc<str>,
    pub phase: Phase,
    pub host: Arc<dyn Host>,
}

/// The outcome of a render. After an error it holds what was learnt up to there.
pub struct Rendered {
    pub text: String,
    pub map: SourceMap,
    /// See [`Template::evaluate`] and [`Macro::call`]. Null after [`Template::render`].
    pub value: Value,
    /// The user's error. A failure that follows from an unknown value is none: see `unknown`.
    pub error: Option<Diagnostic>,
    /// The first thing that could not be known. If there is one, `text` is a sketch with
    /// placeholders, which must be neither run nor blamed on the user.
    pub unknown: Option<Unknown>,
    /// One map for each `config()` call, in order. Keys and values have their own spans.
    pub configs: Vec<Value>,
    /// Each `ref` and `source` call that reached the host, with its place.
    pub references: Vec<(Reference, Span)>,
    /// Each `function` call: the package, the name and the place.
    pub functions: Vec<(Option<Arc<str>>, Arc<str>, Span)>,
    /// Each macro called, once, at any depth, and whether the template itself called it.
    pub macros: Vec<(Arc<Macro>, bool)>,
    /// The first call of `is_incremental()`.
    pub is_incremental: Option<Span>,
}

#[derive(Debug, Clone)]
pub struct Unknown {
    pub span: Span,
    /// Such as "`run_query` needs the warehouse".
    pub reason: String,
}

impl Rendered {
    fn empty(origin: Span) -> Rendered {
        Rendered {
            text: String::new(),
            map: SourceMap::new(origin),
            value: Value::NULL,
            error: None,
            unknown: None,
            configs: Vec::new(),
            references: Vec::new(),
            functions: Vec::new(),
            macros: Vec::new(),
            is_incremental: None,
        }
    }
}
