//! The lines of a run's record. These types are a stored format: a change to how they or their
//! fields serialize needs a new `FORMAT`, and a way to read the old one.

use std::sync::Arc;

use anyhow::Context;
use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};

use crate::base::{Code, Diagnostic, Parameter, Scalar, ScalarType, Span, VariableSet};
use crate::engine::{Request, Status};
use crate::plan::{Fact, Set};
use crate::project::{Invocation, NodeId, Options, Project, Vars};

pub(super) const FORMAT: u32 = 1;

/// The first line.
#[derive(Serialize, Deserialize)]
pub struct Header {
    format: u32,
    pub invocation: Invocation,
    pub request: Request,
    pub local: bool,
    profile: Option<String>,
    target: Target,
    threads: Option<usize>,
    vars: Vars,
    /// The unique ids of the selected nodes.
    pub nodes: Vec<Arc<str>>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Target {
    name: Arc<str>,
    project: Arc<str>,
    dataset: Arc<str>,
    /// Where the jobs are, and so where a retry can find them.
    execution_project: Option<String>,
    location: Option<String>,
}

/// Each later line is a node's unique id and one of these.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// From its beginning: what came before no longer counts.
    Started {
        fingerprint: String,
    },
    Fact(Fact, String),
    Sets(Vec<StoredSet>),
    Sent {
        tasks: Vec<Task>,
        job: Arc<str>,
    },
    Ended(Task, Progress),
    Finished(Status),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Task {
    Set(usize),
    Step(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    /// The job may be running, or may have done anything.
    Sent,
    Done {
        rows: Option<u64>,
        discarded_rows: u64,
        bytes_processed: Option<u64>,
        bytes_billed: Option<u64>,
        seconds: f64,
    },
    /// It may be sent again.
    Failed,
    /// It has committed a part of its work, and then failed with this message.
    Partial(String),
}

/// The index, the partition, and each parameter's name, type and value.
#[derive(Serialize, Deserialize)]
pub struct StoredSet(usize, Option<DateTime>, Vec<(Arc<str>, Box<str>, Box<str>)>);

impl Header {
    pub(super) fn new(
        project: &Arc<Project>,
        request: &Request,
        local: bool,
        ids: &[NodeId],
    ) -> Header {
        let options = project.options();
        Header {
            format: FORMAT,
            invocation: options.invocation.clone(),
            request: request.clone(),
            local,
            profile: options.profile.clone(),
            target: Target::of(project),
            threads: options.threads,
            vars: options.vars.clone(),
            nodes: ids.iter().map(|&id| project.declaration(id).unique_id.clone()).collect(),
        }
    }

    /// The recorded run's options, but for those that `given` sets.
    pub fn options(&self, given: &Options) -> Options {
        Options {
            profile: given.profile.clone().or(self.profile.clone()),
            target: given.target.clone().or(Some(self.target.name.to_string())),
            threads: given.threads.or(self.threads),
            vars: if given.vars.value().is_null() { self.vars.clone() } else { given.vars.clone() },
            invocation: self.invocation.clone(),
            ..given.clone()
        }
    }

    pub fn check_target(&self, project: &Project, asks_for_local: bool) -> Result<(), Diagnostic> {
        let (then, now) = (&self.target, Target::of(project));
        let describe = |it: &Target| format!("`{}` ({}.{})", it.name, it.project, it.dataset);
        let message = match describe(then) == describe(&now) {
            _ if asks_for_local && !self.local => {
                "the target has changed: the run was not on the emulator".to_owned()
            }
            true if *then == now => return Ok(()),
            true => format!(
                "the target `{}` has changed since the run: its jobs now run elsewhere",
                now.name
            ),
            false => format!(
                "the target has changed since the run: it was {}, and is {}",
                describe(then),
                describe(&now)
            ),
        };
        Err(Diagnostic::new(Code::RunFailed, Span::NOWHERE, message)
            .help("retry with the run's own target, or start a new run"))
    }
}

impl Target {
    fn of(project: &Project) -> Target {
        let target = project.target();
        let written = |key| Some(target.output.as_ref().ok()?.get(key)?.to_string());
        Target {
            name: target.name.clone(),
            project: target.project.clone(),
            dataset: target.dataset.clone(),
            execution_project: written("execution_project"),
            location: written("location"),
        }
    }
}

impl Task {
    pub fn set(&self) -> Option<usize> {
        if let Task::Set(index) = self { Some(*index) } else { None }
    }
}

impl From<&Set> for StoredSet {
    fn from(set: &Set) -> StoredSet {
        let stored = |it: &Parameter| {
            (it.name.clone(), it.value.data_type().as_str().into(), it.value.text().into())
        };
        StoredSet(set.index, set.partition, set.values.0.iter().map(stored).collect())
    }
}

impl TryFrom<StoredSet> for Set {
    type Error = anyhow::Error;

    fn try_from(StoredSet(index, partition, parameters): StoredSet) -> anyhow::Result<Set> {
        let parameter = |(name, data_type, text): (Arc<str>, Box<str>, Box<str>)| {
            Some(Parameter {
                name,
                value: Scalar::new(ScalarType::parse(&data_type)?, &(*text).into())?,
            })
        };
        let values = parameters.into_iter().map(parameter).collect::<Option<_>>();
        Ok(Set {
            index,
            partition,
            values: VariableSet(values.with_context(|| format!("set {index} is damaged"))?),
        })
    }
}
