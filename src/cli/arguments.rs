//! The arguments that several commands share, in dbt's spellings.

use std::path::PathBuf;

use anstream::ColorChoice;
use clap::builder::FalseyValueParser;
use clap::{ArgAction, Args};

use super::{Exit, refuse, usage};
use crate::analysis::Analysis;
use crate::engine::Refusal;
use crate::plan::{Backfill, Changed, RangeArgument, SetArgument};
use crate::project::{
    Indirect, Invocation, NodeId, NodeKind, Options, PROJECT_FILE, Project, Selection, State, Vars,
};

/// Flags of dbt's that any command takes, before or after its name, so that scripts keep working.
#[derive(Args)]
pub(super) struct Manners {
    #[arg(long, global = true, hide = true)]
    use_colors: bool,
    #[arg(long, global = true, hide = true)]
    no_use_colors: bool,
    /// These tune caches and reports that we do not have.
    #[arg(long = "no-partial-parse", global = true, hide = true, action = ArgAction::Count, aliases = [
        "partial-parse", "no-populate-cache", "populate-cache", "no-version-check",
        "no-send-anonymous-usage-stats", "no-static-parser",
    ])]
    _moot: u8,
}

#[derive(Args)]
#[command(next_help_heading = "Project")]
pub(super) struct ProjectArguments {
    /// The directory of dbt_project.yml [default: this one, or the nearest above]
    #[arg(long, env = "DBT_PROJECT_DIR", value_name = "DIR")]
    project_dir: Option<PathBuf>,
    /// The directory of profiles.yml [default: the project's, or else ~/.dbt]
    #[arg(long, env = "DBT_PROFILES_DIR", value_name = "DIR")]
    profiles_dir: Option<PathBuf>,
    /// The profile, in place of the one that the project names
    #[arg(long, env = "DBT_PROFILE")]
    profile: Option<String>,
    /// The profile's target
    #[arg(short, long, env = "DBT_TARGET")]
    target: Option<String>,
    /// Where to write artifacts [default: target]
    #[arg(long, env = "DBT_TARGET_PATH", value_name = "DIR")]
    target_path: Option<PathBuf>,
    /// Variables, as a YAML mapping
    #[arg(long, value_name = "YAML", value_parser = |text: &str| Vars::try_from(text.to_owned()))]
    vars: Option<Vars>,
    /// How many nodes to build at once, and the size of an automatic worker pool
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    threads: Option<u16>,
    /// Log every job and every set
    #[arg(short, long, env = "DBT_DEBUG", value_parser = FalseyValueParser::new())]
    pub(super) debug: bool,
    /// Print only errors, and what the command is for
    #[arg(short, long, env = "DBT_QUIET", value_parser = FalseyValueParser::new())]
    pub(super) quiet: bool,
    #[command(flatten)]
    state: StateArguments,
}

