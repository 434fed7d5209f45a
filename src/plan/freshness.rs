//! `source freshness`.

use jiff::SignedDuration;
use jiff::civil::{DateTime, date};
use jiff::tz::Offset;

use super::writer::Writer;
use super::{Repeat, Result, Site, Statement, Verdict};
use crate::analysis::{self, Analysis, MappedSql};
use crate::base::{Code, Diagnostic, Kind, Severity, Value};
use crate::project::{Node, NodeId, Surroundings};

const THRESHOLDS: [(&str, Severity); 2] =
    [("error_after", Severity::Error), ("warn_after", Severity::Warning)];

/// Whether a source says how old it may get.
pub fn has_freshness(source: &Node) -> bool {
    THRESHOLDS.iter().any(|(key, _)| threshold(source, key).is_some())
}

/// The age, and its words.
fn threshold(source: &Node, key: &str) -> Option<(SignedDuration, String)> {
    let written = source.config.get("freshness")?.get(key)?;
    let (count, period): (i64, _) =
        (written.get("count")?.to_string().parse().ok()?, written.get("period")?.to_string());
    let minutes = [("minute", 1), ("hour", 60), ("day", 24 * 60)]
        .into_iter()
        .find(|(name, _)| *name == period)?
        .1;
    Some((
        SignedDuration::from_secs(count.saturating_mul(minutes * 60)),
        crate::base::counted(count as usize, &period),
    ))
}

pub fn freshness(analysis: &Analysis, id: NodeId, site: &mut dyn Site) -> Result<()> {
    let (source, span) = (analysis.project().node(id), analysis.project().declaration(id).span);
    let fail = |message: String| Diagnostic::new(Code::RunFailed, span, message);
    let mut writer = Writer::default();
    let (loaded, now) = match (
        source.config.get("loaded_at_query"),
        source.config.get("loaded_at_field").filter(|it| it.is_truthy()),
    ) {
        (None, None) => {
            let modified = site.table(&source.table())?.present().and_then(|table| table.modified);
            let modified =
                modified.ok_or_else(|| fail(format!("{} does not exist", source.table())))?;
            (Offset::UTC.to_datetime(modified), Offset::UTC.to_datetime(jiff::Timestamp::now()))
        }
        (query, field) => {
            writer.line("SELECT ").bracketed(|writer| {
                if let Some(query) = query {
                    writer.query(
                        &analysis::compile_text(
                            analysis.project(),
                            id,
                            &Surroundings::default(),
                            query,
                        )
                        .sql,
                    );
                } else if let Some(field) = field {
                    let filter = source
                        .config
                        .get("freshness")
                        .and_then(|it| it.get("filter"))
                        .map(MappedSql::written);
                    writer
                        .line("SELECT MAX")
                        .bracketed(|writer| _ = writer.query(&MappedSql::written(field)));
                    writer
                        .line(format_args!("FROM {}", source.relation))
                        .conditions("WHERE", filter.as_slice());
                }
            });
            let sql = writer.append(" AS loaded_at, CURRENT_TIMESTAMP() AS checked_at").finish();
            let Some(found) =
                site.read(&Statement::new("find the latest row", sql, Repeat::Always))?
            else {
                return Ok(());
            };
            let cells = found.rows.concat();
            let moment = |index: usize| {
                cells.get(index).and_then(moment).ok_or_else(|| {
                    let got = cells.get(index).unwrap_or(&Value::NULL).describe();
                    fail(format!("the time of loading must be a timestamp, but is {got}"))
                        .help("put a CAST in `loaded_at_field`")
                })
            };
            (moment(0)?, moment(1)?)
        }
    };
    let age = now.duration_since(loaded);
    let objection = THRESHOLDS.iter().find_map(|&(key, severity)| {
        let (_, words) = threshold(source, key).filter(|(limit, _)| age > *limit)?;
        Some((
            severity,
            format!(
                "it was last loaded at {} {} UTC, more than {words} ago",
                loaded.date(),
                loaded.time()
            ),
        ))
    });
    site.verdict(Verdict { objection, failures: 0, freshness: Some([loaded, now]) });
    Ok(())
}

fn moment(cell: &Value) -> Option<DateTime> {
    match cell.kind {
        Kind::Timestamp(moment) | Kind::DateTime(moment) => Some(moment),
        Kind::Date(day) => Some(day.into()),
        // As in dbt, a source with no rows is as stale as can be.
        Kind::Null => Some(date(1, 1, 1).into()),
        _ => None,
    }
}
