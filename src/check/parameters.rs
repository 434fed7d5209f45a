//! The `@parameters` of the SQL, against the variable sets.

use indexmap::IndexMap;

use crate::analysis::{Analysis, Compiled, MappedSql};
use crate::base::{Code, Column, Diagnostic, Span, TextRange, Value};
use crate::project::{NodeId, Project};
use crate::sql::{self, ObjectKind, StatementKind};

/// Each parameter by its name in lower case: the name as first written, and every use.
type Uses = IndexMap<String, (String, Vec<Span>)>;

pub(super) fn check(
    analysis: &Analysis,
    id: NodeId,
    compiled: &Compiled,
    findings: &mut Vec<Diagnostic>,
) {
    let node = analysis.project().node(id);
    // An ephemeral model has the parameters of whichever model reads it.
    if node.is_ephemeral() || node.unknown.is_some() {
        return;
    }
    let merge = analysis.config(id).config.as_ref().and_then(|config| config.merge());
    let predicates: Vec<MappedSql> =
        merge.iter().flat_map(|it| &it.predicates).map(MappedSql::written).collect();
    let uses = find_uses(
        analysis.project(),
        std::iter::once(&compiled.sql).chain(&compiled.sql_header).chain(&predicates),
    );

    if !uses.is_empty() {
        std::iter::once(&compiled.sql)
            .chain(&compiled.sql_header)
            .for_each(|it| check_definitions(analysis.project(), it, findings));
    }
    let Some(execute_ext) = node.config.get("execute_ext") else {
        let (why, help) = match node.config.materialized() {
            Some("incremental_ext" | "script") => (
                "the model has no variable sets",
                "add `execute_ext` with sets that give it a value",
            ),
            Some("view") => (
                "BigQuery allows no parameter in a view",
                "filter by it in the fan-out that reads this view, or make this model `ephemeral`",
            ),
            _ => (
                "the model has no variable sets",
                "make it an `incremental_ext` model, with `execute_ext`",
            ),
        };
        return report_unbound(&uses, &[], why, help, findings);
    };
    if let Some(sets) = execute_ext.get("variable_set_values").and_then(Value::as_list) {
        // An overwrite's parameter names the partition, whether the SQL reads it or not.
        let is_overwrite = node.config.get("incremental_strategy").and_then(Value::as_str)
            == Some("insert_overwrite");
        let is_valid = analysis.config(id).config.is_some();
        check_written_sets(&uses, sets, is_valid && !is_overwrite, findings);
    } else if let Some(columns) = analysis.set_columns(id).filter(|columns| columns.complete) {
        let names: Vec<&str> = columns.known.iter().map(|column: &Column| &*column.name).collect();
        let help = "select a column of that name in the query that gives the sets";
        report_unbound(&uses, &names, "the sets have no such column", help, findings);
    }
}

/// BigQuery keeps the text of a view or a function, and binds no parameter in it.
fn check_definitions(project: &Project, text: &MappedSql, findings: &mut Vec<Diagnostic>) {
    if !sql::significant_tokens(text.text()).any(|token| token.is("create")) {
        return;
    }
    for statement in sql::statements(text.text()) {
        let (what, help) = match statement.kind {
            StatementKind::Create(ObjectKind::View) => {
                ("a view", "filter by it where the view is read, or create a temporary table")
            }
            StatementKind::Create(ObjectKind::Function) => (
                "a function's body",
                "give the function an argument, and pass the parameter to that",
            ),
            _ => continue,
        };
        let Some(body) = statement.body else { continue };
        for (name, range) in sql::parameters(&text.text()[body]) {
            let span = locate(project, text, range.shifted(body.start()));
            let message =
                format!("BigQuery allows no parameter in {what}, so `@{name}` has no value");
            findings.push(Diagnostic::new(Code::ParameterInDefinition, span, message).help(help));
        }
    }
}

