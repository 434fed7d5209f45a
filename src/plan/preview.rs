//! The site that prints a plan instead of running it.

use std::fmt::Write;

use itertools::Itertools;

use super::{Backfill, Change, Fan, Model, Result, Set, Site, State, Statement};
use crate::analysis::{self, Analysis, Compiled};
use crate::base::{Code, Diagnostic, Rows, TableName, Value, VariableSet, counted, quote};
use crate::config::{Materialization, OverwriteMode};
use crate::project::{NodeId, Surroundings};

/// Further sets are counted, not listed.
const LISTED_SETS: usize = 50;

#[derive(Debug, Clone, Default)]
pub struct PreviewOptions {
    /// The set whose script to show; by default the first.
    pub set_index: Option<usize>,
    pub adapter: bool,
    pub backfill: Backfill,
}

#[derive(Debug, Clone, Default)]
pub struct Preview {
    /// Every statement, with all else in comments.
    pub sql: String,
    /// Empty unless they are known.
    pub sets: Vec<Set>,
    pub workers: Option<usize>,
}

/// For `--online`: the model as the warehouse compiles it, and a site to put questions to.
pub struct Online<'a> {
    pub compiled: &'a Compiled,
    pub site: &'a mut dyn Site,
}

/// The errors of the node's config or templates come back as they are.
pub fn preview(
    analysis: &Analysis,
    id: NodeId,
    options: &PreviewOptions,
    online: Option<Online<'_>>,
) -> std::result::Result<Preview, Vec<Diagnostic>> {
    let (compiled, site) =
        online.map_or((analysis.compiled(id), None), |it| (it.compiled, Some(it.site)));
    let (parsed, node) = (analysis.config(id), analysis.project().node(id));
    let errors = if node.errors.is_empty() {
        [&parsed.findings[..], &compiled.errors].concat()
    } else {
        node.errors.clone()
    };
    let mut errors =
        errors.into_iter().filter(|it| it.is_error() || it.code == Code::Unsupported).collect_vec();
    let Some(config) = parsed.config.as_ref().filter(|_| errors.is_empty()) else {
        let unknown = parsed.unknown.filter(|_| errors.is_empty());
        errors.extend(unknown.map(|span| {
            Diagnostic::new(
                Code::JinjaError,
                span,
                "the plan depends on an environment variable that is not set",
            )
        }));
        return Err(errors);
    };
    let model = Model {
        analysis,
        id,
        config,
        compiled,
        backfill: &options.backfill,
        store_failures: false,
    };
    let mut printer = Printer {
        model: &model,
        options,
        online: site,
        has_written: false,
        steps: 0,
        preview: Preview::default(),
    };
    printer.heading();
    let plan = if options.adapter { super::adapter::materialize } else { super::materialize };
    plan(&model, &mut printer).map_err(|error| vec![error])?;
    if printer.steps == 0 && matches!(config.materialization, Materialization::Ephemeral) {
        printer.note("nothing is run: this is a CTE of the models that read it".into());
        _ = writeln!(printer.preview.sql, "\n{}", model.select());
    }
    Ok(printer.preview)
}

/// Goes through the node's plan offline, to find what it refuses before any node is run.
pub fn rehearse(analysis: &Analysis, id: NodeId, backfill: &Backfill) -> Vec<Diagnostic> {
    let options = PreviewOptions { backfill: backfill.clone(), ..PreviewOptions::default() };
    preview(analysis, id, &options, None).err().unwrap_or_default()
}

struct Printer<'a, 'site> {
    model: &'a Model<'a>,
    options: &'a PreviewOptions,
    online: Option<&'site mut dyn Site>,
    /// Whether a table that the warehouse lacks may have been created by now.
    has_written: bool,
    steps: usize,
    preview: Preview,
}

impl Printer<'_, '_> {
    fn comment(&mut self, text: impl AsRef<str>) {
        _ = writeln!(self.preview.sql, "-- {}", quote::comment(text.as_ref()));
    }

