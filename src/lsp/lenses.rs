//! What is on offer in a file, as lenses and as code actions.

use itertools::Itertools;
use serde_json::json;
use tower_lsp_server::ls_types::*;

use super::commands::{Arguments, Choices, Upstreams, Verb};
use super::edits;
use super::snapshot::Snapshot;
use crate::base::{FileId, Span};
use crate::ide::{self, ActionKind, Runnable};
use crate::plan::Changed;

/// Editors apply `source` and `quickfix` actions on save, and never these.
const COMMANDS: CodeActionKind = CodeActionKind::new("dbt-fanout");

pub(super) const KINDS: [CodeActionKind; 4] = [
    CodeActionKind::QUICKFIX,
    CodeActionKind::REFACTOR_REWRITE,
    CodeActionKind::REFACTOR_EXTRACT,
    COMMANDS,
];

/// `running` names the files that have a command under way.
pub(super) fn lenses(snapshot: &Snapshot, file: FileId, running: &[Uri]) -> Vec<CodeLens> {
    let (text, mut lenses) = (snapshot.text(file), Vec::new());
    for runnable in ide::runnables(&snapshot.analysis, file) {
        let Some(offer) = Offer::new(snapshot, &runnable, running) else { continue };
        let lens = |range, it| CodeLens { range: text.range(range), command: Some(it), data: None };
        // A narrow window cuts the line off, so the rarer commands come last.
        let summary = offer.command(Verb::Preview, &runnable.summary, |_| {});
        let commands = offer.main().into_iter().chain([summary]).chain(offer.rarer());
        lenses.extend(commands.map(|command| lens(runnable.range, command)));
        lenses.extend(runnable.sets.iter().map(|set| lens(set.range, offer.run_set(set))));
    }
    lenses
}

pub(super) fn actions(
    snapshot: &Snapshot,
    span: Span,
    only: Option<&[CodeActionKind]>,
    running: &[Uri],
) -> CodeActionResponse {
    let is_wanted = |kind: &CodeActionKind| {
        let covers = |wanted: &CodeActionKind| {
            let rest = kind.as_str().strip_prefix(wanted.as_str());
            wanted.as_str().is_empty()
                || rest.is_some_and(|it| it.is_empty() || it.starts_with('.'))
        };
        only.is_none_or(|kinds| kinds.iter().any(covers))
    };
    let mut actions = Vec::new();
    if KINDS.iter().any(|kind| *kind != COMMANDS && is_wanted(kind)) {
        let found = ide::actions(&snapshot.analysis, span).into_iter();
        actions.extend(found.filter_map(|action| of_edit(snapshot, span, action)));
        actions.retain(|action| action.kind.as_ref().is_some_and(is_wanted));
    }
    if is_wanted(&COMMANDS) {
        actions.extend(commands(snapshot, span, running).into_iter().map(|command| CodeAction {
            title: command.title.clone(),
            kind: Some(COMMANDS),
            command: Some(command),
            ..Default::default()
        }));
    }
    let in_form = |action: CodeAction| match action.command {
        Some(command) if !snapshot.client.action_literals => command.into(),
        _ => CodeActionOrCommand::CodeAction(action),
    };
    actions.into_iter().map(in_form).collect()
}

fn of_edit(snapshot: &Snapshot, span: Span, action: ide::Action) -> Option<CodeAction> {
    let client = snapshot.client;
    let edit = edits::workspace_edit(snapshot, &action.change);
    let edit = edit.filter(|_| client.action_literals || !client.applies_edits);
    let (range, title) = (Some(snapshot.range(span)), Some(action.title.clone()));
    let choices = Choices { range, title, ..Choices::default() };
    let arguments = Arguments { uri: snapshot.uri(span.file)?, choices };
    Some(CodeAction {
        kind: Some(match action.kind {
            ActionKind::QuickFix => CodeActionKind::QUICKFIX,
            ActionKind::Refactor => CodeActionKind::REFACTOR_REWRITE,
            // As a `source` action it could write a file whenever the model is saved.
            ActionKind::Source => CodeActionKind::REFACTOR_EXTRACT,
        }),
        diagnostics: action.finding.map(|finding| vec![snapshot.diagnostic(&finding)]),
        command: edit.is_none().then(|| Verb::ApplyAction.titled(&action.title, &arguments)),
        is_preferred: action.is_preferred.then_some(true),
        title: action.title,
        edit,
        ..Default::default()
    })
}

