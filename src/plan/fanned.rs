//! The materializations that take `execute_ext`: `incremental_ext` and `script`.

use itertools::Itertools;

use super::destination::{mentions, must_rebuild, partial_refresh, prepare};
use super::fan::{Script, Write};
use super::merge::{Destination, MergeScript};
use super::overwrite::OverwriteScript;
use super::relation::{self, MAIN_STEP};
use super::{Fact, Fan, Model, Probe, Repeat, Result, Set, Site, State, Statement, sets};
use crate::analysis::MappedSql;
use crate::base::{Code, Diagnostic, Value, VariableSet};
use crate::config::{FanOut, OnSchemaChange, OverwriteMode, Strategy};
use crate::sql;

/// From this many sets on, a serial overwrite is worth a hint.
const LONG_SERIAL_RUN: usize = 20;

pub(super) fn script(
    model: &Model<'_>,
    site: &mut dyn Site,
    fan_out: Option<&FanOut>,
) -> Result<()> {
    if model.backfill.batch.is_some() && fan_out.is_some() {
        return Err(model
            .refuse("materialized", "a `script` cannot be batched")
            .help("run it without `--batch`"));
    }
    let mut writer = model.writer();
    // After a header, only a block can still start with DECLARE.
    let sql = match model.compiled.sql_header {
        Some(_) => writer
            .line("BEGIN")
            .indented(|writer| _ = writer.statements(&model.compiled.sql))
            .line("END;"),
        None => writer.query(&model.compiled.sql),
    };
    let (sql, target) = (sql.finish(), model.analysis.project().target());
    model.hooked(site, |site| {
        let Some(fan_out) = fan_out else {
            let probes = vec![Probe {
                part: "script",
                underestimates: true,
                ..Probe::query(sql.clone(), &VariableSet::default())
            }];
            return site.write(&Statement::new(MAIN_STEP, sql, Repeat::IfUntouched).probed(probes));
        };
        let sets = sets::resolve(model, site, fan_out)?;
        if sets.as_ref().is_some_and(Vec::is_empty) {
            site.note("there are no variable sets, and so nothing to do".into());
            return Ok(());
        }
        site.fan_out(&model.fan(Some(fan_out), sets.as_deref(), Script::written(sql, target)))
    })
}

pub(super) fn incremental_ext(
    model: &Model<'_>,
    site: &mut dyn Site,
    strategy: &Strategy,
    on_change: OnSchemaChange,
) -> Result<()> {
    let fan_out = model.config.fan_out();
    let mut state = site.table(&model.table())?;
    let is_rebuild = must_rebuild(model, &state);
    if fan_out.is_some() {
        check_backfill(model)?;
    }
    if is_rebuild {
        relation::protect_row_access_policies(model, site, &state)?;
    }
    // As in the adapter, an overwrite knows its sets before the hooks run, and a merge after them.
    let resolve = |site: &mut dyn Site| match fan_out {
        Some(fan_out) => {
            sets::resolve(model, site, fan_out).and_then(|sets| require_some(model, sets))
        }
        None => Ok(Some(vec![Set::default()])),
    };
    let early = model.config.overwrite().map(|_| resolve(site)).transpose()?;
    if let Some(Some(sets)) = &early {
        check_expiry(model, site, sets, state.present().filter(|_| !is_rebuild))?;
    }
    model.hooked(site, |site| {
        let sets = early.map_or_else(|| resolve(site), Ok)?;
        model.look_again_after_hooks(site, &mut state)?;
        let name =
            relation::destination(model, site, is_rebuild && !matches!(state, State::Absent))?;
        if site.recall(Fact::Written).is_none() {
            let first =
                sets.iter().flatten().next().map(|set| set.values.clone()).unwrap_or_default();
            let destination = prepare(model, site, name.clone(), state, on_change, &first)?;
            write(&destination, site, strategy, sets.as_deref())?;
            site.remember(Fact::Written, "")?;
        }
        relation::swap(model, site, &name)
    })
}

fn require_some(model: &Model<'_>, sets: Option<Vec<Set>>) -> Result<Option<Vec<Set>>> {
    if sets.as_ref().is_some_and(Vec::is_empty) {
        let refusal = Diagnostic::new(
            Code::VariableSetEmpty,
            model.sets_span(),
            "there are no variable sets",
        );
        return Err(refusal.help(
            "`incremental_ext` needs at least one: check the query or the relation that gives them",
        ));
    }
    Ok(sets)
}

fn check_backfill(model: &Model<'_>) -> Result<()> {
    if model.is_full_refresh() && model.backfill.is_partial() {
        return Err(partial_refresh(model));
    }
    if model.backfill.batch.is_none() {
        return Ok(());
    }
    let refuse = |text: &MappedSql, range, why: &str| {
        let span = text.locate(range).unwrap_or(model.place("execute_ext"));
        let message = format!("batching could change the rows, since {why}");
        Err(Diagnostic::new(Code::RunFailed, span, message).help("run it without `--batch`"))
    };
    if let Some(&range) = mentions(model.compiled.sql.text(), &model.table()).first() {
        return refuse(&model.compiled.sql, range, "the model reads its own table");
    }
    let predicates = model.config.merge().map(super::merge::predicates).unwrap_or_default();
    let shared = model.compiled.sql_header.iter().map(|it| (it, "`sql_header`"));
    for (text, what) in shared.chain(predicates.iter().map(|it| (it, "`incremental_predicates`"))) {
        if let Some((_, range)) = sql::parameters(text.text()).next() {
            return refuse(text, range, &format!("{what} uses a parameter"));
        }
        if let Some(&range) = mentions(text.text(), &model.table()).first() {
            return refuse(text, range, &format!("{what} reads the model's own table"));
        }
    }
    Ok(())
}

