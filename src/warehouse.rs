//! BigQuery's REST and Storage APIs, their credentials, and the local emulator.
//!
//! A call that fails in passing is repeated here, which is always safe because we choose job ids. A
//! *job* that fails is run again only for a caller who says that this is safe.

mod auth;
mod catalog;
mod client;
mod create;
mod diagnose;
mod emulator;
mod failure;
mod job;
mod metadata;
mod overrides;
mod profile;
mod rows;
mod run;
mod schema;
pub mod storage;
mod transport;
mod work;

pub use catalog::Definition;
pub use client::{Client, backoff};
pub use create::{NewTable, TimePartitioning};
pub use diagnose::{Check, Outcome};
pub use emulator::{Emulator, uv};
pub use failure::{Cause, Failure};
pub use job::{Accuracy, Estimate, Job, JobRef};
pub use metadata::{ColumnMetadata, Metadata};
pub use overrides::Overrides;
pub use profile::Profile;
pub use rows::{Pages, from_epoch, since_epoch};
pub use schema::Field;
pub use transport::{SafeUrl, describe, install_crypto};
pub use work::{Query, Session, Work};
