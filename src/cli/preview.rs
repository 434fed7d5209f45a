//! `preview`.

use clap::Args;

use super::arguments::{BackfillArguments, LocalArgument, ProjectArguments, one_node};
use super::{Outcome, engine, print, refuse};
use crate::engine::Refusal;
use crate::plan::{self, PreviewOptions};

#[derive(Args)]
pub(super) struct Arguments {
    /// The model's name or path
    #[arg(required_unless_present = "select")]
    model: Option<String>,
    #[arg(short, long, hide = true, conflicts_with = "model")]
    select: Option<String>,
    /// Show the script of this set, counting from 0
    #[arg(long, value_name = "N")]
    set_index: Option<usize>,
    /// Show what the Python adapter would send
    #[arg(long, conflicts_with = "batch")]
    adapter: bool,
    /// Ask the warehouse for the sets and the columns; this writes nothing
    #[arg(long)]
    online: bool,
    #[command(flatten)]
    local: LocalArgument,
    #[command(flatten)]
    backfill: BackfillArguments,
    #[command(flatten)]
    project: ProjectArguments,
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    if arguments.backfill.changed.is_some() && !arguments.online {
        return Err(super::usage("only the gateway knows what has changed", "add `--online`"));
    }
    let analysis = arguments.project.load("run", arguments.backfill.full_refresh)?;
    let id = one_node(
        analysis,
        arguments.model.as_ref().or(arguments.select.as_ref()).map_or("", String::as_str),
    )?;
    let options = PreviewOptions {
        set_index: arguments.set_index,
        adapter: arguments.adapter,
        backfill: arguments.backfill.backfill(),
    };
    let errors: Vec<_> =
        crate::check::node(analysis, id).into_iter().filter(|finding| finding.is_error()).collect();
    let preview = match arguments.online {
        _ if !errors.is_empty() => Err(Refusal::Findings(crate::check::sorted(analysis, errors))),
        true => engine(arguments.local.local, |_| {}).preview(analysis, id, &options),
        false => plan::preview(analysis, id, &options, None).map_err(Refusal::Findings),
    };
    print(preview.map_err(|refusal| refuse(analysis.project(), refusal))?.sql.trim_end());
    Ok(())
}
