//! BigQuery's REST API, its credentials, and the local emulator.
//!
//! A call that fails in passing is repeated here, which is always safe because we choose job ids. A
//! *job* that fails is never run again here: only the engine knows whether that is safe.

mod auth;
mod catalog;
mod client;
mod diagnose;
mod emulator;
mod failure;
mod job;
mod metadata;
mod profile;
mod rows;
mod run;
mod schema;
mod transport;
mod work;

pub use client::{Client, backoff};
pub use diagnose::{Check, Outcome};
pub use emulator::Emulator;
pub use failure::{Cause, Failure};
pub use job::{Accuracy, Estimate, Job, JobRef};
pub use metadata::{ColumnMetadata, Metadata};
pub use profile::Profile;
pub use work::{Query, Session, Work};