#[derive(Args)]
#[command(next_help_heading = "State")]
struct StateArguments {
    /// The artifacts of an earlier invocation, for `state:`, `result:` and `--defer`
    #[arg(long, env = "DBT_STATE", value_name = "DIR")]
    state: Option<PathBuf>,
    /// Read the tables of that manifest in place of those that this target lacks
    #[arg(long, env = "DBT_DEFER", value_parser = FalseyValueParser::new())]
    defer: bool,
    /// Do not defer, whatever DBT_DEFER says
    #[arg(long)]
    no_defer: bool,
    /// Another directory for `--defer` alone
    #[arg(long, env = "DBT_DEFER_STATE", value_name = "DIR")]
    defer_state: Option<PathBuf>,
    /// Defer every unselected node, even if this target has its table
    #[arg(long, env = "DBT_FAVOR_STATE", value_parser = FalseyValueParser::new())]
    favor_state: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Selection")]
pub(super) struct SelectionArguments {
    /// The nodes to take, such as `orders` or `+orders`
    #[arg(short, long, visible_short_alias = 'm', alias = "models", num_args = 1.., value_name = "SELECTOR")]
    select: Vec<String>,
    /// The nodes to leave out
    #[arg(long, num_args = 1.., value_name = "SELECTOR")]
    exclude: Vec<String>,
    /// A selector of selectors.yml
    #[arg(long, value_name = "NAME", conflicts_with_all = ["select", "exclude"])]
    selector: Option<String>,
    /// Which tests come with the selected nodes: eager, cautious, buildable or empty
    #[arg(long, env = "DBT_INDIRECT_SELECTION", value_name = "MODE")]
    indirect_selection: Option<Indirect>,
    /// Take only these kinds of node, such as `model` or `test`
    #[arg(long, alias = "resource-types", env = "DBT_RESOURCE_TYPES", num_args = 1.., value_name = "TYPE", value_parser = NodeKind::parse_list)]
    resource_type: Vec<Kinds>,
    /// Leave out these kinds
    #[arg(long, alias = "exclude-resource-types", env = "DBT_EXCLUDE_RESOURCE_TYPES", num_args = 1.., value_name = "TYPE", value_parser = NodeKind::parse_list)]
    exclude_resource_type: Vec<Kinds>,
}

/// One word may stand for several.
type Kinds = Vec<NodeKind>;

#[derive(Args)]
#[command(next_help_heading = "Backfill")]
pub(super) struct BackfillArguments {
    /// Rebuild incremental models from nothing
    #[arg(short, long, env = "DBT_FULL_REFRESH", value_parser = FalseyValueParser::new())]
    pub(super) full_refresh: bool,
    /// Run this set in place of the model's own; repeat it for more
    #[arg(long = "set", value_name = "K=V[,K=V]")]
    sets: Vec<SetArgument>,
    /// Run a set for each date, hour, month or integer, both ends included
    #[arg(long = "range", value_name = "K=FIRST..LAST")]
    ranges: Vec<RangeArgument>,
    /// Run the partitions that changed in these tables since the model's checkpoint [default: the
    /// tracked tables that it reads]
    #[arg(long, num_args = 0.., value_name = "UPSTREAM", conflicts_with_all = ["sets", "ranges"])]
    pub(super) changed: Option<Vec<String>>,
    /// With `--changed`: each partition also reads the N before it
    #[arg(long, value_name = "N", requires = "changed")]
    lookback: Option<u16>,
    /// With `--changed`: do not ask before running all partitions, when they are more than 100
    #[arg(short, long, requires = "changed")]
    yes: bool,
    /// Stage N sets in each job, and write them with one MERGE
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    batch: Option<u32>,
    /// Let a full refresh replace a table that has row access policies, which drops them
    #[arg(long)]
    drop_row_access_policies: bool,
}

#[derive(Args)]
pub(super) struct LocalArgument {
    /// Use the project's BigQuery emulator, which needs no profile or credentials
    #[arg(long)]
    pub(super) local: bool,
}

impl Manners {
    pub(super) fn apply(&self) {
        if self.no_use_colors {
            ColorChoice::Never.write_global();
        } else if self.use_colors {
            ColorChoice::Always.write_global();
        }
    }
}

impl ProjectArguments {
    /// Whether there is a project here, or these arguments only make sense with one.
    pub(super) fn names_a_project(&self) -> bool {
        let here = std::env::current_dir().unwrap_or_default();
        let is_named =
            self.project_dir.is_some() || self.profile.is_some() || self.target.is_some();
        is_named || Project::find_root(&here).is_some()
    }

