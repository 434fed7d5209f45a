//! `workspace/executeCommand`: the only way to a warehouse, or to writing a file.

use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use tower_lsp_server::jsonrpc::{Error, Result};
use tower_lsp_server::ls_types::*;

use super::snapshot::Snapshot;
use super::transport::CANCELLED;
use super::{Server, compute, extensions, failed, uri};
use crate::analysis::Analysis;
use crate::base::FileId;
use crate::plan::{Backfill, Changed};
use crate::project::{Invocation, NodeId, Options};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    Run,
    Preview,
    Estimate,
    Retry,
    Cancel,
    Compile,
    Show,
    RefreshSchemas,
    SelectTarget,
    ApplyAction,
}

/// The one argument of every command. The requests take some of the same keys.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Arguments {
    pub(super) uri: Uri,
    #[serde(flatten)]
    pub(super) choices: Choices,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Choices {
    /// A unique id, for a file that holds several nodes.
    pub(super) node: Option<String>,
    pub(super) target: Option<String>,
    pub(super) local: Option<bool>,
    pub(super) full_refresh: Option<bool>,
    pub(super) set_index: Option<usize>,
    pub(super) set_indexes: Option<Vec<usize>>,
    pub(super) sets: Option<Vec<String>>,
    pub(super) ranges: Option<Vec<String>>,
    pub(super) batch: Option<std::num::NonZeroUsize>,
    pub(super) changed: Option<Upstreams>,
    pub(super) lookback: Option<u16>,
    pub(super) upstream: Option<bool>,
    pub(super) adapter: Option<bool>,
    pub(super) range: Option<Range>,
    pub(super) limit: Option<usize>,
    pub(super) id: Option<u64>,
    pub(super) title: Option<String>,
    pub(super) depth: Option<usize>,
    pub(super) whole: Option<bool>,
}

/// Whose changes to follow.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged, expecting = "`changed` must be true, a table's name or a list of names")]
pub(super) enum Upstreams {
    Tracked(bool),
    One(String),
    Several(Vec<String>),
}

/// A command, with the project as it was when the command came.
#[derive(Clone)]
pub(super) struct Call {
    pub(super) arguments: Arguments,
    pub(super) snapshot: Snapshot,
    pub(super) file: Option<FileId>,
    pub(super) token: Option<ProgressToken>,
}

impl Verb {
    pub(super) const ALL: [Verb; 10] = {
        use Verb::*;
        [
            Run,
            Preview,
            Estimate,
            Retry,
            Cancel,
            Compile,
            Show,
            RefreshSchemas,
            SelectTarget,
            ApplyAction,
        ]
    };

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Verb::Run => "run",
            Verb::Preview => "preview",
            Verb::Estimate => "estimate",
            Verb::Retry => "retry",
            Verb::Cancel => "cancel",
            Verb::Compile => "compile",
            Verb::Show => "show",
            Verb::RefreshSchemas => "refreshSchemas",
            Verb::SelectTarget => "selectTarget",
            Verb::ApplyAction => "applyAction",
        }
    }

    pub(super) fn command(self) -> String {
        format!("dbt-fanout.{}", self.as_str())
    }

    pub(super) fn titled(self, title: impl Into<String>, arguments: &Arguments) -> Command {
        let mut argument = json!(arguments);
        if let Some(keys) = argument.as_object_mut() {
            keys.retain(|_, value| !value.is_null());
        }
        Command::new(title.into(), self.command(), Some(vec![argument]))
    }
}

impl Choices {
    pub(super) fn backfill(&self) -> Result<Backfill> {
        fn parsed<T: FromStr<Err = String>>(texts: &Option<Vec<String>>) -> Result<Vec<T>> {
            let parse = |text: &String| {
                text.parse().map_err(|error| Error::invalid_params(format!("`{text}`: {error}")))
            };
            texts.iter().flatten().map(parse).collect()
        }
        let upstreams = self.changed.clone().and_then(|changed| match changed {
            Upstreams::Tracked(is_wanted) => is_wanted.then(Vec::new),
            Upstreams::One(name) => Some(vec![name]),
            Upstreams::Several(names) => Some(names),
        });
        let is_chosen = [&self.sets, &self.ranges].into_iter().flatten().any(|it| !it.is_empty());
        if upstreams.is_some() && (is_chosen || self.first_set().is_some()) {
            let message = "`changed` chooses the sets itself: leave the others out";
            return Err(Error::invalid_params(message));
        }
        let lookback = self.lookback.unwrap_or(0);
        Ok(Backfill {
            changed: upstreams.map(|upstreams| Changed {
                upstreams,
                lookback,
                is_confirmed: false,
            }),
            sets: parsed(&self.sets)?,
            ranges: parsed(&self.ranges)?,
            indexes: self.set_indexes.clone().or(self.set_index.map(|index| vec![index])),
            batch: self.batch.map(usize::from),
            ..Backfill::default()
        })
    }

    /// For what can be about one set only.
    pub(super) fn first_set(&self) -> Option<usize> {
        self.set_index.or(self.set_indexes.iter().flatten().copied().next())
    }

    pub(super) fn is_full_refresh(&self) -> bool {
        self.full_refresh == Some(true)
    }

    /// `options` with these choices, for a new invocation of the dbt command `which`.
    pub(super) fn options(&self, options: &Options, which: &str) -> Options {
        Options {
            target: self.target.clone().filter(|it| !it.is_empty()).or(options.target.clone()),
            invocation: Invocation {
                full_refresh: self.is_full_refresh(),
                ..Invocation::new(which)
            },
            ..options.clone()
        }
    }
}

