//! The scripts of a fan-out: one for each set, or for each batch of sets.

use itertools::Itertools;

use super::merge::{self, MergeScript, SET_COLUMN, STAGED};
use super::overwrite::OverwriteScript;
use super::writer::Writer;
use super::{Probe, Repeat, Set, Statement};
use crate::analysis::MappedSql;
use crate::base::{Parameter, Span, TableName, Value, VariableSet};
use crate::config::OverwriteMode;
use crate::project::Target;
use crate::sql::{self, TokenKind};

/// In a batch of an overwrite, the column that says whether a row is in its own set's partition.
const KEPT_COLUMN: &str = "_dbt_kept";

// BigQuery's limits for one query, with room for the statements around the staging.
const MAX_QUERY_BYTES: usize = 900_000;
const MAX_PARAMETERS: usize = 10_000;
const MAX_PARTITIONS: usize = 4_000;

pub struct Fan<'a> {
    /// Offline, where a query gives the sets, this is one stand-in with no values.
    pub sets: &'a [Set],
    pub workers: usize,
    /// How many sets a job stages. Above 1 for `--batch`.
    pub batch: usize,
    /// Where the sets are written.
    pub span: Span,
    /// `variable_set_values`, if those are the sets.
    pub(super) written: Value,
    pub(super) script: Script<'a>,
}

pub(super) enum Script<'a> {
    /// Sent as it stands.
    Written { sql: MappedSql, mutates: Option<TableName> },
    /// One for each set, by its index.
    Each(Vec<Statement>),
    /// Stages `query`, and then writes it.
    Staged { query: MappedSql, write: Write<'a>, is_batched: bool },
}

