//! Contracts, grants and `persist_docs`: what a relation promises, and to whom.

use itertools::Itertools;

use super::writer::Writer;
use super::{Change, ColumnDocs, Model, Repeat, Result, Site, Statement, ddl};
use crate::analysis;
use crate::base::{Code, Column, DataType, Diagnostic, Value, VariableSet, quote};
use crate::config::{Contract, Key, Materialization};
use crate::project::Surroundings;

/// Refuses a query whose columns are not those of the model's contract.
pub(super) fn check_contract(
    model: &Model<'_>,
    site: &mut dyn Site,
    parameters: &VariableSet,
) -> Result<()> {
    let Some(contract) = &model.config.contract else { return Ok(()) };
    let probe = Statement::new(
        "check the model's columns against its contract",
        model.select_no_rows(),
        Repeat::Always,
    );
    let Some(found) = site.read(&probe.with(parameters))? else { return Ok(()) };
    let promised: Vec<Column> = contract.columns.iter().map(|it| it.column.clone()).collect();
    let broken = contract.columns.iter().filter_map(|promised| {
        let Column { name, data_type } = &promised.column;
        let fault = match Column::find(&found.columns, name) {
            None => format!("`{name}` is missing from the model"),
            Some(column) if !is_same_type(&column.data_type, data_type) => {
                format!("`{name}` is {}, not {data_type}", column.data_type)
            }
            Some(_) => return None,
        };
        Some((promised.span, fault))
    });
    let extra = found.columns.iter().filter(|it| Column::find(&promised, &it.name).is_none());
    let faults = broken
        .chain(
            extra.map(|it| (contract.span, format!("`{}` is missing from the contract", it.name))),
        )
        .collect_vec();
    let Some(&(span, _)) = faults.first() else { return Ok(()) };
    let message = format!(
        "the model breaks its contract: {}",
        faults.iter().map(|(_, fault)| fault).join(", ")
    );
    Err(Diagnostic::new(Code::RunFailed, span, message).help("change the model, or its `columns`"))
}

/// The names of fields ignore letter case.
fn is_same_type(a: &DataType, b: &DataType) -> bool {
    a.to_string().to_lowercase() == b.to_string().to_lowercase()
}

/// The contract's columns and keys, as a `CREATE TABLE` lists them.
pub(super) fn definitions(model: &Model<'_>, contract: &Contract) -> Result<Vec<String>> {
    let columns = contract
        .columns
        .iter()
        .map(|it| Ok(format!("{} {}", quote::identifier(&it.column.name), it.definition)));
    let keys = contract.keys.iter().map(|key| match key {
        Key::Primary(columns) => {
            Ok(format!("PRIMARY KEY ({}) NOT ENFORCED", columns.iter().join(", ")))
        }
        Key::Foreign { columns, references } => {
            let compiled = analysis::compile_text(
                model.analysis.project(),
                model.id,
                &Surroundings::default(),
                references,
            );
            compiled.errors.into_iter().next().map_or(Ok(()), Err)?;
            Ok(format!(
                "FOREIGN KEY ({}) REFERENCES {} NOT ENFORCED",
                columns.iter().join(", "),
                compiled.sql
            ))
        }
    });
    columns.chain(keys).collect()
}

/// `rows`, with its columns in the order of the contract, since a `CREATE` matches them by
/// position.
pub(super) fn in_contract_order(
    writer: &mut Writer,
    contract: &Contract,
    rows: impl FnOnce(&mut Writer),
) {
    let names = contract.columns.iter().map(|it| quote::identifier(&it.column.name)).join(", ");
    writer.line(format_args!("SELECT {names} FROM ")).bracketed(rows);
}

