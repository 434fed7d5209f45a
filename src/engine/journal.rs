//! The record of a run, from which `retry` goes on. docs/runs.md gives its format.
//!
//! Each run appends to a file of its own, and holds a lock on it. A job is recorded before it is
//! sent, and its id follows from the record, so even a record that has lost its tail leads back to
//! the same jobs instead of to new ones.

mod entry;

use std::fs::{self, File, TryLockError};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use sha2::{Digest, Sha256};

pub(super) use entry::{Entry, Header, Progress, Task};

use super::{Request, Status};
use crate::base::{Code, Diagnostic, Span};
use crate::plan::{Fact, Set};
use crate::project::{NodeId, Project};
use crate::warehouse::{Cause, Failure};
use entry::FORMAT;

/// The records of older runs are deleted.
const KEPT_RUNS: usize = 50;

pub(super) struct Journal {
    header: Header,
    path: PathBuf,
    file: Mutex<File>,
    /// What the record held when it was opened.
    earlier: Mutex<FxHashMap<Arc<str>, NodeRecord>>,
}

/// What a run had done with one node.
#[derive(Default)]
pub(super) struct NodeRecord {
    pub(super) fingerprint: String,
    /// How often the node has been started from its beginning.
    pub(super) generation: u32,
    pub(super) status: Option<Status>,
    pub(super) facts: FxHashMap<Fact, String>,
    pub(super) sets: Option<Vec<Set>>,
    pub(super) tasks: FxHashMap<Task, Attempts>,
}

pub(super) struct Attempts {
    pub(super) count: u32,
    pub(super) job: Arc<str>,
    pub(super) progress: Progress,
}

impl Journal {
    pub(super) fn create(
        project: &Arc<Project>,
        request: &Request,
        local: bool,
        ids: &[NodeId],
    ) -> anyhow::Result<Journal> {
        let header = Header::new(project, request, local, ids);
        let directory = directory(project);
        let path = directory.join(format!(
            "{}-{}.jsonl",
            header.invocation.started_at.strftime("%Y%m%dT%H%M%S%.6f"),
            header.invocation.id
        ));
        let create = || {
            fs::create_dir_all(&directory)?;
            // No other process sees the file until it is locked and has its header.
            let mut file = tempfile::NamedTempFile::new_in(&directory)?;
            file.as_file().lock()?;
            file.write_all(&line(&header))?;
            file.as_file().sync_data()?;
            anyhow::Ok(file.persist(&path)?)
        };
        let file = create()
            .with_context(|| format!("cannot record the run in {}", directory.display()))?;
        for old in records(&directory).iter().skip(KEPT_RUNS) {
            if File::open(old).is_ok_and(|file| file.try_lock().is_ok()) {
                _ = fs::remove_file(old);
            }
        }
        Ok(Journal { header, path, file: Mutex::new(file), earlier: Mutex::default() })
    }

    /// The last run that left something to do, of the nodes `wanted` if there are any. A run is out
    /// of date once a later one has had a node that it left.
    pub(super) fn reopen(project: &Project, wanted: &[&str]) -> anyhow::Result<Option<Journal>> {
        let mut finished: Vec<Header> = Vec::new();
        for path in records(&directory(project)) {
            let context = || format!("cannot resume the run recorded in {}", path.display());
            let header =
                Header::read(&mut BufReader::new(File::open(&path)?)).with_context(context)?;
            if !wanted.is_empty() && !header.nodes.iter().any(|node| wanted.contains(&&**node)) {
                continue;
            }
            let journal = Journal::open(&path).with_context(context)?;
            let is_superseded =
                |node: &Arc<str>| finished.iter().any(|later| later.nodes.contains(node));
            let left = journal.left(wanted);
            if !left.is_empty() && !left.iter().any(is_superseded) {
                return Ok(Some(journal));
            }
            finished.push(header);
        }
        if finished.is_empty() {
            bail!("there is no run to retry in {}", directory(project).display());
        }
        Ok(None)
    }

