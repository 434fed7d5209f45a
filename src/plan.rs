//! Decides the statements that build a node. It does no I/O.
//!
//! Later statements depend on what earlier ones find: the sets, the table's columns. So a plan is
//! straight-line code that hands each step to a [`Site`], and goes on with the answer. The engine's
//! site sends the step to BigQuery; the preview's prints it, and answers with what was inferred.

mod adapter;
mod backfill;
mod changed;
mod ddl;
mod destination;
mod fan;
mod fanned;
mod freshness;
mod governance;
mod incremental;
mod merge;
mod overwrite;
mod partitions;
mod preview;
mod relation;
mod schema;
mod sets;
mod show;
mod snapshot;
mod test;
mod unit;
mod writer;

use jiff::civil::DateTime;

pub use backfill::{Backfill, RangeArgument, SetArgument};
pub use changed::{Changed, PartitionParameter, overlapping, reading, table_named, tracked_tables};
pub use fan::Fan;
pub use freshness::{freshness, has_freshness};
pub use preview::{Online, Preview, PreviewOptions, preview, rehearse};
pub use relation::MAIN_STEP;
pub use sets::Set;
pub use show::{first_rows, limited};
pub use unit::unit_test;

use crate::analysis::{Analysis, Compiled, MappedSql};
use crate::base::{
    Code, Column, Diagnostic, Rows, Severity, Span, Table, TableName, Value, VariableSet,
};
use crate::config::{Materialization, NodeConfig};
use crate::project::{Node, NodeId, Surroundings};

pub type Result<T> = std::result::Result<T, Diagnostic>;

/// A node to build, and how.
pub struct Model<'a> {
    pub analysis: &'a Analysis,
    pub id: NodeId,
    pub config: &'a NodeConfig,
    pub compiled: &'a Compiled,
    pub backfill: &'a Backfill,
    /// `--store-failures`.
    pub store_failures: bool,
}

/// Where a plan is carried out.
pub trait Site {
    fn table(&mut self, name: &TableName) -> Result<State>;

    fn tables_beside(&mut self, name: &TableName) -> Result<Vec<TableName>>;

    fn has_row_access_policies(&mut self, name: &TableName) -> Result<bool>;

    /// Runs a query that writes nothing. `None` if its result cannot be known.
    fn read(&mut self, statement: &Statement) -> Result<Option<Rows>>;

    /// Like `read`, for a query about what the plan has written.
    fn verify(&mut self, statement: &Statement) -> Result<Option<Rows>> {
        self.read(statement)
    }

    fn write(&mut self, statement: &Statement) -> Result<()>;

    /// Like `write`, for a table that a retry has to build again.
    fn scratch(&mut self, statement: &Statement) -> Result<()> {
        self.write(statement)
    }

    fn change(&mut self, change: Change) -> Result<()>;

    /// Compiles a node for a batch or for a unit test. The site adds its warehouse and its log.
    fn compile(&mut self, id: NodeId, surroundings: Surroundings) -> Result<Compiled>;

    /// Where the model's dataset is, if that is known.
    fn location(&self) -> Option<String> {
        None
    }

    /// What a test or a check of freshness has found.
    fn verdict(&mut self, _verdict: Verdict) {}

    /// Renders and runs a hook.
    fn hook(&mut self, step: &str, hook: &Value) -> Result<()>;

    fn fan_out(&mut self, fan: &Fan<'_>) -> Result<()>;

    /// Something that the user should know.
    fn note(&mut self, text: String);

    /// What the run that this one resumes had remembered.
    fn recall(&self, _fact: Fact) -> Option<String> {
        None
    }

    /// Keeps a decision, which a retry must not make anew from a table that has changed since.
    fn remember(&mut self, _fact: Fact, _value: &str) -> Result<()> {
        Ok(())
    }

    /// The sets of the run that this one resumes.
    fn recall_sets(&mut self) -> Option<Vec<Set>> {
        None
    }
}

#[derive(Debug, Clone, Default)]
pub struct Verdict {
    /// `None` if it passed.
    pub objection: Option<(Severity, String)>,
    pub failures: i64,
    /// For a source: when it was last loaded, and when we looked.
    pub freshness: Option<[DateTime; 2]>,
}

#[derive(Debug, Clone)]
pub enum State {
    Absent,
    Present(Box<Table>),
    /// Offline.
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    /// The name of the table that the sets write, which in a full refresh is not the model's.
    Destination,
    /// When that table was created.
    Created,
    /// Every set has succeeded.
    Written,
    /// The rebuilt table may already have taken the old one's place.
    Swapping,
    /// The sets of `--changed`, and the windows that they are from.
    Changes,
}

#[derive(Debug, Clone)]
pub struct Statement {
    /// What it is for, such as `create the table`. A retry knows its steps by this.
    pub step: String,
    pub sql: MappedSql,
    pub parameters: VariableSet,
    pub repeat: Repeat,
    /// The table whose DML queue it joins.
    pub mutates: Option<TableName>,
    /// What a dry run sends in its place, since BigQuery cannot estimate a script.
    pub probes: Vec<Probe>,
}

/// Whether a statement may be sent again after it failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Repeat {
    /// Twice is as good as once.
    Always,
    /// It commits one write. If it got that far it has succeeded, and otherwise it did nothing.
    UntilWritten,
    /// The user wrote it: only if it has committed nothing.
    IfUntouched,
    /// As `Always`, but it must not be stopped halfway.
    Uninterrupted,
}

