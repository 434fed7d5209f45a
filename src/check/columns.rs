//! The columns that a merge's config names, against those of the model.

use crate::analysis::Analysis;
use crate::base::{Code, Column, Diagnostic, Severity};
use crate::config::Columns;
use crate::project::NodeId;

pub(super) fn check(analysis: &Analysis, id: NodeId, findings: &mut Vec<Diagnostic>) {
    let config = analysis.config(id).config.as_ref();
    let Some(key) = config.and_then(|config| config.merge()?.key.as_ref()) else { return };
    let Some(compare) = &key.compare else { return };
    let columns = analysis.columns(id);
    if !columns.complete {
        return;
    }
    for name in
        compare.named().iter().filter(|it| Column::find(&columns.known, it.name()).is_none())
    {
        let names = columns.known.iter().map(|column| &*column.name);
        let mut finding = Diagnostic::new(
            Code::UnknownColumn,
            name.span,
            format!("the model has no column `{}`", name.name()),
        )
        .suggest(name.name(), names, "remove it from the list, or select it in the model");
        // A folder's list of columns to leave out may well name some that one model lacks.
        if matches!(compare, Columns::AllBut(_))
            && name.span.file != analysis.project().declaration(id).span.file
        {
            finding.severity = Severity::Warning;
        }
        findings.push(finding);
    }
    let skip = analysis.project().node(id).config.entry("merge_skip_unchanged");
    let has_none =
        columns.known.iter().all(|column| key.contains(&column.name) || !compare.includes(column));
    if let (Columns::AllBut(_), true, Some((skip, _))) = (compare, has_none, skip) {
        let finding =
            Diagnostic::new(Code::SkipUnchanged, skip.span, "there is no column left to compare");
        findings
            .push(finding.help(
                "remove `merge_skip_unchanged`: every column is part of the key or unstable",
            ));
    }
}
