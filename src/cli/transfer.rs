//! What `changes` and `load` share: a connection that needs no dbt project, and reports on standard
//! error, since rows flow through standard output.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use jiff::SpanRelativeTo;

use super::arguments::{LocalArgument, ProjectArguments};
use super::{Exit, engine, findings, refuse};
use crate::base::{Code, Diagnostic, Span};
use crate::engine::{Engine, Refusal};
use crate::project::Project;
use crate::transfer::{self, Event, Observer};
use crate::warehouse::{Client, Emulator, Overrides, Profile};

#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub(super) struct ConnectionArguments {
    /// The project of a table that names none, and of jobs [default: the profile's, or the credentials']
    #[arg(long = "project", value_name = "ID")]
    project_id: Option<String>,
    /// The REST API's address. With an endpoint, nothing goes to Google
    #[arg(long, alias = "endpoint-http", value_name = "URL", conflicts_with = "local")]
    http_endpoint: Option<String>,
    /// The Storage APIs' address
    #[arg(long, alias = "endpoint-grpc", value_name = "URL", conflicts_with = "local")]
    grpc_endpoint: Option<String>,
    /// The IAM Credentials API's address, for impersonation with an endpoint
    #[arg(long, value_name = "URL")]
    iam_endpoint: Option<String>,
    /// A credentials file [default: the profile's, or the application default credentials]
    #[arg(long, value_name = "FILE")]
    keyfile: Option<PathBuf>,
    /// The text of such a file. Other users can read a command line, so prefer the variable
    #[arg(long, env = "DBT_FANOUT_CREDENTIALS_JSON", hide_env_values = true, value_name = "JSON")]
    credentials_json: Option<String>,
    /// A service account to act as
    #[arg(long, alias = "impersonate-service-account", value_name = "EMAIL")]
    target_principal: Option<String>,
    /// The service accounts through which to reach that one, in order
    #[arg(long, alias = "delegate", value_delimiter = ',', value_name = "EMAILS")]
    delegates: Vec<String>,
    #[command(flatten)]
    pub(super) local: LocalArgument,
    #[command(flatten)]
    project: ProjectArguments,
}

pub(super) struct Connection {
    pub client: Client,
    pub engine: Engine,
    pub project: Option<&'static Project>,
    _emulator: Option<Emulator>,
}

impl ConnectionArguments {
    /// `table` supplies the project if nothing else does.
    pub(super) fn connect(&self, table: &str) -> Result<Connection, Exit> {
        let is_local = self.local.local;
        let has_project = is_local || self.project.names_a_project();
        let analysis = has_project.then(|| self.project.load("run", false)).transpose()?;
        let project = analysis.map(|analysis| &**analysis.project());
        let engine = engine(is_local, |_| {});
        let (mut profile, mut emulator) = (None, None);
        if let Some(project) = project {
            let (target, refuse) = (project.target(), |refusal| refuse(project, refusal));
            let needs_profile = target.has_profile || !(is_local || self.http_endpoint.is_some());
            let output = needs_profile.then_some(target.output.as_ref()).transpose();
            let output = output.map_err(|error| refuse(Refusal::Usage(error.clone())))?;
            if is_local {
                let emulator = emulator.insert(engine.emulator(project).map_err(refuse)?);
                profile = Some(Profile::of_emulator(emulator, &target.project));
            } else {
                let parsed = output.map(Profile::parse).transpose();
                profile =
                    parsed.map_err(|mut errors| refuse(Refusal::Usage(errors.swap_remove(0))))?;
            }
        }
        let mut overrides = if is_local { Overrides::default() } else { self.overrides()? };
        overrides.project = self.project_id.clone();
        overrides.fallback_project = transfer::project_of(table);
        let profile = overrides.apply(profile).map_err(|problem| fail(Exit::Usage, problem))?;
        let client = Client::new(profile).map_err(|failure| fail(Exit::Usage, failure))?;
        Ok(Connection { client, engine, project, _emulator: emulator })
    }

    /// An endpoint has no default project, so a name of two parts can only be `PROJECT.DATASET` there.
    pub(super) fn as_table(&self, name: &str) -> String {
        let is_dataset = self.http_endpoint.is_some() && transfer::project_of(name).is_none();
        if is_dataset { format!("{name}.any") } else { name.to_owned() }
    }

    fn overrides(&self) -> Result<Overrides, Exit> {
        let read = |path: &PathBuf| {
            let unreadable = |error| format!("could not read `--keyfile`: {error}");
            std::fs::read_to_string(path).map_err(|error| fail(Exit::Usage, unreadable(error)))
        };
        let given = self.credentials_json.clone().filter(|text| !text.is_empty());
        Ok(Overrides {
            http_endpoint: self.http_endpoint.clone(),
            grpc_endpoint: self.grpc_endpoint.clone(),
            iam_endpoint: self.iam_endpoint.clone(),
            credentials: self.keyfile.as_ref().map(read).transpose()?.or(given),
            impersonate: self.target_principal.clone(),
            delegates: self.delegates.clone(),
            ..Overrides::default()
        })
    }
}

/// Counts rows on a terminal, until the bar is finished.
pub(super) fn progress(verb: &'static str) -> (ProgressBar, Observer) {
    let style = ProgressStyle::with_template("{prefix:>12.green.bold} {human_pos} rows, {elapsed}");
    let bar = ProgressBar::no_length()
        .with_prefix(verb)
        .with_style(style.expect("the template is valid"));
    let shown = bar.clone();
    let observer = move |event: Event<'_>| match event {
        Event::Rows(rows) => shown.inc(rows),
        Event::Note(note) => shown.suspend(|| anstream::eprintln!("{note}")),
        Event::Warning(warning) => shown.suspend(|| warn(warning)),
    };
    (bar, Arc::new(observer))
}

pub(super) fn warn(warning: &str) {
    let style = clap::builder::styling::AnsiColor::Yellow.on_default().bold();
    anstream::eprintln!("{style}warning{style:#}: {warning}");
}

/// Prints an error with its causes, and its lines of help.
pub(super) fn fail(exit: Exit, error: impl std::fmt::Display) -> Exit {
    let text = format!("{error:#}");
    let (message, help) = text.split_once("\nhelp: ").unzip();
    let mut finding = Diagnostic::new(Code::RunFailed, Span::NOWHERE, message.unwrap_or(&text));
    finding.help = help.map(|help| help.replace("\nhelp: ", "\n"));
    anstream::eprintln!("{}", findings::text(None, &[finding]));
    exit
}

/// Reads `500ms`, `5m` or `30d`.
pub(super) fn duration(text: &str) -> Result<Duration, String> {
    let span = if text == "0" { Ok(jiff::Span::new()) } else { text.parse::<jiff::Span>() };
    let signed = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours())).ok();
    let duration = signed.filter(|it| it.as_hours() < 1_000_000).and_then(|it| it.try_into().ok());
    duration.ok_or_else(|| "write a duration such as 500ms, 5m or 30d".to_owned())
}

pub(super) fn positive_duration(text: &str) -> Result<Duration, String> {
    Some(duration(text)?).filter(|it| !it.is_zero()).ok_or_else(|| "it cannot be zero".to_owned())
}
