//! Scripts: procedural statements, DDL and DML, read only as far as names and tables go.

use rustc_hash::FxHashSet;

use super::Parser;
use crate::base::{DataType, TextRange};
use crate::sql::ast::{Block, Expr, Join, ParsedStatement, Select, Source};
use crate::sql::completion::Expected;
use crate::sql::script::{ObjectKind, Statement, StatementKind, TablePath};

impl<'a> Parser<'a> {
    pub(super) fn script(&mut self) -> Vec<ParsedStatement<'a>> {
        let mut statements = Vec::new();
        while !self.at_end() {
            if !self.eat(";") {
                statements.push(self.statement());
            }
        }
        mark_temporary_targets(&mut statements);
        close_procedures(&mut statements);
        statements
    }

    fn statement(&mut self) -> ParsedStatement<'a> {
        let start = self.start();
        let summary = Statement {
            kind: StatementKind::Control,
            range: TextRange::default(),
            target: None,
            temporary: false,
            body: None,
        };
        let (variables, rest) = (Vec::new(), Select::default());
        let mut it =
            ParsedStatement { summary, variables, query: None, rest, block: None, damaged: false };
        self.damaged = !self.balanced;
        self.offer(Expected::Statement);
        self.skip_hint();
        if !self.block_header(&mut it) {
            it.summary.kind = self.simple_statement(&mut it);
            if it.summary.kind != StatementKind::Create(ObjectKind::Procedure) {
                self.remainder(&mut it);
            }
        }
        (it.summary.range, it.damaged) = (self.since(start), self.damaged);
        it
    }

    /// What opens a block or a branch, and so has no semicolon after it.
    fn block_header(&mut self, it: &mut ParsedStatement<'a>) -> bool {
        if self.peek().is_name() && self.nth(1).key == ":" {
            self.index += 2;
        }
        let is_transaction = self.nth(1).is("transaction") || self.nth(1).key == ";";
        if !is_transaction && self.eat_words(&["begin"]) {
            it.block = Some(Block::Begin);
            return true;
        }
        if self.eat_any(&["loop", "repeat", "else"])
            || self.eat_words(&["exception", "when", "error", "then"])
        {
            return true;
        }
        if self.eat("for") {
            it.variables.extend(self.expect_name().map(|name| (name, DataType::Unknown)));
            self.expect("in");
        } else if !self.eat_any(&["if", "elseif", "while", "when", "case"]) {
            return false;
        }
        if self.key() != "when" {
            it.rest.conditions.push(self.expr());
            self.eat_any(&["then", "do"]);
        }
        true
    }

    fn simple_statement(&mut self, it: &mut ParsedStatement<'a>) -> StatementKind {
        if matches!(self.key(), "select" | "with" | "from" | "(") {
            it.query = Some(self.query());
            self.damaged |= self.key() != ";";
            return StatementKind::Query;
        }
        match self.bump().text.to_ascii_lowercase().as_str() {
            "create" => StatementKind::Create(self.create(it)),
            "alter" => StatementKind::Alter(self.object(it)),
            "drop" => StatementKind::Drop(self.object(it)),
            "truncate" => {
                self.object(it);
                StatementKind::Truncate
            }
            "load" => {
                self.eat_words(&["data"]);
                self.eat_any(&["into", "overwrite"]);
                it.summary.temporary = self.eat_any(&["temp", "temporary"]);
                self.eat_words(&["table"]);
                self.target(it);
                StatementKind::Load
            }
            "insert" => {
                self.eat("into");
                self.target(it);
                StatementKind::Insert
            }
            "update" => self.modify(it, StatementKind::Update),
            "delete" => self.modify(it, StatementKind::Delete),
            "merge" => self.modify(it, StatementKind::Merge),
            "declare" => self.declare(it),
            "set" => {
                it.rest.conditions.push(self.expr());
                StatementKind::Set
            }
            "end" => {
                let ends_other =
                    self.peek().is_any(&["if", "case", "loop", "while", "for", "repeat"]);
                it.block = (!ends_other).then_some(Block::End);
                StatementKind::Control
            }
            "until" | "begin" | "commit" | "rollback" | "break" | "leave" | "continue"
            | "iterate" | "return" | "raise" => StatementKind::Control,
            _ => StatementKind::Other,
        }
    }

    /// Steps to the end of the statement, keeping the queries on the way.
    fn remainder(&mut self, it: &mut ParsedStatement<'a>) {
        while self.key() != ";" {
            let starts_query = match self.key() {
                "select" => true,
                "with" => self.nth(1).key == "recursive" || self.nth(2).key == "as",
                "(" => self.at_subquery(),
                _ => false,
            };
            if starts_query {
                it.rest.conditions.push(Expr::Subquery(Box::new(self.query())));
            } else {
                self.bump();
            }
        }
    }

    fn target(&mut self, it: &mut ParsedStatement<'a>) {
        self.offer(Expected::Table);
        it.summary.target = self.table_path().map(|(path, range)| TablePath::new(&path, range));
    }

    /// Such as `TEMP TABLE IF NOT EXISTS name`.
    fn object(&mut self, it: &mut ParsedStatement<'a>) -> ObjectKind {
        it.summary.temporary = self.eat_any(&["temp", "temporary"]);
        self.eat_any(&["materialized", "external", "snapshot", "aggregate"]);
        let kind = if self.eat_words(&["table", "function"]) || self.eat_words(&["function"]) {
            ObjectKind::Function
        } else if self.eat_words(&["table"]) {
            ObjectKind::Table
        } else if self.eat_words(&["view"]) {
            ObjectKind::View
        } else if self.eat_words(&["procedure"]) {
            ObjectKind::Procedure
        } else {
            return ObjectKind::Other;
        };
        _ = self.eat_words(&["if", "not", "exists"]) || self.eat_words(&["if", "exists"]);
        self.target(it);
        kind
    }

    fn create(&mut self, it: &mut ParsedStatement<'a>) -> ObjectKind {
        self.eat_words(&["or", "replace"]);
        let kind = self.object(it);
        // A list of columns renames those of the query.
        let has_list = self.key() == "(";
        if has_list && matches!(kind, ObjectKind::Function | ObjectKind::Procedure) {
            it.variables = self.bracketed(|parser| {
                parser.list(|parser| {
                    if !matches!(parser.nth(2).key, "," | ")") {
                        parser.eat_any(&["in", "out", "inout"]);
                    }
                    let name = parser.expect_name()?;
                    let is_generic = parser.eat_words(&["any", "type"]);
                    let data_type = if is_generic { None } else { parser.data_type() };
                    parser.eat_words(&["not", "aggregate"]);
                    Some((name, data_type.unwrap_or(DataType::Unknown)))
                })
            });
        }
        while self.key() != ";" && (self.key() != "as" || self.nth(1).key == "of") {
            if kind == ObjectKind::Procedure && self.peek().is("begin") {
                return kind;
            }
            self.skip();
        }
        if self.eat("as") {
            let start = self.start();
            if matches!(self.key(), "select" | "with" | "from") || self.at_subquery() {
                let query = self.query();
                if has_list {
                    it.rest.conditions.push(Expr::Subquery(Box::new(query)));
                } else {
                    it.query = Some(query);
                }
            } else if kind == ObjectKind::Function {
                it.rest.conditions.push(self.expr());
            } else {
                self.skip();
            }
            it.summary.body = Some(self.since(start));
        }
        kind
    }

    fn declare(&mut self, it: &mut ParsedStatement<'a>) -> StatementKind {
        self.offer(Expected::NewName);
        let mut names: Vec<_> = self.expect_name().into_iter().collect();
        while self.eat(",") {
            names.extend(self.expect_name());
        }
        let data_type = if self.key() == "default" { None } else { self.data_type() };
        let data_type = data_type.unwrap_or(DataType::Unknown);
        it.variables = names.into_iter().map(|name| (name, data_type.clone())).collect();
        if self.eat("default") {
            it.rest.conditions.push(self.expr());
        }
        StatementKind::Declare
    }

    /// `UPDATE`, `DELETE` and `MERGE`, whose expressions see the target and the other sources.
    fn modify(&mut self, it: &mut ParsedStatement<'a>, kind: StatementKind) -> StatementKind {
        _ = self.eat("from") || self.eat("into");
        let target = self.table_item();
        if let Join { source: Source::Path(path, range), .. } = &target {
            it.summary.target = Some(TablePath::new(path, *range));
        }
        it.rest.from.push(target);
        while self.key() != ";" {
            if self.eat("using") {
                it.rest.from.push(self.table_item());
            } else if self.eat("from") {
                it.rest.from.extend(self.joins());
            } else if self.eat_any(&["on", "where", "and", "set", ",", "values"])
                || (self.nth(1).key == "(" && self.eat_words(&["insert"]))
            {
                it.rest.conditions.push(self.expr());
            } else {
                self.skip();
            }
        }
        kind
    }
}

