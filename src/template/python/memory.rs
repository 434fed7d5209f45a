//! Keeps containers from exhausting memory or the stack, and from outliving their render.

use std::cell::{Cell, RefCell};

use minijinja::Value;

use super::{Dict, Py, Seq, View};
use crate::template::limits;
use crate::template::stop::Result;

thread_local! {
    static MUTATED: RefCell<Vec<Value>> = const { RefCell::new(Vec::new()) };
    static DROP_DEPTH: Cell<usize> = const { Cell::new(0) };
    static POSTPONED: RefCell<Vec<Value>> = const { RefCell::new(Vec::new()) };
}

/// Only mutation makes cycles, so emptying what a render has put objects into frees them all.
pub(in crate::template) struct Mutated {
    outer: Vec<Value>,
}

impl Mutated {
    pub(in crate::template) fn start() -> Mutated {
        Mutated { outer: MUTATED.take() }
    }

    /// `container` may from now on hold any object.
    pub(in crate::template) fn note(container: &Value) {
        let is_new = match container.view() {
            View::Seq(seq) => seq.mark_mutated(),
            View::Dict(dict) => dict.mark_mutated(),
            _ => false,
        };
        if is_new {
            MUTATED.with_borrow_mut(|mutated| mutated.push(container.clone()));
        }
    }

    pub(in crate::template) fn release(self) {
        for container in MUTATED.replace(self.outer) {
            container.downcast_object_ref().map(Seq::clear);
            container.downcast_object_ref().map(Dict::clear);
        }
    }
}

/// Charges for the time that making `value` took, and checks its size.
pub(in crate::template) fn account_for(value: &Value) -> Result<()> {
    let bytes = size(value);
    match value.view() {
        View::Seq(_) | View::Dict(_) => limits::check_items(bytes / size_of::<Value>())?,
        _ => limits::check_text(bytes)?,
    }
    // Small values are copied over and over by honest loops. Large ones could fill the memory.
    limits::spend(bytes / if bytes > 1 << 20 { 16 } else { 256 })
}

/// Charges for keeping `value` in a container, which bounds the memory that a render holds.
pub(in crate::template) fn keep(value: &Value) -> Result<()> {
    limits::spend(1 + size(value) / 16)
}

/// Drops the contents of a container without recursing further than a fixed depth.
pub(super) fn drop_contents(contents: impl Iterator<Item = Value>) {
    let depth = DROP_DEPTH.get();
    if depth > 64 {
        return POSTPONED.with_borrow_mut(|postponed| postponed.extend(contents));
    }
    DROP_DEPTH.set(depth + 1);
    drop(contents);
    while depth == 0
        && let Some(value) = POSTPONED.with_borrow_mut(Vec::pop)
    {
        drop(value);
    }
    DROP_DEPTH.set(depth);
}

fn size(value: &Value) -> usize {
    match value.view() {
        View::Str(text) => text.len(),
        View::Bytes(bytes) => bytes.len(),
        View::Seq(seq) if seq.untouched().is_none() => seq.len() * size_of::<Value>(),
        View::Dict(dict) if dict.untouched().is_none() => dict.len() * size_of::<Value>(),
        _ => 0,
    }
}
