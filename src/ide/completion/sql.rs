//! The text between tags: columns, tables, parameters, functions and keywords.

use itertools::Itertools;

use super::Completer;
use crate::base::ScalarType;
use crate::ide::query::{is_placeholder, written};
use crate::ide::{SymbolKind, hover};
use crate::sql::{self, Completion, Expected, Function, RangeVariable};

const STATEMENTS: &[&str] =
    &["select", "with", "create", "insert", "merge", "update", "delete", "declare", "set", "begin"];

const EXPRESSIONS: &[&str] = &[
    "case", "when", "not", "null", "true", "false", "distinct", "exists", "interval", "struct",
    "select", "from",
];

impl Completer<'_> {
    pub(super) fn sql(&mut self) {
        let Some((query, at)) = self.document.query_at(self.offset) else { return };
        let found = sql::completion(&query.sql, &query, at);
        query.to_source(found.range).inspect(|&range| self.replace(range));
        // A query that is begun in upper case goes on in it.
        let first_word = sql::significant_tokens(&query.sql).next().map_or("", |it| it.text);
        let is_upper = first_word.len() > 1 && !first_word.contains(char::is_lowercase);
        let cased = |word: &str| if is_upper { word.to_uppercase() } else { word.to_lowercase() };
        let mut words =
            |words: &[&str], kind| words.iter().for_each(|it| _ = self.add(cased(it), kind));
        match found.expected {
            Expected::Statement => words(STATEMENTS, SymbolKind::Keyword),
            Expected::Keyword => words(
                &[sql::RESERVED_WORDS, sql::UNRESERVED_KEYWORDS].concat(),
                SymbolKind::Keyword,
            ),
            Expected::Type => {
                words(&ScalarType::ALL.map(ScalarType::as_str), SymbolKind::Type);
                words(&["array", "struct", "range"], SymbolKind::Type);
            }
            Expected::DatePart => words(sql::DATE_PARTS, SymbolKind::Keyword),
            Expected::Parameter => _ = self.parameter(),
            Expected::Column => self.columns(&found),
            Expected::Table => {
                self.relations(&found.ctes, SymbolKind::Cte);
                self.calls("{{ ", " }}");
                self.relations(&found.range_variables, SymbolKind::Alias);
                self.callable(&cased("unnest"), SymbolKind::Keyword);
            }
            Expected::Expression => {
                self.columns(&found);
                self.relations(&found.range_variables, SymbolKind::Alias);
                self.parameters("@");
                for function in Function::all() {
                    let item = self.callable(&cased(function.name), SymbolKind::Function);
                    item.detail = Some(function.signature.to_owned());
                    item.documentation = Some(hover::of_function(function));
                }
                EXPRESSIONS.iter().for_each(|it| _ = self.add(cased(it), SymbolKind::Keyword));
            }
            Expected::NewName | Expected::Nothing => {}
        }
    }

    fn columns(&mut self, found: &Completion) {
        let owners = found.columns.iter().filter(|it| it.qualifier.is_some());
        let owners = owners.counts_by(|it| it.column.name.to_lowercase());
        for visible in found.columns.iter().filter(|it| !is_placeholder(&it.column.name)) {
            let item = self.column(&visible.column);
            item.text = written(&item.label);
            // A bare name that two tables have would be ambiguous.
            let qualifier = visible.qualifier.as_ref().filter(|it| !is_placeholder(it));
            if let Some(qualifier) = qualifier.filter(|_| owners[&item.label.to_lowercase()] > 1) {
                item.label = format!("{qualifier}.{}", item.label);
                item.text = format!("{}.{}", written(qualifier), item.text);
                self.column(&visible.column).text = written(&visible.column.name);
            }
        }
    }

    fn relations(&mut self, relations: &[RangeVariable], kind: SymbolKind) {
        for relation in relations.iter().filter(|it| !is_placeholder(&it.name)) {
            self.add(&relation.name, kind).text = written(&relation.name);
        }
    }
}