    /// `which` is dbt's name for the command.
    pub(super) fn load(&self, which: &str, full_refresh: bool) -> Result<&'static Analysis, Exit> {
        let state = State {
            directory: self.state.state.clone(),
            defer: self.state.defer && !self.state.no_defer,
            defer_directory: self.state.defer_state.clone(),
            is_favored: self.state.favor_state,
        };
        let options = self.options(Invocation { full_refresh, state, ..Invocation::new(which) })?;
        let project = Project::load(options);
        let target = project.target();
        // Without the target that was asked for, every table would have another name.
        let is_asked = self.target.is_some() || project.options().env_var("DBT_TARGET").is_some();
        let no_target = target.output.as_ref().err().filter(|_| is_asked && target.has_profile);
        if let Some(fatal) = project.fatal().or(no_target) {
            return Err(refuse(&project, Refusal::Usage(fatal.clone())));
        }
        // It lives as long as the process, and freeing a large one would take time.
        Ok(Box::leak(Box::new(Analysis::new(project))))
    }

    fn options(&self, invocation: Invocation) -> Result<Options, Exit> {
        let absolute = |path: &PathBuf| std::path::absolute(path).unwrap_or_else(|_| path.clone());
        let start = absolute(self.project_dir.as_ref().unwrap_or(&".".into()));
        let root =
            Project::find_root(&start).filter(|&root| self.project_dir.is_none() || root == start);
        let root = root.ok_or_else(|| {
            usage(
                format!("there is no {PROJECT_FILE} in {}", start.display()),
                "go to a dbt project, or name one with `--project-dir`",
            )
        })?;
        Ok(Options {
            profiles_dir: self.profiles_dir.as_ref().map(absolute),
            profile: self.profile.clone(),
            target: self.target.clone(),
            target_path: self.target_path.clone(),
            vars: self.vars.clone().unwrap_or_default(),
            threads: self.threads.map(usize::from),
            ..Options::new(root.to_owned(), invocation)
        })
    }
}

impl SelectionArguments {
    pub(super) fn selection(&self) -> Selection {
        Selection {
            select: self.select.clone(),
            exclude: self.exclude.clone(),
            selector: self.selector.clone(),
            indirect: self.indirect_selection,
            kinds: self.resource_type.concat(),
            excluded_kinds: self.exclude_resource_type.concat(),
        }
    }
}

impl BackfillArguments {
    pub(super) fn backfill(&self) -> Backfill {
        Backfill {
            sets: self.sets.clone(),
            ranges: self.ranges.clone(),
            changed: self.changed.clone().map(|upstreams| Changed {
                upstreams,
                lookback: self.lookback.unwrap_or(0),
                is_confirmed: self.yes,
            }),
            batch: self.batch.map(|batch| batch as usize),
            drop_row_access_policies: self.drop_row_access_policies,
            ..Backfill::default()
        }
    }
}

/// The one model, seed or snapshot that `selector` means. It may also be the path of a file.
pub(super) fn one_node(analysis: &Analysis, selector: &str) -> Result<NodeId, Exit> {
    let project = analysis.project();
    let is_built = |&id: &NodeId| project.kind(id).is_refable();
    let paths = [
        std::path::absolute(selector).unwrap_or_default(),
        project.root().directory.join(selector),
    ];
    let ids = match paths.iter().find_map(|path| project.files().find(path)) {
        Some(file) => project.nodes_in(file.id).to_vec(),
        None => {
            let selection = Selection { select: vec![selector.to_owned()], ..Selection::default() };
            let selected = selection.of_kinds(project, NodeKind::is_refable);
            selected.map_err(|error| usage(error, "name one model"))?.ids
        }
    };
    match ids.into_iter().filter(is_built).collect::<Vec<_>>()[..] {
        [id] => Ok(id),
        [] => {
            let names = project.ids().filter(is_built).map(|id| &*project.declaration(id).name);
            let closest = crate::base::closest(selector, names).filter(|&name| name != selector);
            let help = closest.map_or("name a model of the project".to_owned(), |name| {
                format!("did you mean `{name}`?")
            });
            Err(usage(format!("there is no enabled model `{selector}`"), help))
        }
        ref several => {
            Err(usage(format!("`{selector}` selects {} nodes", several.len()), "name one model"))
        }
    }
}
