//! Data tests.

use super::writer::Writer;
use super::{Change, MAIN_STEP, Model, Probe, Repeat, Result, Site, Statement, Verdict};
use crate::analysis::MappedSql;
use crate::base::{RelationKind, Severity, Value, VariableSet, counted};
use crate::config::{Storage, Test};

pub(super) fn data_test(model: &Model<'_>, site: &mut dyn Site, config: &Test) -> Result<()> {
    let mut failing =
        super::limited(None, &model.compiled.sql, config.limit.map(|limit| limit as usize));
    let probes = vec![Probe::query(model.select(), &VariableSet::default())];
    if let Some(kind) = model.stored_failures(config) {
        let (name, verb) =
            (model.table(), if kind == RelationKind::View { "VIEW" } else { "TABLE" });
        if site.table(&name)?.present().is_some_and(|existing| existing.kind != kind) {
            site.change(Change::Drop(name.clone()))?;
        }
        let sql = model
            .writer()
            .line(format_args!("CREATE OR REPLACE {verb} {name} AS"))
            .query(&failing)
            .finish();
        site.write(&Statement::new("store the failures", sql, Repeat::Always))?;
        failing = format!("SELECT * FROM {name}").into();
    }
    let Test { fail_calc, warn_if, error_if, .. } = config;
    let mut writer: Writer = model.writer();
    let columns = [
        format!("{fail_calc} AS failures"),
        format!("{fail_calc} {warn_if} AS warns"),
        format!("{fail_calc} {error_if} AS fails"),
    ];
    writer.line("SELECT").indented(|writer| _ = writer.items(columns));
    let sql: MappedSql =
        writer.line("FROM ").bracketed(|writer| _ = writer.query(&failing)).finish();
    let Some(found) =
        site.verify(&Statement::new(MAIN_STEP, sql, Repeat::Always).probed(probes))?
    else {
        return Ok(());
    };

    let Some([failures, warns, fails]) =
        found.rows.first().map(Vec::as_slice).filter(|_| found.rows.len() == 1)
    else {
        return Err(model
            .refuse(
                "fail_calc",
                format!("`fail_calc` must give one row, and gave {}", found.rows.len()),
            )
            .help("make it an aggregate"));
    };
    let failures = failures.to_string().parse::<f64>().unwrap_or(0.0) as i64;
    let outcome = |severity, condition: &Value| {
        let verb = if severity == Severity::Error { "fail" } else { "warn" };
        (
            severity,
            format!(
                "got {}, and is set to {verb} if {condition}",
                counted(failures.unsigned_abs() as usize, "result")
            ),
        )
    };
    let objection = match config.severity {
        Severity::Error if fails.is_truthy() => Some(outcome(Severity::Error, error_if)),
        _ => warns.is_truthy().then(|| outcome(Severity::Warning, warn_if)),
    };
    site.verdict(Verdict {
        failures: if objection.is_some() { failures } else { 0 },
        objection,
        freshness: None,
    });
    Ok(())
}

impl Model<'_> {
    /// The kind of relation that keeps a test's failing rows, if one does.
    pub fn stored_failures(&self, config: &Test) -> Option<RelationKind> {
        match config.storage {
            Storage::As(kind) => Some(kind),
            Storage::OnRequest if self.store_failures => Some(RelationKind::Table),
            Storage::OnRequest | Storage::Never => None,
        }
    }
}
