//! Resolves a fan-out's variable sets, once.

use itertools::Itertools;
use jiff::civil::DateTime;

use super::writer::Writer;
use super::{Model, Repeat, Result, Site, Statement};
use crate::base::{Code, Diagnostic, Span, VariableSet};
use crate::config::{self, FanOut, Partitioned, SetSource};
use crate::sql;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Set {
    /// Its place among the sets as they were given, from 0.
    pub index: usize,
    pub values: VariableSet,
    /// For an overwrite, the start of the partition that it replaces, in UTC.
    pub partition: Option<DateTime>,
}

impl Set {
    pub fn numbered(sets: impl IntoIterator<Item = VariableSet>) -> Vec<Set> {
        sets.into_iter()
            .enumerate()
            .map(|(index, values)| Set { index, values, partition: None })
            .collect()
    }
}

/// The sets to run; `None` if they cannot be known.
pub(super) fn resolve(
    model: &Model<'_>,
    site: &mut dyn Site,
    fan_out: &FanOut,
) -> Result<Option<Vec<Set>>> {
    if let Some(sets) = site.recall_sets() {
        return Ok(Some(sets));
    }
    let given = match (&fan_out.source, &model.compiled.set_query) {
        _ if model.backfill.replaces_sets() => Some(super::backfill::sets(model, site, fan_out)?),
        (SetSource::Values(sets), _) => Some(sets.to_vec()),
        (_, query) => {
            let query = Writer::default().query(&query.clone().unwrap_or_default()).finish();
            let rows =
                site.read(&Statement::new("find the variable sets", query, Repeat::Always))?;
            rows.map(|rows| config::sets_from_rows(rows, model.sets_span())).transpose()?
        }
    };
    let Some(mut sets) = given.map(Set::numbered) else { return Ok(None) };
    check_parameters(model, &sets)?;
    if let Some(overwrite) = model.config.overwrite() {
        let meanings = config::bucket_sets(
            sets.iter().map(|set| &set.values),
            overwrite.partition.granularity,
        )
        .collect_vec();
        for (set, meaning) in sets.iter_mut().zip(meanings) {
            match meaning {
                Partitioned::Replaces(start) => set.partition = Some(start),
                Partitioned::Repeats(_) => {}
                Partitioned::Unfit(unfit) => {
                    return Err(Diagnostic::new(
                        Code::OverwriteParameter,
                        model.sets_span(),
                        unfit.message,
                    )
                    .help(unfit.help));
                }
            }
        }
    }
    let given = sets.len();
    if let Some(indexes) = &model.backfill.indexes {
        if let Some(index) = indexes.iter().find(|&&index| index >= given) {
            return Err(model.refuse(
                "execute_ext",
                format!("there is no set {index}: the {given} sets are numbered from 0"),
            ));
        }
        sets.retain(|set| indexes.contains(&set.index));
    }
    let chosen = sets.len();
    sets.retain(|set| set.partition.is_some() || model.config.overwrite().is_none());
    if sets.len() < chosen {
        site.note(format!(
            "{} of the sets are skipped, since an earlier one replaces the same partition",
            chosen - sets.len()
        ));
    }
    Ok(Some(sets))
}

/// `check` has seen the written sets, but neither a query's nor a backfill's.
fn check_parameters(model: &Model<'_>, sets: &[Set]) -> Result<()> {
    let compiled = model.compiled;
    let texts = std::iter::once(&compiled.sql)
        .chain(&compiled.sql_header)
        .filter(|_| compiled.unknown.is_none());
    for text in texts {
        for (name, range) in sql::parameters(text.text()).unique_by(|it| it.0) {
            if let Some(set) = sets.iter().find(|set| set.values.get(name).is_none()) {
                let span = text.locate(range).unwrap_or(model.sets_span());
                let refusal = Diagnostic::new(
                    Code::UnboundParameter,
                    span,
                    format!("`@{name}` has no value in the set {}", set.values),
                );
                return Err(refusal.help("give every set a value for it"));
            }
        }
    }
    Ok(())
}

impl Model<'_> {
    /// Where the source of the sets is written.
    pub(super) fn sets_span(&self) -> Span {
        let execute_ext = self.node().config.get("execute_ext");
        let source = config::EXECUTE_EXT_KEYS.iter().find_map(|key| execute_ext?.entry(key));
        source.map_or(Span::NOWHERE, |(key, _)| key.span).or(self.place("execute_ext"))
    }
}
