//! What a fan-out's sets add up to: its totals, its notes and its errors.

use itertools::Itertools;

use crate::base::{Code, Diagnostic, Span};
use crate::engine::{NodeReport, SetReport, SetState};
use crate::plan::{self, Fan};

/// How many failed sets get a finding of their own. All are in `run_results.json`.
const SHOWN_FAILURES: usize = 20;

pub(in crate::engine) struct Ran {
    pub(in crate::engine) sets: Vec<SetReport>,
    /// Why the sets that are still pending were not sent.
    pub(super) halt: Option<Halt>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Halt {
    SharedFault,
    Unreachable,
    Budget,
}

impl Ran {
    /// Adds the sets and their totals to their node's report. Fails unless all have succeeded.
    pub(in crate::engine) fn add_to(
        self,
        report: &mut NodeReport,
        fan: &Fan<'_>,
    ) -> plan::Result<()> {
        let total =
            |of: fn(&SetReport) -> Option<u64>| self.sets.iter().filter_map(of).sum1::<u64>();
        report.rows = total(|set| set.rows);
        report.bytes_processed += total(|set| set.bytes_processed).unwrap_or(0);
        report.bytes_billed += total(|set| set.bytes_billed).unwrap_or(0);
        report.job_id =
            self.sets.iter().rev().find_map(|set| set.job_id.as_deref()).map(str::to_owned);
        if fan.overwrites() {
            let emptied = self
                .sets
                .iter()
                .filter(|set| set.rows == Some(0))
                .map(|set| set.values.to_string());
            report.notes.extend(listed(emptied).map(|sets| {
                format!("these sets wrote no rows, and left their partitions empty: {sets}")
            }));
            let strayed = self
                .sets
                .iter()
                .filter(|set| set.discarded_rows > 0)
                .map(|set| format!("{} ({})", set.values, set.discarded_rows));
            report.notes.extend(listed(strayed).map(|sets| {
                format!(
                    "these sets staged rows outside their partitions, which were discarded: {sets}"
                )
            }));
        }
        let mut errors = self.errors(fan);
        report.sets = self.sets;
        let last = errors.pop();
        report.errors.extend(errors);
        last.map_or(Ok(()), Err)
    }

    /// One finding for each different failure, and one for the sets that were never sent.
    pub(in crate::engine) fn errors(&self, fan: &Fan<'_>) -> Vec<Diagnostic> {
        let mut by_cause = indexmap::IndexMap::<Option<(Span, &String)>, Vec<&SetReport>>::new();
        for set in self.sets.iter().filter(|set| set.state == SetState::Error) {
            by_cause
                .entry(set.error.as_ref().map(|it| (it.span, &it.message)))
                .or_default()
                .push(set);
        }
        let finding = |sets: &Vec<&SetReport>| {
            let mut finding: Diagnostic = Diagnostic::clone(sets[0].error.as_ref()?);
            let named = listed(sets.iter().map(|set| set.values.to_string()))
                .filter(|_| !sets[0].values.0.is_empty());
            let subject =
                if sets.len() == 1 { "the set".to_owned() } else { format!("{} sets", sets.len()) };
            finding.message.insert_str(
                0,
                &named.map_or(String::new(), |named| format!("{subject} {named} failed: ")),
            );
            let places = sets.iter().take(SHOWN_FAILURES).map(|set| fan.place_of(set.index));
            Some(places.fold(finding, |finding, place| finding.related(place, "this set")))
        };
        let mut errors: Vec<Diagnostic> =
            by_cause.values().take(SHOWN_FAILURES).filter_map(finding).collect();
        let hidden: usize = by_cause.values().skip(SHOWN_FAILURES).map(Vec::len).sum();
        if hidden > 0 {
            errors.push(
                Diagnostic::new(Code::RunFailed, fan.span, format!("{hidden} more sets failed"))
                    .help("`run_results.json` has each one"),
            );
        }
        let unfinished = self
            .sets
            .iter()
            .filter(|set| !matches!(set.state, SetState::Success | SetState::Error))
            .count();
        let why = match self.halt {
            Some(Halt::SharedFault) => "they would fail in the same way",
            Some(Halt::Unreachable) => "BigQuery cannot be reached",
            Some(Halt::Budget) => "`--max-bytes` is used up",
            None => "the run was stopped",
        };
        match errors.last_mut() {
            _ if unfinished == 0 => {}
            Some(last) => last
                .message
                .push_str(&format!("\n{unfinished} other sets were not run, since {why}.")),
            None => errors.push(Diagnostic::new(
                Code::RunFailed,
                fan.span,
                format!("{unfinished} of the sets were not run, since {why}"),
            )),
        }
        errors
    }
}

/// The first few, apart by semicolons; `None` if there are none.
fn listed(mut items: impl Iterator<Item = String>) -> Option<String> {
    let first = items.by_ref().take(5).join("; ");
    match items.count() {
        0 => Some(first).filter(|first| !first.is_empty()),
        rest => Some(format!("{first} and {rest} more")),
    }
}
