//! The one integration-test binary, so that the crate links once.

mod support;
mod warehouse;