    fn open(path: &Path) -> anyhow::Result<Journal> {
        let file = File::options().read(true).write(true).open(path)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("it is still going on"),
            locked => locked?,
        }
        let mut reader = BufReader::new(&file);
        let header = Header::read(&mut reader)?;
        let (mut earlier, mut text) = (FxHashMap::default(), Vec::new());
        let mut whole = std::io::Seek::stream_position(&mut reader)?;
        // A process that was killed may have left half a line, of a job that it then never sent.
        while reader.read_until(b'\n', &mut text)? > 0 && text.ends_with(b"\n") {
            let (node, entry): (Arc<str>, Entry) = serde_json::from_slice(&text)
                .with_context(|| format!("it is damaged at byte {whole}"))?;
            NodeRecord::replay(earlier.entry(node).or_default(), entry)?;
            whole += text.len() as u64;
            text.clear();
        }
        if !text.is_empty() {
            file.set_len(whole)?;
        }
        std::io::Seek::seek(&mut &file, std::io::SeekFrom::Start(whole))?;
        Ok(Journal {
            header,
            path: path.into(),
            file: Mutex::new(file),
            earlier: Mutex::new(earlier),
        })
    }

    pub(super) fn header(&self) -> &Header {
        &self.header
    }

    fn left(&self, wanted: &[&str]) -> Vec<Arc<str>> {
        let earlier = self.earlier.lock();
        let is_left = |node: &&Arc<str>| {
            earlier.get(*node).is_none_or(|record| record.status != Some(Status::Success))
        };
        self.header
            .nodes
            .iter()
            .filter(is_left)
            .filter(|node| wanted.is_empty() || wanted.contains(&&***node))
            .cloned()
            .collect()
    }

    /// The nodes that have not succeeded, in order.
    pub(super) fn unfinished(
        &self,
        project: &Arc<Project>,
        wanted: &[&str],
    ) -> Result<Vec<NodeId>, Diagnostic> {
        let mut left: rustc_hash::FxHashSet<Arc<str>> = self.left(wanted).into_iter().collect();
        let is_left = |&id: &NodeId| {
            left.contains(&project.declaration(id).unique_id) && project.node(id).is_enabled()
        };
        let ids: Vec<NodeId> = project.ids().filter(is_left).collect();
        ids.iter().for_each(|&id| _ = left.remove(&project.declaration(id).unique_id));
        match left.iter().min() {
            Some(gone) => Err(Diagnostic::new(
                Code::RunFailed,
                Span::NOWHERE,
                format!("`{gone}` has left the project since the run"),
            )
            .help("start a new run")),
            None => Ok(ids),
        }
    }

    pub(super) fn inspect<T>(&self, node: &str, look: impl FnOnce(&NodeRecord) -> T) -> Option<T> {
        self.earlier.lock().get(node).map(look)
    }

    pub(super) fn take(&self, node: &str) -> Option<NodeRecord> {
        self.earlier.lock().remove(node)
    }

    pub(super) fn append(&self, node: &str, entry: &Entry) -> Result<(), Failure> {
        let mut file = self.file.lock();
        // Which jobs were sent can be found again from their ids, but not what those follow from.
        let is_premise = matches!(entry, Entry::Started { .. } | Entry::Sets(_) | Entry::Fact(..));
        let written = file
            .write_all(&line(&(node, entry)))
            .and_then(|()| if is_premise { file.sync_data() } else { Ok(()) });
        written.map_err(|error| {
            Failure::new(Cause::Other, format!("cannot write {}: {error}", self.path.display()))
        })
    }

    pub(super) fn job_id(&self, node: &str, generation: u32, step: &str, attempt: u32) -> String {
        let hash = hex(&Sha256::digest(format!("{node}\n{generation}\n{step}"))[..8]);
        format!("dbt_fanout_{}_{hash}_{attempt}", self.header.invocation.id)
    }
}

impl NodeRecord {
    fn replay(&mut self, entry: Entry) -> anyhow::Result<()> {
        match entry {
            Entry::Started { fingerprint } => {
                *self = NodeRecord {
                    fingerprint,
                    generation: self.generation + 1,
                    ..NodeRecord::default()
                }
            }
            Entry::Fact(fact, value) => _ = self.facts.insert(fact, value),
            Entry::Sets(sets) => {
                self.sets = Some(sets.into_iter().map(Set::try_from).collect::<Result<_, _>>()?)
            }
            Entry::Sent { tasks, job } => {
                for task in tasks {
                    let count = self.tasks.get(&task).map_or(0, |attempts| attempts.count) + 1;
                    self.tasks.insert(
                        task,
                        Attempts { count, job: job.clone(), progress: Progress::Sent },
                    );
                }
            }
            Entry::Ended(task, progress) => {
                let fresh = || Attempts { count: 0, job: "".into(), progress: Progress::Sent };
                self.tasks.entry(task).or_insert_with(fresh).progress = progress;
            }
            Entry::Finished(status) => self.status = Some(status),
        }
        Ok(())
    }

    /// Whether rows of the model may have been written.
    pub(super) fn has_written(&self) -> bool {
        let writes = |task: &Task| {
            task.set().is_some() || *task == Task::Step(crate::plan::MAIN_STEP.into())
        };
        self.tasks
            .iter()
            .any(|(task, attempts)| writes(task) && attempts.progress != Progress::Failed)
    }
}

impl Header {
    fn read(reader: &mut impl BufRead) -> anyhow::Result<Header> {
        let mut text = String::new();
        reader.read_line(&mut text)?;
        let header: serde_json::Value = serde_json::from_str(&text).context("it is damaged")?;
        if header["format"] != FORMAT {
            bail!(
                "it has format {}, and this version of dbt-fanout reads format {FORMAT}",
                header["format"]
            );
        }
        serde_json::from_value(header).context("it is damaged")
    }
}

fn directory(project: &Project) -> PathBuf {
    project.target_directory().join("runs")
}

/// The newest first.
fn records(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|it| it == "jsonl"))
        .collect();
    paths.sort_by(|a, b| b.cmp(a));
    paths
}

fn line(value: &impl serde::Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(value).expect("entries have only string keys");
    line.push(b'\n');
    line
}

pub(super) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