    fn heading(&mut self) {
        let (model, name) =
            (self.model, &self.model.analysis.project().declaration(self.model.id).name);
        self.comment(format!("{name}: {}", model.config.summary()));
        if self.options.adapter {
            self.comment("As the Python adapter would send it, without dbt-fanout's guards.");
        }
        if let Some(unknown) = &model.compiled.unknown {
            self.comment(format!(
                "This is a sketch, with placeholders for what is unknown offline: {}.",
                unknown.reason
            ));
        }
        let writes_columns = model.config.merge().is_some() || model.config.overwrite().is_some();
        if writes_columns && self.online.is_none() {
            self.comment(match model.inferred_columns() {
                Some(_) => "The columns are inferred from the model. A run takes them from the table.",
                None => "The model's columns are unknown offline. A run takes them from the table, as `--online` does.",
            });
        }
    }

    fn step(&mut self, title: &str) {
        self.steps += 1;
        self.preview.sql.push('\n');
        let mut letters = title.chars();
        self.comment(format!(
            "{}. {}{}",
            self.steps,
            letters.next().unwrap_or_default().to_uppercase(),
            letters.as_str()
        ));
    }

    fn statement(&mut self, statement: &Statement) {
        if !statement.parameters.0.is_empty() {
            self.comment(format!("With {}", typed(&statement.parameters)));
        }
        let sql = super::writer::Writer::default().statements(&statement.sql).finish();
        _ = writeln!(self.preview.sql, "{sql}");
    }

    fn list_sets(&mut self, sets: &[Set]) {
        for set in sets.iter().take(LISTED_SETS) {
            self.comment(format!("  {}: {}", set.index, typed(&set.values)));
        }
        if sets.len() > LISTED_SETS {
            self.comment(format!("  and {} more", sets.len() - LISTED_SETS));
        }
    }
}

fn typed(set: &VariableSet) -> String {
    let parameter = |it: &crate::base::Parameter| {
        format!("@{} {} = {}", it.name, it.value.data_type(), it.value.literal())
    };
    set.0.iter().map(parameter).join(", ")
}

impl Site for Printer<'_, '_> {
    fn table(&mut self, name: &TableName) -> Result<State> {
        let Some(site) = &mut self.online else { return Ok(State::Unknown) };
        match site.table(name)? {
            State::Absent if self.has_written => Ok(State::Unknown),
            state => Ok(state),
        }
    }

    fn tables_beside(&mut self, name: &TableName) -> Result<Vec<TableName>> {
        self.online.as_mut().map_or(Ok(Vec::new()), |site| site.tables_beside(name))
    }

    fn has_row_access_policies(&mut self, name: &TableName) -> Result<bool> {
        self.online.as_mut().map_or(Ok(false), |site| site.has_row_access_policies(name))
    }

    fn read(&mut self, statement: &Statement) -> Result<Option<Rows>> {
        self.verify(statement)?;
        self.online.as_mut().map_or(Ok(None), |site| site.read(statement))
    }

    fn verify(&mut self, statement: &Statement) -> Result<Option<Rows>> {
        self.step(&statement.step);
        self.statement(statement);
        Ok(None)
    }

    fn write(&mut self, statement: &Statement) -> Result<()> {
        self.has_written = true;
        self.step(&statement.step);
        self.statement(statement);
        Ok(())
    }

    fn change(&mut self, change: Change) -> Result<()> {
        self.step(&match change {
            Change::Drop(table) => format!("drop {table}, through the API"),
            Change::Copy { from, to } => {
                format!("replace {to} with {from}, by one atomic copy job")
            }
            Change::Load { table, columns, .. } => {
                format!("load {table} ({})", columns.iter().join(", "))
            }
            Change::Describe { table, .. } => {
                format!("put the descriptions on {table}, through the API")
            }
            Change::AddFields { table, columns } => {
                format!("extend {table} with {}, through the API", columns.iter().join(", "))
            }
        });
        Ok(())
    }