/// Those of the node at `span`.
fn commands(snapshot: &Snapshot, span: Span, running: &[Uri]) -> Vec<Command> {
    let (analysis, offset) = (&*snapshot.analysis, span.range.start());
    let runnables = ide::runnables(analysis, span.file);
    let before = runnables.iter().filter(|it| it.range.start() <= offset);
    let runnable = before.max_by_key(|it| it.range.start()).or(runnables.first());
    let Some(offer) = runnable.and_then(|it| Offer::new(snapshot, it, running)) else {
        return Vec::new();
    };
    let set = offer.runnable.sets.iter().find(|set| set.range.touches(offset));
    let mut commands = set.map(|set| offer.run_set(set)).into_iter().collect_vec();
    commands.extend(offer.main().into_iter().chain(offer.rarer()));
    let (project, id) = (snapshot.project(), offer.runnable.node);
    if !project.node(id).references.is_empty() {
        commands.push(offer.command(Verb::Run, "Run locally with upstream", |it| {
            (it.local, it.upstream) = (Some(true), Some(true));
        }));
    }
    let show = |title: String, range| {
        offer.command(Verb::Show, &title, |it| {
            (it.range, it.set_index) = (range, set.map(|it| it.index))
        })
    };
    commands.push(show(
        set.map_or("Show rows".into(), |it| format!("Show rows for {}", it.label)),
        None,
    ));
    let is_own_file = project.declaration(id).span.file == span.file;
    let part = is_own_file.then(|| ide::excerpt(analysis, span).ok()).flatten();
    if let Some(part) = part.filter(|it| *it.label != *project.declaration(id).name) {
        commands.push(show(format!("Show rows of {}", part.label), Some(snapshot.range(span))));
    }
    commands.push(offer.command(Verb::Compile, "Show compiled SQL", |_| {}));
    commands.push(offer.command(Verb::RefreshSchemas, "Refresh schemas", |_| {}));
    if super::extensions::targets(snapshot).len() > 1 {
        commands.push(offer.command(Verb::SelectTarget, "Switch target", |_| {}));
    }
    commands
}

/// The commands for one node.
struct Offer<'a> {
    snapshot: &'a Snapshot,
    runnable: &'a Runnable,
    /// The node's own, though its sets may be written in a properties file.
    file: FileId,
    arguments: Arguments,
    is_running: bool,
}

impl<'a> Offer<'a> {
    fn new(snapshot: &'a Snapshot, runnable: &'a Runnable, running: &[Uri]) -> Option<Offer<'a>> {
        let declaration = snapshot.project().declaration(runnable.node);
        let (file, uri) = (declaration.span.file, snapshot.uri(declaration.span.file)?);
        let is_implied = snapshot.node(Some(file), None) == Ok(runnable.node);
        let node = (!is_implied).then(|| declaration.unique_id.to_string());
        let is_running = running.contains(&uri);
        let arguments = Arguments { uri, choices: Choices { node, ..Choices::default() } };
        Some(Offer { snapshot, runnable, file, arguments, is_running })
    }

    fn command(&self, verb: Verb, title: &str, choose: impl FnOnce(&mut Choices)) -> Command {
        let mut arguments = self.arguments.clone();
        choose(&mut arguments.choices);
        verb.titled(title, &arguments)
    }

    fn run_set(&self, set: &ide::RunnableSet) -> Command {
        let title = format!("Run {}", set.label);
        self.command(Verb::Run, &title, |it| it.set_indexes = Some(vec![set.index]))
    }

    fn follows_changes(&self) -> bool {
        let (project, id) = (self.snapshot.project(), self.runnable.node);
        project.target().output.as_ref().is_ok_and(|output| output.get("gateway").is_some())
            && project.node(id).config.get("execute_ext").is_some()
            && Changed::default().upstreams_of(project, id).is_ok_and(|it| !it.is_empty())
    }

    fn main(&self) -> Vec<Command> {
        let failure = self.snapshot.failures.get(&self.file);
        let retry = failure.and_then(|failure| {
            let title = if failure.failed_sets > 0 { "Retry failed sets" } else { "Retry" };
            Some(Verb::Retry.titled(title, failure.retry.as_ref()?))
        });
        let cancel = self.is_running.then(|| self.command(Verb::Cancel, "Cancel", |_| {}));
        let always = [
            self.command(Verb::Run, "Run", |_| {}),
            self.command(Verb::Run, "Run locally", |it| it.local = Some(true)),
            self.command(Verb::Preview, "Preview", |_| {}),
            self.command(Verb::Estimate, "Estimate", |_| {}),
        ];
        cancel.or(retry).into_iter().chain(always).collect()
    }

    fn rarer(&self) -> Vec<Command> {
        let mut commands = Vec::new();
        let config = &self.snapshot.project().node(self.runnable.node).config;
        if config.materialized().is_some_and(|it| it.starts_with("incremental")) {
            commands
                .push(self.command(Verb::Run, "Full refresh", |it| it.full_refresh = Some(true)));
        }
        if self.follows_changes() {
            commands.push(self.command(Verb::Run, "Run changed partitions", |it| {
                it.changed = Some(Upstreams::Tracked(true))
            }));
        }
        // A plugin carries this one out itself, since the protocol cannot ask for text.
        if self.snapshot.client.is_plugin && config.get("execute_ext").is_some() {
            let argument = json!({"uri": self.arguments.uri});
            commands.push(Command::new(
                "Backfill…".into(),
                "dbt-fanout.backfill".into(),
                Some(vec![argument]),
            ));
        }
        commands
    }
}
