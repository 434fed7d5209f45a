//! `changes`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};

use super::transfer::{
    Connection, ConnectionArguments, duration, fail, positive_duration, progress,
};
use super::{Exit, Outcome};
use crate::config::GatewayConfig;
use crate::gateway::Gateway;
use crate::transfer::changes::{self, Feed, Keeper};
use crate::transfer::table_name;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Turn change history on for a table, or for every base table of a dataset
    Enable(EnableArguments),
    /// Write a snapshot of a table as JSON lines, and then its changes
    Read(ReadArguments),
}

#[derive(Args)]
pub(super) struct EnableArguments {
    #[arg(value_name = "[PROJECT.]DATASET[.TABLE]")]
    name: String,
    #[command(flatten)]
    connection: ConnectionArguments,
}

#[derive(Args)]
pub(super) struct ReadArguments {
    #[arg(value_name = "[PROJECT.]DATASET.TABLE")]
    table: String,
    /// Go on until stopped
    #[arg(long)]
    follow: bool,
    /// The pause between two looks at a table that is followed
    #[arg(long, alias = "poll-interval", default_value = "10s", value_parser = positive_duration)]
    interval: Duration,
    /// Keep the position in this file, and go on from the one that is there
    #[arg(long, alias = "position-file", value_name = "FILE")]
    position: Option<PathBuf>,
    /// Keep the position in the target's gateway, under this name
    #[arg(long, value_name = "CONSUMER", conflicts_with = "position")]
    gateway_position: Option<String>,
    /// Forget the position, and start with a new snapshot
    #[arg(long)]
    resync: bool,
    /// Keep STRUCT, ARRAY and RANGE values nested, and not as strings of JSON
    #[arg(long)]
    nested: bool,
    /// How far to stay behind BigQuery's clock
    #[arg(long, default_value = "0s", value_parser = duration)]
    lag: Duration,
    /// Where BigQuery refuses the history, compare the table with its past, in two full scans
    #[arg(long)]
    compare: bool,
    #[command(flatten)]
    connection: ConnectionArguments,
}

pub(super) fn run(command: Command) -> Outcome {
    match command {
        Command::Enable(EnableArguments { name, connection }) => {
            let Connection { client, engine, .. } =
                &connection.connect(&connection.as_table(&name))?;
            let (_, observer) = progress("Enabling");
            let enable =
                engine.cancel.run_until_cancelled(changes::enable(client, &name, &observer));
            let enabled = engine.runtime.block_on(enable).ok_or(Exit::Failure)?;
            enabled.map_err(|error| fail(Exit::Failure, error))
        }
        Command::Read(arguments) => read(&arguments),
    }
}

fn read(arguments: &ReadArguments) -> Outcome {
    let connection = arguments.connection.connect(&arguments.table)?;
    let Connection { client, engine, .. } = &connection;
    let _runtime = engine.runtime.enter();
    let table = engine.runtime.block_on(table_name(client, &arguments.table));
    let (bar, observer) = progress("Reading");
    if std::io::stdout().is_terminal() {
        bar.set_draw_target(indicatif::ProgressDrawTarget::hidden());
    }
    let feed = Feed {
        client: client.clone(),
        table: table.map_err(|error| fail(Exit::Usage, error))?,
        keeper: keeper(arguments, &connection)?,
        resyncs: arguments.resync,
        follow: arguments.follow.then_some(arguments.interval),
        lag: arguments.lag,
        keeps_nesting: arguments.nested,
        compares: arguments.compare,
        observer,
    };
    let ended = engine.runtime.block_on(feed.run(&engine.cancel));
    bar.finish_and_clear();
    ended.map_err(|error| fail(Exit::Failure, error))
}

fn keeper(arguments: &ReadArguments, connection: &Connection) -> Result<Keeper, Exit> {
    let Some(consumer) = arguments.gateway_position.clone() else {
        return Ok(arguments.position.clone().map_or(Keeper::Nobody, Keeper::File));
    };
    let output = connection.project.and_then(|project| project.target().output.as_ref().ok());
    let output = output.ok_or_else(|| {
        fail(Exit::Usage, "`--gateway-position` needs a profile with a `gateway`")
    })?;
    let config = GatewayConfig::require(output).map_err(|error| fail(Exit::Usage, error))?;
    let config = if arguments.connection.local.local { config.for_emulator() } else { config };
    let gateway = Gateway::new(config, connection.client.clone(), 1);
    Ok(Keeper::Gateway { gateway: gateway.map_err(|error| fail(Exit::Usage, error))?, consumer })
}
