//! Follows the disk: finds the projects in the client's folders, and notices when files change.
//!
//! A client's file events are a shortcut. Many clients have none, and none covers a profile in the
//! user's home, so a thread also compares times and listings, for a small share of its time.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::snapshot::Snapshot;
use super::workspace::{Workspace, home_of};
use super::{Server, loaded, uri};
use crate::base::FileId;
use crate::project::{File, PROJECT_FILE, Project};

/// The thread rests at least so long, and this many times as long as its last scan took.
const REST: (Duration, u32) = (Duration::from_secs(1), 200);
/// One slow scan, on a busy machine, must not leave the disk unwatched for minutes.
const LONGEST_REST: Duration = Duration::from_secs(20);
/// A file this young may change again and keep its time, on a file system with a coarse clock.
const SETTLING: Duration = Duration::from_secs(2);
/// With more changed files than this, reading all again is quicker.
const FEW_FILES: usize = 16;
/// How far below a folder projects are looked for. Opening a file finds a deeper one.
const SEARCH_DEPTH: usize = 4;
/// The files of the target directory that columns come from.
const SCHEMA_FILES: [&str; 2] = ["schemas.json", "catalog.json"];

/// Counts the scans that must not wait. These also look for new projects.
#[derive(Default)]
pub(super) struct Scans {
    asked: u64,
    pub(super) done: u64,
}

impl Scans {
    /// Gives what `done` reaches when the scan is over.
    pub(super) fn ask(&mut self) -> u64 {
        self.asked += 1;
        self.asked
    }
}

/// When a file was written and its size, or `None` if it is not there.
type Stamp = Option<(SystemTime, u64)>;

/// What a project's last scan saw.
#[derive(Default)]
struct Stamps {
    /// `None` for a file that was too young to go by.
    files: FxHashMap<FileId, Option<Stamp>>,
    schemas: Option<[Stamp; 2]>,
}

pub(super) fn start(server: &Server) {
    server.spawn("disk", |server| {
        let (mut stamps, mut rest) = (FxHashMap::<PathBuf, Stamps>::default(), REST.0);
        loop {
            let (asked, folders) = {
                let mut workspace = server.workspace.lock();
                let is_idle = |it: &mut Workspace| it.scans.asked == it.scans.done;
                server.changed.0.wait_while_for(&mut workspace, is_idle, rest);
                let folders = (!is_idle(&mut workspace)).then(|| workspace.folders.clone());
                (workspace.scans.asked, folders)
            };
            let started = Instant::now();
            server.guarded(|| server.scan(&mut stamps));
            rest = (started.elapsed() * REST.1).clamp(REST.0, LONGEST_REST);
            if let Some(folders) = folders {
                server.guarded(|| server.discover(&folders));
            }
            server.write(|workspace| workspace.scans.done = asked);
        }
    });
}

impl Workspace {
    /// The client says that these files were written, created or deleted.
    pub(super) fn changed_on_disk(&mut self, paths: &[PathBuf]) {
        for project in &mut self.projects {
            let (files, artifacts) =
                (project.project().files(), project.project().target_directory());
            let is_ours = |path: &&PathBuf| match files.find(path) {
                Some(file) => !project.current.open.contains_key(&file.id),
                None => {
                    path.strip_prefix(project.root())
                        .is_ok_and(|inner| !inner.iter().any(is_of_a_tool))
                        && !path.starts_with(&artifacts)
                }
            };
            let ours = paths.iter().filter(is_ours).collect_vec();
            if ours.len() > FEW_FILES || ours.iter().any(|path| files.find(path).is_none()) {
                project.reload(&self.settings);
            } else {
                ours.into_iter().for_each(|path| project.edit(path, None));
            }
        }
        if paths.iter().any(|path| path.ends_with(PROJECT_FILE)) {
            self.scans.ask();
        }
    }
}

impl Server {
    fn discover(&self, folders: &[PathBuf]) {
        for root in folders.iter().flat_map(|folder| projects_in(folder)) {
            self.write(|workspace| workspace.load(&root));
        }
        self.write(|workspace| {
            let folders = workspace.folders.iter().map(|it| uri::real(it)).collect_vec();
            workspace.retain(|project| {
                let root = &project.real_root;
                let is_in_sight =
                    folders.iter().any(|it| root.starts_with(it) || it.starts_with(root));
                is_in_sight || !project.current.open.is_empty()
            });
        });
    }

