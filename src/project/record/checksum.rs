//! The checksums by which dbt tells whether a node has changed. Those of contracts and unit tests
//! are of the way Python prints them.

use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::field::{Field, Record, record};
use crate::base::Value;
use crate::project::config::listed;
use crate::project::python::{self, hex};
use crate::project::{Declaration, Definition, Node, NodeKind, Project};

/// dbt knows a larger seed by its path alone.
const MAX_HASHED_SEED: u64 = 1 << 20;

fn sha256(text: &str) -> String {
    hex(&Sha256::digest(text))
}

pub(super) fn of_file<'a>(project: &Project, node: &Declaration) -> Record<'a> {
    let file = &project.files[node.span.file];
    let is_large = || file.path.metadata().is_ok_and(|it| it.len() > MAX_HASHED_SEED);
    let (name, checksum) = match node.definition {
        Definition::Generic(_) | Definition::Upstream(_) => ("none", String::new()),
        _ if node.kind == NodeKind::Seed && is_large() => {
            ("path", project.path_in(&node.package, file.id))
        }
        // With its byte order mark, as in dbt.
        _ if node.kind == NodeKind::Seed => {
            ("sha256", sha256(std::fs::read_to_string(&file.path).unwrap_or_default().trim()))
        }
        _ => ("sha256", sha256(file.text().map_or("", |text| text.trim()))),
    };
    record! { "name": name, "checksum": checksum }
}

fn repr(entry: &Value, key: &str) -> String {
    python::repr(entry.get(key).unwrap_or(&Value::NULL))
}

fn repr_or(entry: &Value, key: &str, default: &str) -> String {
    entry.get(key).map_or(default.to_owned(), python::repr)
}

pub(super) fn of_contract(node: &Node) -> Option<String> {
    node.config.get("contract")?.get("enforced").filter(|it| it.is_truthy())?;
    let columns = node.properties.get("columns").into_iter().flat_map(Value::items);
    let text =
        |column: &Value, key| python::str(column.get(key).unwrap_or(&Value::NULL)).into_owned();
    let mut state = String::new();
    for column in columns.sorted_by_key(|it| text(it, "name")) {
        state += &format!("|{}{}", text(column, "name"), text(column, "data_type"));
        state += &constraints(column, "Column");
    }
    if let Some(materialized @ ("table" | "incremental")) = node.config.materialized() {
        state += &[materialized, &constraints(&node.properties, "Model")].concat();
    }
    Some(sha256(&state))
}

fn constraints(owner: &Value, level: &str) -> String {
    let constraint = |it: &Value| {
        let kind = it.get("type").unwrap_or(&Value::NULL);
        let columns = format!(", columns={}", repr_or(it, "columns", "[]"));
        format!(
            "{level}LevelConstraint(type=<ConstraintType.{kind}: '{kind}'>, name={}, expression={}, \
             warn_unenforced={}, warn_unsupported={}, to={}, to_columns={}{})",
            repr(it, "name"),
            repr(it, "expression"),
            repr_or(it, "warn_unenforced", "True"),
            repr_or(it, "warn_unsupported", "True"),
            repr(it, "to"),
            repr_or(it, "to_columns", "[]"),
            if level == "Model" { &columns } else { "" },
        )
    };
    format!(
        "[{}]",
        owner.get("constraints").into_iter().flat_map(listed).map(constraint).join(", ")
    )
}

/// `test` is the unit test's record.
pub(super) fn of_unit_test(test: &Value) -> String {
    let instance = |class: &str, entry: Option<&Value>| {
        let field = |(key, value): &(Value, Value)| match (key.as_str(), value.as_str()) {
            (Some("format"), Some("dict")) => "format=<UnitTestFormat.Dict: 'dict'>".to_owned(),
            (Some("format"), Some(name)) => {
                format!("format=<UnitTestFormat.{}: '{name}'>", name.to_uppercase())
            }
            _ => format!("{key}={}", python::repr(value)),
        };
        let fields = entry.map(|it| it.entries().iter().map(field).join(", "));
        fields.map_or("None".to_owned(), |fields| format!("UnitTest{class}({fields})"))
    };
    let given = test.get("given").map_or(&[][..], Value::items);
    let mut state = format!(
        "{}-{}-[{}]-{}-{}",
        test.get("model").unwrap_or(&Value::NULL),
        instance("NodeVersions", test.get("versions")),
        given.iter().map(|it| instance("InputFixture", Some(it))).join(", "),
        instance("OutputFixture", test.get("expect")),
        instance("Overrides", test.get("overrides")),
    );
    for input in given.iter().filter(|it| it.get("fixture").is_some()) {
        state += &format!("-{}", python::str(input.get("rows").unwrap_or(&Value::NULL)));
    }
    sha256(&state)
}