#[derive(Debug, Clone)]
pub struct Probe {
    /// Such as `query` or `write`.
    pub part: &'static str,
    pub sql: MappedSql,
    pub parameters: VariableSet,
    /// Whether its bytes include those of the `query` probe.
    pub includes_query: bool,
    /// Whether the real statement prunes partitions that this cannot.
    pub overestimates: bool,
    /// Whether the real statement does more, which cannot be put to a dry run.
    pub underestimates: bool,
}

/// A step that is an API call and no SQL.
#[derive(Debug, Clone)]
pub enum Change {
    Drop(TableName),
    /// Replaces the rows and columns of `to`, atomically.
    Copy {
        from: TableName,
        to: TableName,
    },
    Load {
        table: TableName,
        columns: Vec<Column>,
        csv: Vec<u8>,
    },
    /// `persist_docs`.
    Describe {
        table: TableName,
        description: Option<String>,
        columns: Vec<ColumnDocs>,
    },
    /// Adds the columns and nested fields that the table lacks.
    AddFields {
        table: TableName,
        columns: Vec<Column>,
    },
}

#[derive(Debug, Clone)]
pub struct ColumnDocs {
    /// Such as `address.city`.
    pub path: String,
    pub description: String,
    pub policy_tags: Option<Vec<String>>,
}

/// Builds `model` at `site`.
pub fn materialize(model: &Model<'_>, site: &mut dyn Site) -> Result<()> {
    match &model.config.materialization {
        Materialization::Ephemeral => return Ok(()),
        Materialization::Test(test) => return test::data_test(model, site, test),
        Materialization::Snapshot(snapshot) => snapshot::snapshot(model, site, snapshot),
        Materialization::View => relation::view(model, site),
        Materialization::Table => relation::table(model, site),
        Materialization::Seed(seed) => relation::seed(model, site, seed),
        Materialization::Incremental(strategy, on_change) => {
            incremental::plain(model, site, strategy, *on_change)
        }
        Materialization::IncrementalExt(strategy, on_change) => {
            fanned::incremental_ext(model, site, strategy, *on_change)
        }
        Materialization::Script(fan_out) => {
            return fanned::script(model, site, fan_out.as_ref());
        }
    }?;
    governance::publish(model, site)
}

impl Model<'_> {
    fn node(&self) -> &Node {
        self.analysis.project().node(self.id)
    }

    fn table(&self) -> TableName {
        self.node().table()
    }

    fn is_full_refresh(&self) -> bool {
        self.analysis.is_full_refresh(self.id)
    }

    /// The start of the invocation, on UTC's clock.
    fn now(&self) -> DateTime {
        jiff::tz::Offset::UTC.to_datetime(self.analysis.project().options().invocation.started_at)
    }

    /// Where the config `key` is written, or else the model.
    fn place(&self, key: &str) -> Span {
        let written = self.node().config.entry(key).map_or(Span::NOWHERE, |(key, _)| key.span);
        written.or(self.analysis.project().declaration(self.id).span)
    }

    fn refuse(&self, key: &str, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(Code::RunFailed, self.place(key), message)
    }

    /// Runs `build` between the node's hooks.
    fn hooked(
        &self,
        site: &mut dyn Site,
        build: impl FnOnce(&mut dyn Site) -> Result<()>,
    ) -> Result<()> {
        let hooks = |site: &mut dyn Site, key| {
            let mut hooks = self.node().config.hooks(key).enumerate();
            hooks.try_for_each(|(index, hook)| site.hook(&format!("{key} {}", index + 1), hook))
        };
        hooks(site, "pre-hook")?;
        build(site)?;
        hooks(site, "post-hook")
    }
}

impl Statement {
    pub fn new(step: impl Into<String>, sql: impl Into<MappedSql>, repeat: Repeat) -> Statement {
        let (step, sql) = (step.into(), sql.into());
        Statement {
            step,
            sql,
            parameters: VariableSet::default(),
            repeat,
            mutates: None,
            probes: Vec::new(),
        }
    }

    fn with(self, parameters: &VariableSet) -> Statement {
        Statement { parameters: parameters.clone(), ..self }
    }

    fn probed(self, probes: Vec<Probe>) -> Statement {
        Statement { probes, ..self }
    }
}

impl Probe {
    fn query(sql: impl Into<MappedSql>, parameters: &VariableSet) -> Probe {
        let (sql, parameters) = (sql.into(), parameters.clone());
        Probe {
            part: "query",
            sql,
            parameters,
            includes_query: false,
            overestimates: false,
            underestimates: false,
        }
    }
}

impl State {
    fn present(&self) -> Option<&Table> {
        if let State::Present(table) = self { Some(table) } else { None }
    }
}
