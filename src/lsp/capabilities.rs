//! What the client can do, and what we offer it.

use serde_json::{Value as Json, json};
use tower_lsp_server::ls_types::*;

use super::commands::Verb;
use super::lenses;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Abilities {
    /// Whether it takes our notifications, and shows outcomes and rows itself.
    pub(super) is_plugin: bool,
    pub(super) configuration: bool,
    pub(super) watches_files: bool,
    pub(super) progress: bool,
    pub(super) shows_documents: bool,
    pub(super) action_literals: bool,
    pub(super) refreshes_lenses: bool,
}

impl Abilities {
    pub(super) fn of(params: &InitializeParams) -> Abilities {
        let capabilities = json!(params.capabilities);
        let has = |path: &str| {
            capabilities
                .pointer(path)
                .is_some_and(|it| !matches!(it, Json::Null | Json::Bool(false)))
        };
        Abilities {
            is_plugin: params
                .initialization_options
                .as_ref()
                .is_some_and(|it| it["plugin"] == true),
            configuration: has("/workspace/configuration"),
            watches_files: has("/workspace/didChangeWatchedFiles/dynamicRegistration"),
            progress: has("/window/workDoneProgress"),
            shows_documents: has("/window/showDocument/support"),
            action_literals: has("/textDocument/codeAction/codeActionLiteralSupport"),
            refreshes_lenses: has("/workspace/codeLens/refreshSupport"),
        }
    }
}

pub(super) fn offered() -> ServerCapabilities {
    let sync = TextDocumentSyncOptions {
        open_close: Some(true),
        change: Some(TextDocumentSyncKind::INCREMENTAL),
        ..Default::default()
    };
    let actions =
        CodeActionOptions { code_action_kinds: Some(vec![lenses::KIND]), ..Default::default() };
    ServerCapabilities {
        text_document_sync: Some(sync.into()),
        code_action_provider: Some(actions.into()),
        code_lens_provider: Some(CodeLensOptions { resolve_provider: None }),
        execute_command_provider: Some(ExecuteCommandOptions {
            commands: Verb::ALL.map(Verb::command).into(),
            work_done_progress_options: WorkDoneProgressOptions { work_done_progress: Some(true) },
        }),
        workspace: Some(WorkspaceServerCapabilities {
            workspace_folders: Some(WorkspaceFoldersServerCapabilities {
                supported: Some(true),
                change_notifications: Some(OneOf::Left(true)),
            }),
            file_operations: None,
        }),
        ..Default::default()
    }
}

/// Whatever else changes, such as a directory or the profile in the user's home, a scan finds.
pub(super) fn watchers() -> Registration {
    let watchers = ["**/*.{sql,yml,yaml,csv,md}", "**/.env"].map(|it| json!({"globPattern": it}));
    Registration {
        id: "files".into(),
        method: "workspace/didChangeWatchedFiles".into(),
        register_options: Some(json!({"watchers": watchers})),
    }
}
