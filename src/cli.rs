//! The command line: arguments in, text out. It has no logic of its own.

mod arguments;
mod changes;
mod check;
mod completions;
mod debug;
mod deps;
mod emulator;
mod findings;
mod gateway;
mod load;
mod lsp;
mod manifest;
mod preview;
mod progress;
mod run;
mod show;
mod transfer;

use std::process::ExitCode;
use std::sync::Arc;

use clap::{Parser, Subcommand};
use tokio_util::sync::CancellationToken;

use crate::base::{Code, Diagnostic, Span};
use crate::engine::{self, Engine, Event, Refusal, STACK_BYTES};
use crate::project::Project;

/// Checks, previews and runs dbt fan-out models on BigQuery.
#[derive(Parser)]
#[command(name = "dbt-fanout", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    manners: arguments::Manners,
}

#[derive(Subcommand)]
enum Command {
    /// Report what is wrong with the project, offline
    Check(check::Arguments),
    /// Print every statement that a run of a model would send
    Preview(preview::Arguments),
    /// Build models
    Run(run::Arguments),
    /// Build seeds, models and snapshots in graph order, testing each
    Build(run::Arguments),
    /// Load seeds
    Seed(run::Arguments),
    /// Record the changes to what snapshots select
    Snapshot(run::Arguments),
    /// Run data tests and unit tests
    Test(run::Arguments),
    /// Work with sources
    #[command(subcommand)]
    Source(SourceCommand),
    /// Finish the last run: send only what it left undone
    Retry(run::RetryArguments),
    /// Call a macro
    RunOperation(run::OperationArguments),
    /// Print the first rows of a model's query, or of any query
    Show(show::Arguments),
    /// Write manifest.json
    Parse(manifest::ParseArguments),
    /// Write the SQL of nodes, with its templates rendered
    Compile(manifest::CompileArguments),
    /// List nodes
    #[command(visible_alias = "list")]
    Ls(manifest::ListArguments),
    /// Work with checkpoints, the change pooler and its service
    #[command(subcommand)]
    Gateway(gateway::Command),
    /// Install the project's packages
    Deps(deps::Arguments),
    /// Test the profile and the connection
    Debug(debug::Arguments),
    /// Turn a table's change history on, or read its changes as JSON lines
    #[command(subcommand)]
    Changes(changes::Command),
    /// Load JSON lines, CSV or protobuf into a table, through the Storage Write API
    Load(Box<load::Arguments>),
    /// Keep the local emulator running until Ctrl-C, so that `--local` commands start at once
    Emulator(emulator::Arguments),
    /// Start the language server, on standard input and output
    Lsp(lsp::Arguments),
    /// Print the script that completes commands in a shell
    Completions(completions::Arguments),
}

#[derive(Subcommand)]
enum SourceCommand {
    /// Check how long ago each source was loaded
    Freshness(run::Arguments),
}

/// How a command ends, if not well.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Exit {
    /// Errors were found, or a node failed.
    Failure = 1,
    /// Bad usage, or no usable project.
    Usage = 2,
}

type Outcome = Result<(), Exit>;

pub fn main() -> ExitCode {
    let Cli { command, manners } = Cli::parse();
    manners.apply();
    rayon::ThreadPoolBuilder::new()
        .stack_size(STACK_BYTES)
        .build_global()
        .expect("nothing has used rayon yet");
    let worker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(|| command.run());
    match worker.expect("a thread can be started").join() {
        Ok(Ok(())) => ExitCode::SUCCESS,
        Ok(Err(exit)) => ExitCode::from(exit as u8),
        Err(panic) => std::panic::resume_unwind(panic),
    }
}

impl Command {
    fn run(self) -> Outcome {
        match self {
            Command::Check(arguments) => check::run(&arguments),
            Command::Preview(arguments) => preview::run(&arguments),
            Command::Run(arguments) => run::run(engine::Command::Run, arguments),
            Command::Build(arguments) => run::run(engine::Command::Build, arguments),
            Command::Seed(arguments) => run::run(engine::Command::Seed, arguments),
            Command::Snapshot(arguments) => run::run(engine::Command::Snapshot, arguments),
            Command::Test(arguments) => run::run(engine::Command::Test, arguments),
            Command::Source(SourceCommand::Freshness(arguments)) => {
                run::run(engine::Command::Freshness, arguments)
            }
            Command::Retry(arguments) => run::retry(arguments),
            Command::RunOperation(arguments) => run::operation(&arguments),
            Command::Show(arguments) => show::run(&arguments),
            Command::Changes(command) => changes::run(command),
            Command::Load(arguments) => load::run(&arguments),
            Command::Emulator(arguments) => emulator::run(&arguments),
            Command::Parse(arguments) => manifest::parse(&arguments),
            Command::Compile(arguments) => manifest::compile(&arguments),
            Command::Ls(arguments) => manifest::list(&arguments),
            Command::Gateway(command) => gateway::run(command),
            Command::Deps(arguments) => deps::run(&arguments),
            Command::Debug(arguments) => debug::run(&arguments),
            Command::Completions(arguments) => completions::run(&arguments),
            Command::Lsp(_) => lsp::run(),
        }
    }
}

/// The process's runtime, started when first needed: offline commands have none.
fn runtime() -> &'static tokio::runtime::Handle {
    static RUNTIME: std::sync::LazyLock<tokio::runtime::Runtime> = std::sync::LazyLock::new(|| {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder
            .enable_all()
            .thread_stack_size(STACK_BYTES)
            .build()
            .expect("a runtime can be started")
    });
    RUNTIME.handle()
}

/// An engine that Ctrl-C and SIGTERM cancel. A second signal ends the process at once.
fn engine(local: bool, observer: impl Fn(Event<'_>) + Send + Sync + 'static) -> Engine {
    let cancel = CancellationToken::new();
    let on_signal = cancel.clone();
    runtime().spawn(async move {
        signal().await;
        anstream::eprintln!(
            "\nStopping. Press Ctrl-C again to quit at once, and leave any jobs running."
        );
        on_signal.cancel();
        signal().await;
        std::process::exit(Exit::Failure as i32);
    });
    Engine { runtime: runtime().clone(), cancel, observer: Arc::new(observer), local }
}

async fn signal() {
    #[cfg(unix)]
    if let Ok(mut terminate) =
        tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())
    {
        tokio::select! {
            _ = tokio::signal::ctrl_c() => return,
            _ = terminate.recv() => return,
        }
    }
    _ = tokio::signal::ctrl_c().await;
}

/// Writes to standard output. A reader that has gone, such as `head`, is no error.
fn print(text: impl std::fmt::Display) {
    _ = std::io::Write::write_all(&mut anstream::stdout().lock(), format!("{text}\n").as_bytes());
}

fn usage(message: impl Into<String>, help: impl Into<String>) -> Exit {
    anstream::eprintln!(
        "{}",
        findings::text(
            None,
            &[Diagnostic::new(Code::RunFailed, Span::NOWHERE, message).help(help)]
        )
    );
    Exit::Usage
}

impl Refusal {
    fn into_exit(self) -> (Vec<Diagnostic>, Exit) {
        match self {
            Refusal::Findings(errors) => (errors, Exit::Failure),
            Refusal::Usage(error) => (vec![error], Exit::Usage),
            Refusal::Cancelled => (Vec::new(), Exit::Failure),
        }
    }
}

/// Prints why a command did nothing.
fn refuse(project: &Project, refusal: Refusal) -> Exit {
    let (errors, exit) = refusal.into_exit();
    anstream::eprintln!("{}", findings::text(Some(project), &errors));
    exit
}
