//! The commands that describe a project: `parse`, `compile` and `ls`.

use std::sync::Arc;

use clap::builder::FalseyValueParser;
use clap::{Args, ValueEnum};
use serde_json::json;

use super::arguments::{LocalArgument, ProjectArguments, SelectionArguments};
use super::{Exit, Outcome, engine, findings, print, refuse, usage};
use crate::analysis::Analysis;
use crate::base::{Diagnostic, Severity, counted};
use crate::engine::{Compilation, Refusal};
use crate::manifest::{self, CompiledCode, Listing};
use crate::project::{NodeId, NodeKind, Project, Selection};

#[derive(Args)]
pub(super) struct ParseArguments {
    #[command(flatten)]
    project: ProjectArguments,
}

#[derive(Args)]
pub(super) struct CompileArguments {
    /// A query to compile instead, which may use `ref` and macros
    #[arg(long, value_name = "SQL", conflicts_with = "select")]
    inline: Option<String>,
    /// Open no connection, and go past the nodes that need one
    #[arg(long)]
    no_introspect: bool,
    /// Compile incremental models as for their first run
    #[arg(short, long, env = "DBT_FULL_REFRESH", value_parser = FalseyValueParser::new())]
    full_refresh: bool,
    #[arg(long, value_enum, default_value_t = Format::Text)]
    output: Format,
    #[command(flatten)]
    local: LocalArgument,
    #[command(flatten)]
    selection: SelectionArguments,
    #[command(flatten)]
    project: ProjectArguments,
}

#[derive(Args)]
pub(super) struct ListArguments {
    /// What to print of each node
    #[arg(long, value_enum, default_value_t = Output::Selector)]
    output: Output,
    /// The keys for `--output json`, such as `name config.materialized`
    #[arg(long, num_args = 1.., value_name = "KEY")]
    output_keys: Vec<String>,
    #[command(flatten)]
    selection: SelectionArguments,
    #[command(flatten)]
    project: ProjectArguments,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Selector,
    Name,
    Path,
    Json,
}

pub(super) fn parse(arguments: &ParseArguments) -> Outcome {
    let project = parsed(&arguments.project, "parse", false)?.project();
    write(project, &CompiledCode::default())?;
    warn_of_no_profile(project);
    let path = project.relative(&project.target_directory().join("manifest.json"));
    if !arguments.project.quiet {
        print(format_args!("Wrote {} to {path}.", counted(project.ids().len(), "node")));
    }
    Ok(())
}

pub(super) fn list(arguments: &ListArguments) -> Outcome {
    let project = parsed(&arguments.project, "list", false)?.project();
    let selection = arguments.selection.selection();
    let ids = select(project, &selection, |kind| match kind {
        NodeKind::Analysis => selection.kinds.contains(&kind),
        _ => kind != NodeKind::Operation,
    })?;
    let listing = match arguments.output {
        Output::Selector => Listing::Selector,
        Output::Name => Listing::Name,
        Output::Path => Listing::Path,
        Output::Json => Listing::Json(&arguments.output_keys),
    };
    if !ids.is_empty() {
        print(manifest::listed(project, ids, &listing).join("\n"));
    }
    Ok(())
}

pub(super) fn compile(arguments: &CompileArguments) -> Outcome {
    let analysis = parsed(&arguments.project, "compile", arguments.full_refresh)?;
    let (project, engine) = (analysis.project(), engine(arguments.local.local, |_| {}));
    let (introspect, refused) = (!arguments.no_introspect, |it| refuse(project, it));
    if !arguments.local.local {
        warn_of_no_profile(project);
    }
    if let Some(text) = &arguments.inline {
        return match engine.compile_inline(analysis, text, introspect).map_err(refused)? {
            Compilation::Sql(sql) => {
                arguments.output.print(None, &sql);
                Ok(())
            }
            Compilation::Skipped(why) => Err(refused(Refusal::Findings(vec![why]))),
            Compilation::Failed(errors) => Err(refused(Refusal::Findings(errors))),
        };
    }
    let selection = arguments.selection.selection();
    let mut ids = select(project, &selection, NodeKind::has_code)?;
    ids.retain(|&id| !project.declaration(id).is_python());
    let outcomes = engine.compile(analysis, &ids, introspect).map_err(refused)?;
    let (mut compiled, mut skipped, mut errors) = (CompiledCode::default(), Vec::new(), Vec::new());
    for (&id, outcome) in ids.iter().zip(&outcomes) {
        let name = &project.declaration(id).name;
        let is_named = selection.select.iter().flat_map(|it| it.split(' ')).any(|it| it == &**name);
        match outcome {
            Compilation::Sql(sql) => {
                compiled.insert(id, sql);
                is_named.then(|| arguments.output.print(Some(name), sql));
            }
            Compilation::Skipped(why) if is_named || arguments.project.debug => {
                skipped.push(Diagnostic { severity: Severity::Warning, ..why.clone() })
            }
            Compilation::Skipped(_) => {}
            Compilation::Failed(found) => errors.extend_from_slice(found),
        }
    }
    write(project, &compiled)?;
    report(project, &crate::check::sorted(analysis, [&skipped[..], &errors].concat()));
    let needy = outcomes.iter().filter(|it| matches!(it, Compilation::Skipped(_))).count();
    let left =
        format!(", and left out {needy} that cannot be compiled offline (`--debug` says why)");
    let directory = project.relative(&project.target_directory().join("compiled"));
    let (count, left) = (counted(compiled.len(), "node"), if needy > 0 { &left } else { "" });
    if !arguments.project.quiet {
        anstream::eprintln!("Compiled {count} into {directory}{left}.");
    }
    if errors.iter().any(Diagnostic::is_error) { Err(Exit::Failure) } else { Ok(()) }
}

impl Format {
    fn print(self, node: Option<&str>, sql: &str) {
        match (self, node) {
            (Format::Text, _) => print(sql),
            (Format::Json, Some(node)) => print(json!({"node": node, "compiled": sql})),
            (Format::Json, None) => print(json!({"compiled": sql})),
        }
    }
}

fn parsed(
    arguments: &ProjectArguments,
    which: &str,
    full_refresh: bool,
) -> Result<&'static Analysis, Exit> {
    let analysis = arguments.load(which, full_refresh)?;
    let project = analysis.project();
    report(project, &crate::engine::parse(analysis).map_err(|refusal| refuse(project, refusal))?);
    Ok(analysis)
}

fn select(
    project: &Arc<Project>,
    selection: &Selection,
    takes: impl Fn(NodeKind) -> bool,
) -> Result<Vec<NodeId>, Exit> {
    let selected = selection.of_kinds(project, takes);
    let selected = selected.map_err(|error| usage(error, "see docs/selection.md"))?;
    selected.warnings().for_each(|warning| anstream::eprintln!("warning: {warning}"));
    Ok(selected.ids)
}

fn write(project: &Arc<Project>, compiled: &CompiledCode<'_>) -> Outcome {
    let help = "name a directory that can be written with `--target-path`";
    manifest::write(project, compiled).map_err(|error| usage(format!("{error:#}"), help))
}

fn warn_of_no_profile(project: &Project) {
    let target = project.target();
    if let (false, Err(why)) = (target.has_profile, &target.output) {
        let (why, project, dataset) = (&why.message, &target.project, &target.dataset);
        anstream::eprintln!("warning: {why}, so tables are named as if in {project}.{dataset}");
    }
}

fn report(project: &Project, found: &[Diagnostic]) {
    if !found.is_empty() {
        anstream::eprintln!("{}\n", findings::text(Some(project), found));
    }
}
