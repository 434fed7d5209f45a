//! The commands that build a model: run, estimate and retry.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::{Value as Json, json};
use tower_lsp_server::jsonrpc::{Error, Result};
use tower_lsp_server::ls_types::notification::LogMessage;
use tower_lsp_server::ls_types::{LogMessageParams, MessageType};

use super::commands::{Arguments, Call, Choices, Verb};
use super::failures::{self, Failure};
use super::feed::Feed;
use super::snapshot::Snapshot;
use super::transport::CANCELLED;
use super::{Server, compute, failed};
use crate::base::{Code, Diagnostic, Span, counted};
use crate::engine::{Command, Cost, Engine, Event, Refusal, Report, Request, SetState, Status};
use crate::project::{NodeId, NodeKind, Selection};
use crate::template::LogLevel;

type Ran = std::result::Result<Report, Refusal>;

/// A command that is ready for the engine.
struct Run {
    verb: Verb,
    /// Read afresh, with the command's options.
    snapshot: Snapshot,
    node: NodeId,
    request: Request,
    /// The question to ask first, if the run would replace a table that it otherwise adds to.
    warning: Option<String>,
}

impl Server {
    pub(super) async fn run(&self, verb: Verb, call: Call) -> Result<Json> {
        let target = &call.arguments.choices.target;
        let target = target.as_deref().unwrap_or(&call.snapshot.project().target().name);
        let registered = self.register(&call, (verb != Verb::Estimate).then(|| target.into()))?;
        let prepared = call.clone();
        let run = Arc::new(compute(move || Run::prepare(verb, &prepared)).await?);
        let id = registered.job.id;
        if let Some(warning) = run.warning.clone()
            && !self.confirm(warning, "Full refresh").await
        {
            return Ok(run.outcome(id, &Err(Refusal::Cancelled), json!([])));
        }

        let feed = Arc::new(Mutex::new(Feed::default()));
        let heading = json!({
            "id": id, "command": verb.as_str(), "uri": call.arguments.uri, "name": run.name(),
            "target": run.snapshot.project().target().name, "local": call.is_local(),
            "startedAt": jiff::Timestamp::now(), "nodes": [], "sets": [], "messages": [],
        });
        let notify = |changes: Json| {
            let mut params = heading.clone();
            if let (Json::Object(params), Json::Object(changes)) = (&mut params, changes) {
                params.extend(changes);
            }
            if call.snapshot.client.is_plugin {
                self.outbox.send("dbt-fanout/run", params);
            }
        };
        notify(Json::Null);
        let headway = || {
            let mut feed = feed.lock();
            self.changes(&run, &mut feed).map(notify);
            feed.headway()
        };
        let (observed, sent) = (feed.clone(), run.clone());
        let observer = move |event: Event<'_>| observed.lock().observe(event);
        let work = move |server: &Server, engine| sent.send(server, engine);
        let ran = registered.carry_out(run.title(), observer, headway, work).await;
        let ran = ran.unwrap_or_else(|error| {
            Err(Refusal::Usage(Diagnostic::new(Code::RunFailed, Span::NOWHERE, error.message)))
        });

        std::iter::from_fn(|| self.changes(&run, &mut feed.lock())).for_each(notify);
        let outcome = run.outcome(id, &ran, feed.lock().nodes());
        self.mark_failures(&run, &call, &ran).await;
        drop(registered);
        notify(json!({"outcome": outcome}));
        self.conclude(&call, &outcome);
        Ok(outcome)
    }

    async fn confirm(&self, question: String, yes: &str) -> bool {
        self.ask(MessageType::WARNING, question, &[yes, "Cancel"]).await.as_deref() == Some(yes)
    }

    /// Tells the user how a command ended, unless a plugin does.
    pub(super) fn conclude(&self, call: &Call, outcome: &Json) {
        let typ = if outcome["status"] == "error" { MessageType::ERROR } else { MessageType::INFO };
        if !call.snapshot.client.is_plugin {
            self.outbox.tell(typ, outcome["message"].as_str().unwrap_or_default());
        }
    }

    /// What to tell a plugin. Another client gets only the templates' messages, in its log.
    fn changes(&self, run: &Run, feed: &mut Feed) -> Option<Json> {
        if run.snapshot.client.is_plugin {
            let own = &*run.snapshot.project().declaration(run.node).unique_id;
            return feed.take_changes(|node, set, error| {
                let entry = (node == own).then(|| failures::entry(&run.snapshot, run.node, set));
                json!(run.snapshot.location(entry.flatten().unwrap_or(error)))
            });
        }
        feed.forget_sets();
        for (level, message) in feed.take_messages() {
            let typ =
                if level == LogLevel::Warning { MessageType::WARNING } else { MessageType::INFO };
            self.outbox.notify::<LogMessage>(LogMessageParams { typ, message });
        }
        None
    }

