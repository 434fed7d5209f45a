//! Plain `incremental`.

use super::ddl::Dialect;
use super::destination::{must_rebuild, partial_refresh, prepare};
use super::fan::{Script, Write};
use super::merge::{Destination, MergeScript};
use super::relation::{self, MAIN_STEP};
use super::{
    Fact, Fan, Model, Probe, Repeat, Result, Set, Site, State, Statement, governance, partitions,
    schema,
};
use crate::base::VariableSet;
use crate::config::{Incremental, Merge, Microbatch, OnSchemaChange, ReplacePartitions};
use crate::project::Surroundings;

pub(super) fn plain(
    model: &Model<'_>,
    site: &mut dyn Site,
    strategy: &Incremental,
    on_change: OnSchemaChange,
) -> Result<()> {
    let name = model.table();
    let mut state = site.table(&name)?;
    let is_first = matches!(state, State::Absent) || must_rebuild(model, &state);
    if is_first {
        relation::protect_row_access_policies(model, site, &state)?;
    }
    model.hooked(site, |site| {
        if let Incremental::Microbatch(config, replace) = strategy {
            model.look_again_after_hooks(site, &mut state)?;
            return microbatch(model, site, config, replace, state, on_change);
        }
        if is_first || site.recall(Fact::Destination).is_some() {
            return relation::replace_table(model, site);
        }
        match state {
            State::Unknown => site.note(
                "this is a run on an existing table; `--full-refresh` shows how it is created"
                    .into(),
            ),
            _ => model.look_again_after_hooks(site, &mut state)?,
        }
        let no_parameters = VariableSet::default();
        governance::check_contract(model, site, &no_parameters)?;
        let columns = schema::reconcile(model, site, on_change, &state, &no_parameters)?;
        let destination = Destination {
            model,
            dialect: Dialect::Ours,
            name,
            table: state.present().cloned(),
            columns,
        };
        model.config.merge().map_or(Ok(()), |merge| destination.check_columns(merge))?;
        let query = &model.compiled.sql;
        match strategy {
            Incremental::Merge(merge) => site.write(&single_merge(&destination, merge)),
            Incremental::DeleteInsert(merge) => {
                site.write(&partitions::delete_and_insert(&destination, merge, query))
            }
            Incremental::InsertOverwrite(replace) | Incremental::Microbatch(_, replace) => {
                match replace.copies {
                    true => partitions::copy(&destination, site, replace, query, MAIN_STEP),
                    false => site.write(&partitions::replace(&destination, replace, query)),
                }
            }
        }
    })
}

fn single_merge(destination: &Destination<'_>, merge: &Merge) -> Statement {
    let (script, model, no_set) =
        (MergeScript { destination, merge }, destination.model, Set::default());
    let query = &model.compiled.sql;
    let probes =
        [vec![Probe::query(model.select(), &no_set.values)], script.probes(query, &no_set.values)]
            .concat();
    let sql = if script.needs_staging() {
        Write::Merge(script).script(query, &no_set)
    } else {
        script.inlined(query)
    };
    Statement {
        mutates: Some(destination.name.clone()),
        ..Statement::new(MAIN_STEP, sql, Repeat::UntilWritten).probed(probes)
    }
}

/// A fan-out over time, where each batch has SQL of its own.
fn microbatch(
    model: &Model<'_>,
    site: &mut dyn Site,
    config: &Microbatch,
    replace: &ReplacePartitions,
    state: State,
    on_change: OnSchemaChange,
) -> Result<()> {
    let (exists, is_rebuild) = (!matches!(state, State::Absent), must_rebuild(model, &state));
    if is_rebuild && exists && model.backfill.event_time_start.is_some() {
        return Err(partial_refresh(model));
    }
    let is_incremental = exists && !is_rebuild;
    let batches = site
        .recall_sets()
        .map_or_else(|| partitions::batches(model, config, is_incremental), Ok)?;
    let name = relation::destination(model, site, is_rebuild && exists)?;
    if site.recall(Fact::Written).is_none() {
        let destination =
            prepare(model, site, name.clone(), state, on_change, &VariableSet::default())?;
        let mut statements = Vec::new();
        for (batch, start) in batches.iter().filter_map(|batch| Some((batch, batch.partition?))) {
            let window = (start, config.size.step(start, 1).unwrap_or(jiff::civil::DateTime::MAX));
            // In dbt the first batch of a rebuild creates the table.
            let is_incremental = is_incremental || batch.index > 0;
            let compiled = site.compile(
                model.id,
                Surroundings { is_incremental, window: Some(window), ..Surroundings::default() },
            )?;
            let query = destination.redirect(&compiled.sql);
            match replace.copies {
                true => partitions::copy(
                    &destination,
                    site,
                    replace,
                    &query,
                    &batch.values.to_string(),
                )?,
                false => statements.push(partitions::replace(&destination, replace, &query)),
            }
        }
        if !replace.copies {
            let workers =
                if config.is_concurrent { model.analysis.project().target().threads } else { 1 };
            site.fan_out(&Fan {
                workers,
                ..model.fan(None, Some(&batches), Script::Each(statements))
            })?;
        }
        site.remember(Fact::Written, "")?;
    }
    relation::swap(model, site, &name)
}
