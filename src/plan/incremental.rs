//! The materializations that write into what is there: `incremental`, `incremental_ext` and `script`.

use itertools::Itertools;

use super::ddl::{self, Dialect};
use super::fan::{Script, Write};
use super::merge::{Destination, MergeScript};
use super::overwrite::OverwriteScript;
use super::relation::{self, MAIN_STEP};
use super::{
    Fact, Fan, Model, Probe, Repeat, Result, Set, Site, State, Statement, governance, partitions,
    schema, sets,
};
use crate::analysis::MappedSql;
use crate::base::{Code, Diagnostic, RelationKind, TableName, TextRange, Value, VariableSet};
use crate::config::{
    FanOut, Incremental, Merge, Microbatch, OnSchemaChange, OverwriteMode, ReplacePartitions,
    Strategy,
};
use crate::project::Surroundings;
use crate::sql::{self, TokenKind};

/// From this many sets on, a serial overwrite is worth a hint.
const LONG_SERIAL_RUN: usize = 20;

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

pub(super) fn fanned(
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

fn must_rebuild(model: &Model<'_>, state: &State) -> bool {
    model.is_full_refresh()
        || state.present().is_some_and(|existing| existing.kind != RelationKind::Table)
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

fn partial_refresh(model: &Model<'_>) -> Diagnostic {
    let refusal = model.refuse(
        "full_refresh",
        "a full refresh of only some sets would erase the rows of the rest",
    );
    refusal.help("run these sets without a full refresh, or refresh with the model's own sets")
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
    if model.backfill.replaces_sets() {
        return Err(model
            .refuse("partition_expiration_days", message)
            .help("start the backfill later, or keep partitions longer"));
    }
    site.note(message);
    Ok(())
}

/// Makes `name` ready for the sets. `state` is that of the model's own table.
fn prepare<'a>(
    model: &'a Model<'a>,
    site: &mut dyn Site,
    name: TableName,
    state: State,
    on_change: OnSchemaChange,
    first: &VariableSet,
) -> Result<Destination<'a>> {
    governance::check_contract(model, site, first)?;
    let is_own = name == model.table();
    let was_created = site.recall(Fact::Created);
    let mut state = match (is_own, &was_created) {
        (true, _) => state,
        (false, Some(_)) => site.table(&name)?,
        (false, None) => State::Absent,
    };
    let is_new = matches!(state, State::Absent);
    if state.present().is_none() && was_created.is_none() {
        let sql = model.create("CREATE TABLE IF NOT EXISTS", &name, |writer| {
            ddl::no_rows_of(writer, &model.compiled.sql)
        })?;
        site.write(&Statement::new("create the table", sql, Repeat::Always).with(first))?;
        state = site.table(&name)?;
    }
    let created = |state: &State| {
        state.present().map(|table| table.created.map(|it| it.to_string()).unwrap_or_default())
    };
    if was_created.is_some() && was_created != created(&state) {
        let refusal = model.refuse(
            "materialized",
            format!("{name} has been dropped or replaced since the run that this resumes"),
        );
        return Err(
            refusal.help("the sets that had succeeded may be missing from it: start a new run")
        );
    }
    let on_change = if is_new || !is_own { OnSchemaChange::Ignore } else { on_change };
    let columns = schema::reconcile(model, site, on_change, &state, first)?;
    if on_change == OnSchemaChange::SyncAllColumns {
        state = site.table(&name)?;
    }
    site.remember(Fact::Created, &created(&state).unwrap_or_default())?;
    Ok(Destination {
        model,
        dialect: Dialect::Ours,
        name,
        table: state.present().cloned(),
        columns,
    })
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
    let is_batched = model.backfill.batch.is_some() && fan_out.is_some();
    let mut fan = model.fan(fan_out, sets, Script::Staged { query, write, is_batched });
    if !is_batched
        && model.config.overwrite().is_some_and(|it| it.mode == OverwriteMode::Consistency)
    {
        // A transaction claims the whole table.
        fan.workers = 1;
        if fan.sets.len() >= LONG_SERIAL_RUN {
            site.note(format!("these {} sets run one at a time; `--batch N` would replace N partitions in each job, atomically and in parallel", fan.sets.len()));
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

/// Where `sql` names `table`, with or without its project and its backticks.
fn mentions(sql: &str, table: &TableName) -> Vec<TextRange> {
    if !sql.contains(&*table.table) {
        return Vec::new();
    }
    let is_part = |token: &sql::Token<'_>| {
        matches!(token.kind, TokenKind::Word | TokenKind::QuotedIdentifier | TokenKind::Number)
            || token.is(".")
            || token.is("-")
    };
    let names = [
        format!("{}.{}.{}", table.project, table.dataset, table.table),
        format!("{}.{}", table.dataset, table.table),
    ];
    let parts = sql::tokenize(sql).filter(is_part).map(|token| token.range);
    let paths =
        parts.coalesce(|a, b| if a.end() == b.start() { Ok(a.cover(b)) } else { Err((a, b)) });
    paths
        .filter(|&path| {
            sql[path].contains(&*table.table) && names.contains(&sql[path].replace('`', ""))
        })
        .collect()
}

impl Destination<'_> {
    /// In a full refresh `this` is the table being built: a model that leaves out the rows of the old
    /// one would otherwise lose them.
    fn redirect(&self, query: &MappedSql) -> MappedSql {
        let own = mentions(query.text(), &self.model.table())
            .into_iter()
            .filter(|_| self.name != self.model.table());
        query.edit(own.map(|range| (range, self.name.to_string())))
    }
}

impl Model<'_> {
    pub(super) fn reads_itself(&self) -> bool {
        !mentions(self.compiled.sql.text(), &self.table()).is_empty()
    }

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

    /// A pre-hook may have created, altered or dropped the table.
    fn look_again_after_hooks(&self, site: &mut dyn Site, state: &mut State) -> Result<()> {
        if self.node().config.hooks("pre-hook").next().is_some() {
            *state = site.table(&self.table())?;
        }
        Ok(())
    }
}
