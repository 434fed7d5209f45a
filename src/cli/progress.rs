//! Shows a run's events: as lines and a bar for each fan-out, or as JSON lines.

use std::fmt::Display;
use std::sync::Arc;

use clap::ValueEnum;
use clap::builder::styling::{AnsiColor, Style};
use indicatif::{HumanBytes, MultiProgress, ProgressBar, ProgressStyle};
use itertools::Itertools;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde_json::json;

use super::{Exit, findings, print, refuse};
use crate::base::counted;
use crate::engine::{Cost, Event, NodeReport, Refusal, Report, SetReport, SetState, Status, Tally};
use crate::project::Project;
use crate::template::LogLevel;

const GOOD: Style = AnsiColor::Green.on_default().bold();
const BAD: Style = AnsiColor::Red.on_default().bold();
const ODD: Style = AnsiColor::Yellow.on_default().bold();
const QUIET: Style = Style::new().dimmed();

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum LogFormat {
    #[value(alias = "default", alias = "debug")]
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verbosity {
    Quiet,
    Normal,
    Debug,
}

pub(super) struct Progress {
    project: Arc<Project>,
    format: LogFormat,
    verbosity: Verbosity,
    price_per_tib: f64,
    bars: MultiProgress,
    fan_outs: Mutex<FxHashMap<String, (ProgressBar, Tally)>>,
}

impl Progress {
    pub(super) fn new(
        project: Arc<Project>,
        format: LogFormat,
        verbosity: Verbosity,
        price_per_tib: f64,
    ) -> Progress {
        Progress {
            project,
            format,
            verbosity,
            price_per_tib,
            bars: MultiProgress::new(),
            fan_outs: Mutex::default(),
        }
    }

    pub(super) fn observe(&self, event: Event<'_>) {
        let is_detail = matches!(
            event,
            Event::JobStarted { .. } | Event::Message { level: LogLevel::Debug, .. }
        );
        match event {
            _ if is_detail && self.verbosity != Verbosity::Debug => {}
            _ if self.format == LogFormat::Json => emit(json!(event)),
            Event::RunStarted { nodes, target, local } => {
                let place = if local { " on the emulator" } else { "" };
                self.line(
                    GOOD,
                    "Running",
                    format_args!("{} with the target `{target}`{place}", counted(nodes, "node")),
                );
            }
            Event::NodeStarted { node } if self.verbosity == Verbosity::Debug => {
                self.line(QUIET, "Starting", short(node))
            }
            Event::NodeStarted { .. } => {}
            Event::FanOutStarted { node, sets, done, workers } => {
                self.start_bar(node, sets, done, workers)
            }
            Event::SetChanged { node, set } => self.set_changed(node, set),
            Event::JobStarted { node, step, job_id, link, .. } => {
                self.line(
                    QUIET,
                    "Sending",
                    format_args!("{}: {step}, as job {}", short(node), link.unwrap_or(job_id)),
                );
            }
            Event::Message { level: LogLevel::Warning, message, .. } => {
                self.line(ODD, "Warning", message)
            }
            Event::Message { message, .. } => self.bars.suspend(|| print(message)),
            Event::Question { question, answer, .. } => answer.store(
                self.bars.suspend(|| confirm(question)),
                std::sync::atomic::Ordering::Relaxed,
            ),
            Event::NodeFinished(node) => self.node_finished(node),
        }
    }

    fn line(&self, style: Style, verb: &str, text: impl Display) {
        if self.verbosity != Verbosity::Quiet {
            self.bars.suspend(|| print(format_args!("{style}{verb:>12}{style:#} {text}")));
        }
    }

    fn start_bar(&self, node: &str, sets: usize, done: usize, workers: usize) {
        if sets > 1 {
            let earlier =
                if done > 0 { format!(", {done} of them already done") } else { String::new() };
            self.line(
                GOOD,
                "Fanning out",
                format_args!(
                    "{}: {}{earlier}, on {}",
                    short(node),
                    counted(sets, "set"),
                    counted(workers, "worker")
                ),
            );
        }
        let style = ProgressStyle::with_template("{prefix:>12.cyan.bold} [{bar:24}] {msg}")
            .expect("the template is valid");
        let bar = ProgressBar::new(sets as u64)
            .with_style(style.progress_chars("=> "))
            .with_prefix("Sets");
        self.fan_outs.lock().insert(node.to_owned(), (self.bars.add(bar), Tally::new(sets, done)));
    }

    fn set_changed(&self, node: &str, set: &SetReport) {
        if let Some((bar, tally)) = self.fan_outs.lock().get_mut(node) {
            tally.count(set);
            bar.set_position((tally.done + tally.failed) as u64);
            bar.set_message(format!("{}: {tally}", short(node)));
            if tally.done + tally.failed == tally.sets {
                bar.finish_and_clear();
            }
        }
        if self.verbosity != Verbosity::Debug {
            return;
        }
        let error =
            set.error.as_ref().map_or(String::new(), |error| format!(": {}", error.message));
        let (verb, detail) = match set.state {
            SetState::Pending => return,
            SetState::Running => ("Started", String::new()),
            SetState::Retrying => ("Retrying", error),
            SetState::Success => ("Completed", format!(" in {:.2}s", set.seconds)),
            SetState::Error => ("Failed", error),
            SetState::Cancelled => ("Cancelled", String::new()),
        };
        self.line(
            QUIET,
            verb,
            format_args!("{} set {} ({}){detail}", short(node), set.index, set.values),
        );
    }

    fn node_finished(&self, node: &NodeReport) {
        if let Some((bar, _)) = self.fan_outs.lock().remove(&*node.node) {
            bar.finish_and_clear();
        }
        let (style, verb) = match node.status {
            Status::Success if node.cost.is_some() => (GOOD, "Estimated"),
            Status::Success if node.dbt_status() == "warn" => (ODD, "Warned"),
            Status::Success if node.verdict.is_some() => (GOOD, "Passed"),
            Status::Success if node.relation.is_none() => (GOOD, "Ran"),
            Status::Success => (GOOD, "Built"),
            Status::Error => (BAD, "Failed"),
            Status::Skipped => return self.line(ODD, "Skipped", &node.name),
            Status::Cancelled => (ODD, "Cancelled"),
        };
        let (done, sets) = (node.count(SetState::Success), node.sets.len());
        let details = [
            (sets > 1).then(|| {
                if done == sets {
                    counted(sets, "set")
                } else {
                    format!("{done} of {sets} sets finished")
                }
            }),
            node.rows.map(|rows| counted(rows as usize, "row")),
            (node.bytes_processed > 0).then(|| HumanBytes(node.bytes_processed).to_string()),
            node.cost
                .as_ref()
                .filter(|_| node.status == Status::Success)
                .map(|cost| self.cost(Cost::total(&cost.lines))),
            Some(format!("{:.2}s", node.seconds)),
        ];
        self.line(
            style,
            verb,
            format_args!("{} ({})", node.name, details.into_iter().flatten().join(", ")),
        );
        for line in
            node.cost.iter().flat_map(|cost| &cost.lines).filter(|_| node.status == Status::Success)
        {
            let parts = line
                .parts
                .iter()
                .map(|&(part, bytes)| format!("{part} {}", HumanBytes(bytes)))
                .join(", ");
            self.line(
                QUIET,
                "",
                format_args!(
                    "  {}: {} {QUIET}({parts}){QUIET:#}",
                    line.label,
                    self.cost((line.bytes, line.exactness))
                ),
            );
        }
    }

    fn cost(&self, total: (u64, crate::engine::Exactness)) -> String {
        Cost::describe(total, self.price_per_tib)
    }

    pub(super) fn refused(&self, refusal: Refusal) -> Exit {
        if self.format == LogFormat::Text {
            return refuse(&self.project, refusal);
        }
        let (errors, exit) = refusal.into_exit();
        let errors = findings::json(&self.project, &errors);
        emit(json!({"event": "run_finished", "status": Status::Error, "errors": errors}));
        exit
    }

    pub(super) fn operation_finished(&self, name: &str) {
        match self.format {
            LogFormat::Text => self.line(GOOD, "Finished", name),
            LogFormat::Json => emit(json!({"event": "run_finished", "status": Status::Success})),
        }
    }

    pub(super) fn summarize(&self, report: &Report, if_empty: &str) {
        let errors = report.nodes.iter().flat_map(|node| node.errors.iter().cloned()).collect_vec();
        let costs = report.nodes.iter().filter_map(|node| node.cost.as_ref()).collect_vec();
        let total =
            (!costs.is_empty()).then(|| Cost::total(costs.iter().flat_map(|cost| &cost.lines)));
        let seconds = report.elapsed.as_secs_f64();
        if self.format == LogFormat::Json {
            let estimate =
                total.map(|(bytes, exactness)| json!({"bytes": bytes, "exactness": exactness}));
            return emit(json!({
                "event": "run_finished",
                "status": report.status(),
                "seconds": seconds,
                "estimate": estimate,
                "errors": findings::json(&self.project, &errors),
            }));
        }
        if report.nodes.is_empty() {
            return print(if_empty);
        }
        for (node, note) in
            report.nodes.iter().flat_map(|node| node.notes.iter().map(move |note| (node, note)))
        {
            self.line(ODD, "Note", format_args!("{}: {note}", node.name));
        }
        if !errors.is_empty() {
            anstream::eprintln!("\n{}\n", findings::text(Some(&self.project), &errors));
        }
        let names = [
            (Status::Success, "succeeded"),
            (Status::Error, "failed"),
            (Status::Cancelled, "cancelled"),
            (Status::Skipped, "skipped"),
        ];
        let counts = names.map(|(status, name)| {
            (report.nodes.iter().filter(|node| node.status == status).count(), name)
        });
        let counts = counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, name)| format!("{count} {name}"))
            .join(", ");
        let has_succeeded = report.status() == Status::Success;
        self.line(
            if has_succeeded { GOOD } else { BAD },
            "Finished",
            format_args!("in {seconds:.2}s: {counts}"),
        );
        match total.filter(|_| has_succeeded) {
            Some(total) => self.line(
                GOOD,
                "Total",
                format_args!(
                    "{} at ${} a TiB. Nothing was written.",
                    self.cost(total),
                    self.price_per_tib
                ),
            ),
            None if !has_succeeded && report.can_be_retried => {
                self.line(QUIET, "", "`dbt-fanout retry` runs only what is left.")
            }
            None => {}
        }
    }
}

/// No, unless someone is at the terminal and says yes.
fn confirm(question: &str) -> bool {
    let (input, mut answer) = (std::io::stdin().lock(), String::new());
    if std::io::IsTerminal::is_terminal(&input) {
        anstream::eprint!("{question} [y/N] ");
        _ = std::io::BufRead::read_line(&mut { input }, &mut answer);
    }
    ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
}

fn emit(mut event: serde_json::Value) {
    event["time"] = json!(jiff::Timestamp::now());
    print(event);
}

/// A unique id without its kind and package.
fn short(node: &str) -> &str {
    node.splitn(3, '.').last().unwrap_or(node)
}
