//! The vocabulary that every other module shares: places in files, values that remember where they
//! were written, findings, and BigQuery's names and types. Nothing here does I/O.

mod code;
mod diagnostic;
mod moment;
pub mod quote;
mod relation;
mod scalar;
mod schema;
mod span;
mod table;
mod value;
pub mod yaml;

pub use code::{Code, Severity};
pub use diagnostic::{Diagnostic, Fix, Related, closest, counted};
pub use moment::Moment;
pub use relation::{Reference, Relation, RelationKind, TableName};
pub use scalar::{Parameter, Scalar, VariableSet};
pub use schema::{Column, DataType, Rows, ScalarType};
pub use span::{FileId, Span, TextRange};
pub use table::{Granularity, Partitioning, Table};
pub use value::{Kind, Value};
