//! Keeps a render finite in time, memory and stack. docs/templates.md states these figures.

use std::cell::Cell;

use super::stop::{Result, Stop};
use crate::base::{Code, Diagnostic, Span};

/// The stack that a thread needs to compile and render any template.
pub const STACK_SIZE: usize = 16 << 20;

pub(super) const MAX_STEPS: usize = 20_000_000;
/// Of a template, of its output and of any one string.
pub(super) const MAX_TEXT: usize = 64 << 20;
pub(super) const MAX_ITEMS: usize = 1_000_000;
/// Of macro calls and of values together. Python's stack ends dbt's recursion at about this depth.
pub(super) const MAX_DEPTH: usize = 160;
/// Of brackets, and of blocks.
pub(super) const MAX_NESTING: usize = 64;
/// Of operators in one expression, and of `elif`s: each is a level of the syntax tree.
pub(super) const MAX_CHAIN: usize = 1_000;

/// What a render has used. A host may start a render in the middle of another, on the same stack,
/// so each render counts its own steps and all share the depth.
#[derive(Clone, Copy)]
pub(super) struct Meter {
    steps: usize,
    depth: usize,
}

thread_local! {
    static STEPS: Cell<usize> = const { Cell::new(0) };
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

impl Meter {
    /// Starts counting afresh, and gives the readings to `restore` afterwards.
    pub(super) fn reset() -> Meter {
        Meter { steps: STEPS.replace(0), depth: DEPTH.get() }
    }

    pub(super) fn restore(self) {
        STEPS.set(self.steps);
        DEPTH.set(self.depth);
    }
}

pub(super) fn spend(steps: usize) -> Result<()> {
    let total = STEPS.get().saturating_add(steps);
    STEPS.set(total);
    if total > MAX_STEPS {
        let message = format!("the template takes more than {MAX_STEPS} steps");
        return Err(exceeded(message).help("look for a loop that does not end").into());
    }
    Ok(())
}

/// Runs `work` one level deeper.
pub(super) fn nest<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let depth = DEPTH.get();
    if depth >= MAX_DEPTH {
        return Err(too_deep());
    }
    spend(1)?;
    DEPTH.set(depth + 1);
    let result = work();
    DEPTH.set(depth);
    result
}

pub(super) fn check_text(len: usize) -> Result<()> {
    if len > MAX_TEXT {
        return Err(too_long().into());
    }
    Ok(())
}

pub(super) fn check_items(len: usize) -> Result<()> {
    if len > MAX_ITEMS {
        let message = format!("a collection has more than {MAX_ITEMS} items");
        return Err(exceeded(message).help("let the warehouse generate them").into());
    }
    Ok(())
}

pub(super) fn too_long() -> Diagnostic {
    exceeded(format!("the text is longer than {} MiB", MAX_TEXT >> 20))
        .help("BigQuery takes far less in one query")
}

pub(super) fn too_deep() -> Stop {
    exceeded(format!("calls or values nest more than {MAX_DEPTH} deep"))
        .help("look for a macro that calls itself without end, or a list that holds itself")
        .into()
}

fn exceeded(message: String) -> Diagnostic {
    Diagnostic::new(Code::LimitExceeded, Span::NOWHERE, message)
}