pub(super) enum Write<'a> {
    Merge(MergeScript<'a>),
    Overwrite(OverwriteScript<'a>),
}

impl<'a> Fan<'a> {
    /// The fan-out of `adapter.execute_ext`.
    pub fn of_script(sql: MappedSql, sets: &'a [Set], workers: usize, target: &Target) -> Fan<'a> {
        let script = Script::written(sql, target);
        Fan { sets, workers, batch: 1, span: Span::NOWHERE, written: Value::NULL, script }
    }

    /// Where the set with this index is written, if it is.
    pub fn place_of(&self, index: usize) -> Span {
        self.written.items().get(index).map_or(Span::NOWHERE, |set| set.span)
    }

    /// Whether each script ends with a query of three numbers for each set that staged rows: its
    /// position in the job, the rows that it wrote, and the rows that it staged.
    pub fn tallies(&self) -> bool {
        matches!(self.script, Script::Staged { is_batched: true, .. }) || self.overwrites()
    }

    pub fn overwrites(&self) -> bool {
        matches!(self.script, Script::Staged { write: Write::Overwrite(_), .. })
    }

    /// Whether a failure that does not depend on the data must be that of every set: all have
    /// parameters of the same types, and take the same way through the script.
    pub fn is_uniform(&self) -> bool {
        let branches = |token: sql::Token<'_>| {
            ["if", "case", "execute", "call", "while", "for", "loop", "repeat"]
                .iter()
                .any(|it| token.is(it))
        };
        let starts = |sql: &'_ MappedSql| {
            let pairs = sql::significant_tokens(sql.text()).tuple_windows();
            let later = pairs
                .filter(|(before, _)| before.is(";") || before.is("begin"))
                .map(|(_, token)| token);
            sql::significant_tokens(sql.text()).take(1).chain(later).any(branches)
        };
        let types = self
            .sets
            .iter()
            .map(|set| set.values.0.iter().map(|it| it.value.data_type()).collect_vec());
        !matches!(&self.script, Script::Written { sql, .. } if starts(sql)) && { types }.all_equal()
    }

    /// The job for `sets`, of which there is one unless the run is batched.
    pub fn statement(&self, sets: &[&Set]) -> Statement {
        let step = match sets {
            [set] => format!("set {}", set.index),
            _ => format!("sets {} to {}", sets[0].index, sets[sets.len() - 1].index),
        };
        match &self.script {
            Script::Each(statements) => Statement { step, ..statements[sets[0].index].clone() },
            Script::Written { sql, mutates } => Statement {
                mutates: mutates.clone(),
                ..Statement::new(step, sql.clone(), Repeat::IfUntouched).with(&sets[0].values)
            },
            Script::Staged { query, write, is_batched } => {
                let (sql, parameters) = match is_batched {
                    true => (write.batch_script(query, sets), batch_parameters(sets)),
                    false => (write.script(query, sets[0]), sets[0].values.clone()),
                };
                let repeat = write.repeat(*is_batched);
                Statement {
                    parameters,
                    mutates: Some(write.destination().name.clone()),
                    ..Statement::new(step, sql, repeat)
                }
            }
        }
    }

    /// What to dry-run for `sets`. The sets of a batch share one write.
    pub fn probes(&self, sets: &[&Set]) -> Vec<Probe> {
        let (query, write, is_batched) = match &self.script {
            Script::Each(statements) => return statements[sets[0].index].probes.clone(),
            Script::Written { sql, .. } => {
                return vec![Probe {
                    part: "script",
                    underestimates: true,
                    ..Probe::query(sql.clone(), &sets[0].values)
                }];
            }
            Script::Staged { query, write, is_batched } => (query, write, *is_batched),
        };
        let (query, parameters) = match is_batched {
            true => {
                let mut union = Writer::default();
                write.union(&mut union, query, sets);
                (union.finish(), batch_parameters(sets))
            }
            false => (query.clone(), sets[0].values.clone()),
        };
        let model = write.destination().model;
        let mut probes = vec![Probe::query(model.writer().query(&query).finish(), &parameters)];
        match write {
            _ if write.destination().table.is_none() => {}
            Write::Merge(merge) => probes.extend(merge.probes(&query, &parameters)),
            Write::Overwrite(overwrite) => {
                let mut writer = model.writer();
                overwrite.replace(&mut writer, sets, |writer| _ = writer.query(&query));
                // Deleting a whole partition can be free, where this MERGE reads it.
                let write = Probe::query(writer.finish(), &parameters);
                probes.push(Probe {
                    part: "write",
                    includes_query: true,
                    overestimates: !is_batched,
                    ..write
                });
            }
        }
        probes
    }

    /// The largest batch of at most `wanted` sets that BigQuery's limits allow.
    pub(super) fn fit_batch(&self, wanted: usize) -> usize {
        let Some(first) = self.sets.first().filter(|_| wanted > 1) else { return 1 };
        let [one, two] = [1, 2].map(|count| self.statement(&vec![first; count]).sql.text().len());
        // Longer suffixes on the parameters make later sets a little longer than the second.
        let each = (two - one) * 11 / 10 + 8;
        let by_size = MAX_QUERY_BYTES.saturating_sub(one) / each + 1;
        let by_parameters = MAX_PARAMETERS
            / self.sets.iter().map(|set| set.values.0.len()).max().unwrap_or(1).max(1);
        wanted.min(by_size).min(by_parameters).clamp(1, MAX_PARTITIONS)
    }
}

impl Script<'_> {
    /// It shares the DML queue of the first table that it writes with all else that writes that
    /// one.
    pub(super) fn written(sql: MappedSql, target: &Target) -> Script<'static> {
        let mutates =
            sql::mutated_tables(sql.text()).into_iter().find_map(|path| match &path[..] {
                [dataset, table] => Some(TableName {
                    project: target.project.clone(),
                    dataset: dataset.clone(),
                    table: table.clone(),
                }),
                [project, dataset, table] => Some(TableName {
                    project: project.clone(),
                    dataset: dataset.clone(),
                    table: table.clone(),
                }),
                _ => None,
            });
        Script::Written { sql, mutates }
    }
}