/// A string of a config, or the body of `set_sql_header`, is mapped only as a whole.
fn locate(project: &Project, sql: &MappedSql, range: TextRange) -> Span {
    let whole = sql.locate(range).unwrap_or(Span::NOWHERE);
    let exact = || {
        let (written, name) = (project.files().get(whole.file)?.text().ok()?, &sql.text()[range]);
        let rest = written.get(whole.range.start()..)?;
        let len = if rest.starts_with("set_sql_header") {
            rest.find("endcall")?
        } else {
            whole.range.len()
        };
        let is_whole_name = |&at: &usize| {
            !rest[at + name.len()..].starts_with(|c: char| c.is_alphanumeric() || c == '_')
        };
        let at = rest.get(..len)?.match_indices(name).map(|it| it.0).find(is_whole_name)?;
        Some(Span::new(whole.file, TextRange::at(whole.range.start() + at, name.len())))
    };
    exact().unwrap_or(whole)
}

fn find_uses<'a>(project: &Project, texts: impl Iterator<Item = &'a MappedSql>) -> Uses {
    let mut uses = Uses::new();
    for text in texts.filter(|text| text.text().contains('@')) {
        for (name, range) in sql::parameters(text.text()) {
            let (_, spans) =
                uses.entry(name.to_lowercase()).or_insert_with(|| (name.to_owned(), Vec::new()));
            spans.push(locate(project, text, range));
        }
    }
    uses
}

fn report_unbound(
    uses: &Uses,
    bound: &[&str],
    why: &str,
    help: &str,
    findings: &mut Vec<Diagnostic>,
) {
    for (name, spans) in
        uses.values().filter(|(name, _)| !bound.iter().any(|it| it.eq_ignore_ascii_case(name)))
    {
        let finding = |&span| {
            Diagnostic::new(Code::UnboundParameter, span, format!("`@{name}` has no value: {why}"))
                .suggest(name, bound.iter().copied(), help)
        };
        findings.extend(spans.iter().map(finding));
    }
}

fn check_written_sets(
    uses: &Uses,
    sets: &[Value],
    must_use_all: bool,
    findings: &mut Vec<Diagnostic>,
) {
    let sets: Vec<&Value> = sets.iter().filter(|set| set.as_map().is_some()).collect();
    if sets.is_empty() {
        return;
    }
    // The first key of each name, and how many sets have one.
    let mut given: IndexMap<String, (&Value, usize)> = IndexMap::new();
    for (key, _) in sets.iter().flat_map(|set| set.entries()) {
        given.entry(key.as_str().unwrap_or_default().to_lowercase()).or_insert((key, 0)).1 += 1;
    }
    let names: Vec<&str> = given.values().filter_map(|(key, _)| key.as_str()).collect();
    let before = findings.len();
    report_unbound(uses, &names, "no variable set has it", "add it to each set", findings);
    // A name that nothing uses is most likely the other half of a misspelling just reported.
    let must_use_all = must_use_all && findings.len() == before;
    for (name, &(key, count)) in &given {
        match uses.get(name) {
            None if must_use_all => findings.push(
                Diagnostic::new(
                    Code::UnusedParameter,
                    key.span,
                    format!("the SQL never uses `@{key}`"),
                )
                .help(
                    "filter by it, or remove it: sets that differ only here all do the same work",
                ),
            ),
            Some((written, spans)) if count < sets.len() => {
                let has_it = |set: &Value| {
                    set.entries().iter().any(|(key, _)| key.to_string().eq_ignore_ascii_case(name))
                };
                findings.extend(sets.iter().filter(|set| !has_it(set)).map(|set| {
                    Diagnostic::new(
                        Code::UnboundParameter,
                        set.span,
                        format!("this set has no value for `@{written}`"),
                    )
                    .related(spans[0], "used here")
                    .help(format!("add `{key}` to it"))
                }));
            }
            _ => {}
        }
    }
}