impl Call {
    pub(super) fn is_local(&self) -> bool {
        self.arguments.choices.local.unwrap_or(self.snapshot.local)
    }

    pub(super) fn node(&self, snapshot: &Snapshot) -> Result<NodeId> {
        snapshot.node(self.file, self.arguments.choices.node.as_deref())
    }

    /// The texts that the user sees, and the disk as it is now. This blocks.
    pub(super) fn reload(&self, which: &str) -> Snapshot {
        let project = self.snapshot.project();
        let options = self.arguments.choices.options(project.options(), which);
        self.snapshot.with(Analysis::new(project.reload(options)))
    }
}

impl Server {
    pub(super) async fn execute(&self, params: ExecuteCommandParams) -> Result<Json> {
        let verb = Verb::ALL.into_iter().find(|verb| verb.command() == params.command);
        let unknown = || Error::invalid_params(format!("there is no command `{}`", params.command));
        let verb = verb.ok_or_else(unknown)?;
        let argument = params.arguments.into_iter().next().unwrap_or_else(|| json!({}));
        let arguments: Arguments = serde_json::from_value(argument).map_err(|error| {
            Error::invalid_params(format!("the argument of `{}` is wrong: {error}", params.command))
        })?;
        if verb == Verb::Cancel {
            let path = |uri: &Uri| uri::to_path(uri).map(|path| uri::real(&path));
            let count = self.cancel(|job| match arguments.choices.id {
                Some(id) => job.id == id,
                None => path(&job.uri) == path(&arguments.uri),
            });
            return Ok(json!({"cancelled": count}));
        }
        let (snapshot, file) = self.locate(&arguments.uri)?;
        let token = params.work_done_progress_params.work_done_token;
        let call = Call { arguments, snapshot, file, token };
        let answer = match verb {
            Verb::Preview => self.open_sql(call, "preview", extensions::preview).await,
            Verb::Compile => self.open_sql(call, "compiled", extensions::compile).await,
            Verb::SelectTarget => self.select_target(call).await,
            Verb::Show => self.show(call).await,
            Verb::RefreshSchemas => self.refresh_schemas(call).await,
            Verb::ApplyAction => self.apply_action(call).await,
            _ => self.run(verb, call).await,
        };
        self.outbox.flush().await;
        answer
    }

    /// The user's choice among `answers`, unless they dismiss the question or cancel the command.
    pub(super) async fn ask(
        &self,
        typ: MessageType,
        question: String,
        answers: &[&str],
    ) -> Option<String> {
        let item = |title: &&str| MessageActionItem {
            title: title.to_string(),
            properties: Default::default(),
        };
        let asked = self.client.show_message_request(
            typ,
            question,
            Some(answers.iter().map(item).collect()),
        );
        Some(CANCELLED.get().run_until_cancelled(asked).await?.ok()??.title)
    }

    /// Writes a document for people to the target directory, and has the client open it.
    pub(super) async fn open_document(
        &self,
        snapshot: &Snapshot,
        name: String,
        text: &str,
    ) -> Result<Option<Uri>> {
        let directory = snapshot.project().target_directory().join("editor");
        let path = directory.join(name);
        let written =
            std::fs::create_dir_all(&directory).and_then(|()| std::fs::write(&path, text));
        written.map_err(|error| failed(format!("cannot write {}: {error}", path.display())))?;
        Ok(self.show_file(snapshot, &path).await)
    }

    /// Has the client open a file that we wrote, or else says where that is.
    pub(super) async fn show_file(&self, snapshot: &Snapshot, path: &Path) -> Option<Uri> {
        let uri = uri::from_path(path);
        let mut is_shown = false;
        if let Some(uri) = uri.clone().filter(|_| snapshot.client.shows_documents) {
            let params =
                ShowDocumentParams { uri, external: None, take_focus: Some(true), selection: None };
            let shown = self.ending.run_until_cancelled(self.client.show_document(params));
            is_shown = matches!(shown.await, Some(Ok(true)));
        }
        if !is_shown {
            self.outbox.tell(MessageType::INFO, format!("Written to {}", path.display()));
        }
        uri
    }

    async fn open_sql(
        &self,
        call: Call,
        suffix: &str,
        answer: fn(&Snapshot, Option<FileId>, &Choices) -> Result<Json>,
    ) -> Result<Json> {
        let snapshot = call.snapshot.clone();
        let mut answer =
            compute(move || answer(&call.snapshot, call.file, &call.arguments.choices)).await?;
        let [name, sql] = ["name", "sql"].map(|key| answer[key].as_str().unwrap_or_default());
        answer["uri"] =
            json!(self.open_document(&snapshot, format!("{name}.{suffix}.sql"), sql).await?);
        Ok(answer)
    }

    async fn select_target(&self, call: Call) -> Result<Json> {
        let target = call.snapshot.project().target();
        let names = extensions::targets(&call.snapshot);
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        let chosen = match call.arguments.choices.target {
            _ if names.is_empty() => return Err(failed("the project has no profile with targets")),
            Some(chosen) => Some(chosen),
            None => {
                let question = format!("The target is `{}`. Switch to:", target.name);
                self.ask(MessageType::INFO, question, &names).await
            }
        };
        let Some(chosen) = chosen else { return Ok(extensions::project(&call.snapshot)) };
        if !names.contains(&&*chosen) {
            let names = names.join(", ");
            return Err(failed(format!("there is no target `{chosen}`: the profile has {names}")));
        }
        Ok(self.write(|workspace| {
            let settings = workspace.settings.clone();
            workspace.project_of(&call.snapshot).map_or(Json::Null, |project| {
                project.target = Some(chosen);
                project.reload(&settings);
                extensions::project(&project.current)
            })
        }))
    }
}
