//! The state of one render: its output, what it has learnt, and where it is.
//!
//! minijinja's objects must be `Send` and are handed no state of ours, so the current run is
//! reached through a thread-local. No value outlives its run: what leaves is plain data.

mod frame;

use std::cell::{Cell, RefCell, RefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use minijinja::{ErrorKind, Value};

pub(super) use self::frame::Caller;
use super::context::Context;
use super::jinja::Conversion;
use super::limits::{self, Meter};
use super::python::{self, Py};
use super::stop::{Result, Stop, error};
use super::{LogLevel, Phase, Rendered, Scope, Unknown};
use crate::base::{Diagnostic, Kind, Span, Value as Data};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Text,
    Value,
    Macro,
    /// A `generate_…_name` macro, which sees real vars and configs even while parsing.
    Naming,
}

pub(super) struct Run {
    pub(super) scope: Scope,
    pub(super) purpose: Purpose,
    pub(super) context: Context,
    /// The template or macro being rendered.
    home: Span,
    /// The running op, and the calls that led to it.
    at: Cell<Span>,
    calls: RefCell<Vec<Span>>,
    /// Whether the running code is the template's own.
    in_template: Cell<bool>,
    is_sketch: Cell<bool>,
    has_read_secret: Cell<bool>,
    rendered: RefCell<Rendered>,
    /// Where each open capture starts in the output.
    captures: RefCell<Vec<usize>>,
    /// How many pieces the template has put out, and the last if it was a computed value.
    pieces: Cell<usize>,
    last_value: Cell<Option<Value>>,
    conversion: Cell<Option<(Conversion, Value)>>,
    /// Rides beside the bare error that unwinds minijinja.
    stop: Cell<Option<Stop>>,
}

thread_local! {
    static CURRENT: RefCell<Option<Rc<Run>>> = const { RefCell::new(None) };
}

impl Run {
    pub(super) fn start(
        scope: &Scope,
        home: Span,
        purpose: Purpose,
        work: impl FnOnce(&Run) -> Result<Data>,
    ) -> Rendered {
        let run = Rc::new(Run {
            scope: scope.clone(),
            purpose,
            context: Context::default(),
            home,
            at: Cell::new(Span::NOWHERE),
            calls: RefCell::default(),
            in_template: Cell::new(true),
            is_sketch: Cell::new(false),
            has_read_secret: Cell::new(false),
            rendered: RefCell::new(Rendered::empty(home)),
            captures: RefCell::default(),
            pieces: Cell::new(0),
            last_value: Cell::new(None),
            conversion: Cell::new(None),
            stop: Cell::new(None),
        });
        let (outer, meter) = (CURRENT.replace(Some(run.clone())), Meter::reset());
        let mutated = python::Mutated::start();
        let outcome = catch_unwind(AssertUnwindSafe(|| work(&run))).unwrap_or_else(|_| {
            Err(error("dbt-fanout failed to render this").help("please report it as a bug").into())
        });
        mutated.release();
        meter.restore();
        CURRENT.set(outer);
        run.finish(outcome)
    }

    pub(super) fn current() -> Rc<Run> {
        CURRENT.with_borrow(Option::clone).expect("ops run only inside `Run::start`")
    }

    /// Whether dbt would use the stand-ins of its parse-time context here.
    pub(super) fn is_parsing_node(&self) -> bool {
        self.scope.phase == Phase::Parse
            && self.scope.macros.is_some()
            && self.purpose != Purpose::Naming
    }

    /// While parsing, dbt lets a node's own text, but no macro, use what is undefined.
    pub(super) fn forgives_undefined(&self) -> bool {
        self.in_template.get() && self.is_parsing_node()
    }

    /// Whether unknown values may be about.
    pub(super) fn is_sketch(&self) -> bool {
        self.is_sketch.get()
    }