    /// Shows what failed, in place of what failed the last time, and waits until it is published.
    async fn mark_failures(&self, run: &Run, call: &Call, ran: &Ran) {
        let Some(file) = call.file else { return };
        let (errors, failed_sets) = match ran {
            Ok(report) => {
                let failed_sets = report.nodes.iter().map(|it| it.count(SetState::Error)).sum();
                let marks = report.nodes.iter().flat_map(|it| failures::of_sets(&run.snapshot, it));
                (errors_of(ran).into_iter().chain(marks).collect_vec(), failed_sets)
            }
            // The other reasons for a refusal are findings of `check`, which the user sees already.
            Err(Refusal::Findings(errors))
                if errors.iter().any(|it| it.code == Code::RunFailed) =>
            {
                (errors.iter().filter(|it| it.code == Code::RunFailed).cloned().collect(), 0)
            }
            Err(_) => return,
        };
        let is_unfinished = ran.as_ref().is_ok_and(|report| report.status() != Status::Success);
        let ran = run.snapshot.project();
        let choices = Choices {
            target: Some(ran.target().name.to_string()),
            local: Some(call.is_local()),
            node: call.arguments.choices.node.clone(),
            ..Choices::default()
        };
        let retry = Arguments { uri: call.arguments.uri.clone(), choices };
        self.write(|workspace| {
            let Some(project) = workspace.project_of(&call.snapshot) else { return };
            let earlier = project.current.failures.get(&file).and_then(|it| it.retry.clone());
            if run.verb == Verb::Estimate && earlier.is_some() && errors.is_empty() {
                return;
            }
            let model = ran.declaration(run.node).span;
            let findings = failures::findings(errors, ran, &project.current, model);
            let retry =
                if run.verb == Verb::Estimate { earlier } else { is_unfinished.then_some(retry) };
            let is_left = retry.is_some() || !findings.is_empty();
            project.set_failure(file, is_left.then_some(Failure { findings, failed_sets, retry }));
        });
        self.when(|workspace| {
            workspace.projects.iter().all(|it| it.urgent.is_empty()).then_some(())
        })
        .await;
    }
}

impl Run {
    fn prepare(verb: Verb, call: &Call) -> Result<Run> {
        let choices = &call.arguments.choices;
        let (backfill, has_upstream) = (choices.backfill()?, choices.upstream == Some(true));
        if has_upstream && (backfill.is_partial() || choices.is_full_refresh()) {
            let message = "`upstream` goes with neither a full refresh nor a choice of sets";
            return Err(Error::invalid_params(message));
        }
        let kind = call.snapshot.project().declaration(call.node(&call.snapshot)?).kind;
        let command = match kind {
            _ if has_upstream => Command::Build,
            NodeKind::Model => Command::Run,
            NodeKind::Seed => Command::Seed,
            _ => Command::Build,
        };
        let snapshot = call.reload(command.as_str());
        let node = call.node(&snapshot)?;
        let mut selector = selector(&snapshot, node)?;
        if has_upstream {
            selector.insert(0, '+');
        }
        let selection = Selection { select: vec![selector], ..Selection::default() };
        let request = Request {
            backfill,
            dry_run: verb == Verb::Estimate,
            ..Request::new(command, selection)
        };
        let project = snapshot.project();
        let is_incremental = |id: NodeId| {
            project.node(id).config.materialized().is_some_and(|it| it.starts_with("incremental"))
        };
        let selected = request.selection.resolve(project).map_err(failed)?.into_iter();
        let replaced = selected
            .filter(|&id| {
                choices.is_full_refresh()
                    || is_incremental(id) && snapshot.analysis.is_full_refresh(id)
            })
            .map(|id| project.node(id).table())
            .join(", ");
        let place = match call.is_local() {
            true => "the emulator".to_owned(),
            false => format!("the target `{}`", project.target().name),
        };
        let warning = (verb == Verb::Run && !replaced.is_empty()).then(|| {
            format!("Rebuild {replaced} from nothing, on {place}? All its rows are replaced.")
        });
        Ok(Run { verb, snapshot, node, request, warning })
    }

    fn name(&self) -> &str {
        &self.snapshot.project().declaration(self.node).name
    }

    fn title(&self) -> String {
        let doing = match self.verb {
            Verb::Estimate => "Estimating",
            Verb::Retry => "Retrying",
            _ => "Running",
        };
        format!("{doing} {}", self.name())
    }

