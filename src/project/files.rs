//! The texts of a project's files, each read and parsed at most once.

use std::io::Read;
use std::ops::Index;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::{Role, yaml};
use crate::base::{Code, Diagnostic, FileId, Span, Value};
use crate::template::Macro;

const MAX_FILE_BYTES: usize = 64 << 20;

#[derive(Clone, Default)]
pub struct Files {
    files: Vec<Arc<File>>,
    ids: Arc<FxHashMap<Arc<Path>, FileId>>,
}

/// One version of a file. An edit makes a new one, so nothing here goes stale.
pub struct File {
    pub id: FileId,
    pub path: Arc<Path>,
    /// What a package lists the file as, if one does.
    pub(super) role: OnceLock<Role>,
    pub(super) is_unsaved: bool,
    text: OnceLock<Result<Arc<str>, Diagnostic>>,
    yaml: OnceLock<Result<Value, Diagnostic>>,
    macros: OnceLock<(Vec<Arc<Macro>>, Vec<Diagnostic>)>,
}

impl Files {
    pub fn find(&self, path: &Path) -> Option<&Arc<File>> {
        self.ids.get(path).map(|&id| &self[id])
    }

    /// `None` for a span that is nowhere.
    pub fn get(&self, id: FileId) -> Option<&Arc<File>> {
        self.files.get(id.0 as usize)
    }

    pub(super) fn open(&mut self, path: &Path) -> Arc<File> {
        if let Some(file) = self.find(path) {
            return file.clone();
        }
        let file = Arc::new(File::new(FileId(self.files.len() as u32), path.into(), None));
        Arc::make_mut(&mut self.ids).insert(file.path.clone(), file.id);
        self.files.push(file.clone());
        file
    }

    /// Gives the version that was replaced, unless the new one has the same text.
    pub(super) fn replace(&mut self, path: &Path, text: Option<&str>) -> Option<Arc<File>> {
        let old = self.open(path);
        let new = File::new(old.id, old.path.clone(), text);
        let is_same = old.text.get().is_some_and(|text| text.as_ref() == new.text());
        if new.is_unsaved || path.exists() {
            old.role.get().map(|&role| new.role.set(role));
        }
        self.files[old.id.0 as usize] = Arc::new(new);
        (!is_same).then_some(old)
    }

    pub(super) fn unsaved(&self) -> impl Iterator<Item = &Arc<Path>> {
        self.files.iter().filter(|file| file.is_unsaved).map(|file| &file.path)
    }

    pub(super) fn forgetting_disk(&self) -> Files {
        let forget = |file: &Arc<File>| {
            let text = file.is_unsaved.then(|| file.text().ok()).flatten();
            Arc::new(File::new(file.id, file.path.clone(), text.map(|text| &**text)))
        };
        Files { files: self.files.iter().map(forget).collect(), ids: self.ids.clone() }
    }
}

impl Index<FileId> for Files {
    type Output = Arc<File>;

    fn index(&self, id: FileId) -> &Arc<File> {
        &self.files[id.0 as usize]
    }
}

impl File {
    fn new(id: FileId, path: Arc<Path>, unsaved: Option<&str>) -> File {
        let text = unsaved.map_or_else(OnceLock::new, |text| accept(id, text).into());
        let (role, yaml, macros) = Default::default();
        File { id, path, role, is_unsaved: unsaved.is_some(), text, yaml, macros }
    }

    /// The place for a finding about the file as a whole.
    pub fn start(&self) -> Span {
        Span::new(self.id, 0..0)
    }

    pub fn exists(&self) -> bool {
        self.is_unsaved || self.path.is_file()
    }

    /// Without a byte order mark. Spans count from there.
    pub fn text(&self) -> Result<&Arc<str>, &Diagnostic> {
        self.text.get_or_init(|| self.read()).as_ref()
    }

    fn read(&self) -> Result<Arc<str>, Diagnostic> {
        let unreadable = |cause| Diagnostic::new(Code::UnreadableFile, self.start(), cause);
        let mut bytes = Vec::with_capacity(4096);
        std::fs::File::open(&self.path)
            .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| unreadable(format!("cannot read this file: {error}")))?;
        match std::str::from_utf8(&bytes) {
            Ok(text) => accept(self.id, text),
            Err(_) if bytes.len() > MAX_FILE_BYTES => Err(too_large(self.id)),
            Err(error) => {
                let line = memchr::memchr_iter(b'\n', &bytes[..error.valid_up_to()]).count() + 1;
                Err(unreadable(format!("this file is not UTF-8: line {line} has a stray byte"))
                    .help("save it with the encoding UTF-8"))
            }
        }
    }

    pub fn yaml(&self) -> &Result<Value, Diagnostic> {
        self.yaml.get_or_init(|| yaml::parse(self.text().map_err(Clone::clone)?, self.id))
    }

    pub fn macros(&self, package: &Arc<str>) -> &(Vec<Arc<Macro>>, Vec<Diagnostic>) {
        self.macros.get_or_init(|| match self.text() {
            Ok(text) => Macro::parse_file(text, self.id, package),
            Err(error) => (Vec::new(), vec![error.clone()]),
        })
    }
}

fn accept(id: FileId, text: &str) -> Result<Arc<str>, Diagnostic> {
    if text.len() > MAX_FILE_BYTES {
        return Err(too_large(id));
    }
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text).into())
}

fn too_large(id: FileId) -> Diagnostic {
    let message = format!("this file is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20);
    Diagnostic::new(Code::LimitExceeded, Span::new(id, 0..0), message).help("split it")
}

pub(super) fn slashed(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}
