//! The site of a dry run: it asks BigQuery what each write would cost, and makes none.

use futures_util::stream::{self, StreamExt, TryStreamExt};
use serde::Serialize;

use super::attempt::{Sender, explain};
use super::journal::{Progress, Task};
use super::live::Live;
use crate::analysis::Compiled;
use crate::base::{Code, Diagnostic, Rows, Span, TableName, Value, quote};
use crate::plan::{self, Change, Fan, Probe, Set, Site, State, Statement};
use crate::project::{NodeId, Surroundings};
use crate::warehouse::Accuracy;

/// Well within BigQuery's 100 requests a second.
const CONCURRENT_DRY_RUNS: usize = 16;

#[derive(Debug, Clone, Default, Serialize)]
pub struct Cost {
    pub lines: Vec<CostLine>,
}

/// One set, one batch, or one other statement.
#[derive(Debug, Clone, Serialize)]
pub struct CostLine {
    /// A set's values, or what the statement is for.
    pub label: String,
    pub bytes: u64,
    pub exactness: Exactness,
    /// The bytes of each statement that was estimated. Those of a write include its query's.
    pub parts: Vec<(&'static str, u64)>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Exactness {
    #[default]
    Exact,
    AtLeast,
    AtMost,
    /// It may be off either way.
    Rough,
}

impl Exactness {
    /// That of a sum.
    fn and(self, other: Exactness) -> Exactness {
        match (self, other) {
            (Exactness::Exact, only) | (only, Exactness::Exact) => only,
            _ if self == other => self,
            _ => Exactness::Rough,
        }
    }
}

impl Cost {
    /// The on-demand price in Google's US multi-region, in dollars.
    pub const DEFAULT_PRICE_PER_TIB: f64 = 6.25;

    pub fn total<'a>(lines: impl IntoIterator<Item = &'a CostLine>) -> (u64, Exactness) {
        lines.into_iter().fold((0, Exactness::Exact), |(bytes, exactness), line| {
            (bytes + line.bytes, exactness.and(line.exactness))
        })
    }

    /// Such as `at most 1.50 GiB, $0.01`.
    pub fn describe((bytes, exactness): (u64, Exactness), price_per_tib: f64) -> String {
        let bound = match exactness {
            Exactness::Exact => "",
            Exactness::AtLeast => "at least ",
            Exactness::AtMost => "at most ",
            Exactness::Rough => "roughly ",
        };
        let price = bytes as f64 / (1_u64 << 40) as f64 * price_per_tib;
        let digits = if price > 0.0 && price < 0.01 { 4 } else { 2 };
        format!("{bound}{}, ${price:.digits$}", indicatif::HumanBytes(bytes))
    }
}

pub(super) struct Estimator<'a, 'journal> {
    live: &'a mut Live<'journal>,
    /// Whether the real run would by now have created or altered a table, which BigQuery has not
    /// seen.
    is_ahead: bool,
}

impl<'a, 'journal> Estimator<'a, 'journal> {
    pub(super) fn new(live: &'a mut Live<'journal>) -> Self {
        live.report.cost = Some(Cost::default());
        Estimator { live, is_ahead: false }
    }

    fn estimate(&mut self, jobs: impl Iterator<Item = (String, Vec<Probe>)>) -> plan::Result<()> {
        let (live, is_ahead) = (&*self.live, self.is_ahead);
        let jobs = jobs.map(|(label, mut probes)| {
            probes.retain(|probe| !is_ahead || !probe.includes_query);
            (label, probes)
        });
        let lines = estimate_all(&live.sender, jobs, live.span())?;
        self.live.report.cost.get_or_insert_default().lines.extend(lines);
        Ok(())
    }

    fn statement(&mut self, statement: &Statement) -> plan::Result<()> {
        self.estimate([(statement.step.clone(), statement.probes.clone())].into_iter())
    }
}

impl Site for Estimator<'_, '_> {
    fn table(&mut self, name: &TableName) -> plan::Result<State> {
        Ok(match self.live.table(name)? {
            State::Absent if self.is_ahead => State::Unknown,
            state => state,
        })
    }

    fn tables_beside(&mut self, _: &TableName) -> plan::Result<Vec<TableName>> {
        Ok(Vec::new())
    }

    fn has_row_access_policies(&mut self, name: &TableName) -> plan::Result<bool> {
        self.live.has_row_access_policies(name)
    }

    fn read(&mut self, statement: &Statement) -> plan::Result<Option<Rows>> {
        self.live.read(statement)
    }

    fn verify(&mut self, statement: &Statement) -> plan::Result<Option<Rows>> {
        if statement.probes.is_empty() {
            Ok(None)
        } else {
            self.statement(statement).map(|()| None)
        }
    }

    fn write(&mut self, statement: &Statement) -> plan::Result<()> {
        if !statement.probes.is_empty() {
            self.statement(statement)?;
        }
        self.is_ahead = true;
        Ok(())
    }

