//! Runs bodies. Each gets a minijinja state of its own, so a macro sees only its arguments and the
//! node's context, as in dbt, and can return any value.

use std::collections::BTreeMap;
use std::sync::Arc;

use minijinja::value::Object;
use minijinja::{AutoEscape, Value, machinery};

use super::Run;
use crate::base::{Diagnostic, Span};
use crate::template::op::{ENVIRONMENT, PROGRAM};
use crate::template::python::{self, Args, Dict, Native, Py, Seq};
use crate::template::stop::{Result, Stop, error, fail};
use crate::template::syntax::{Body, Origin, Program};
use crate::template::{Macro, has_jinja, limits};

/// The body of a call block, with the variables that it reads.
pub(in crate::template) struct Caller {
    program: Arc<Program>,
    body: usize,
    variables: Dict,
    in_template: bool,
}

/// What a body sees beneath its own `set`s.
struct Frame {
    program: Arc<Program>,
    variables: Variables,
}

type Variables = Vec<(Arc<str>, Value)>;

impl Run {
    pub(in crate::template) fn execute_template(&self, program: &Arc<Program>) -> Result<()> {
        limits::nest(|| self.execute(program, program.main(), Vec::new()))
    }

    /// Renders text that was found while rendering, such as a var's value, which stands at `span`.
    pub(in crate::template) fn render_text(&self, text: &str, span: Span) -> Result {
        if !has_jinja(text) {
            return Ok(text.into());
        }
        limits::spend(text.len())?;
        let program = Program::template(text, Origin::new(span, text.len())).map_err(relate)?;
        self.call_body(&program, program.main(), Vec::new(), false)
    }

    pub(in crate::template) fn call_macro(&self, callee: &Arc<Macro>, args: Args) -> Result {
        self.note_call(callee);
        if let Some(value) = self.scope.host.macro_override(&callee.package, &callee.name) {
            return Ok(python::from_data(&value));
        }
        let program = callee.program().map_err(|error| relate(error.clone()))?;
        let variables = bind(&callee.name, program.main(), args)?;
        match self.call_body(program, program.main(), variables, false) {
            Err(Stop::Return(value)) => Ok(value),
            outcome => outcome,
        }
    }

    fn note_call(&self, callee: &Arc<Macro>) {
        let is_direct = self.in_template.get();
        let macros = &mut self.rendered().macros;
        match macros.iter_mut().find(|(called, _)| Arc::ptr_eq(called, callee)) {
            Some((_, was_direct)) => *was_direct |= is_direct,
            None => macros.push((callee.clone(), is_direct)),
        }
    }

    /// Gives the body's text.
    fn call_body(
        &self,
        program: &Arc<Program>,
        body: &Body,
        variables: Variables,
        in_template: bool,
    ) -> Result {
        let (at, captures) = (self.at.get(), self.captures.borrow().len());
        let was_in_template = self.in_template.replace(in_template);
        self.calls.borrow_mut().push(at);
        self.begin_capture();
        let outcome = limits::nest(|| self.execute(program, body, variables));
        // An early exit leaves the captures of `set` blocks open.
        self.captures.borrow_mut().truncate(captures + 1);
        let text = self.end_capture();
        self.calls.borrow_mut().pop();
        self.in_template.set(was_in_template);
        self.at.set(at);
        outcome.map(|()| text)
    }

    fn execute(&self, program: &Arc<Program>, body: &Body, variables: Variables) -> Result<()> {
        let root = Value::from_object(Frame { program: program.clone(), variables });
        let (blocks, mut unused) = (BTreeMap::new(), String::new());
        let output = &mut machinery::make_string_output(&mut unused);
        match machinery::eval(
            &ENVIRONMENT,
            &body.instructions,
            root,
            &blocks,
            output,
            AutoEscape::None,
        ) {
            Ok(_) => Ok(()),
            Err(error) => Err(self.stop.take().unwrap_or_else(|| self.locate(error.into()))),
        }
    }
}

/// An error in text that the template only uses becomes an error of that use.
fn relate(error: Diagnostic) -> Diagnostic {
    let span = error.span;
    Diagnostic { span: Span::NOWHERE, ..error }.related(span, "the mistake is here")
}

/// Matches arguments to parameters as Jinja2 does. A parameter that its default has yet to fill
/// holds minijinja's own undefined value.
fn bind(name: &str, body: &Body, args: Args) -> Result<Variables> {
    let Args { positional, mut named, .. } = args;
    let (given, mut positional) = (positional.len(), positional.into_iter());
    let mut take = |name: &str| {
        named.iter().position(|(it, _)| &**it == name).map(|index| named.remove(index).1)
    };
    let mut variables = Vec::with_capacity(body.parameters.len());
    for parameter in &body.parameters {
        let value = match positional.next().or_else(|| take(&parameter.name)) {
            Some(value) => value,
            None if parameter.has_default => Value::UNDEFINED,
            None => python::undefined(&parameter.name, false),
        };
        variables.push((parameter.name.clone(), value));
    }
    if body.takes_caller {
        let caller = take("caller").unwrap_or_else(|| python::undefined("caller", false));
        variables.push(("caller".into(), caller));
    }
    if body.takes_kwargs {
        variables.push(("kwargs".into(), Dict::from_named(named)));
    } else if let Some((extra, _)) = named.first() {
        let names = || body.parameters.iter().map(|parameter| &*parameter.name);
        if names().any(|name| name == &**extra) {
            fail!("`{name}` is given `{extra}` twice");
        }
        let error = error(format!("`{name}` has no parameter `{extra}`"));
        let help = format!("its parameters are ({})", names().collect::<Vec<_>>().join(", "));
        return Err(error.suggest(extra, names(), help).into());
    }
    if body.takes_varargs {
        variables.push(("varargs".into(), Seq::tuple(positional.collect())));
    } else if given > body.parameters.len() {
        fail!("`{name}` takes at most {} arguments, but is given {given}", body.parameters.len());
    }
    Ok(variables)
}

impl Caller {
    pub(in crate::template) fn capture(
        run: &Run,
        frame: &Value,
        body: usize,
        names: &[Arc<str>],
        values: &[Value],
    ) -> Result {
        let Some(Frame { program, .. }) = frame.downcast_object_ref() else {
            fail!("a call block has lost its program");
        };
        let variables = Dict::default();
        for (name, value) in names.iter().zip(values) {
            variables.insert(name.clone().into(), value.clone())?;
        }
        let in_template = run.in_template.get();
        Ok(Caller { program: program.clone(), body, variables, in_template }.into_value())
    }
}

impl Native for Caller {
    fn describe(&self) -> &'static str {
        "a call block"
    }

    fn is_callable(&self) -> bool {
        true
    }

    fn call(&self, args: Args) -> Result {
        let body = self.program.body(self.body);
        let mut variables = bind("caller", body, args)?;
        for (name, value) in self.variables.entries() {
            variables.push((name.text()?.into(), value));
        }
        Run::current().call_body(&self.program, body, variables, self.in_template)
    }
}

impl Object for Frame {
    fn get_value(self: &Arc<Self>, name: &Value) -> Option<Value> {
        self.get_value_by_str(name.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Value> {
        if name == PROGRAM {
            return Some(Value::from_dyn_object(self.clone()));
        }
        if let Some((_, value)) = self.variables.iter().find(|(it, _)| &**it == name) {
            return Some(value.clone());
        }
        let run = Run::current();
        Some(run.lookup(name).unwrap_or_else(|| python::undefined(name, run.forgives_undefined())))
    }
}

impl std::fmt::Debug for Frame {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Frame")
    }
}
