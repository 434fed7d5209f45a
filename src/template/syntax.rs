//! From text to minijinja's instructions.
//!
//! minijinja parses a patched copy of the text that has the same length, so its offsets are ours.
//! Names and string literals are read back from the text as written.

pub(super) mod blocks;
mod expression;
pub(super) mod literal;
mod lower;
mod prepare;
mod scan;

pub(super) use scan::calls;

use std::sync::Arc;

use minijinja::machinery::{self, Instructions};

use self::lower::Lowering;
use super::limits;
use crate::base::{Code, Diagnostic, Span, TextRange};

self_cell::self_cell!(
    /// A template or a macro, ready to run.
    pub(super) struct Program {
        owner: String,
        #[covariant]
        dependent: Bodies,
    }
);

/// The bodies of a program's call blocks, then its own.
type Bodies<'s> = Vec<Body<'s>>;

/// Code that runs in a minijinja state of its own.
pub(super) struct Body<'s> {
    pub(super) instructions: Instructions<'s>,
    pub(super) parameters: Vec<Parameter>,
    /// As in Jinja2, a macro takes these only if it mentions them.
    pub(super) takes_varargs: bool,
    pub(super) takes_kwargs: bool,
    pub(super) takes_caller: bool,
}

pub(super) struct Parameter {
    pub(super) name: Arc<str>,
    pub(super) has_default: bool,
}

/// Turns offsets in a text into places in a file.
#[derive(Debug, Clone, Copy)]
pub(super) struct Origin {
    whole: Span,
    /// The offset in the text at which `whole` begins, if the two run in step from there.
    start: Option<usize>,
}

impl Program {
    pub(super) fn template(text: &str, origin: Origin) -> Result<Arc<Program>, Diagnostic> {
        Program::compile(text.to_owned(), origin, false)
    }

    /// `rest` is a macro from its parameter list to the end of its body, and stands at `span`.
    pub(super) fn macro_body(rest: &str, span: Span) -> Result<Arc<Program>, Diagnostic> {
        const OPENING: &str = "{%macro m";
        let start = Origin::new(span, rest.len()).start.map(|_| OPENING.len());
        let text = [OPENING, rest, "{%endmacro%}"].concat();
        Program::compile(text, Origin { whole: span, start }, true)
    }

    pub(super) fn text(&self) -> &str {
        self.borrow_owner()
    }

    pub(super) fn body(&self, index: usize) -> &Body<'_> {
        &self.borrow_dependent()[index]
    }

    pub(super) fn main(&self) -> &Body<'_> {
        self.body(self.borrow_dependent().len() - 1)
    }

    fn compile(text: String, origin: Origin, is_macro: bool) -> Result<Arc<Program>, Diagnostic> {
        if text.len() > limits::MAX_TEXT {
            return Err(Diagnostic { span: origin.whole, ..limits::too_long() });
        }
        let program = Program::try_new(text, |text| {
            let prepared = prepare::prepare(text, origin)?;
            let tree = machinery::parse(&prepared.text, "", Default::default())
                .map_err(|error| reword(&error, text, origin))?;
            Lowering::new(text, &prepared, origin).program(&tree, is_macro)
        })?;
        Ok(Arc::new(program))
    }
}

impl Origin {
    pub(super) fn new(whole: Span, len: usize) -> Origin {
        Origin { whole, start: (!whole.is_nowhere() && whole.range.len() == len).then_some(0) }
    }

    pub(super) fn whole(self) -> Span {
        self.whole
    }

    pub(super) fn is_exact(self) -> bool {
        self.start.is_some()
    }

    fn span(self, range: impl Into<TextRange>) -> Span {
        let Some(start) = self.start else { return self.whole };
        let (range, whole) = (range.into(), self.whole.range);
        let place = |offset: usize| whole.start() + offset.saturating_sub(start).min(whole.len());
        Span::new(self.whole.file, place(range.start())..place(range.end()))
    }

    fn error(self, range: impl Into<TextRange>, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(Code::JinjaSyntax, self.span(range), message)
    }
}

fn range_of(span: machinery::Span) -> TextRange {
    TextRange::new(span.start_offset.min(span.end_offset) as usize, span.end_offset as usize)
}

fn unclosed_block(keyword: &str, opening: Span) -> Diagnostic {
    Diagnostic::new(Code::JinjaSyntax, opening, format!("this `{keyword}` block is never closed"))
        .help(format!("end it with `{{% end{keyword} %}}`"))
}

/// minijinja's complaint, in the user's terms.
fn reword(error: &minijinja::Error, text: &str, origin: Origin) -> Diagnostic {
    let range = error.range().unwrap_or(0..text.len());
    let range = text.floor_char_boundary(range.start)..text.ceil_char_boundary(range.end);
    let (found, detail) = (&text[range.clone()], error.detail().unwrap_or("invalid syntax"));
    if detail.contains("recursion") {
        return too_nested(origin.span(range));
    }
    let Some(complaint) = detail.strip_prefix("unexpected ") else {
        return origin.error(range, detail).help("mend the tag, or wrap it in `{% raw %}`");
    };
    let found = if found.len() > 40 { "this text".to_owned() } else { format!("`{found}`") };
    let (expected, help) = match complaint.split_once(", expected ").map(|(_, it)| it) {
        Some("end of variable block" | "end of block") => {
            ("the end of the tag", "close the tag before this, or join the two with an operator")
        }
        Some("`,`") => ("`,`", "put a comma before this"),
        Some("assignment operator") => ("`=`", "write `{% set name = value %}`"),
        Some("in") => ("`in`", "write `in` before this"),
        Some("identifier" | "identifier or integer") => ("a name", "write a name before this"),
        Some(expected) => (expected, "something is missing before this"),
        None if complaint == "character" => {
            let help = "text inside a tag needs quotes; comments go outside it, in `{# … #}`";
            return origin.error(range, format!("{found} means nothing in Jinja")).help(help);
        }
        None => ("a value", "write a value before this"),
    };
    origin.error(range, format!("expected {expected}, but found {found}")).help(help)
}

fn too_nested(span: Span) -> Diagnostic {
    Diagnostic::new(Code::LimitExceeded, span, "the template is nested too deeply here")
        .help("move a part of it into a variable or a macro")
}
