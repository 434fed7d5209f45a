//! Lints for what makes a fan-out cost more than it should, or lose rows.

use itertools::Itertools;

use crate::analysis::Analysis;
use crate::base::{Code, Diagnostic, Span};
use crate::config::{Materialization, OverwriteMode, PoolSize};
use crate::project::{NodeId, NodeKind};
use crate::sql::{self, ObjectKind, Semantics, Statement, StatementKind, TablePath};

pub(super) fn check_pool(analysis: &Analysis, id: NodeId, findings: &mut Vec<Diagnostic>) {
    let Some(config) = &analysis.config(id).config else { return };
    let written = &analysis.project().node(id).config;
    if config.overwrite().is_some_and(|it| it.mode == OverwriteMode::Consistency)
        && let Some(PoolSize::OnePerSet | PoolSize::Fixed(2..)) = config.fan_out().map(|it| it.pool)
        && let Some((key, _)) =
            written.get("execute_ext").and_then(|it| it.entry("worker_pool_size"))
    {
        let message =
            "`worker_pool_size` is ignored: in `consistency` mode, sets run one at a time";
        let mode = written.get("insert_overwrite_mode").map_or(Span::NOWHERE, |it| it.span);
        let finding =
            Diagnostic::new(Code::IgnoredPoolSize, key.span, message).related(mode, "the mode");
        findings.push(finding.help("remove it, or set `insert_overwrite_mode` to `scalability`"));
    }
}

/// An overwrite keeps one partition of each set's rows, however many the set has read.
pub(super) fn check_reads(
    analysis: &Analysis,
    id: NodeId,
    semantics: &Semantics,
    findings: &mut Vec<Diagnostic>,
) {
    let (project, compiled) = (analysis.project(), analysis.compiled(id));
    if analysis.config(id).config.as_ref().is_none_or(|it| it.overwrite().is_none()) {
        return;
    }
    let has_filter = semantics.tables.iter().any(|it| it.filtered_by_parameter);
    // Beside a table that is filtered, one that only gives a value is a look-up.
    let unfiltered = semantics.tables.iter().filter(|it| !it.filtered_by_parameter);
    for table in unfiltered.filter(|it| !(has_filter && it.is_in_expression)) {
        let read = analysis.find_read(&compiled.reads, &table.path.parts);
        let is_small = read.is_some_and(|it| project.kind(it) == NodeKind::Seed);
        let Some(span) = compiled.sql.locate(table.path.range).filter(|_| !is_small) else {
            continue;
        };
        let (model, name) = (&project.declaration(id).name, last_part(&table.path));
        let message = format!("each set of `{model}` reads all of `{name}`, to keep one partition");
        let parameter = sql::parameters(compiled.sql.text()).next();
        let parameter =
            parameter.map_or("the set's parameter".to_owned(), |it| format!("`@{}`", it.0));
        let help = format!("filter it by {parameter}: BigQuery bills what a query reads");
        findings.push(Diagnostic::new(Code::UnfilteredRead, span, message).help(help));
    }
}

/// Sets that run at once must not each empty or replace one lasting table.
pub(super) fn check_staging(
    analysis: &Analysis,
    id: NodeId,
    semantics: &Semantics,
    findings: &mut Vec<Diagnostic>,
) {
    let materialization = analysis.config(id).config.as_ref().map(|it| &it.materialization);
    let Some(Materialization::Script(Some(fan_out))) = materialization else { return };
    if fan_out.pool == PoolSize::Fixed(1) {
        return;
    }
    let text = &analysis.compiled(id).sql;
    let statements = sql::statements(text.text());
    let lasting = statements.iter().filter(|it| !it.temporary);
    let writes =
        lasting.filter_map(|it| Some((it, it.target.as_ref().filter(|it| it.parts.len() > 1)?)));
    let writes = writes.collect_vec();
    for &(_, table) in writes.iter().unique_by(|(_, table)| &table.parts) {
        let own =
            writes.iter().filter(|(_, it)| it.parts == table.parts).map(|it| it.0).collect_vec();
        let tokens = |it: &Statement| sql::significant_tokens(&text.text()[it.range]);
        let is_read_elsewhere = semantics.tables.iter().any(|read| {
            read.path.parts == table.parts
                && !read.filtered_by_parameter
                && !own.iter().any(|it| it.range.contains(read.path.range))
        });
        let clears = |it: &&&Statement| match it.kind {
            StatementKind::Create(ObjectKind::Table) => {
                !tokens(it).take(8).any(|it| it.is("exists"))
            }
            StatementKind::Drop(ObjectKind::Table) | StatementKind::Truncate => true,
            StatementKind::Delete => {
                is_read_elsewhere
                    && own.iter().any(|it| it.kind == StatementKind::Insert)
                    && tokens(it).last().is_some_and(|last| last.is("true") || last.text == "1")
            }
            _ => false,
        };
        if own.iter().find(clears).is_some()
            && let Some(span) = text.locate(table.range)
        {
            let message = format!(
                "every set stages into `{}`, so sets that run at once replace each other's rows",
                last_part(table)
            );
            let help = "stage with `create temp table`, which gives each set a table of its own";
            findings.push(Diagnostic::new(Code::SharedStaging, span, message).help(help));
        }
    }
}

fn last_part(path: &TablePath) -> &str {
    path.parts.last().map_or("", |it| it)
}
