//! What a failed run leaves in the editor.

use itertools::Itertools;

use super::commands::Arguments;
use super::snapshot::Snapshot;
use crate::base::{Code, Diagnostic, Span, TextRange};
use crate::config::SetSource;
use crate::engine::{NodeReport, SetReport, SetState};
use crate::ide;
use crate::project::{NodeId, Project};

/// Editors show no more diagnostics than this in a file.
const MARKED_SETS: usize = 1000;

#[derive(Clone)]
pub(super) struct Failure {
    /// Their places are in the current texts.
    pub(super) findings: Vec<Diagnostic>,
    pub(super) failed_sets: usize,
    /// What finishes the run, if it was started.
    pub(super) retry: Option<Arguments>,
}

/// Where a set is written, unless it came from a backfill or a query.
pub(super) fn entry(ran: &Snapshot, node: NodeId, set: &SetReport) -> Option<Span> {
    let fan_out = ran.analysis.config(node).config.as_ref()?.fan_out()?;
    let SetSource::Values(sets) = &fan_out.source else { return None };
    let is_it = sets.get(set.index)?.to_string() == set.values.to_string();
    is_it.then(|| ide::set_span(&ran.analysis, node, set.index))?
}

/// A finding on the entry of each failed set. Sets that Jinja computes share one.
pub(super) fn of_sets(ran: &Snapshot, report: &NodeReport) -> Vec<Diagnostic> {
    let mark = |set: &SetReport| {
        let error = set.error.as_ref().filter(|_| set.state == SetState::Error)?;
        let message = format!("the set {} failed: {}", set.values, error.message);
        Some(Diagnostic::new(Code::RunFailed, entry(ran, report.id, set)?, message))
    };
    report.sets.iter().filter_map(mark).unique_by(|it| it.span).take(MARKED_SETS).collect()
}

/// The `errors` of a run of `ran` that `check` knows nothing of, at their places in `now`. Those
/// with no place go to `model`.
pub(super) fn findings(
    errors: impl IntoIterator<Item = Diagnostic>,
    ran: &Project,
    now: &Snapshot,
    model: Span,
) -> Vec<Diagnostic> {
    let moved = |span: Span| {
        let old = ran.files().get(span.file)?;
        let new = now.project().files().find(&old.path)?;
        Some(Span::new(new.id, shifted(span.range, old.text().ok()?, new.text().ok()?)))
    };
    let relocate = |mut error: Diagnostic| {
        error.span = moved(error.span).or(moved(model))?;
        error.related.retain_mut(|it| moved(it.span).map(|span| it.span = span).is_some());
        Some(Diagnostic { code: Code::RunFailed, ..error })
    };
    errors.into_iter().filter_map(relocate).collect()
}

/// Where `range` of `old` is in `new`, for the user may have typed while the model ran.
fn shifted(range: TextRange, old: &str, new: &str) -> TextRange {
    let head = old.bytes().zip(new.bytes()).take_while(|(a, b)| a == b).count();
    let ends = old.bytes().skip(head).rev().zip(new.bytes().skip(head).rev());
    let tail = ends.take_while(|(a, b)| a == b).count();
    let shift = |offset: usize| match old.len().saturating_sub(offset) {
        rest if rest <= tail => new.len() - rest,
        _ => new.floor_char_boundary(offset.min(head)),
    };
    let start = shift(range.start());
    TextRange::new(
        start,
        if range.end() <= head { range.end() } else { shift(range.end()) }.max(start),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_follows_its_text() {
        let culprit = TextRange::at(7, 4);
        for new in ["select nope from t", "-- é\nselect nope from t", "select nope, 1 from t"] {
            assert_eq!(&new[shifted(culprit, "select nope from t", new)], "nope");
        }
        assert_eq!(shifted(culprit, "select nope from t", ""), TextRange::at(0, 0));
    }
}