impl Write<'_> {
    fn destination(&self) -> &merge::Destination<'_> {
        match self {
            Write::Merge(script) => script.destination,
            Write::Overwrite(script) => script.destination,
        }
    }

    fn repeat(&self, is_batched: bool) -> Repeat {
        match self {
            Write::Merge(_) => Repeat::UntilWritten,
            Write::Overwrite(script) if !script.destination.model.reads_itself() => Repeat::Always,
            // A second go would read what the first has written, or the partition that it has
            // emptied.
            Write::Overwrite(script)
                if is_batched || script.overwrite.mode == OverwriteMode::Consistency =>
            {
                Repeat::UntilWritten
            }
            Write::Overwrite(_) => Repeat::IfUntouched,
        }
    }

    fn block(&self, stage: impl FnOnce(&mut Writer), write: impl FnOnce(&mut Writer)) -> MappedSql {
        let mut writer = self.destination().model.writer();
        writer.line("BEGIN").indented(|writer| {
            if let Write::Merge(merge) = self {
                merge.declare(writer);
            }
            merge::stage(writer, stage);
            write(writer);
        });
        writer.line("END;").finish()
    }

    pub(super) fn script(&self, query: &MappedSql, set: &Set) -> MappedSql {
        let write = |writer: &mut Writer| match self {
            Write::Merge(merge) => merge.write(writer),
            Write::Overwrite(overwrite) => {
                let range = overwrite.range("", &[set]);
                overwrite.delete_and_insert(writer, &range, Vec::new());
                writer.blank().line(format_args!(
                    "SELECT 0 AS position, COUNTIF({range}) AS written, COUNT(*) AS staged"
                ));
                writer.line(format_args!("FROM {STAGED};"));
            }
        };
        self.block(|writer| _ = writer.query(query), write)
    }

    fn batch_script(&self, query: &MappedSql, sets: &[&Set]) -> MappedSql {
        let write = |writer: &mut Writer| {
            let written = match self {
                Write::Merge(merge) => {
                    if sets.len() > 1 {
                        merge.assert_disjoint(writer);
                    }
                    merge.write(writer);
                    "COUNT(*)".to_owned()
                }
                Write::Overwrite(overwrite) => {
                    overwrite.replace(writer, sets, |writer| {
                        _ = writer.line(format_args!("SELECT * FROM {STAGED} WHERE {KEPT_COLUMN}"))
                    });
                    writer.append(';');
                    format!("COUNTIF({KEPT_COLUMN})")
                }
            };
            writer.blank().line(format_args!(
                "SELECT {SET_COLUMN} AS position, {written} AS written, COUNT(*) AS staged"
            ));
            writer.line(format_args!("FROM {STAGED} GROUP BY {SET_COLUMN};"));
        };
        self.block(|writer| self.union(writer, query, sets), write)
    }

    /// The rows of all `sets`, each marked with its set's position.
    fn union(&self, writer: &mut Writer, query: &MappedSql, sets: &[&Set]) {
        for (position, &set) in sets.iter().enumerate() {
            if position > 0 {
                writer.line("UNION ALL");
            }
            writer.line(format_args!("SELECT *, {position} AS {SET_COLUMN}"));
            if let Write::Overwrite(overwrite) = self {
                writer.append(format_args!(", ({}) AS {KEPT_COLUMN}", overwrite.range("", &[set])));
            }
            let renamed = query.rewrite(|token| {
                let name = (token.kind == TokenKind::Parameter)
                    .then(|| token.text[1..].trim_matches('`'))?;
                Some(format!("@{}", batch_name(name, position)))
            });
            writer.line("FROM ").bracketed(|writer| _ = writer.query(&renamed));
        }
    }
}

/// The position comes last and has no underscore, so no two names of a batch are the same.
fn batch_name(name: &str, position: usize) -> String {
    format!("{name}__{position}")
}

fn batch_parameters(sets: &[&Set]) -> VariableSet {
    let renamed = sets.iter().enumerate().flat_map(|(position, set)| {
        set.values.0.iter().map(move |it| Parameter {
            name: batch_name(&it.name, position).into(),
            value: it.value.clone(),
        })
    });
    VariableSet(renamed.collect())
}