    fn compile(&mut self, id: NodeId, surroundings: Surroundings) -> Result<Compiled> {
        let compiled = analysis::compile(self.model.analysis.project(), id, &surroundings);
        compiled.errors.first().cloned().map_or(Ok(compiled), Err)
    }

    fn hook(&mut self, step: &str, hook: &Value) -> Result<()> {
        // Always offline, since a hook's template may write as it is rendered.
        let model = self.model;
        let surroundings = Surroundings {
            is_incremental: model.analysis.assumes_incremental(model.id),
            ..Surroundings::default()
        };
        let compiled =
            analysis::compile_text(model.analysis.project(), model.id, &surroundings, hook);
        compiled.errors.into_iter().next().map_or(Ok(()), Err)?;
        let is_empty = crate::sql::is_empty(compiled.sql.text());
        if !is_empty || compiled.unknown.is_some() {
            self.step(step);
        }
        if let Some(unknown) = compiled.unknown {
            self.comment(format!("A sketch: {}.", unknown.reason));
        }
        if !is_empty {
            self.statement(&Statement::new(step, compiled.sql, super::Repeat::IfUntouched));
        }
        Ok(())
    }

    fn fan_out(&mut self, fan: &Fan<'_>) -> Result<()> {
        let config = self.model.config;
        let is_known = !fan.sets[0].values.0.is_empty();
        let wanted = self.options.set_index.filter(|_| is_known);
        let position = wanted
            .map_or(Some(0), |index| fan.sets.iter().position(|set| set.index == index))
            .ok_or_else(|| {
                let (index, last) = (wanted.unwrap_or(0), fan.sets[fan.sets.len() - 1].index);
                let why = if index > last {
                    format!("they are numbered from 0 to {last}")
                } else {
                    "an earlier one replaces its partition".into()
                };
                self.model.refuse(
                    "execute_ext",
                    format!("set {index} is not among the sets that run: {why}"),
                )
            })?;
        let job = fan
            .sets
            .chunks(fan.batch)
            .nth(position / fan.batch)
            .unwrap_or_default()
            .iter()
            .collect_vec();
        let statement = fan.statement(&job);

        let is_serial = config.overwrite().is_some_and(|it| it.mode == OverwriteMode::Consistency)
            && fan.batch == 1
            && fan.workers == 1;
        let pool = match fan.workers {
            usize::MAX => "one worker for each".to_owned(),
            workers => {
                counted(workers, "worker")
                    + if is_serial { ", as `consistency` requires" } else { "" }
            }
        };
        let each = if fan.batch > 1 {
            format!("each batch of {}", fan.batch)
        } else {
            "each set".to_owned()
        };
        match (config.fan_out(), is_known) {
            (None, false) => self.step("build"),
            (_, true) => {
                self.step(&format!(
                    "run a script for {each}: {}, {pool}",
                    counted(fan.sets.len(), "set")
                ));
                self.list_sets(fan.sets);
                self.comment(format!("This is the script of {}.", statement.step));
                self.preview.sets = fan.sets.to_vec();
            }
            (Some(_), false) => {
                self.step(&format!("run a script for {each}, with {pool}"));
                self.comment("The sets are unknown offline; `--online` shows them.");
                let columns = self
                    .model
                    .analysis
                    .set_columns(self.model.id)
                    .map(|it| it.known)
                    .unwrap_or_default();
                if !columns.is_empty() {
                    self.comment(format!(
                        "Their parameters: {}",
                        columns
                            .iter()
                            .map(|it| format!("@{} {}", it.name, it.data_type))
                            .join(", ")
                    ));
                }
            }
        }
        self.preview.workers = Some(fan.workers).filter(|&workers| workers != usize::MAX);
        self.statement(&statement);
        Ok(())
    }

    fn note(&mut self, text: String) {
        self.comment(format!("Note: {text}."));
    }
}