    pub(super) fn rendered(&self) -> RefMut<'_, Rendered> {
        self.rendered.borrow_mut()
    }

    pub(super) fn arrive(&self, at: Span) {
        self.at.set(at);
    }

    /// The running op, or the nearest call that led to it from a file.
    pub(super) fn nearest_place(&self) -> Span {
        self.find_place(|span| !span.is_nowhere())
    }

    /// The running op, or the call that led to it from the template.
    pub(super) fn place(&self) -> Span {
        let home = self.home;
        self.find_place(|span| {
            !span.is_nowhere() && span.file == home.file && home.range.contains(span.range)
        })
    }

    /// Notes that something cannot be known, and gives the value that stands for it.
    pub(super) fn unknown(&self, reason: impl FnOnce() -> String) -> Value {
        if !self.is_sketch.replace(true) {
            self.rendered().unknown = Some(Unknown { span: self.place(), reason: reason() });
        }
        python::unknown()
    }

    /// Keeps the first error that is the user's.
    pub(super) fn report(&self, error: Diagnostic) {
        if !self.is_sketch() {
            self.rendered().error.get_or_insert(error);
        }
    }

    /// A secret can be cut up or recoded, so from here on no message shows any value at all.
    pub(super) fn note_secret(&self) {
        self.has_read_secret.set(true);
    }

    pub(super) fn log(&self, level: LogLevel, message: &str) {
        self.scope.host.log(level, if self.has_read_secret.get() { "*****" } else { message });
    }

    /// After an unknown value, a failure is one more unknown. Anything else unwinds minijinja.
    pub(super) fn recover(&self, stop: Stop) -> std::result::Result<Value, minijinja::Error> {
        if self.is_sketch() && stop.is_recoverable() {
            return Ok(python::unknown());
        }
        self.stop.set(Some(self.locate(stop)));
        Err(ErrorKind::InvalidOperation.into())
    }

    pub(super) fn write(&self, text: &str, is_verbatim: bool) -> Result<()> {
        let mut rendered = self.rendered();
        limits::spend(text.len() / 256)?;
        limits::check_text(rendered.text.len() + text.len())?;
        rendered.text.push_str(text);
        if self.captures.borrow().is_empty() {
            rendered.map.push(text.len(), self.at.get(), is_verbatim);
            self.pieces.set(self.pieces.get() + 1);
        }
        Ok(())
    }

    pub(super) fn emit(&self, value: &Value, is_constant: bool) -> Result<()> {
        if self.purpose == Purpose::Value && !is_constant && self.captures.borrow().is_empty() {
            self.last_value.set(Some(value.clone()));
        }
        self.write(&value.str()?, false)
    }

    pub(super) fn begin_capture(&self) {
        self.captures.borrow_mut().push(self.rendered().text.len());
    }

    pub(super) fn end_capture(&self) -> Value {
        let text = &mut self.rendered().text;
        let start = self.captures.borrow_mut().pop().unwrap_or(text.len());
        let captured = Value::from(&text[start..]);
        text.truncate(start);
        captured
    }

    /// `as_bool` and its kin give text, which is converted if it is all that the template puts out.
    pub(super) fn mark(&self, conversion: Conversion, value: &Value) -> Result {
        if self.purpose != Purpose::Value || !self.in_template.get() {
            return Ok(value.clone());
        }
        let text = Value::from(value.str()?);
        self.conversion.set(Some((conversion, text.clone())));
        Ok(text)
    }

    pub(super) fn template_value(&self) -> Result<Data> {
        if self.purpose != Purpose::Value {
            return Ok(Data::NULL);
        }
        let guide = Data::new(Kind::Unknown, self.home);
        let lone = self.last_value.take().filter(|it| self.pieces.get() == 1 && !it.is_missing());
        match (lone, self.conversion.take()) {
            _ if self.is_sketch() => Ok(guide),
            (Some(value), Some((conversion, text))) if value.as_str() == text.as_str() => {
                python::to_data(&conversion.apply(&text)?, &guide)
            }
            (Some(value), _) => python::to_data(&value, &guide),
            (None, _) => Ok(Data::from(self.rendered().text.as_str()).at(self.home)),
        }
    }

    fn finish(&self, outcome: Result<Data>) -> Rendered {
        match outcome.map_err(|stop| self.locate(stop)) {
            Ok(value) => self.rendered().value = value,
            Err(Stop::Error(error)) => self.report(*error),
            Err(Stop::Return(_)) => {
                let error = error("`return` is used outside a macro").help("use `{% if %}` here");
                self.report(Diagnostic { span: self.place(), ..error });
            }
        }
        let mut rendered = self.rendered.replace(Rendered::empty(self.home));
        if let Some(&start) = self.captures.borrow().first() {
            rendered.text.truncate(start);
        }
        if self.is_sketch() && self.purpose != Purpose::Text {
            rendered.value = Data::new(Kind::Unknown, self.home);
        }
        if let Some(error) = rendered.error.as_mut().filter(|_| self.has_read_secret.get()) {
            error.message = "this fails, and the cause could reveal a secret".to_owned();
            error.help = Some("try it with a variable that is not a secret".to_owned());
        }
        rendered
    }

    /// Points an error that has no place yet at the template, and relates where it arose.
    fn locate(&self, stop: Stop) -> Stop {
        let Stop::Error(mut error) = stop else { return stop };
        if error.span.is_nowhere() {
            let nearest = self.nearest_place();
            error.span = self.place();
            if nearest != error.span {
                *error = error.related(nearest, "it fails here");
            }
        }
        Stop::Error(error)
    }

    fn find_place(&self, accept: impl Fn(&Span) -> bool) -> Span {
        let calls = self.calls.borrow();
        calls.iter().copied().chain([self.at.get()]).rfind(accept).unwrap_or(self.home)
    }
}