    fn change(&mut self, _: Change) -> plan::Result<()> {
        self.is_ahead = true;
        Ok(())
    }

    fn compile(&mut self, id: NodeId, surroundings: Surroundings) -> plan::Result<Compiled> {
        self.live.compile(id, surroundings)
    }

    fn hook(&mut self, step: &str, _: &Value) -> plan::Result<()> {
        self.live.report.notes.push(format!("{step} is neither run nor estimated"));
        Ok(())
    }

    fn fan_out(&mut self, fan: &Fan<'_>) -> plan::Result<()> {
        if self.is_ahead {
            self.live.report.notes.push(
                "only the queries are estimated, since the table has yet to be created or altered"
                    .into(),
            );
        }
        self.estimate(jobs(fan, fan.sets.iter().collect()))
    }

    fn note(&mut self, text: String) {
        self.live.note(text);
    }
}

fn jobs<'a>(fan: &'a Fan<'_>, sets: Vec<&'a Set>) -> impl Iterator<Item = (String, Vec<Probe>)> {
    (0..sets.len()).step_by(fan.batch).map(move |start| {
        let batch = &sets[start..sets.len().min(start + fan.batch)];
        let label = match batch {
            [set] if set.values.0.is_empty() => plan::MAIN_STEP.to_owned(),
            [set] => set.values.to_string(),
            _ => format!("{} to {}", batch[0].values, batch[batch.len() - 1].values),
        };
        (label, fan.probes(batch))
    })
}

/// Stops at the first error, which the other sets most likely share.
fn estimate_all(
    sender: &Sender,
    jobs: impl Iterator<Item = (String, Vec<Probe>)>,
    fallback: Span,
) -> plan::Result<Vec<CostLine>> {
    let lines =
        stream::iter(jobs).map(|(label, probes)| estimate_job(sender, label, probes, fallback));
    sender.session.block_on(lines.buffered(CONCURRENT_DRY_RUNS).try_collect())
}

async fn estimate_job(
    sender: &Sender,
    label: String,
    probes: Vec<Probe>,
    fallback: Span,
) -> plan::Result<CostLine> {
    let mut line = CostLine { label, bytes: 0, exactness: Exactness::Exact, parts: Vec::new() };
    let is_query_included = probes.iter().any(|probe| probe.includes_query);
    for probe in probes {
        let (session, query) = (&sender.session, sender.query(probe.sql.text(), &probe.parameters));
        let estimate = session.stop.run_until_cancelled(session.client.dry_run(&query)).await;
        let estimate =
            estimate.unwrap_or_else(|| Err(super::attempt::cancelled())).map_err(|failure| {
                let mut error = explain(&failure, &probe.sql, fallback);
                error.message.insert_str(
                    0,
                    &format!("the {} of {} is refused: ", probe.part, quote::comment(&line.label)),
                );
                error
            })?;
        line.parts.push((probe.part, estimate.bytes));
        if probe.part == "query" && is_query_included {
            continue;
        }
        let reported = match estimate.accuracy {
            Accuracy::Precise => Exactness::Exact,
            Accuracy::LowerBound => Exactness::AtLeast,
            Accuracy::UpperBound => Exactness::AtMost,
            Accuracy::Unknown => Exactness::Rough,
        };
        let inherent = match (probe.underestimates, probe.overestimates) {
            (true, _) => Exactness::AtLeast,
            (_, true) => Exactness::AtMost,
            _ => Exactness::Exact,
        };
        (line.bytes, line.exactness) =
            (line.bytes + estimate.bytes, line.exactness.and(reported).and(inherent));
    }
    Ok(line)
}

/// Refuses a fan-out whose queries alone would take the run past `--max-bytes`, before it writes a
/// row.
pub(super) fn check_budget(live: &Live<'_>, fan: &Fan<'_>) -> plan::Result<()> {
    let Some(budget) = &live.session().budget else { return Ok(()) };
    let is_left = |set: &&Set| {
        live.record
            .earlier
            .tasks
            .get(&Task::Set(set.index))
            .is_none_or(|it| it.progress == Progress::Failed)
    };
    let queries =
        jobs(fan, fan.sets.iter().filter(is_left).collect()).map(|(label, mut probes)| {
            probes.truncate(1);
            (label, probes)
        });
    // A query that cannot be estimated is left to fail, or to meet its cap, as a job.
    let lines = estimate_all(&live.sender, queries, live.span()).unwrap_or_default();
    let needed: u64 = lines
        .iter()
        .filter(|line| line.exactness != Exactness::AtMost)
        .map(|line| line.bytes)
        .sum();
    if needed <= budget.left() {
        return Ok(());
    }
    let [needed, left, total] = [needed, budget.left(), budget.total].map(indicatif::HumanBytes);
    let message =
        format!("the sets would read {needed}, but `--max-bytes` leaves {left} of {total}");
    Err(Diagnostic::new(Code::RunFailed, fan.span.or(live.span()), message)
        .help("raise it, or run fewer sets"))
}
