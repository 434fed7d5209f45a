//! The only ways out of a template: to the project, and through it to the warehouse.

use std::sync::Arc;

use crate::base::{
    Code, Column, Diagnostic, Reference, Relation, RelationKind, Rows, Span, TableName, Value,
};

/// The project, as a template sees it. Every method has the answer of a host that knows nothing.
pub trait Host: Send + Sync {
    /// `at` is the call. The error is reported as it is.
    fn resolve(&self, reference: &Reference, at: Span) -> Result<Relation, Diagnostic> {
        let message = format!("`{reference}` cannot be used here");
        Err(Diagnostic::new(Code::JinjaError, at, message))
    }

    /// The name of a function of the project, which a template asks for `at` some place.
    fn function(
        &self,
        _package: Option<&str>,
        name: &str,
        at: Span,
    ) -> Result<Relation, Diagnostic> {
        Err(Diagnostic::new(
            Code::JinjaError,
            at,
            format!("`function('{name}')` cannot be used here"),
        ))
    }

    /// Unrendered: a string may hold Jinja, which `var` renders in the caller's scope.
    fn var(&self, _name: &str) -> Option<Value> {
        None
    }

    /// `None` if unset. Without a default that is unknown, which is no error here.
    fn env_var(&self, _name: &str) -> Option<String> {
        None
    }

    /// Whether `env_var` may read `DBT_ENV_SECRET_*`, as only profiles and package lists may.
    fn allows_secrets(&self) -> bool {
        false
    }

    /// For `config.get` and its kin.
    fn config(&self, _key: &str) -> Option<Value> {
        None
    }

    /// Plain data by name: `this`, `target`, `model`, `graph`, `flags`, `project_name`,
    /// `invocation_id`, `run_started_at`, `results` and the like. Asked at most once a render.
    /// `config.dependencies` maps the name of each package, and of the root, to its `version`.
    fn global(&self, _name: &str) -> Option<Value> {
        None
    }

    /// The text of a docs block.
    fn doc(&self, _package: Option<&str>, _name: &str) -> Option<Arc<str>> {
        None
    }

    /// What a macro gives in place of running, as a unit test's `overrides` ask.
    fn macro_override(&self, _package: &str, _name: &str) -> Option<Value> {
        None
    }

    /// The finding that stands for every undefined name, while packages are not installed.
    fn missing_packages(&self) -> Option<Diagnostic> {
        None
    }

    /// Only asked while compiling.
    fn is_incremental(&self) -> Result<bool, String> {
        Ok(false)
    }

    fn log(&self, _level: LogLevel, _message: &str) {}

    /// `None` offline, where whatever needs the warehouse is unknown.
    fn warehouse(&self) -> Option<&dyn Warehouse> {
        None
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LogLevel {
    Debug,
    Info,
    Warning,
}

/// What `run_query`, `statement` and `adapter.*` ask. Calls block. Errors are messages for people.
pub trait Warehouse: Send + Sync {
    fn execute(&self, sql: &str, fetch: bool) -> Result<Response, String>;

    /// `execute_ext` holds the call's keyword arguments, shaped like the config of that name.
    fn execute_ext(&self, sql: &str, execute_ext: &Value, fetch: bool) -> Result<Response, String>;

    fn describe(&self, table: &TableName) -> Result<Option<(RelationKind, Vec<Column>)>, String>;

    /// The columns of a query, without running it.
    fn query_columns(&self, sql: &str) -> Result<Vec<Column>, String>;

    /// `None` if there is no such dataset.
    fn list_tables(
        &self,
        project: &str,
        dataset: &str,
    ) -> Result<Option<Vec<(TableName, RelationKind)>>, String>;

    fn list_datasets(&self, project: &str) -> Result<Vec<String>, String>;

    /// Calls `adapter.gateway_…`. `arguments` maps the names of those that are not none.
    fn gateway(&self, _method: &str, _arguments: &Value) -> Result<Value, String> {
        Err("there is no gateway".to_owned())
    }
}

#[derive(Debug, Clone, Default)]
pub struct Response {
    /// Such as `SELECT`, `MERGE` or `SCRIPT`.
    pub code: String,
    pub rows_affected: Option<u64>,
    pub bytes_processed: Option<u64>,
    pub job_id: Option<String>,
    pub rows: Rows,
}
