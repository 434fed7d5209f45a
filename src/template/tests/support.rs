//! A project in memory.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::base::{
    Code, Column, Diagnostic, FileId, Reference, Relation, RelationKind, Rows, ScalarType, Span,
    TableName, Value,
};
use crate::template::{
    Host, LogLevel, Macro, Macros, Phase, Rendered, Response, STACK_SIZE, Scope, Template,
    Warehouse,
};

pub(super) const MODEL: FileId = FileId(0);

/// Packages are in the files after the model's, and the first is the root, `shop`.
#[derive(Clone)]
pub(super) struct Project {
    pub(super) packages: Vec<(&'static str, String)>,
    pub(super) dispatch: Vec<(Arc<str>, Vec<Arc<str>>)>,
    pub(super) package: &'static str,
    pub(super) phase: Phase,
    pub(super) is_online: bool,
    pub(super) is_yaml: bool,
    /// Log lines and SQL, in order.
    pub(super) events: Arc<Mutex<Vec<String>>>,
}

impl Project {
    pub(super) fn new(macros: &str) -> Project {
        Project {
            packages: vec![("shop", macros.to_owned())],
            dispatch: Vec::new(),
            package: "shop",
            phase: Phase::Compile,
            is_online: false,
            is_yaml: false,
            events: Arc::default(),
        }
    }

    pub(super) fn scope(&self) -> Scope {
        let packages = self.packages.iter().zip(1..).map(|((name, text), file)| {
            let name = Arc::from(*name);
            let (macros, errors) = Macro::parse_file(&text.as_str().into(), FileId(file), &name);
            assert_eq!(errors, []);
            (name, macros)
        });
        let macros = Macros::new("shop".into(), packages.collect(), self.dispatch.clone());
        Scope {
            macros: (!self.is_yaml).then(|| Arc::new(macros)),
            package: self.package.into(),
            phase: self.phase,
            host: Arc::new(self.clone()),
        }
    }

    pub(super) fn render(&self, text: &str) -> Rendered {
        let render = || match Template::compile(text, Span::new(MODEL, 0..text.len())) {
            Ok(template) if self.is_yaml => template.evaluate(&self.scope()),
            Ok(template) => template.render(&self.scope()),
            Err(error) => Rendered { error: Some(error), ..Rendered::empty(Span::NOWHERE) },
        };
        let thread = std::thread::Builder::new().stack_size(STACK_SIZE);
        std::thread::scope(|scope| thread.spawn_scoped(scope, render).unwrap().join().unwrap())
    }
}

impl Host for Project {
    fn resolve(&self, reference: &Reference, at: Span) -> Result<Relation, Diagnostic> {
        match reference {
            Reference::Ref { name, .. } if name.starts_with("missing") => {
                Err(Diagnostic::new(Code::UnknownRef, at, format!("no model `{name}`")))
            }
            Reference::Ref { name, .. } | Reference::Source { table: name, .. } => {
                Ok(table(name).into())
            }
        }
    }

    fn var(&self, name: &str) -> Option<Value> {
        match name {
            "days" => Some(3.into()),
            "regions" => Some(Value::list(["us", "eu"])),
            "orders" => Some("{{ ref('orders') }}".into()),
            "itself" => Some("{{ var('itself') }}".into()),
            _ => None,
        }
    }

    fn env_var(&self, name: &str) -> Option<String> {
        matches!(name, "USER" | "DBT_ENV_SECRET_KEY").then(|| "hunter2".to_owned())
    }

    fn allows_secrets(&self) -> bool {
        self.is_yaml
    }

    fn config(&self, key: &str) -> Option<Value> {
        (key == "materialized").then(|| "table".into())
    }

    fn global(&self, name: &str) -> Option<Value> {
        let target =
            [("name", "dev"), ("type", "bigquery"), ("database", "proj"), ("schema", "ds")];
        match name {
            "config.dependencies" => {
                Some(Value::map([("shop", Value::map([("version", "1.0".into())]))]))
            }
            "this" => Some(Relation::from(table("m")).into()),
            "target" => Some(Value::map(target.map(|(key, value)| (key, value.into())))),
            _ => None,
        }
    }

    fn doc(&self, _: Option<&str>, name: &str) -> Option<Arc<str>> {
        (name == "orders").then(|| "One row an order.".into())
    }

    fn macro_override(&self, _: &str, name: &str) -> Option<Value> {
        (name == "overridden").then(|| 7.into())
    }

    fn log(&self, level: LogLevel, message: &str) {
        self.events.lock().push(format!("{level:?}: {message}"));
    }

    fn warehouse(&self) -> Option<&dyn Warehouse> {
        self.is_online.then_some(self)
    }
}

/// Every query gives the table `orders`, which is the only one.
impl Warehouse for Project {
    fn execute(&self, sql: &str, _: bool) -> Result<Response, String> {
        self.events.lock().push(sql.split_whitespace().collect::<Vec<_>>().join(" "));
        let rows = vec![vec![1.into(), "us".into()], vec![2.into(), Value::NULL]];
        let rows = Rows { columns: self.query_columns(sql)?, rows };
        Ok(Response { code: "SELECT".into(), rows_affected: Some(2), rows, ..Response::default() })
    }

    fn execute_ext(&self, sql: &str, settings: &Value, fetch: bool) -> Result<Response, String> {
        self.execute(&format!("{sql} with {settings}"), fetch)
    }

    fn describe(&self, name: &TableName) -> Result<Option<(RelationKind, Vec<Column>)>, String> {
        Ok(Some((RelationKind::Table, self.query_columns("")?))
            .filter(|_| *name == table("orders")))
    }

    fn query_columns(&self, sql: &str) -> Result<Vec<Column>, String> {
        if sql.contains("broken") {
            return Err("Syntax error at [1:1]".to_owned());
        }
        Ok(vec![Column::new("id", ScalarType::Int64), Column::new("region", ScalarType::String)])
    }

    fn list_tables(
        &self,
        _: &str,
        dataset: &str,
    ) -> Result<Option<Vec<(TableName, RelationKind)>>, String> {
        Ok((dataset == "ds").then(|| vec![(table("orders"), RelationKind::Table)]))
    }

    fn list_datasets(&self, _: &str) -> Result<Vec<String>, String> {
        Ok(vec!["ds".to_owned()])
    }
}

fn table(name: &str) -> TableName {
    TableName { project: "proj".into(), dataset: "ds".into(), table: name.into() }
}
