//! All that changes: the open documents, the projects that they are in, and what the client has
//! been told.
//!
//! A document is at home in the nearest project above it, unless that is an installed package. It
//! also counts in any other project that reads its file, as a profile or through a link.

use std::path::{Path, PathBuf};
use std::time::Instant;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value as Json;
use tower_lsp_server::ls_types::notification::PublishDiagnostics;
use tower_lsp_server::ls_types::{
    self as lsp, DidChangeTextDocumentParams, MessageType, PublishDiagnosticsParams, Uri,
};

use super::capabilities::Abilities;
use super::disk::Scans;
use super::job::Job;
use super::loaded::Loaded;
use super::settings::Settings;
use super::snapshot::{Document, Snapshot};
use super::transport::Outbox;
use super::uri;
use crate::base::FileId;
use crate::project::{PROJECT_FILE, Project};

pub(super) struct Workspace {
    pub(super) client: Abilities,
    pub(super) folders: Vec<PathBuf>,
    pub(super) initialization_options: Json,
    pub(super) settings: Settings,
    pub(super) projects: Vec<Loaded>,
    pub(super) jobs: Vec<Job>,
    pub(super) scans: Scans,
    /// When the client last asked for all findings. Changes before that get no pause.
    pub(super) awaited_at: Instant,
    documents: FxHashMap<Uri, Document>,
    warnings: FxHashSet<String>,
    outbox: Outbox,
}

impl Workspace {
    pub(super) fn new(outbox: Outbox) -> Workspace {
        Workspace {
            client: Abilities::default(),
            folders: Vec::new(),
            initialization_options: Json::Null,
            settings: Settings::default(),
            projects: Vec::new(),
            jobs: Vec::new(),
            scans: Scans::default(),
            awaited_at: Instant::now(),
            documents: FxHashMap::default(),
            warnings: FxHashSet::default(),
            outbox,
        }
    }

    /// Settings in error leave the old ones in force.
    pub(super) fn configure(&mut self, configuration: &Json) {
        match Settings::parse([configuration, &self.initialization_options]) {
            Err(error) => self.warn_once(format!("dbt-fanout ignores its settings: {error}.")),
            Ok(settings) if settings == self.settings => {}
            Ok(settings) => {
                for project in &mut self.projects {
                    project.target.take_if(|_| settings.target != self.settings.target);
                    project.reload(&settings);
                }
                self.settings = settings;
            }
        }
    }

    pub(super) fn open(&mut self, document: Document) {
        let uri = document.uri.clone();
        self.documents.insert(uri.clone(), document);
        self.attach(&uri);
    }

    pub(super) fn change(&mut self, params: &DidChangeTextDocumentParams) {
        let Some(document) = self.documents.get_mut(&params.text_document.uri) else { return };
        document.version = params.text_document.version;
        params.content_changes.iter().for_each(|change| document.text.apply(change));
        for project in &mut self.projects {
            if let Some(file) = project.opened_as(&document.uri).cloned() {
                project.edit(&file.path, Some(document));
            }
        }
    }

    pub(super) fn close(&mut self, uri: &Uri) {
        self.documents.remove(uri);
        for index in 0..self.projects.len() {
            if let Some(file) = self.projects[index].opened_as(uri).cloned() {
                self.edit_renaming(index, &file.path, None);
            }
        }
    }

    /// As [`Workspace::locate`], for an open document that only one project reads. It loads nothing.
    pub(super) fn opened(&self, uri: &Uri) -> Option<(Snapshot, Option<FileId>)> {
        let holders = self.projects.iter().filter_map(|it| Some((it, it.opened_as(uri)?.id)));
        let (project, file) = holders.exactly_one().ok()?;
        Some((project.current.clone(), Some(file)))
    }

    /// The project of the file at `uri`, and the file if the project knows it.
    pub(super) fn locate(&mut self, uri: &Uri) -> Option<(Snapshot, Option<FileId>)> {
        let (index, path) = self.places(uri).into_iter().next()?;
        let project = &self.projects[index];
        Some((project.current.clone(), project.project().files().find(&path).map(|file| file.id)))
    }

    /// The project that `snapshot` was taken of, whatever has changed since.
    pub(super) fn project_of(&mut self, snapshot: &Snapshot) -> Option<&mut Loaded> {
        let root = &snapshot.project().options().project_dir;
        self.projects.iter_mut().find(|project| project.root() == root)
    }

    /// Reads the project of `snapshot` from the disk again.
    pub(super) fn reload(&mut self, snapshot: &Snapshot) {
        let settings = self.settings.clone();
        if let Some(project) = self.project_of(snapshot) {
            project.reload(&settings);
        }
    }

    /// The index of the project, if `snapshot` is still its current one.
    pub(super) fn if_current(&self, snapshot: &Snapshot) -> Option<usize> {
        self.projects.iter().position(|project| project.current.revision == snapshot.revision)
    }