    fn scan(&self, stamps: &mut FxHashMap<PathBuf, Stamps>) {
        let projects = (self.workspace.lock().projects.iter())
            .map(|project| (project.real_root.clone(), project.current.clone()))
            .collect_vec();
        stamps.retain(|root, _| projects.iter().any(|project| project.0 == *root));
        for (root, snapshot) in projects {
            let project = snapshot.project();
            if !root.join(PROJECT_FILE).is_file() {
                self.write(|workspace| workspace.retain(|project| project.real_root != root));
                continue;
            }
            // Stamps come first, so that a file written from here on is seen by the next scan.
            let stamps = stamps.entry(root).or_default();
            let mut changed = touched_files(&snapshot, stamps);
            let schemas = SCHEMA_FILES.map(|name| stamp(&project.target_directory().join(name)));
            let has_new_schemas = match stamps.schemas.replace(schemas) {
                Some(earlier) => earlier != schemas,
                None => schemas.into_iter().any(|it| it.is_some() && !predates(it, project)),
            };
            let fresh = project.reload(project.options().clone());
            changed.retain(|&file| fresh.files()[file].text() != project.files()[file].text());
            let is_relisted = has_new_schemas || !listing(project).eq(listing(&fresh));
            if changed.is_empty() && !is_relisted {
                continue;
            }
            self.write(|workspace| {
                let settings = workspace.settings.clone();
                let Some(loaded) = workspace.project_of(&snapshot) else { return };
                if is_relisted || changed.len() > FEW_FILES {
                    return loaded.reload(&settings);
                }
                for file in changed.into_iter().map(|file| &project.files()[file]) {
                    if !loaded.current.open.contains_key(&file.id) {
                        loaded.edit(&file.path, None);
                    }
                }
            });
        }
    }
}

/// The closed files that may have been written since they were last looked at.
fn touched_files(snapshot: &Snapshot, stamps: &mut Stamps) -> Vec<FileId> {
    let is_touched = |file: &&Arc<File>| {
        let stamp = stamp(&file.path);
        let is_young = stamp.is_some_and(|it| it.0.elapsed().is_ok_and(|age| age < SETTLING));
        let is_open = snapshot.open.contains_key(&file.id);
        let is_same = match stamps.files.insert(file.id, (!is_young && !is_open).then_some(stamp)) {
            Some(earlier) => earlier == Some(stamp),
            None => predates(stamp, snapshot.project()),
        };
        !is_same && !is_open
    };
    loaded::files(snapshot.project()).filter(is_touched).map(|file| file.id).collect()
}

/// Whether a file was surely written before the project was loaded, for want of an earlier stamp.
fn predates(stamp: Stamp, project: &Project) -> bool {
    let loaded_at = project.options().invocation.started_at.as_duration();
    let loaded_at = SystemTime::UNIX_EPOCH + loaded_at.unsigned_abs();
    stamp.is_some_and(|(written_at, _)| written_at + SETTLING < loaded_at)
}

fn stamp(path: &Path) -> Stamp {
    std::fs::metadata(path).ok().and_then(|it| Some((it.modified().ok()?, it.len())))
}

/// The paths of all that the project is made of.
fn listing(project: &Project) -> impl Iterator<Item = &Path> {
    let path = |file: FileId| &*project.files()[file].path;
    let of_packages = project.packages().iter().flat_map(move |package| {
        let resources = package.resources.iter().map(move |resource| path(resource.file));
        resources.chain([&*package.directory])
    });
    of_packages.chain([path(project.target().file)])
}

/// The projects in `folder`, and the one around it. What Git ignores is passed over.
fn projects_in(folder: &Path) -> Vec<PathBuf> {
    let directories = ignore::WalkBuilder::new(folder)
        .max_depth(Some(SEARCH_DEPTH))
        .filter_entry(|entry| {
            let name = entry.file_name();
            let is_passed_over = is_of_a_tool(name) || name == "dbt_packages" || name == "target";
            entry.file_type().is_some_and(|it| it.is_dir()) && !is_passed_over
        })
        .build();
    let directories = directories.flatten().map(ignore::DirEntry::into_path);
    let inside = directories.skip(1).filter(|directory| directory.join(PROJECT_FILE).is_file());
    home_of(folder).map(Path::to_owned).into_iter().chain(inside).collect()
}

/// Whether a directory of this name is one that tools fill with thousands of files.
fn is_of_a_tool(name: &OsStr) -> bool {
    [".git", "node_modules", "site-packages"].iter().any(|it| name == *it)
}
