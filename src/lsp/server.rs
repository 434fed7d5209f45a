//! The standard methods: each changes the workspace, or hands a snapshot to whoever answers it.

use std::sync::atomic::Ordering;

use itertools::Itertools;
use serde_json::Value as Json;
use tower_lsp_server::LanguageServer;
use tower_lsp_server::jsonrpc::Result;
use tower_lsp_server::ls_types::*;

use super::capabilities::{self, Abilities};
use super::snapshot::{Document, Snapshot};
use super::text::Text;
use super::{
    Server, checker, completion, compute, disk, edits, lenses, lineage, navigation, settings,
    structure, uri,
};
use crate::base::FileId;
use crate::ide::FilePosition;

impl LanguageServer for Server {
    async fn initialize(&self, params: InitializeParams) -> Result<InitializeResult> {
        #[expect(deprecated, reason = "a client without workspace folders has only this")]
        let root = params.root_uri.as_ref();
        let folders = params.workspace_folders.iter().flatten().map(|folder| &folder.uri);
        self.write(|workspace| {
            workspace.client = Abilities::of(&params);
            workspace.folders = folders.chain(root).filter_map(uri::to_path).unique().collect();
            workspace.initialization_options = params.initialization_options.clone().into();
        });
        let (name, version) = (env!("CARGO_PKG_NAME").into(), env!("CARGO_PKG_VERSION").into());
        Ok(InitializeResult {
            capabilities: capabilities::offered(),
            server_info: Some(ServerInfo { name, version: Some(version) }),
            ..Default::default()
        })
    }

    async fn initialized(&self, _: InitializedParams) {
        let client = self.write(|workspace| {
            workspace.configure(&Json::Null);
            workspace.scans.ask();
            workspace.client
        });
        checker::start(self);
        disk::start(self);
        if client.watches_files {
            let client = self.client.clone();
            tokio::spawn(async move {
                client.register_capability(vec![capabilities::watchers()]).await
            });
        }
        self.fetch_settings().await;
    }

    async fn shutdown(&self) -> Result<()> {
        self.was_shut_down.store(true, Ordering::Relaxed);
        self.end().await;
        Ok(())
    }

    async fn did_change_configuration(&self, params: DidChangeConfigurationParams) {
        // A client that can be asked often sends nothing here, or another server's settings.
        let can_be_asked = self.workspace.lock().client.configuration;
        match params.settings {
            sent if sent.get(settings::SECTION).is_some() || !can_be_asked && sent.is_object() => {
                self.write(|workspace| workspace.configure(&sent));
            }
            _ => self.fetch_settings().await,
        }
    }

    async fn did_change_workspace_folders(&self, params: DidChangeWorkspaceFoldersParams) {
        let paths = |folders: &[WorkspaceFolder]| {
            folders.iter().filter_map(|folder| uri::to_path(&folder.uri)).collect_vec()
        };
        let (added, removed) = (paths(&params.event.added), paths(&params.event.removed));
        self.write(|workspace| {
            workspace.folders.retain(|folder| !removed.contains(folder));
            workspace.folders.extend(added);
            workspace.scans.ask();
        });
    }

    async fn did_change_watched_files(&self, params: DidChangeWatchedFilesParams) {
        let paths = params.changes.iter().filter_map(|it| uri::to_path(&it.uri)).collect_vec();
        self.write(|workspace| workspace.changed_on_disk(&paths));
    }

    async fn did_open(&self, params: DidOpenTextDocumentParams) {
        let TextDocumentItem { uri, version, text, .. } = params.text_document;
        self.write(|workspace| workspace.open(Document { uri, version, text: Text::new(&text) }));
    }

    async fn did_change(&self, params: DidChangeTextDocumentParams) {
        self.write(|workspace| workspace.change(&params));
    }

    async fn did_close(&self, params: DidCloseTextDocumentParams) {
        self.write(|workspace| workspace.close(&params.text_document.uri));
    }

    async fn execute_command(&self, params: ExecuteCommandParams) -> Result<Option<Json>> {
        self.execute(params).await.map(Some)
    }

    async fn code_lens(&self, params: CodeLensParams) -> Result<Option<Vec<CodeLens>>> {
        let running = self.running();
        self.in_file(&params.text_document, move |it, file| lenses::lenses(it, file, &running))
            .await
    }

    async fn code_action(&self, params: CodeActionParams) -> Result<Option<CodeActionResponse>> {
        let (running, CodeActionParams { range, context, .. }) = (self.running(), params.clone());
        self.in_file(&params.text_document, move |it, file| {
            lenses::actions(it, it.span(file, range), context.only.as_deref(), &running)
        })
        .await
    }

    async fn completion(&self, params: CompletionParams) -> Result<Option<CompletionResponse>> {
        self.at(&params.text_document_position, |it, at| Ok(Some(completion::list(it, at)))).await
    }

    async fn signature_help(&self, params: SignatureHelpParams) -> Result<Option<SignatureHelp>> {
        let position = &params.text_document_position_params;
        self.at(position, |it, at| Ok(completion::signature(it, at))).await
    }

    async fn inlay_hint(&self, params: InlayHintParams) -> Result<Option<Vec<InlayHint>>> {
        let range = params.range;
        let hints = move |it: &Snapshot, file| structure::hints(it, it.span(file, range));
        self.in_file(&params.text_document, hints).await
    }

    async fn hover(&self, params: HoverParams) -> Result<Option<Hover>> {
        self.at(&params.text_document_position_params, |it, at| Ok(navigation::hover(it, at))).await
    }

