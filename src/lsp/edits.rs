//! Changes to the user's files, in the forms that the client takes.

use std::io::Write;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::{Value as Json, json};
use tower_lsp_server::jsonrpc::{Error, Result};
use tower_lsp_server::ls_types::*;

use super::capabilities::Abilities;
use super::commands::Call;
use super::snapshot::Snapshot;
use super::{Server, compute, failed, uri};
use crate::base::FileId;
use crate::ide::{self, FilePosition, SourceChange};

pub(super) fn prepare_rename(
    snapshot: &Snapshot,
    position: FilePosition,
) -> Result<PrepareRenameResponse> {
    let (range, placeholder) = ide::prepare_rename(&snapshot.analysis, position).map_err(failed)?;
    let range = snapshot.text(position.file).range(range);
    Ok(PrepareRenameResponse::RangeWithPlaceholder { range, placeholder })
}

pub(super) fn rename(
    snapshot: &Snapshot,
    position: FilePosition,
    name: &str,
) -> Result<WorkspaceEdit> {
    let change = ide::rename(&snapshot.analysis, position, name).map_err(failed)?;
    workspace_edit(snapshot, &change).ok_or_else(|| {
        failed("a model has the name of its file, and this editor lets no server rename a file")
    })
}

/// What must change before each file gets its new path.
pub(super) fn following(renames: &[(Snapshot, FileId, PathBuf)]) -> Option<WorkspaceEdit> {
    let edits = renames.iter().flat_map(|(snapshot, file, path)| {
        text_edits(snapshot, &ide::will_rename_file(&snapshot.analysis, *file, path))
    });
    // Each edit of a document must be in the same list, or the later ones would have moved.
    let mut edits = edits.collect_vec();
    edits.sort_by(|a, b| a.text_document.uri.cmp(&b.text_document.uri));
    edits.dedup_by(|next, kept| {
        let is_same = next.text_document == kept.text_document;
        if is_same {
            kept.edits.append(&mut next.edits);
        }
        is_same
    });
    (!edits.is_empty()).then(|| only_text(renames[0].0.client, edits))
}

/// `None` if the client cannot carry it out.
pub(super) fn workspace_edit(snapshot: &Snapshot, change: &SourceChange) -> Option<WorkspaceEdit> {
    let (client, edits) = (snapshot.client, text_edits(snapshot, change));
    if change.created.is_empty() && change.moved.is_empty() {
        return Some(only_text(client, edits));
    }
    let mut operations = edits.into_iter().map(DocumentChangeOperation::Edit).collect_vec();
    for (path, text) in &change.created {
        let uri = uri::from_path(path).filter(|_| client.creates_files)?;
        let create = CreateFile { uri: uri.clone(), options: None, annotation_id: None };
        let fill = TextDocumentEdit {
            text_document: OptionalVersionedTextDocumentIdentifier { uri, version: None },
            edits: vec![OneOf::Left(TextEdit::new(Range::default(), text.clone()))],
        };
        operations.push(DocumentChangeOperation::Op(ResourceOp::Create(create)));
        operations.push(DocumentChangeOperation::Edit(fill));
    }
    for (file, path) in &change.moved {
        let (old_uri, new_uri) = (snapshot.uri(*file)?, uri::from_path(path)?);
        let rename = RenameFile { old_uri, new_uri, options: None, annotation_id: None };
        operations.push(DocumentChangeOperation::Op(ResourceOp::Rename(rename)));
    }
    let document_changes = Some(DocumentChanges::Operations(operations));
    (client.renames_files || change.moved.is_empty())
        .then(|| WorkspaceEdit { document_changes, ..Default::default() })
}

fn text_edits(snapshot: &Snapshot, change: &SourceChange) -> Vec<TextDocumentEdit> {
    let of_file = |edits: &[ide::TextEdit]| {
        let file = edits[0].span.file;
        let (uri, version) = (snapshot.uri(file)?, snapshot.open.get(&file).map(|it| it.version));
        let edit = |it: &ide::TextEdit| TextEdit::new(snapshot.range(it.span), it.text.clone());
        Some(TextDocumentEdit {
            text_document: OptionalVersionedTextDocumentIdentifier { uri, version },
            edits: edits.iter().map(edit).map(OneOf::Left).collect(),
        })
    };
    change.edits.chunk_by(|a, b| a.span.file == b.span.file).filter_map(of_file).collect()
}

fn only_text(client: Abilities, edits: Vec<TextDocumentEdit>) -> WorkspaceEdit {
    if client.versioned_edits {
        let document_changes = Some(DocumentChanges::Edits(edits));
        return WorkspaceEdit { document_changes, ..Default::default() };
    }
    let plain = |edit| match edit {
        OneOf::Left(edit) | OneOf::Right(AnnotatedTextEdit { text_edit: edit, .. }) => edit,
    };
    let entry =
        |it: TextDocumentEdit| (it.text_document.uri, it.edits.into_iter().map(plain).collect());
    WorkspaceEdit::new(edits.into_iter().map(entry).collect())
}

impl Server {
    /// Carries out a code action for a client that takes only commands, or cannot create files.
    pub(super) async fn apply_action(&self, call: Call) -> Result<Json> {
        let (snapshot, choices) = (call.snapshot.clone(), call.arguments.choices);
        let (Some(file), Some(range), Some(title)) = (call.file, choices.range, choices.title)
        else {
            return Err(Error::invalid_params(
                "it needs a file of the project, `range` and `title`",
            ));
        };
        let change = compute(move || {
            let actions = ide::actions(&call.snapshot.analysis, call.snapshot.span(file, range));
            let action = actions.into_iter().find(|action| action.title == title);
            action.map(|it| it.change).ok_or_else(|| failed("the text has changed: ask again"))
        });
        let change = change.await?;
        if !change.edits.is_empty() {
            let edit = only_text(snapshot.client, text_edits(&snapshot, &change));
            let answer = self.ending.run_until_cancelled(self.client.apply_edit(edit)).await;
            if !answer.is_some_and(|it| it.is_ok_and(|it| it.applied)) {
                return Ok(json!({"applied": false}));
            }
        }
        for (path, text) in &change.created {
            create(path, text)
                .map_err(|error| failed(format!("cannot write {}: {error}", path.display())))?;
            self.write(|workspace| workspace.changed_on_disk(std::slice::from_ref(path)));
            self.show_file(&snapshot, path).await;
        }
        Ok(json!({"applied": true}))
    }
}

fn create(path: &Path, text: &str) -> std::io::Result<()> {
    std::fs::File::create_new(path)?.write_all(text.as_bytes())
}
