//! Tests of the module through its public interface.

mod cases;
mod context;
mod limits;
mod places;
mod support;
