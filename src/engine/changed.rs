//! `--changed`: asks the gateway for a model's sets before it runs, and checkpoints after.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};

use super::live::Live;
use super::{Event, Refusal, Session};
use crate::analysis::{Analysis, Compiled};
use crate::base::{
    Code, Diagnostic, Granularity, Moment, Partitioning, RelationKind, Table, TableName, counted,
    quote,
};
use crate::config::{MAX_SETS, Materialization};
use crate::gateway::{self, Backlog, Time};
use crate::plan::{
    self, Backfill, Changed, Fact, Model, Online, PartitionParameter, Preview, PreviewOptions,
    SetArgument, Site, State,
};
use crate::project::{NodeId, NodeKind};

/// What a run sets out to do. It is in the run's record, so a retry checkpoints the same ends.
#[derive(Serialize, Deserialize)]
struct Catch {
    sets: Vec<SetArgument>,
    /// Each upstream, with the start and the end of its window.
    windows: Vec<(String, Option<Time>, Time)>,
    /// One line for each upstream.
    #[serde(skip)]
    notes: Vec<String>,
}

struct Finder<'a, 'live> {
    site: &'a mut Live<'live>,
    model: &'a Model<'a>,
    changed: &'a Changed,
    parameter: PartitionParameter,
    own: TableName,
}

/// Refuses a `--changed` that is about none of `ids`, or about one that cannot take it.
pub(super) fn admit(
    analysis: &Analysis,
    ids: &[NodeId],
    backfill: &Backfill,
) -> Result<(), Refusal> {
    let Some(changed) = &backfill.changed else { return Ok(()) };
    let project = analysis.project();
    let models = ids.iter().filter(|&&id| project.kind(id) == NodeKind::Model);
    let configs = models.filter_map(|&id| Some((id, analysis.config(id).config.as_ref()?)));
    let mut read = Vec::new();
    for (id, config) in configs.filter(|(_, config)| config.fan_out().is_some()) {
        let upstreams = changed.upstreams_of(project, id).map_err(Refusal::Usage)?;
        if !upstreams.is_empty() {
            let model = Model {
                analysis,
                id,
                config,
                compiled: analysis.compiled(id),
                backfill,
                store_failures: false,
            };
            model.partition_parameter().map_err(|error| Refusal::Findings(vec![error]))?;
            read.extend(upstreams);
        }
    }
    for name in &changed.upstreams {
        if !read.contains(&plan::table_named(project, name).map_err(Refusal::Usage)?.1) {
            return Err(Refusal::usage(format!(
                "no selected model with `execute_ext` reads `{name}`, itself or through views"
            )));
        }
    }
    match !read.is_empty() {
        true => super::gateway::require_config(analysis).map(drop).map_err(Refusal::Usage),
        false => Err(Refusal::usage(
            "no selected model with `execute_ext` reads a table with `enable_changetracking`: name one after `--changed`",
        )),
    }
}

/// Runs `build` for the changed partitions, and then checkpoints. Without `--changed` it just runs it.
pub(super) fn build(
    site: &mut Live<'_>,
    model: &Model<'_>,
    build: impl FnOnce(&Model<'_>, &mut Live<'_>) -> plan::Result<()>,
) -> plan::Result<()> {
    let Some(catch) = Catch::find(site, model)? else { return build(model, site) };
    catch.notes.iter().for_each(|note| site.note(note.clone()));
    if let Some(backfill) = catch.backfill(model.backfill) {
        build(&Model { backfill: &backfill, ..*model }, site)?;
    }
    catch.checkpoint(site, model.id)
}

/// `plan::preview`, online, with the sets that `--changed` would take.
pub(super) fn preview(
    site: &mut Live<'_>,
    id: NodeId,
    compiled: &Compiled,
    options: &PreviewOptions,
) -> Result<Preview, Vec<Diagnostic>> {
    let (session, backfill) = (site.session().clone(), &options.backfill);
    let analysis = &session.analysis;
    let model = analysis.config(id).config.as_ref();
    let model = model.map(|config| Model {
        analysis,
        id,
        config,
        compiled,
        backfill,
        store_failures: false,
    });
    let catch = model
        .map(|model| Catch::find(site, &model))
        .transpose()
        .map_err(|error| vec![error])?
        .flatten();
    let notes: String = catch
        .iter()
        .flat_map(|it| &it.notes)
        .map(|note| format!("-- {}\n", quote::comment(note)))
        .collect();
    let Some(backfill) = catch.map_or(Some(backfill.clone()), |it| it.backfill(backfill)) else {
        return Ok(Preview { sql: notes + "-- There is nothing to run.", ..Preview::default() });
    };
    let options = PreviewOptions { backfill, ..options.clone() };
    let preview = plan::preview(analysis, id, &options, Some(Online { compiled, site }))?;
    Ok(Preview { sql: notes + &preview.sql, ..preview })
}

