//! `debug`.

use clap::Args;

use super::arguments::{LocalArgument, ProjectArguments};
use super::{Exit, Outcome, engine, print, refuse};
use crate::engine::Refusal;
use crate::warehouse::{self, Profile};

#[derive(Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    local: LocalArgument,
    #[command(flatten)]
    project: ProjectArguments,
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    let analysis = arguments.project.load("debug", false)?;
    let (project, target) = (analysis.project(), analysis.project().target());
    print(format_args!(
        "{:<14}{} in {}",
        "project",
        project.root().name,
        project.root().directory.display()
    ));
    print(format_args!("{:<14}{}", "profiles", project.files()[target.file].path.display()));
    print(format_args!("{:<14}{} ({}.{})", "target", target.name, target.project, target.dataset));
    // A broken profile is what this command is there to find, and so no bad usage.
    let failed = |refusal| {
        refuse(project, refusal);
        Exit::Failure
    };
    if let (false, Ok(output)) = (arguments.local.local, &target.output) {
        Profile::parse(output).map_err(|errors| failed(Refusal::Findings(errors)))?;
    }
    let session = engine(arguments.local.local, |_| {}).read_only(analysis).map_err(failed)?;
    let mut outcome = Ok(());
    for check in session.block_on(session.client.diagnose()) {
        match check.outcome {
            warehouse::Outcome::Passed(found) => {
                print(format_args!("{:<14}ok: {found}", check.name))
            }
            warehouse::Outcome::Failed { problem, help } => {
                print(format_args!("{:<14}error: {problem}", check.name));
                help.inspect(|help| print(format_args!("{:<14}help: {help}", "")));
                outcome = Err(Exit::Failure);
            }
        }
    }
    outcome
}