    /// The index of the project at `root`, which is loaded if it is new.
    pub(super) fn load(&mut self, root: &Path) -> usize {
        let real = uri::real(root);
        if let Some(index) = self.projects.iter().position(|it| it.real_root == real) {
            return index;
        }
        self.projects.push(Loaded::new(root, &self.settings, self.client));
        self.projects.len() - 1
    }

    /// Forgets the projects that are not `wanted`, and finds each document its projects anew.
    pub(super) fn retain(&mut self, wanted: impl Fn(&Loaded) -> bool) {
        for project in self.projects.extract_if(.., |it| !wanted(it)).collect_vec() {
            project.shown.keys().for_each(|uri| self.publish(uri));
        }
        for uri in self.documents.keys().cloned().collect_vec() {
            self.attach(&uri);
        }
    }

    /// Sends one project's findings in a file, unless the client has them.
    pub(super) fn show(&mut self, index: usize, uri: Uri, diagnostics: Vec<lsp::Diagnostic>) {
        let version = self.documents.get(&uri).map(|document| document.version);
        let new = (version.is_some() || !diagnostics.is_empty()).then_some((version, diagnostics));
        let shown = &mut self.projects[index].shown;
        if shown.get(&uri) != new.as_ref() {
            match new {
                Some(new) => shown.insert(uri.clone(), new),
                None => shown.remove(&uri),
            };
            self.publish(&uri);
        }
    }

    pub(super) fn warn_once(&mut self, message: String) {
        if self.warnings.insert(message.clone()) {
            self.outbox.tell(MessageType::WARNING, message);
        }
    }

    fn publish(&self, uri: &Uri) {
        let version = self.documents.get(uri).map(|document| document.version);
        let mut diagnostics: Vec<lsp::Diagnostic> = Vec::new();
        let shown = self.projects.iter().filter_map(|project| project.shown.get(uri));
        // Another project's findings for an older text have the wrong places; its new ones follow.
        for (_, own) in shown.filter(|(of, _)| *of == version || version.is_none()) {
            let new = own.iter().filter(|it| !diagnostics.contains(it)).cloned().collect_vec();
            diagnostics.extend(new);
        }
        let params = PublishDiagnosticsParams { uri: uri.clone(), diagnostics, version };
        self.outbox.notify::<PublishDiagnostics>(params);
    }

    /// Gives the document's text to each project that reads its file, and does not have it yet.
    fn attach(&mut self, uri: &Uri) {
        for (index, path) in self.places(uri) {
            let project = self.projects[index].project();
            let is_written_by_hand = !path.starts_with(project.target_directory());
            if is_written_by_hand && self.projects[index].opened_as(uri).is_none() {
                self.edit_renaming(index, &path, self.documents.get(uri).cloned().as_ref());
            }
        }
    }

    /// An edit after which the file may go by another URI. The client may take the two for the
    /// same, so the old one is cleared before the new one gets any finding.
    fn edit_renaming(&mut self, index: usize, path: &Path, document: Option<&Document>) {
        let uri_of = |project: &Loaded| {
            project.project().files().find(path).and_then(|file| project.current.uri(file.id))
        };
        let project = &mut self.projects[index];
        let old = uri_of(project);
        project.edit(path, document);
        let new = uri_of(project);
        if let Some(old) = old.filter(|old| Some(old) != new.as_ref())
            && project.shown.remove(&old).is_some()
        {
            self.publish(&old);
        }
    }

    /// Each project that the file is in, with its path there. Its home comes first.
    fn places(&mut self, uri: &Uri) -> Vec<(usize, PathBuf)> {
        let Some(path) = uri::to_path(uri) else { return Vec::new() };
        let real = uri::real(&path);
        let home = [&path, &real].into_iter().find_map(|path| {
            let root = home_of(path)?;
            let index = self.load(root);
            Some((index, self.projects[index].root().join(path.strip_prefix(root).ok()?)))
        });
        let is_known = |(index, path): &(usize, PathBuf)| {
            self.projects[*index].project().files().find(path).is_some()
        };
        let linked = self.projects.iter().enumerate().filter_map(|(index, project)| {
            Some((index, project.file_at(&real)?.path.to_path_buf()))
        });
        let places = home.clone().filter(is_known).into_iter().chain(linked).chain(home.clone());
        let is_away = |index: usize| home.as_ref().is_none_or(|home| home.0 != index);
        places.unique_by(|place| place.0).sorted_by_key(|place| is_away(place.0)).collect()
    }
}

/// The root of the project that `path` belongs to.
pub(super) fn home_of(path: &Path) -> Option<&Path> {
    let root = Project::find_root(path)?;
    let installed_in = root.parent().filter(|parent| parent.ends_with("dbt_packages"));
    let outer = installed_in.and_then(Path::parent).filter(|it| it.join(PROJECT_FILE).is_file());
    Some(outer.unwrap_or(root))
}
