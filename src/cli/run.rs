//! The commands that write: `run`, `build`, `seed`, `retry` and `run-operation`.

use std::sync::Arc;

use clap::Args;
use clap::builder::FalseyValueParser;
use jiff::civil::DateTime;

use super::arguments::{BackfillArguments, LocalArgument, ProjectArguments, SelectionArguments};
use super::progress::{LogFormat, Progress, Verbosity};
use super::{Exit, Outcome, engine, usage};
use crate::analysis::Analysis;
use crate::base::{Moment, Value};
use crate::engine::{Command, Cost, Engine, Refusal, Report, Request, Status};
use crate::plan::Backfill;
use crate::project::yaml;

#[derive(Args)]
pub(super) struct Arguments {
    /// Validate on BigQuery and estimate the cost; write nothing
    #[arg(long)]
    dry_run: bool,
    /// The most that all the run's jobs may bill, such as 500GB or 2TiB
    #[arg(long, value_name = "BYTES", value_parser = bytes)]
    max_bytes: Option<u64>,
    /// The price that estimates assume
    #[arg(long, value_name = "DOLLARS", default_value_t = Cost::DEFAULT_PRICE_PER_TIB)]
    price_per_tib: f64,
    /// Stop at the first failure
    #[arg(short = 'x', long, env = "DBT_FAIL_FAST", value_parser = FalseyValueParser::new())]
    fail_fast: bool,
    /// Fail on a test or a source that only warns
    #[arg(long, env = "DBT_WARN_ERROR", value_parser = FalseyValueParser::new())]
    warn_error: bool,
    /// Keep the rows that fail each test in a table
    #[arg(long, env = "DBT_STORE_FAILURES", value_parser = FalseyValueParser::new())]
    store_failures: bool,
    /// Run the batches of microbatch models from this time on, in UTC
    #[arg(long, value_name = "TIME", env = "DBT_EVENT_TIME_START", value_parser = moment, requires = "event_time_end")]
    event_time_start: Option<DateTime>,
    /// …and up to this time
    #[arg(long, value_name = "TIME", env = "DBT_EVENT_TIME_END", value_parser = moment, requires = "event_time_start")]
    event_time_end: Option<DateTime>,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    selection: SelectionArguments,
    #[command(flatten)]
    backfill: BackfillArguments,
}

#[derive(Args)]
pub(super) struct RetryArguments {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    selection: SelectionArguments,
}

#[derive(Args)]
pub(super) struct OperationArguments {
    /// The macro, as `name` or `package.name`
    #[arg(value_name = "MACRO")]
    name: String,
    /// Its arguments, as a YAML mapping
    #[arg(long, value_name = "YAML", default_value = "{}", value_parser = yaml::parse_mapping)]
    args: Value,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
struct Common {
    #[command(flatten)]
    local: LocalArgument,
    /// With `json`, each event is one line of JSON on standard output
    #[arg(long, env = "DBT_LOG_FORMAT", value_enum, default_value_t = LogFormat::Text)]
    log_format: LogFormat,
    #[command(flatten)]
    project: ProjectArguments,
}

pub(super) fn run(command: Command, arguments: Arguments) -> Outcome {
    let analysis =
        arguments.common.project.load(command.as_str(), arguments.backfill.full_refresh)?;
    let Arguments { event_time_start, event_time_end, .. } = arguments;
    if event_time_start.is_some() && event_time_start >= event_time_end {
        return Err(usage(
            "`--event-time-start` is not before `--event-time-end`",
            "the end is not included",
        ));
    }
    let request = Request {
        backfill: Backfill { event_time_start, event_time_end, ..arguments.backfill.backfill() },
        warn_error: arguments.warn_error,
        store_failures: arguments.store_failures,
        dry_run: arguments.dry_run,
        max_bytes: arguments.max_bytes,
        fail_fast: arguments.fail_fast,
        ..Request::new(command, arguments.selection.selection())
    };
    let (engine, progress) = arguments.common.start(analysis, arguments.price_per_tib);
    finish(&progress, engine.run(analysis, &request), "Nothing to do: no node is selected.")
}

pub(super) fn retry(arguments: RetryArguments) -> Outcome {
    let analysis = arguments.common.project.load("retry", false)?;
    let (engine, progress) = arguments.common.start(analysis, Cost::DEFAULT_PRICE_PER_TIB);
    finish(
        &progress,
        engine.retry(analysis.project(), &arguments.selection.selection()),
        "Nothing to retry: no run has left anything to do.",
    )
}

pub(super) fn operation(arguments: &OperationArguments) -> Outcome {
    let analysis = arguments.common.project.load("run-operation", false)?;
    let (engine, progress) = arguments.common.start(analysis, Cost::DEFAULT_PRICE_PER_TIB);
    engine
        .run_operation(analysis, &arguments.name, &arguments.args)
        .map(|_| progress.operation_finished(&arguments.name))
        .map_err(|refusal| progress.refused(refusal))
}

impl Common {
    fn start(&self, analysis: &Analysis, price_per_tib: f64) -> (Engine, Arc<Progress>) {
        let verbosity = match (self.project.debug, self.project.quiet) {
            (true, _) => Verbosity::Debug,
            (_, true) => Verbosity::Quiet,
            _ => Verbosity::Normal,
        };
        let progress = Arc::new(Progress::new(
            analysis.project().clone(),
            self.log_format,
            verbosity,
            price_per_tib,
        ));
        let observer = progress.clone();
        (engine(self.local.local, move |event| observer.observe(event)), progress)
    }
}

fn finish(progress: &Progress, ran: Result<Report, Refusal>, if_empty: &str) -> Outcome {
    let report = ran.map_err(|refusal| progress.refused(refusal))?;
    progress.summarize(&report, if_empty);
    if report.status() == Status::Success { Ok(()) } else { Err(Exit::Failure) }
}

fn moment(text: &str) -> Result<DateTime, &'static str> {
    Moment::parse(text).map(Moment::datetime).ok_or("expected a date or a time, such as 2026-09-01")
}

fn bytes(text: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let unit = unit.to_ascii_uppercase();
    let unit = unit.strip_suffix('B').unwrap_or(&unit);
    let (prefix, base) = unit.strip_suffix('I').map_or((unit, 1000_f64), |prefix| (prefix, 1024.0));
    let power = ["", "K", "M", "G", "T", "P"].iter().position(|&known| known == prefix);
    match (number.trim().parse::<f64>(), power) {
        (Ok(number), Some(power)) if number >= 0.0 => Ok((number * base.powi(power as i32)) as u64),
        _ => Err("expected a number of bytes, such as 1000000, 500GB or 2TiB".into()),
    }
}