    async fn goto_definition(
        &self,
        params: GotoDefinitionParams,
    ) -> Result<Option<GotoDefinitionResponse>> {
        let position = &params.text_document_position_params;
        self.at(position, |it, at| Ok(navigation::definition(it, at))).await
    }

    async fn references(&self, params: ReferenceParams) -> Result<Option<Vec<Location>>> {
        let with_definition = params.context.include_declaration;
        self.at(&params.text_document_position, move |it, at| {
            Ok(Some(navigation::references(it, at, with_definition)))
        })
        .await
    }

    async fn document_highlight(
        &self,
        params: DocumentHighlightParams,
    ) -> Result<Option<Vec<DocumentHighlight>>> {
        let position = &params.text_document_position_params;
        self.at(position, |it, at| Ok(Some(navigation::highlights(it, at)))).await
    }

    async fn prepare_rename(
        &self,
        params: TextDocumentPositionParams,
    ) -> Result<Option<PrepareRenameResponse>> {
        self.at(&params, |it, at| edits::prepare_rename(it, at).map(Some)).await
    }

    async fn rename(&self, params: RenameParams) -> Result<Option<WorkspaceEdit>> {
        let RenameParams { text_document_position, new_name, .. } = params;
        self.at(&text_document_position, move |it, at| edits::rename(it, at, &new_name).map(Some))
            .await
    }

    async fn will_rename_files(&self, params: RenameFilesParams) -> Result<Option<WorkspaceEdit>> {
        let located = |file: &FileRename| {
            let (snapshot, id) = self.locate(&file.old_uri.parse().ok()?).ok()?;
            Some((snapshot, id?, uri::to_path(&file.new_uri.parse().ok()?)?))
        };
        let renames = params.files.iter().filter_map(located).collect_vec();
        compute(move || Ok(edits::following(&renames))).await
    }

    async fn formatting(&self, params: DocumentFormattingParams) -> Result<Option<Vec<TextEdit>>> {
        self.format(&params.text_document.uri).await
    }

    async fn document_symbol(
        &self,
        params: DocumentSymbolParams,
    ) -> Result<Option<DocumentSymbolResponse>> {
        self.in_file(&params.text_document, structure::symbols).await
    }

    async fn symbol(
        &self,
        params: WorkspaceSymbolParams,
    ) -> Result<Option<WorkspaceSymbolResponse>> {
        let snapshots = self.when(|workspace| {
            let snapshots = workspace.projects.iter().map(|project| project.current.clone());
            (workspace.scans.done > 0).then(|| snapshots.collect_vec())
        });
        let snapshots = snapshots.await.unwrap_or_default();
        compute(move || Ok(Some(structure::search(&snapshots, &params.query)))).await
    }

    async fn folding_range(&self, params: FoldingRangeParams) -> Result<Option<Vec<FoldingRange>>> {
        self.in_file(&params.text_document, structure::folds).await
    }

    async fn semantic_tokens_full(
        &self,
        params: SemanticTokensParams,
    ) -> Result<Option<SemanticTokensResult>> {
        self.in_file(&params.text_document, structure::tokens).await
    }

    async fn prepare_call_hierarchy(
        &self,
        params: CallHierarchyPrepareParams,
    ) -> Result<Option<Vec<CallHierarchyItem>>> {
        self.at(&params.text_document_position_params, |it, at| Ok(lineage::prepare(it, at))).await
    }

    async fn incoming_calls(
        &self,
        params: CallHierarchyIncomingCallsParams,
    ) -> Result<Option<Vec<CallHierarchyIncomingCall>>> {
        let (snapshot, _) = self.locate(&lineage::home(&params.item))?;
        compute(move || Ok(lineage::readers(&snapshot, &params.item))).await
    }

    async fn outgoing_calls(
        &self,
        params: CallHierarchyOutgoingCallsParams,
    ) -> Result<Option<Vec<CallHierarchyOutgoingCall>>> {
        let (snapshot, _) = self.locate(&lineage::home(&params.item))?;
        compute(move || Ok(lineage::inputs(&snapshot, &params.item))).await
    }
}

impl Server {
    /// Answers from a snapshot taken now. A file that no project knows gets no answer.
    async fn in_file<T: Send + 'static>(
        &self,
        document: &TextDocumentIdentifier,
        handler: impl FnOnce(&Snapshot, FileId) -> T + Send + 'static,
    ) -> Result<Option<T>> {
        let Ok((snapshot, Some(file))) = self.locate(&document.uri) else { return Ok(None) };
        compute(move || Ok(Some(handler(&snapshot, file)))).await
    }

    async fn at<T: Send + 'static>(
        &self,
        params: &TextDocumentPositionParams,
        handler: impl FnOnce(&Snapshot, FilePosition) -> Result<Option<T>> + Send + 'static,
    ) -> Result<Option<T>> {
        let position = params.position;
        let answer = self.in_file(&params.text_document, move |snapshot, file| {
            handler(snapshot, FilePosition { file, offset: snapshot.text(file).offset(position) })
        });
        answer.await?.unwrap_or(Ok(None))
    }

    /// The files that have a command under way.
    fn running(&self) -> Vec<Uri> {
        self.workspace.lock().jobs.iter().map(|job| job.uri.clone()).collect()
    }

    async fn fetch_settings(&self) {
        if !self.workspace.lock().client.configuration {
            return;
        }
        let item = ConfigurationItem { scope_uri: None, section: Some(settings::SECTION.into()) };
        let fetched = self.ending.run_until_cancelled(self.client.configuration(vec![item]));
        if let Some(Ok([section])) = fetched.await.as_ref().map(|it| it.as_deref()) {
            self.write(|workspace| workspace.configure(section));
        }
    }
}
