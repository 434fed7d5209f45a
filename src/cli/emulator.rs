//! `emulator`.

use clap::Args;

use super::arguments::ProjectArguments;
use super::{Outcome, engine, print, refuse};

#[derive(Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    project: ProjectArguments,
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    let project = arguments.project.load("debug", false)?.project();
    let engine = engine(true, |_| {});
    let emulator = engine.emulator(project).map_err(|refusal| refuse(project, refusal))?;
    print(emulator.endpoint());
    engine.runtime.block_on(engine.cancel.cancelled());
    Ok(())
}
