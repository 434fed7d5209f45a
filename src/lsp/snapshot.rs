//! One project at one moment, as the client sees it: what requests and checks work on.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use itertools::Itertools;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde_json::{Value as Json, json};
use tower_lsp_server::jsonrpc::Result;
use tower_lsp_server::ls_types::{
    self as lsp, CodeDescription, DiagnosticRelatedInformation, DiagnosticSeverity, Location,
    MarkupContent, MarkupKind, NumberOrString, Range, Uri,
};

use super::capabilities::Abilities;
use super::checker::Suspects;
use super::failures::Failure;
use super::text::Text;
use super::{failed, uri};
use crate::analysis::Analysis;
use crate::base::{Code, Diagnostic, FileId, Severity, Span};
use crate::project::{NodeId, Project};

/// Cloning copies pointers.
#[derive(Clone)]
pub(super) struct Snapshot {
    /// Tells this snapshot from every other, of any project.
    pub(super) revision: u64,
    pub(super) analysis: Arc<Analysis>,
    pub(super) open: Arc<FxHashMap<FileId, Document>>,
    /// By the file of the model whose last run failed.
    pub(super) failures: Arc<FxHashMap<FileId, Failure>>,
    pub(super) suspects: Arc<FxHashMap<FileId, Suspects>>,
    /// Until the project's nodes are first listed, which parses all its properties files.
    pub(super) is_unread: bool,
    pub(super) client: Abilities,
    /// The setting.
    pub(super) local: bool,
    /// Of the closed files that have been needed so far.
    pub(super) texts: Arc<Mutex<FxHashMap<FileId, Text>>>,
}

#[derive(Clone)]
pub(super) struct Document {
    pub(super) uri: Uri,
    pub(super) version: i32,
    pub(super) text: Text,
}

impl Snapshot {
    pub(super) fn project(&self) -> &Arc<Project> {
        self.analysis.project()
    }

    /// The same documents, with another reading of the project.
    pub(super) fn with(&self, analysis: Analysis) -> Snapshot {
        Snapshot { analysis: Arc::new(analysis), texts: Arc::default(), ..self.clone() }
    }

    pub(super) fn text(&self, file: FileId) -> Text {
        if let Some(document) = self.open.get(&file) {
            return document.text.clone();
        }
        let read = || Some(Text::new(self.project().files().get(file)?.text().ok()?));
        self.texts.lock().entry(file).or_insert_with(|| read().unwrap_or_default()).clone()
    }

    pub(super) fn uri(&self, file: FileId) -> Option<Uri> {
        match self.open.get(&file) {
            Some(document) => Some(document.uri.clone()),
            None => uri::from_path(&self.project().files().get(file)?.path),
        }
    }

    pub(super) fn range(&self, span: Span) -> Range {
        // Most definitions are whole files, which need not be read for that.
        if span.range.end() == 0 && !self.open.contains_key(&span.file) {
            return Range::default();
        }
        self.text(span.file).range(span.range)
    }

    pub(super) fn span(&self, file: FileId, range: Range) -> Span {
        Span::new(file, self.text(file).offsets(range))
    }

    pub(super) fn location(&self, span: Span) -> Option<Location> {
        Some(Location::new(self.uri(span.file)?, self.range(span)))
    }

    /// The model, seed or other node that `file` is; with `unique_id`, that one of its nodes.
    pub(super) fn node(&self, file: Option<FileId>, unique_id: Option<&str>) -> Result<NodeId> {
        let project = self.project();
        if let Some(fatal) = project.fatal() {
            return Err(failed(fatal.to_string()));
        }
        let mut ids = file.into_iter().flat_map(|file| project.nodes_in(file)).copied();
        let is_yaml = file.is_some_and(|file| self.is_yaml(file));
        let is_meant = |&id: &NodeId| match unique_id {
            Some(unique_id) => *project.declaration(id).unique_id == *unique_id,
            None => !is_yaml && Some(project.declaration(id).span.file) == file,
        };
        ids.find(is_meant).ok_or_else(|| failed("this file is not a model of its dbt project"))
    }

    fn is_yaml(&self, file: FileId) -> bool {
        let extension = self.project().files()[file].path.extension().unwrap_or_default();
        ["yml", "yaml"].iter().any(|it| extension.eq_ignore_ascii_case(it))
    }

    /// Where to show a finding: one that has no place goes to the top of `dbt_project.yml`.
    pub(super) fn place(&self, finding: &Diagnostic) -> Span {
        let project = self.project();
        let file =
            || project.files().find(&project.root().directory.join(crate::project::PROJECT_FILE));
        match finding.span.is_nowhere() {
            true => file().map_or(Span::NOWHERE, |file| file.start()),
            false => finding.span,
        }
    }

    pub(super) fn diagnostic(&self, finding: &Diagnostic) -> lsp::Diagnostic {
        let related = finding.related.iter().filter_map(|related| {
            let (location, message) = (self.location(related.span)?, related.message.clone());
            Some(DiagnosticRelatedInformation { location, message })
        });
        lsp::Diagnostic {
            range: self.range(self.place(finding)),
            severity: Some(match finding.severity {
                Severity::Error => DiagnosticSeverity::ERROR,
                Severity::Warning => DiagnosticSeverity::WARNING,
            }),
            code: Some(NumberOrString::String(finding.code.as_str().into())),
            code_description: explanation(finding.code),
            source: Some(env!("CARGO_PKG_NAME").into()),
            message: finding.to_string(),
            related_information: Some(related.collect()).filter(|it: &Vec<_>| !it.is_empty()),
            ..Default::default()
        }
    }

    /// The `errors` of an answer.
    pub(super) fn errors(&self, errors: &[Diagnostic]) -> Json {
        let error = |error: &Diagnostic| {
            let location = self.location(error.span);
            json!({"message": error.to_string(), "code": error.code.as_str(), "location": location})
        };
        errors.iter().map(error).collect()
    }
}

/// The code's entry in the reference: the copy beside the program, or in its source.
fn explanation(code: Code) -> Option<CodeDescription> {
    static REFERENCE: LazyLock<Option<Uri>> = LazyLock::new(|| {
        let beside = std::env::current_exe().and_then(|it| it.canonicalize()).ok();
        let beside = beside.map(|program| program.with_file_name("diagnostics.md"));
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/diagnostics.md");
        uri::from_path(&beside.into_iter().chain([source]).find(|path| path.is_file())?)
    });
    let href = format!("{}#{code}", REFERENCE.as_ref()?.as_str()).parse().ok()?;
    Some(CodeDescription { href })
}

/// Markdown, or its plain text for a client that shows no other.
pub(super) fn markup(markdown: String, is_understood: bool) -> MarkupContent {
    if is_understood {
        return MarkupContent { kind: MarkupKind::Markdown, value: markdown };
    }
    let value = markdown.lines().filter(|line| !line.starts_with("```")).join("\n");
    MarkupContent { kind: MarkupKind::PlainText, value }
}
