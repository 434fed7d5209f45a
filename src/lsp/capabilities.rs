//! What the client can do, and what we offer it.

use serde_json::{Value as Json, json};
use tower_lsp_server::ls_types::*;

use super::commands::Verb;
use super::{lenses, structure};
use crate::ide;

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
    pub(super) refreshes_hints: bool,
    pub(super) refreshes_tokens: bool,
    pub(super) applies_edits: bool,
    pub(super) versioned_edits: bool,
    pub(super) creates_files: bool,
    pub(super) renames_files: bool,
    pub(super) snippets: bool,
    pub(super) definition_links: bool,
    pub(super) nested_symbols: bool,
    pub(super) label_offsets: bool,
    pub(super) markdown_hovers: bool,
    pub(super) markdown_completions: bool,
    pub(super) markdown_signatures: bool,
}

impl Abilities {
    pub(super) fn of(params: &InitializeParams) -> Abilities {
        let capabilities = json!(params.capabilities);
        let has = |path: &str| {
            capabilities
                .pointer(path)
                .is_some_and(|it| !matches!(it, Json::Null | Json::Bool(false)))
        };
        let lists = |path: &str, wanted: &str| {
            let items = capabilities.pointer(path).and_then(Json::as_array);
            items.is_some_and(|items| items.iter().any(|item| item == wanted))
        };
        let signatures = "/textDocument/signatureHelp/signatureInformation";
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
            refreshes_hints: has("/workspace/inlayHint/refreshSupport"),
            refreshes_tokens: has("/workspace/semanticTokens/refreshSupport"),
            applies_edits: has("/workspace/applyEdit"),
            versioned_edits: has("/workspace/workspaceEdit/documentChanges"),
            creates_files: lists("/workspace/workspaceEdit/resourceOperations", "create"),
            renames_files: lists("/workspace/workspaceEdit/resourceOperations", "rename"),
            snippets: has("/textDocument/completion/completionItem/snippetSupport"),
            definition_links: has("/textDocument/definition/linkSupport"),
            nested_symbols: has("/textDocument/documentSymbol/hierarchicalDocumentSymbolSupport"),
            label_offsets: has(&format!("{signatures}/parameterInformation/labelOffsetSupport")),
            markdown_hovers: lists("/textDocument/hover/contentFormat", "markdown"),
            markdown_completions: lists(
                "/textDocument/completion/completionItem/documentationFormat",
                "markdown",
            ),
            markdown_signatures: lists(&format!("{signatures}/documentationFormat"), "markdown"),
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
        CodeActionOptions { code_action_kinds: Some(lenses::KINDS.into()), ..Default::default() };
    let strings = |triggers: &[char]| Some(triggers.iter().map(char::to_string).collect());
    let tokens = SemanticTokensOptions {
        legend: structure::legend(),
        full: Some(SemanticTokensFullOptions::Bool(true)),
        ..Default::default()
    };
    let pattern = FileOperationPattern { glob: "**/*.{sql,csv,py}".into(), ..Default::default() };
    let filters = vec![FileOperationFilter { scheme: Some("file".into()), pattern }];
    ServerCapabilities {
        text_document_sync: Some(sync.into()),
        completion_provider: Some(CompletionOptions {
            trigger_characters: strings(ide::COMPLETION_TRIGGERS),
            ..Default::default()
        }),
        signature_help_provider: Some(SignatureHelpOptions {
            trigger_characters: strings(ide::SIGNATURE_TRIGGERS),
            ..Default::default()
        }),
        hover_provider: Some(true.into()),
        definition_provider: Some(OneOf::Left(true)),
        references_provider: Some(OneOf::Left(true)),
        document_highlight_provider: Some(OneOf::Left(true)),
        document_symbol_provider: Some(OneOf::Left(true)),
        workspace_symbol_provider: Some(OneOf::Left(true)),
        document_formatting_provider: Some(OneOf::Left(true)),
        inlay_hint_provider: Some(OneOf::Left(true)),
        folding_range_provider: Some(true.into()),
        call_hierarchy_provider: Some(true.into()),
        semantic_tokens_provider: Some(tokens.into()),
        rename_provider: Some(OneOf::Right(RenameOptions {
            prepare_provider: Some(true),
            work_done_progress_options: Default::default(),
        })),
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
            file_operations: Some(WorkspaceFileOperationsServerCapabilities {
                will_rename: Some(FileOperationRegistrationOptions { filters }),
                ..Default::default()
            }),
        }),
        ..Default::default()
    }
}

/// Whatever else changes, such as a directory or the profile in the user's home, a scan finds.
pub(super) fn watchers() -> Registration {
    let watchers =
        ["**/*.{sql,yml,yaml,csv,md,py}", "**/.env"].map(|it| json!({"globPattern": it}));
    Registration {
        id: "files".into(),
        method: "workspace/didChangeWatchedFiles".into(),
        register_options: Some(json!({"watchers": watchers})),
    }
}
