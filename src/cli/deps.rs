//! `deps`.

use clap::Args;

use super::arguments::ProjectArguments;
use super::{Outcome, print, refuse, runtime};
use crate::base::{Code, Diagnostic, Span};
use crate::deps::{self, Request};
use crate::engine::Refusal;

#[derive(Args)]
pub(super) struct Arguments {
    /// Take the newest versions that the project allows, whatever the lock file says
    #[arg(long)]
    upgrade: bool,
    /// Only write package-lock.yml
    #[arg(long)]
    lock: bool,
    #[command(flatten)]
    project: ProjectArguments,
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    let project = arguments.project.load("deps", false)?.project();
    let request = Request { upgrade: arguments.upgrade, lock_only: arguments.lock };
    let lines = deps::install(project, request, runtime()).map_err(|error| {
        let error = Diagnostic::new(Code::MissingPackage, Span::NOWHERE, error.to_string());
        refuse(project, Refusal::Findings(vec![error]))
    })?;
    match lines[..] {
        _ if arguments.project.quiet => {}
        [] => print("The project asks for no packages."),
        _ => print(lines.join("\n")),
    }
    Ok(())
}