impl Catch {
    /// `None` if `--changed` is absent, or not about this model.
    fn find(site: &mut Live<'_>, model: &Model<'_>) -> plan::Result<Option<Catch>> {
        let project = model.analysis.project();
        let Some(changed) =
            model.backfill.changed.as_ref().filter(|_| model.config.fan_out().is_some())
        else {
            return Ok(None);
        };
        let upstreams = changed.upstreams_of(project, model.id)?;
        if upstreams.is_empty() {
            return Ok(None);
        } else if let Some(earlier) = site.recall(Fact::Changes) {
            return serde_json::from_str(&earlier).map_err(|error| failed(site, error));
        }
        let (parameter, own) = (model.partition_parameter()?, project.node(model.id).table());
        let catch = Finder { site, model, changed, parameter, own }.find(&upstreams)?;
        site.remember(Fact::Changes, &serde_json::json!(catch).to_string())?;
        Ok(Some(catch))
    }

    /// `None` if there is nothing to do.
    fn backfill(&self, given: &Backfill) -> Option<Backfill> {
        (!self.sets.is_empty()).then(|| Backfill { sets: self.sets.clone(), ..given.clone() })
    }

    /// Only for a run in which every set has succeeded.
    fn checkpoint(&self, site: &Live<'_>, id: NodeId) -> plan::Result<()> {
        let (session, project) = (site.session(), site.session().analysis.project());
        let write = async {
            let windows = self
                .windows
                .iter()
                .map(|(name, start, end)| Ok((gateway::parse_table(name)?, *start, *end)));
            let windows = windows.collect::<gateway::Result<Vec<_>>>()?;
            session
                .gateway()?
                .catch_up(&project.node(id).table(), &windows, &project.options().invocation.id)
                .await
        };
        match session.request.dry_run || session.request.backfill.indexes.is_some() {
            true => Ok(()),
            false => session.block_on(write).map_err(|error| failed(site, error)),
        }
    }
}

impl Finder<'_, '_> {
    fn find(&mut self, upstreams: &[TableName]) -> plan::Result<Catch> {
        let (session, name) = (self.site.session().clone(), self.site.report.name.clone());
        let invocation = &session.analysis.project().options().invocation.id;
        // A script builds no table of its own.
        let exists = matches!(self.model.config.materialization, Materialization::Script(_))
            || matches!(self.site.table(&self.own)?, State::Present(_));
        let mut catch = Catch { sets: Vec::new(), windows: Vec::new(), notes: Vec::new() };
        let (mut partitions, mut takes_all) = (BTreeSet::new(), false);
        let granularities =
            upstreams.iter().map(|it| self.granularity_of(it)).collect::<plan::Result<Vec<_>>>()?;
        let to = self.parameter.granularity(granularities.iter().flatten().min().copied());
        for (upstream, from) in upstreams.iter().zip(granularities) {
            let backlog = async {
                session
                    .gateway()?
                    .backlog(&self.own, upstream, invocation, !session.request.dry_run)
                    .await
            };
            let Backlog { start, end, ids } = self.ask(backlog)?;
            let starts = ids.and_then(|ids| {
                ids.iter().map(|id| Some(Moment::parse(id)?.datetime())).collect::<Option<Vec<_>>>()
            });
            let (found, what) = match (starts.zip(from), start) {
                (Some((starts, from)), Some(start)) if exists => {
                    let what =
                        format!("{} changed since {start} UTC", counted(starts.len(), "partition"));
                    (plan::overlapping(&starts, from, to), what)
                }
                _ => {
                    takes_all = true;
                    let why = match start {
                        _ if !exists => "the model has no table yet".to_owned(),
                        _ if from.is_none() => {
                            "it has none by time, so those of the model's table are taken"
                                .to_owned()
                        }
                        None => "the model has no checkpoint for it".to_owned(),
                        Some(start) => format!("its log cannot tell which have since {start} UTC"),
                    };
                    (self.all(upstream, to)?, format!("all partitions count as changed, as {why}"))
                }
            };
            catch.notes.push(format!("{name}: in {}.{}, {what}", upstream.dataset, upstream.table));
            partitions.extend(self.with_lookback(&found, to, end)?);
            catch.windows.push((gateway::full_name(upstream), start, end));
        }
        if partitions.len() > MAX_SETS {
            return Err(failed(self.site, format!("more than {MAX_SETS} partitions have changed"))
                .help("backfill them with `--range`, then set the checkpoint with `gateway checkpoint --set`"));
        } else if takes_all {
            self.confirm(&session, partitions.len(), &mut catch.notes)?;
        }
        let set = |start| SetArgument::of(&self.parameter.name, gateway::partition_id(to, start));
        catch.sets = partitions.into_iter().map(set).collect();
        Ok(catch)
    }

