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
use super::{Server, checker, compute, disk, lenses, settings, uri};
use crate::base::FileId;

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
        let is_running = self.is_running(&params.text_document.uri);
        self.answer(&params.text_document.uri, move |snapshot, file| {
            Ok(Some(lenses::lenses(snapshot, file, is_running)))
        })
        .await
    }

    async fn code_action(&self, params: CodeActionParams) -> Result<Option<CodeActionResponse>> {
        let is_running = self.is_running(&params.text_document.uri);
        let is_wanted = params.context.only.is_none_or(|kinds| kinds.contains(&lenses::KIND));
        self.answer(&params.text_document.uri, move |snapshot, file| {
            Ok(is_wanted.then(|| lenses::actions(snapshot, file, is_running)))
        })
        .await
    }
}

impl Server {
    /// Answers from a snapshot taken now. A file that no project knows gets no answer.
    async fn answer<T: Send + 'static>(
        &self,
        uri: &Uri,
        handler: impl FnOnce(&Snapshot, FileId) -> Result<Option<T>> + Send + 'static,
    ) -> Result<Option<T>> {
        let Ok((snapshot, Some(file))) = self.locate(uri) else { return Ok(None) };
        compute(move || handler(&snapshot, file)).await
    }

    fn is_running(&self, uri: &Uri) -> bool {
        self.workspace.lock().jobs.iter().any(|job| job.uri == *uri)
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