/// What follows the hooks.
pub(super) fn publish(model: &Model<'_>, site: &mut dyn Site) -> Result<()> {
    grant(model, site)?;
    let column = |entry: &Value| {
        let policy_tags = entry
            .get("policy_tags")
            .map(|tags| tags.items().iter().map(Value::to_string).collect());
        Some(ColumnDocs {
            path: entry.get("name")?.to_string(),
            description: model.described(entry),
            policy_tags,
        })
    };
    let entries =
        model.node().properties.get("columns").filter(|_| model.config.table.persists_column_docs);
    let columns = entries.into_iter().flat_map(Value::items).filter_map(column).collect_vec();
    let description = model.description();
    if description.is_some() || !columns.is_empty() {
        site.change(Change::Describe { table: model.table(), description, columns })?;
    }
    Ok(())
}

/// Makes the relation's grants those of the config, if it has any.
fn grant(model: &Model<'_>, site: &mut dyn Site) -> Result<()> {
    let (wanted, name) = (&model.config.table.grants, model.table());
    if wanted.is_empty() {
        return Ok(());
    }
    let region = quote::identifier(&format!(
        "region-{}",
        site.location().unwrap_or("us".into()).to_lowercase()
    ));
    let mut writer = Writer::default();
    writer.line(format_args!(
        "SELECT privilege_type, grantee FROM {}.{region}.INFORMATION_SCHEMA.OBJECT_PRIVILEGES",
        quote::identifier(&name.project)
    ));
    writer.line(format_args!(
        "WHERE object_schema = {} AND object_name = {}",
        quote::string(&name.dataset),
        quote::string(&name.table)
    ));
    // Revoking our own access would lock the next run out.
    writer.line("  AND SPLIT(grantee, ':')[SAFE_OFFSET(1)] IS DISTINCT FROM SESSION_USER()");
    let found = site
        .verify(&Statement::new("find the grants", writer.finish(), Repeat::Always))?
        .unwrap_or_default();
    let held: Vec<(String, String)> = found
        .rows
        .iter()
        .filter_map(|row| row.iter().map(Value::to_string).collect_tuple())
        .collect();
    let wanted: Vec<(String, String)> = wanted
        .iter()
        .flat_map(|(role, grantees)| grantees.iter().map(|it| (role.clone(), it.clone())))
        .collect();

    let kind = if matches!(model.config.materialization, Materialization::View) {
        "VIEW"
    } else {
        "TABLE"
    };
    let mut writer = Writer::default();
    for (verb, preposition, these, those) in
        [("REVOKE", "FROM", &held, &wanted), ("GRANT", "TO", &wanted, &held)]
    {
        let is_there = |(role, grantee): &&(String, String)| {
            those
                .iter()
                .any(|it| it.0.eq_ignore_ascii_case(role) && it.1.eq_ignore_ascii_case(grantee))
        };
        for (role, group) in &these.iter().filter(|it| !is_there(it)).sorted().chunk_by(|it| &it.0)
        {
            let grantees = group.map(|(_, grantee)| quote::string(grantee)).join(", ");
            writer.line(format_args!(
                "{verb} {} ON {kind} {name} {preposition} {grantees};",
                quote::identifier(role)
            ));
        }
    }
    let sql = writer.finish();
    if sql.text().is_empty() {
        Ok(())
    } else {
        site.write(&Statement::new("set the grants", sql, Repeat::Always))
    }
}

impl Model<'_> {
    /// The description of the node's entry in a properties file, or of one of its columns.
    fn described(&self, entry: &Value) -> String {
        // `check` has reported a description that cannot be rendered.
        self.analysis
            .project()
            .description(self.id, entry)
            .map_or(String::new(), |text| text.to_string())
    }

    /// What `persist_docs` puts on the relation.
    pub(super) fn description(&self) -> Option<String> {
        self.config.table.persists_relation_docs.then(|| self.described(&self.node().properties))
    }

    pub(super) fn select_no_rows(&self) -> analysis::MappedSql {
        let mut writer = self.writer();
        ddl::no_rows_of(&mut writer, &self.compiled.sql);
        writer.finish()
    }
}
