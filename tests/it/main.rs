//! The one integration-test binary, so that the crate links once.

mod adapter;
mod backfill;
mod cases;
mod cli;
mod cost;
mod dbt_features;
mod exactly_once;
mod fixture;
mod gateway;
mod generated;
mod layers;
#[cfg(feature = "live")]
mod live;
mod lsp;
mod materializations;
mod projects;
mod resume;
mod secrets;
mod support;
mod transfer;
mod warehouse;
