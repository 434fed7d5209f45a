//! `show`.

use clap::{Args, ValueEnum};

use super::arguments::{LocalArgument, ProjectArguments, one_node};
use super::{Outcome, engine, print, refuse};
use crate::base::Value;
use crate::engine::{Shown, Subject};

#[derive(Args)]
pub(super) struct Arguments {
    /// The model whose query to run
    #[arg(short, long, value_name = "MODEL", required_unless_present = "inline")]
    select: Option<String>,
    /// A query to run instead, which may use `ref` and macros
    #[arg(long, value_name = "SQL", conflicts_with = "select")]
    inline: Option<String>,
    /// The most rows to print; -1 for all
    #[arg(long, value_name = "N", default_value_t = 5, allow_negative_numbers = true)]
    limit: i64,
    /// Use the parameters of this set, counting from 0
    #[arg(long, value_name = "N", default_value_t = 0)]
    set_index: usize,
    #[arg(long, value_enum, default_value_t = Output::Text)]
    output: Output,
    #[command(flatten)]
    local: LocalArgument,
    #[command(flatten)]
    project: ProjectArguments,
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Text,
    Json,
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    let analysis = arguments.project.load("show", false)?;
    let subject = match &arguments.select {
        Some(selector) => Subject::Node(one_node(analysis, selector)?),
        None => Subject::Inline(arguments.inline.as_deref().unwrap_or_default()),
    };
    let shown = Shown {
        subject,
        set_index: arguments.set_index,
        limit: usize::try_from(arguments.limit).ok(),
    };
    let rows = engine(arguments.local.local, |_| {})
        .show(analysis, &shown)
        .map_err(|refusal| refuse(analysis.project(), refusal))?;
    match arguments.output {
        Output::Text => print(rows.markdown()),
        Output::Json => {
            let named = |row: &Vec<Value>| {
                Value::map(rows.columns.iter().map(|it| it.name.clone()).zip(row.iter().cloned()))
            };
            print(Value::map([("show", Value::list(rows.rows.iter().map(named)))]));
        }
    }
    Ok(())
}