    fn send(&self, server: &Server, engine: Engine) -> Ran {
        let (server, plain, project) =
            (server.clone(), engine.clone(), self.snapshot.project().clone());
        let observer = move |event: Event<'_>| {
            match event {
                // Only now is it known that the run was admitted, and where a retry goes.
                Event::RunStarted { local: true, .. } => server.keep_warm(&plain, &project),
                Event::Question { question, answer, .. } => {
                    let asked = server.confirm(question.into(), "Run all");
                    let asked = CANCELLED.scope(plain.cancel.clone(), asked);
                    answer.store(plain.runtime.block_on(asked), Ordering::Relaxed);
                }
                _ => (plain.observer)(event),
            }
        };
        let engine = Engine { observer: Arc::new(observer), ..engine };
        match self.verb {
            Verb::Retry => engine.retry(self.snapshot.project(), &self.request.selection),
            _ => engine.run(&self.snapshot.analysis, &self.request),
        }
    }

    fn outcome(&self, id: u64, ran: &Ran, nodes: Json) -> Json {
        let (name, errors, report) = (self.name(), errors_of(ran), ran.as_ref().ok());
        let status = match ran {
            Ok(report) => report.status(),
            Err(Refusal::Cancelled) => Status::Cancelled,
            Err(_) => Status::Error,
        };
        let reports = report.map_or(&[][..], |report| &report.nodes);
        let seconds = report.map_or(0.0, |report| report.elapsed.as_secs_f64());
        let lines = reports.iter().flat_map(|node| &node.cost).flat_map(|cost| &cost.lines);
        let describe = |cost| Cost::describe(cost, Cost::DEFAULT_PRICE_PER_TIB);
        let total = Cost::total(lines.clone());
        let sets = |state| reports.iter().map(|node| node.count(state)).sum::<usize>();
        let cause = errors.first().map_or(String::new(), |it| it.to_string().replace('\n', "; "));
        let message = match (status, self.verb) {
            (Status::Success, Verb::Retry) if reports.is_empty() => {
                format!("{name} has nothing to retry.")
            }
            (Status::Success, _) if reports.is_empty() => format!("{name} has nothing to build."),
            (Status::Success, Verb::Estimate) => {
                format!("{name} would process {}. Nothing was written.", describe(total))
            }
            (Status::Success, _) => {
                let own = reports.iter().find(|node| *node.name == *name);
                let details = [
                    (reports.len() > 1).then(|| counted(reports.len(), "node")),
                    own.filter(|it| it.sets.len() > 1).map(|it| counted(it.sets.len(), "set")),
                    own.and_then(|it| it.rows).map(|rows| counted(rows as usize, "row")),
                    Some(format!("{seconds:.1}s")),
                ];
                let notes =
                    reports.iter().flat_map(|it| &it.notes).map(|it| format!(" Note: {it}."));
                let details = details.into_iter().flatten().join(", ");
                format!("Built {name} ({details}).{}", notes.format(""))
            }
            (Status::Cancelled, _) => {
                format!(
                    "{name} was cancelled, with {} done.",
                    counted(sets(SetState::Success), "set")
                )
            }
            _ if report.is_none() => format!("{name} was not run: {cause}"),
            _ if sets(SetState::Error) > 0 && cause.contains("failed") => {
                format!("{name}: {cause}")
            }
            _ => format!("{name} failed: {cause}"),
        };
        let mut outcome = json!({
            "id": id, "status": status, "message": message, "seconds": seconds,
            "errors": self.snapshot.errors(&errors), "nodes": nodes,
        });
        if self.verb == Verb::Estimate && status == Status::Success {
            let lines: Json = lines
                .map(|it| json!({"label": it.label, "bytes": it.bytes, "text": describe((it.bytes, it.exactness))}))
                .collect();
            outcome["estimate"] =
                json!({"bytes": total.0, "text": describe(total), "lines": lines});
        }
        outcome
    }
}

/// A selector of this node and no other: a package may have a model of the same name.
fn selector(snapshot: &Snapshot, node: NodeId) -> Result<String> {
    let project = snapshot.project();
    let declaration = project.declaration(node);
    let name = &declaration.name;
    if !project.node(node).is_enabled() {
        return Err(failed(format!("`{name}` is disabled")));
    }
    let path = format!("path:{}", project.display_path(declaration.span.file));
    let is_exact = |selector: &String| {
        let selection = Selection { select: vec![selector.clone()], ..Selection::default() };
        let is_own_kind = |id: &NodeId| project.declaration(*id).kind == declaration.kind;
        selection.resolve(project).is_ok_and(|ids| ids.into_iter().filter(is_own_kind).eq([node]))
    };
    let exact = [name.to_string(), declaration.fqn.join("."), path].into_iter().find(is_exact);
    exact.ok_or_else(|| failed(format!("`{name}` cannot be selected alone: give it another name")))
}

fn errors_of(ran: &Ran) -> Vec<Diagnostic> {
    match ran {
        Ok(report) if report.status() == Status::Cancelled => {
            let failed = report.nodes.iter().filter(|node| node.count(SetState::Error) > 0);
            failed.flat_map(|node| node.errors.clone()).collect()
        }
        Ok(report) => report.nodes.iter().flat_map(|node| node.errors.clone()).collect(),
        Err(refusal) => reasons(refusal),
    }
}

pub(super) fn reasons(refusal: &Refusal) -> Vec<Diagnostic> {
    match refusal {
        Refusal::Findings(errors) => errors.clone(),
        Refusal::Usage(error) => vec![error.clone()],
        Refusal::Cancelled => Vec::new(),
    }
}
