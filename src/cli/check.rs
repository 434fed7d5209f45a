//! `check`.

use clap::{Args, ValueEnum};

use super::arguments::{ProjectArguments, SelectionArguments};
use super::{Exit, Outcome, findings, print, usage};
use crate::base::counted;
use crate::check;

#[derive(Args)]
pub(super) struct Arguments {
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    selection: SelectionArguments,
    #[command(flatten)]
    project: ProjectArguments,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Github,
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    let analysis = arguments.project.load("compile", false)?;
    let (project, selection) = (analysis.project(), arguments.selection.selection());
    let found = match selection.is_everything() {
        true => check::project(analysis),
        false => check::nodes(
            analysis,
            selection.resolve(project).map_err(|error| usage(error, "mend the selector"))?,
        ),
    };
    let errors = found.iter().filter(|finding| finding.is_error()).count();
    let summary =
        format!("{}, {}", counted(errors, "error"), counted(found.len() - errors, "warning"));
    match arguments.format {
        Format::Json => print(findings::json(project, &found)),
        Format::Text if found.is_empty() => print("No findings."),
        Format::Text => {
            print(format_args!("{}\n\n{summary}", findings::text(Some(project), &found)))
        }
        Format::Github if found.is_empty() => {}
        Format::Github => print(findings::github(project, &found)),
    }
    if errors == 0 { Ok(()) } else { Err(Exit::Failure) }
}
