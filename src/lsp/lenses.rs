//! Offers the commands, as lenses and as code actions.

use tower_lsp_server::ls_types::*;

use super::commands::{Arguments, Choices, Verb};
use super::snapshot::Snapshot;
use crate::base::{FileId, counted};

/// Editors apply `source` and `quickfix` actions on save, and never these.
pub(super) const KIND: CodeActionKind = CodeActionKind::new("dbt-fanout");

pub(super) fn lenses(snapshot: &Snapshot, file: FileId, is_running: bool) -> Vec<CodeLens> {
    let lens = |command| CodeLens { range: Range::default(), command: Some(command), data: None };
    commands(snapshot, file, is_running).into_iter().map(lens).collect()
}

pub(super) fn actions(snapshot: &Snapshot, file: FileId, is_running: bool) -> CodeActionResponse {
    let action = |command: Command| match snapshot.client.action_literals {
        true => CodeActionOrCommand::CodeAction(CodeAction {
            title: command.title.clone(),
            kind: Some(KIND),
            command: Some(command),
            ..Default::default()
        }),
        false => command.into(),
    };
    commands(snapshot, file, is_running).into_iter().map(action).collect()
}

fn commands(snapshot: &Snapshot, file: FileId, is_running: bool) -> Vec<Command> {
    let (Ok(_), Some(uri)) = (snapshot.node(Some(file)), snapshot.uri(file)) else {
        return Vec::new();
    };
    let with = |choices| Arguments { uri: uri.clone(), choices };
    let plain = with(Choices::default());
    let mut commands = vec![
        Verb::Run.titled("Run", &plain),
        Verb::Run.titled("Run locally", &with(Choices { local: Some(true), ..Choices::default() })),
        Verb::Preview.titled("Preview", &plain),
        Verb::Estimate.titled("Estimate", &plain),
    ];
    let failure = snapshot.failures.get(&file);
    if is_running {
        commands.push(Verb::Cancel.titled("Cancel", &plain));
    } else if let Some((failure, retry)) = failure.and_then(|it| Some((it, it.retry.as_ref()?))) {
        let title = format!("Retry {}", counted(failure.failed_sets, "failed set"));
        commands.push(Verb::Retry.titled(title, retry));
    }
    commands
}
