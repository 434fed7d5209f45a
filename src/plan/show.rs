//! The first rows of a query.

use super::writer::Writer;
use super::{Model, Repeat, Result, Site, Statement, sets};
use crate::analysis::{MappedSql, seed};
use crate::base::{Kind, Rows, Value};
use crate::config::Materialization;
use crate::sql;

/// The rows that `model` would stage for the first of its sets.
pub fn first_rows(model: &Model<'_>, site: &mut dyn Site, limit: Option<usize>) -> Result<Rows> {
    if let Materialization::Seed(config) = &model.config.materialization {
        let project = model.analysis.project();
        let seed = seed::read(&project.files()[project.declaration(model.id).span.file], config)?;
        let cell = |text: &str| if text.is_empty() { Kind::Null.into() } else { Value::from(text) };
        let rows = seed
            .rows
            .iter()
            .take(limit.unwrap_or(usize::MAX))
            .map(|row| row.iter().map(cell).collect());
        return Ok(Rows { rows: rows.collect(), columns: seed.columns });
    }
    let sets =
        model.config.fan_out().map(|fan_out| sets::resolve(model, site, fan_out)).transpose()?;
    let set = sets.flatten().into_iter().flatten().next().unwrap_or_default();
    let sql = limited(model.compiled.sql_header.as_ref(), &model.compiled.sql, limit);
    Ok(site
        .read(&Statement::new("show", sql, Repeat::Always).with(&set.values))?
        .unwrap_or_default())
}

/// `query` with at most `limit` rows, in its own order.
pub fn limited(header: Option<&MappedSql>, query: &MappedSql, limit: Option<usize>) -> MappedSql {
    let mut writer = Writer::after(header);
    // A subquery would lose its ORDER BY, but a query cannot have two LIMITs.
    match sql::significant_tokens(query.text()).any(|token| token.is("limit")) {
        true => writer.line("SELECT * FROM ").bracketed(|writer| _ = writer.query(query)),
        false => writer.query(query),
    };
    limit.inspect(|limit| _ = writer.line(format_args!("LIMIT {limit}")));
    writer.finish()
}