    fn granularity_of(&mut self, upstream: &TableName) -> plan::Result<Option<Granularity>> {
        match self.site.table(upstream)? {
            State::Present(table) if table.kind == RelationKind::View => {
                Err(failed(self.site, format!("{upstream} is a view, which has no partitions"))
                    .help("name the table that it reads"))
            }
            State::Present(table) => Ok(match *table {
                Table { partitioning: Some(Partitioning::Time { granularity, .. }), .. } => {
                    Some(granularity)
                }
                _ => None,
            }),
            _ => {
                Err(failed(self.site, format!("there is no table {upstream} to take changes from")))
            }
        }
    }

    /// The target's own are among them, so that one whose upstream rows are all gone is emptied.
    fn all(&self, upstream: &TableName, to: Granularity) -> plan::Result<BTreeSet<DateTime>> {
        match [self.partitions_of(upstream, to)?, self.partitions_of(&self.own, to)?] {
            [None, None] => Err(failed(self.site, format!("neither {upstream} nor the model's table has partitions by time"))
                .help("name the partitioned table that the model reads, or run the model once without `--changed`")),
            both => Ok(both.into_iter().flatten().flatten().collect()),
        }
    }

    fn partitions_of(
        &self,
        table: &TableName,
        to: Granularity,
    ) -> plan::Result<Option<BTreeSet<DateTime>>> {
        let found = self.ask(gateway::partitions_of(&self.site.session().client, table))?;
        Ok(found.map(|(from, starts)| plan::overlapping(&starts, from, to)))
    }

    /// A rolling window makes no partition in the future, beyond those that the target has.
    fn with_lookback(
        &self,
        found: &BTreeSet<DateTime>,
        to: Granularity,
        now: Time,
    ) -> plan::Result<BTreeSet<DateTime>> {
        let reading = |last| plan::reading(found, to, self.changed.lookback, last);
        let present = reading(now.0);
        if present.len() > MAX_SETS || present == reading(DateTime::MAX) {
            return Ok(present);
        }
        let latest = self.partitions_of(&self.own, to)?.and_then(|own| own.last().copied());
        Ok(reading(latest.map_or(now.0, |latest| latest.max(now.0))))
    }

    /// The `notes` say why, so they come before the question.
    fn confirm(
        &mut self,
        session: &Session,
        count: usize,
        notes: &mut Vec<String>,
    ) -> plan::Result<()> {
        if count <= Changed::ASKS_ABOVE || self.changed.is_confirmed || session.request.dry_run {
            return Ok(());
        }
        notes.drain(..).for_each(|note| self.site.note(note));
        let (answer, name) = (
            AtomicBool::new(false),
            &self.model.analysis.project().declaration(self.model.id).name,
        );
        let question = format!("Run all {count} partitions of {name}?");
        session.emit(Event::Question {
            node: &self.site.report.node,
            question: &question,
            answer: &answer,
        });
        match answer.load(Ordering::Relaxed) {
            true => Ok(()),
            false => Err(failed(self.site, format!("`--changed` would run all {count} partitions, and asks above {}", Changed::ASKS_ABOVE))
                .help("pass `--yes`, or if the table is up to date, set its checkpoint with `gateway checkpoint --set`")),
        }
    }

    fn ask<T>(&self, call: impl Future<Output = gateway::Result<T>>) -> plan::Result<T> {
        self.site.session().ask_gateway(call).map_err(|error| failed(self.site, error))
    }
}

fn failed(site: &Live<'_>, error: impl ToString) -> Diagnostic {
    Diagnostic::new(Code::RunFailed, site.span(), error.to_string())
}
