//! The one integration-test binary, so that the crate links once.

mod adapter;
mod backfill;
mod cases;
mod cli;
mod cost;
mod exactly_once;
mod fixture;
mod materializations;
mod resume;
mod support;
mod warehouse;
