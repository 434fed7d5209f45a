//! dbt's Jinja, on stock minijinja, with a map from output back to source.
//!
//! No minijinja type leaves this module. Templates reach the project and the warehouse only through
//! [`Host`].

use std::sync::Arc;

use crate::base::{
    Column, Diagnostic, Reference, Relation, RelationKind, Rows, Span, TableName, TextRange, Value,
};

/// A compiled model, hook or other text.
pub struct Template;

impl Template {
    /// `origin` is where `text` stands in its file. Where their lengths differ (a string with escapes
    /// in YAML or in a `config()` call), everything in the text maps to the whole of `origin`.
    pub fn compile(text: &str, origin: Span) -> Result<Template, Diagnostic> {
        todo!()
    }

    pub fn render(&self, scope: &Scope) -> Rendered {
        todo!()
    }

    /// Renders as dbt does a string in YAML, where `as_bool`, `as_number` and `as_native` convert
    /// and a lone expression keeps its type. The result is in `value`.
    pub fn evaluate(&self, scope: &Scope) -> Rendered {
        todo!()
    }
}

/// Whether `text` holds a Jinja delimiter.
pub fn has_jinja(text: &str) -> bool {
    todo!()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BlockKind {
    Macro,
    Test,
    Materialization,
    Snapshot,
    Docs,
}

/// A top-level block of a file.
#[derive(Debug, Clone)]
pub struct Block {
    pub kind: BlockKind,
    pub name: Arc<str>,
    pub name_span: Span,
    /// From the opening tag to the closing one.
    pub span: Span,
    /// Between the tags.
    pub body: Span,
}

/// Cuts the top-level blocks out of a file, as dbt does. A broken block does not hide the others.
pub fn blocks(text: &str, file: crate::base::FileId) -> (Vec<Block>, Vec<Diagnostic>) {
    todo!()
}

/// A macro, generic test or materialization. Its body compiles on first use.
pub struct Macro {
    /// dbt's name for it: `test_x` for `{% test x %}`, `materialization_x_bigquery` and so on.
    pub name: Arc<str>,
    pub package: Arc<str>,
    pub block: Block,
}

impl Macro {
    pub fn parse_file(
        text: &Arc<str>,
        file: crate::base::FileId,
        package: &Arc<str>,
    ) -> (Vec<Arc<Macro>>, Vec<Diagnostic>) {
        todo!()
    }

    /// Compiles the body if that is not yet done.
    pub fn syntax_error(&self) -> Option<&Diagnostic> {
        todo!()
    }

    /// The result is in `value`: what the macro returned, or else its text.
    pub fn call(
        self: &Arc<Macro>,
        positional: &[Value],
        named: &[(Arc<str>, Value)],
        scope: &Scope,
    ) -> Rendered {
        todo!()
    }
}

/// Every macro of a project, of its packages and of the built-in package `dbt`.
pub struct Macros;

impl Macros {
    /// `dispatch` is the root project's config of that name: a search order for each namespace.
    pub fn new(
        root: Arc<str>,
        packages: Vec<(Arc<str>, Vec<Arc<Macro>>)>,
        dispatch: Vec<(Arc<str>, Vec<Arc<str>>)>,
    ) -> Macros {
        todo!()
    }

    /// What the bare `name` means in a node of `package`.
    pub fn resolve(&self, package: &str, name: &str) -> Option<&Arc<Macro>> {
        todo!()
    }

    /// The macro that `package` itself defines.
    pub fn get(&self, package: &str, name: &str) -> Option<&Arc<Macro>> {
        todo!()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Macro>> {
        std::iter::empty()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// `execute` is false, and the warehouse is never asked.
    Parse,
    Compile,
}

/// What a template can see.
#[derive(Clone)]
pub struct Scope {
    /// `None` in YAML files, which see no macros, `adapter`, `ref`, `source` or `config`.
    pub macros: Option<Arc<Macros>>,
    /// The package of the node being rendered.
    pub package: Arc<str>,
    pub phase: Phase,
    pub host: Arc<dyn Host>,
}

/// The project, as a template sees it. Every method has the answer of a host that knows nothing.
pub trait Host: Send + Sync {
    /// `at` is the call. The error is reported as it is.
    fn resolve(&self, reference: &Reference, at: Span) -> Result<Relation, Diagnostic> {
        todo!()
    }

    /// Unrendered: a string may hold Jinja, which `var` renders in the caller's scope.
    fn var(&self, name: &str) -> Option<Value> {
        None
    }

    /// `None` if unset. Without a default that is unknown, which is no error here.
    fn env_var(&self, name: &str) -> Option<String> {
        None
    }

    /// Whether `env_var` may read `DBT_ENV_SECRET_*`, as only profiles and package lists may.
    fn allows_secrets(&self) -> bool {
        false
    }

    /// For `config.get` and its kin.
    fn config(&self, key: &str) -> Option<Value> {
        None
    }

    /// Plain data by name: `this`, `target`, `model`, `graph`, `flags`, `project_name`,
    /// `invocation_id`, `run_started_at`, `results` and the like. Asked at most once a render.
    fn global(&self, name: &str) -> Option<Value> {
        None
    }

    /// The text of a docs block.
    fn doc(&self, package: Option<&str>, name: &str) -> Option<Arc<str>> {
        None
    }

    /// Only asked while compiling.
    fn is_incremental(&self) -> Result<bool, String> {
        Ok(false)
    }

    fn log(&self, level: LogLevel, message: &str) {}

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

/// The outcome of a render. After an error it holds what was learnt up to there.
pub struct Rendered {
    pub text: String,
    pub map: SourceMap,
    /// See [`Template::evaluate`] and [`Macro::call`]. Null after [`Template::render`].
    pub value: Value,
    /// The user's error. A failure that follows from an unknown value is none: see `unknown`.
    pub error: Option<Diagnostic>,
    /// The first thing that could not be known. If there is one, `text` is a sketch with
    /// placeholders, which must be neither run nor blamed on the user.
    pub unknown: Option<Unknown>,
    /// One map for each `config()` call, in order. Keys and values have their own spans.
    pub configs: Vec<Value>,
    /// Each `ref` and `source` call that reached the host, with its place.
    pub references: Vec<(Reference, Span)>,
    /// Each macro called, once, at any depth, and whether the template itself called it.
    pub macros: Vec<(Arc<Macro>, bool)>,
    /// The first call of `is_incremental()`.
    pub is_incremental: Option<Span>,
}

#[derive(Debug, Clone)]
pub struct Unknown {
    pub span: Span,
    /// Such as "`run_query` needs the warehouse".
    pub reason: String,
}

/// Leads from rendered text back to the template.
#[derive(Debug, Clone, Default)]
pub struct SourceMap;

impl SourceMap {
    /// Exact where the text was copied from the template; the `{{ … }}` that gave it elsewhere.
    pub fn to_source(&self, output: TextRange) -> Span {
        todo!()
    }

    /// Whether the range was copied from the template as it stands.
    pub fn is_verbatim(&self, output: TextRange) -> bool {
        todo!()
    }

    /// Where the template's text at `offset` first appears in the output.
    pub fn to_output(&self, offset: usize) -> Option<usize> {
        todo!()
    }
}
