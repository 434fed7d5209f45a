//! One project of the workspace: its current snapshot, and how far that has been checked.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use tower_lsp_server::ls_types::{self as lsp, Uri};

use super::capabilities::Abilities;
use super::failures::Failure;
use super::settings::Settings;
use super::snapshot::{Document, Snapshot};
use super::uri;
use crate::analysis::Analysis;
use crate::base::{Diagnostic, FileId};
use crate::project::{File, NodeId, NodeKind, Options, Project};

pub(super) struct Loaded {
    /// With its links resolved: what tells one project from another.
    pub(super) real_root: PathBuf,
    /// The user's choice, in place of the setting.
    pub(super) target: Option<String>,
    pub(super) current: Snapshot,
    pub(super) changed_at: Instant,
    /// The files whose findings are due at once, the edited one first.
    pub(super) urgent: IndexSet<FileId>,
    /// The nodes that have yet to be checked; `None` for all.
    pub(super) unchecked: Option<BTreeSet<NodeId>>,
    /// Of the checked nodes that have any.
    pub(super) findings: FxHashMap<NodeId, Vec<Diagnostic>>,
    /// How many errors and warnings there are, once all are published.
    pub(super) totals: Option<[usize; 2]>,
    /// What the client has been sent, and for which version.
    pub(super) shown: FxHashMap<Uri, (Option<i32>, Vec<lsp::Diagnostic>)>,
}

impl Loaded {
    pub(super) fn new(root: &Path, settings: &Settings, client: Abilities) -> Loaded {
        let current = Snapshot {
            revision: next_revision(),
            analysis: Arc::new(Analysis::new(Project::load(settings.options(root)))),
            open: Arc::default(),
            failures: Arc::default(),
            suspects: Arc::default(),
            is_unread: true,
            client,
            local: settings.local,
            texts: Arc::default(),
        };
        Loaded {
            real_root: uri::real(root),
            target: None,
            current,
            changed_at: Instant::now(),
            urgent: IndexSet::new(),
            unchecked: None,
            findings: FxHashMap::default(),
            totals: None,
            shown: FxHashMap::default(),
        }
    }

    pub(super) fn project(&self) -> &Arc<Project> {
        self.current.project()
    }

    pub(super) fn root(&self) -> &Path {
        &self.project().options().project_dir
    }

    /// The project's file that is the file `real`, through whatever links.
    pub(super) fn file_at(&self, real: &Path) -> Option<&Arc<File>> {
        let name = real.file_name()?.as_encoded_bytes();
        let is_it = |file: &&Arc<File>| {
            file.path.as_os_str().as_encoded_bytes().ends_with(name)
                && uri::real(&file.path) == real
        };
        files(self.project()).find(is_it)
    }

    pub(super) fn opened_as(&self, uri: &Uri) -> Option<&Arc<File>> {
        let (&file, _) = self.current.open.iter().find(|(_, document)| document.uri == *uri)?;
        self.project().files().get(file)
    }

    /// Gives the file at `path` the text of `document` or, with none, that on disk.
    pub(super) fn edit(&mut self, path: &Path, document: Option<&Document>) {
        let text = document.map(|document| document.text.contents());
        // Once the old text has been read, opening or closing an unchanged file makes nothing stale.
        let old = self.project().files().find(path).and_then(|file| file.text().ok().cloned());
        let stale = Arc::make_mut(&mut self.current.analysis).edit(path, text.as_deref());
        let Some(file) = self.project().files().find(path).cloned() else { return };
        if old.as_ref() != file.text().ok() {
            self.forget_failures_in(file.id);
        }
        let open = Arc::make_mut(&mut self.current.open);
        match document {
            Some(document) => _ = open.insert(file.id, document.clone()),
            None => _ = open.remove(&file.id),
        }
        self.invalidate(stale);
        if document.is_some() {
            self.urgent.shift_insert(0, file.id);
        }
    }

    /// Reads the disk again, in the way that the settings and the chosen target ask for.
    pub(super) fn reload(&mut self, settings: &Settings) {
        let options = settings.options(self.root());
        let options = Options { target: self.target.clone().or(options.target), ..options };
        self.current.analysis = Arc::new(Analysis::new(self.project().reload(options)));
        self.current.local = settings.local;
        self.invalidate(None);
    }

    /// Replaces what the last run of the model in `file` left to show.
    pub(super) fn set_failure(&mut self, file: FileId, failure: Option<Failure>) {
        let failures = Arc::make_mut(&mut self.current.failures);
        let old = match failure {
            Some(failure) => failures.insert(file, failure),
            None => failures.remove(&file),
        };
        if old.is_some() || failures.contains_key(&file) {
            self.urgent.insert(file);
            self.invalidate(Some(Vec::new()));
        }
    }

    fn forget_failures_in(&mut self, file: FileId) {
        Arc::make_mut(&mut self.current.failures).retain(|&model, failure| {
            failure.findings.retain(|finding| finding.span.file != file);
            model != file
        });
    }

    /// Starts a new revision, in which `stale` nodes, or with `None` all, need checking.
    fn invalidate(&mut self, stale: Option<Vec<NodeId>>) {
        self.current.revision = next_revision();
        self.current.texts = Arc::default();
        (self.totals, self.changed_at) = (None, Instant::now());
        let (open, project) = (&self.current.open, self.current.project());
        let Some(stale) = stale else {
            self.urgent.extend(open.keys());
            self.findings.clear();
            return self.unchecked = None;
        };
        // Declaring a generic test is work, and its file waits for the background anyway.
        let nodes = stale.iter().filter(|&&id| project.kind(id) != NodeKind::Test);
        let files = nodes.map(|&id| project.declaration(id).span.file);
        self.urgent.extend(files.filter(|file| open.contains_key(file)));
        if let Some(unchecked) = &mut self.unchecked {
            unchecked.extend(stale);
        }
    }
}

/// Every file that the project has listed or looked for.
pub(super) fn files(project: &Project) -> impl Iterator<Item = &Arc<File>> {
    (0..).map_while(|index| project.files().get(FileId(index)))
}

fn next_revision() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Ordering::Relaxed)
}