fn mark_temporary_targets(statements: &mut [ParsedStatement<'_>]) {
    let mut temporary = FxHashSet::default();
    for ParsedStatement { summary, .. } in statements {
        let Some(target) = &summary.target else { continue };
        let Some(name) = target.local_name() else { continue };
        let name = name.to_lowercase();
        summary.temporary |= target.parts.len() == 2
            || match summary.kind {
                StatementKind::Create(_) => false,
                StatementKind::Drop(_) => temporary.remove(&name),
                _ => temporary.contains(&name),
            };
        if summary.temporary
            && matches!(
                summary.kind,
                StatementKind::Create(ObjectKind::Table) | StatementKind::Load
            )
        {
            temporary.insert(name);
        }
    }
}

/// Gives each procedure the block after it as its body.
fn close_procedures(statements: &mut [ParsedStatement<'_>]) {
    let mut open = Vec::new();
    for index in 0..statements.len() {
        let end = statements[index].summary.range;
        match statements[index].block {
            Some(Block::Begin) => open.push(index),
            Some(Block::End) => {
                if let Some(begin) = open.pop()
                    && let [.., before, block] = &mut statements[..=begin]
                    && before.summary.kind == StatementKind::Create(ObjectKind::Procedure)
                {
                    before.summary.body = Some(block.summary.range.cover(end));
                }
            }
            None => {}
        }
    }
}
