//! The table that several jobs write: getting it ready, and finding where a model reads it.

use itertools::Itertools;

use super::ddl::{self, Dialect};
use super::merge::Destination;
use super::{Fact, Model, Repeat, Result, Site, State, Statement, governance, schema};
use crate::analysis::MappedSql;
use crate::base::{Diagnostic, RelationKind, TableName, TextRange, VariableSet};
use crate::config::OnSchemaChange;
use crate::sql::{self, TokenKind};

pub(super) fn must_rebuild(model: &Model<'_>, state: &State) -> bool {
    model.is_full_refresh()
        || state.present().is_some_and(|existing| existing.kind != RelationKind::Table)
}

pub(super) fn partial_refresh(model: &Model<'_>) -> Diagnostic {
    let refusal = model.refuse(
        "full_refresh",
        "a full refresh of only some sets would erase the rows of the rest",
    );
    refusal.help("run these sets without a full refresh, or refresh with the model's own sets")
}

/// Makes `name` ready for the sets. `state` is that of the model's own table.
pub(super) fn prepare<'a>(
    model: &'a Model<'a>,
    site: &mut dyn Site,
    name: TableName,
    state: State,
    on_change: OnSchemaChange,
    first: &VariableSet,
) -> Result<Destination<'a>> {
    governance::check_contract(model, site, first)?;
    let is_own = name == model.table();
    let was_created = site.recall(Fact::Created);
    let mut state = match (is_own, &was_created) {
        (true, _) => state,
        (false, Some(_)) => site.table(&name)?,
        (false, None) => State::Absent,
    };
    let is_new = matches!(state, State::Absent);
    if state.present().is_none() && was_created.is_none() {
        let sql = model.create("CREATE TABLE IF NOT EXISTS", &name, |writer| {
            ddl::no_rows_of(writer, &model.compiled.sql)
        })?;
        site.write(&Statement::new("create the table", sql, Repeat::Always).with(first))?;
        state = site.table(&name)?;
    }
    let created = |state: &State| {
        state.present().map(|table| table.created.map(|it| it.to_string()).unwrap_or_default())
    };
    if was_created.is_some() && was_created != created(&state) {
        let refusal = model.refuse(
            "materialized",
            format!("{name} has been dropped or replaced since the run that this resumes"),
        );
        return Err(
            refusal.help("the sets that had succeeded may be missing from it: start a new run")
        );
    }
    let on_change = if is_new || !is_own { OnSchemaChange::Ignore } else { on_change };
    let columns = schema::reconcile(model, site, on_change, &state, first)?;
    if on_change == OnSchemaChange::SyncAllColumns {
        state = site.table(&name)?;
    }
    site.remember(Fact::Created, &created(&state).unwrap_or_default())?;
    Ok(Destination {
        model,
        dialect: Dialect::Ours,
        name,
        table: state.present().cloned(),
        columns,
    })
}

/// Where `sql` names `table`, with or without its project and its backticks.
pub(super) fn mentions(sql: &str, table: &TableName) -> Vec<TextRange> {
    if !sql.contains(&*table.table) {
        return Vec::new();
    }
    let is_part = |token: &sql::Token<'_>| {
        matches!(token.kind, TokenKind::Word | TokenKind::QuotedIdentifier | TokenKind::Number)
            || token.is(".")
            || token.is("-")
    };
    let names = [
        format!("{}.{}.{}", table.project, table.dataset, table.table),
        format!("{}.{}", table.dataset, table.table),
    ];
    let parts = sql::tokenize(sql).filter(is_part).map(|token| token.range);
    let paths =
        parts.coalesce(|a, b| if a.end() == b.start() { Ok(a.cover(b)) } else { Err((a, b)) });
    paths
        .filter(|&path| {
            sql[path].contains(&*table.table) && names.contains(&sql[path].replace('`', ""))
        })
        .collect()
}

impl Destination<'_> {
    /// In a full refresh `this` is the table being built: a model that leaves out the rows of the
    /// old one would otherwise lose them.
    pub(super) fn redirect(&self, query: &MappedSql) -> MappedSql {
        let own = mentions(query.text(), &self.model.table())
            .into_iter()
            .filter(|_| self.name != self.model.table());
        query.edit(own.map(|range| (range, self.name.to_string())))
    }
}

impl Model<'_> {
    pub(super) fn reads_itself(&self) -> bool {
        !mentions(self.compiled.sql.text(), &self.table()).is_empty()
    }

    /// A pre-hook may have created, altered or dropped the table.
    pub(super) fn look_again_after_hooks(
        &self,
        site: &mut dyn Site,
        state: &mut State,
    ) -> Result<()> {
        if self.node().config.hooks("pre-hook").next().is_some() {
            *state = site.table(&self.table())?;
        }
        Ok(())
    }
}