/// The rows of an expired partition vanish as they are written.
fn check_expiry(
    model: &Model<'_>,
    site: &mut dyn Site,
    sets: &[Set],
    existing: Option<&crate::base::Table>,
) -> Result<()> {
    let spec = &model.config.table;
    let configured = spec
        .partition_expiration_days
        .and_then(|days| jiff::SignedDuration::try_from_secs_f64(days * 86_400.0).ok());
    let lifetime = existing.map_or(configured, |table| table.partition_expiration);
    let (Some(lifetime), Some(partition)) = (lifetime, spec.time_partition()) else {
        return Ok(());
    };
    let expires =
        |set: &Set| partition.granularity.step(set.partition?, 1)?.checked_add(lifetime).ok();
    let expired = sets
        .iter()
        .filter(|set| expires(set).is_some_and(|moment| moment <= model.now()))
        .collect_vec();
    let Some(newest) = expired.iter().max_by_key(|set| set.partition) else { return Ok(()) };
    let days = lifetime.as_secs_f64() / 86_400.0;
    let message = format!(
        "{} of the partitions, up to {}, have expired: the table keeps {days} days",
        expired.len(),
        newest.values
    );
    if model.backfill.replaces_sets() && model.backfill.changed.is_none() {
        return Err(model
            .refuse("partition_expiration_days", message)
            .help("start the backfill later, or keep partitions longer"));
    }
    site.note(message);
    Ok(())
}

fn write(
    destination: &Destination<'_>,
    site: &mut dyn Site,
    strategy: &Strategy,
    sets: Option<&[Set]>,
) -> Result<()> {
    let (model, fan_out) = (destination.model, destination.model.config.fan_out());
    let query = destination.redirect(&model.compiled.sql);
    let write = match strategy {
        Strategy::Merge(merge, _) => {
            destination.check_columns(merge)?;
            Write::Merge(MergeScript { destination, merge })
        }
        Strategy::Overwrite(overwrite, _) => {
            Write::Overwrite(OverwriteScript { destination, overwrite })
        }
    };
    let is_batched =
        (model.backfill.batch.is_some() && fan_out.is_some()) || model.avoids_transactions();
    let mut fan = model.fan(fan_out, sets, Script::Staged { query, write, is_batched });
    if (!is_batched || model.reads_itself())
        && model.config.overwrite().is_some_and(|it| it.mode == OverwriteMode::Consistency)
    {
        // A transaction claims the whole table.
        fan.workers = 1;
        if fan.sets.len() >= LONG_SERIAL_RUN {
            let hint =
                "`--batch N` would replace N partitions in each job, atomically and in parallel";
            site.note(format!("these {} sets run one at a time; {hint}", fan.sets.len()));
        }
    }
    site.fan_out(&fan)?;
    match strategy {
        Strategy::Merge(merge, Some(_)) if sets.is_none_or(|sets| sets.len() > 1) => {
            check_keys(&MergeScript { destination, merge }, site)
        }
        _ => Ok(()),
    }
}

/// Merges that only insert never conflict, so two sets can both insert one key.
fn check_keys(script: &MergeScript<'_>, site: &mut dyn Site) -> Result<()> {
    let Some(key) = &script.merge.key else { return Ok(()) };
    let sql = script.duplicate_keys(key);
    let probes = script.destination.table.iter().map(|_| Probe {
        part: "check of the keys",
        ..Probe::query(sql.clone(), &VariableSet::default())
    });
    let statement = Statement::new("check that no key is there twice", sql.clone(), Repeat::Always)
        .probed(probes.collect());
    let Some(found) = site.verify(&statement)?.filter(|found| !found.rows.is_empty()) else {
        return Ok(());
    };
    let keys = found.rows.iter().map(|row| {
        key.columns.iter().zip(row).map(|(column, value)| format!("{column}={value}")).join(", ")
    });
    let message = format!(
        "{} holds the same `unique_key` more than once: {}",
        script.destination.name,
        { keys }.join("; ")
    );
    let help = "make sure that each key comes from one row of one set, then delete the extra rows or run a full refresh";
    Err(script.destination.model.refuse("unique_key", message).help(help))
}

impl Model<'_> {
    /// `sets` are `None` if they cannot be known.
    pub(super) fn fan<'a>(
        &self,
        fan_out: Option<&FanOut>,
        sets: Option<&'a [Set]>,
        script: Script<'a>,
    ) -> Fan<'a> {
        const STAND_IN: &[Set] =
            &[Set { index: 0, values: VariableSet(Vec::new()), partition: None }];
        let written =
            self.node().config.get("execute_ext").and_then(|it| it.get("variable_set_values"));
        let written = written.filter(|_| !self.backfill.replaces_sets());
        let mut fan = Fan {
            sets: sets.unwrap_or(STAND_IN),
            workers: 1,
            batch: 1,
            span: self.sets_span(),
            written: written.cloned().unwrap_or(Value::NULL),
            script,
        };
        fan.batch = fan.fit_batch(fan_out.and(self.backfill.batch).unwrap_or(1));
        let jobs = sets.map_or(usize::MAX, |sets| sets.len().div_ceil(fan.batch));
        fan.workers =
            fan_out.map_or(1, |it| it.pool.workers(self.analysis.project().target().threads, jobs));
        fan
    }
}
