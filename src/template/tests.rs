//! Tests of the module through its public interface.

mod cases;
mod support;
