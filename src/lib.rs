//! Checks, previews and runs dbt fan-out models on BigQuery. ARCHITECTURE.md is the map.

pub mod analysis;
pub mod base;
pub mod check;
pub mod cli;
pub mod config;
pub mod deps;
pub mod engine;
pub mod gateway;
pub mod ide;
pub mod lsp;
pub mod manifest;
pub mod plan;
pub mod project;
pub mod sql;
pub mod template;
pub mod transfer;
pub mod warehouse;
