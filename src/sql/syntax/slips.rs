//! The rules: what cannot follow what.

use super::{Checker, Clause, SyntaxError};
use crate::base::TextRange;
use crate::sql::token::TokenKind;

impl Checker<'_, '_> {
    /// The slip that shows at the current lexeme.
    pub(super) fn slip(&self) -> Option<SyntaxError> {
        match self.key(-1) {
            "," => self.after_comma(),
            "(" | "[" if self.key(0) == "," => Some(
                self.error(0, "nothing comes before this comma", "remove it")
                    .or_write(self.span(0, 0), ""),
            ),
            "=" if self.key(0) == "=" && self.at(-1).adjoins(self.at(0)) => Some(
                SyntaxError::new(self.span(-1, 0), "BigQuery has no `==`", "compare with `=`")
                    .or_write(self.span(-1, 0), "="),
            ),
            "" | ")" => self.missing_comma().or_else(|| self.missing_query()),
            _ => self.missing_keyword().or_else(|| self.reserved_alias()).or_else(|| self.empty()),
        }
        .or_else(|| self.misplaced_clause())
    }

    fn span(&self, first: isize, last: isize) -> TextRange {
        self.at(first).token.range.cover(self.at(last).token.range)
    }

    fn error(&self, at: isize, message: impl Into<String>, help: impl Into<String>) -> SyntaxError {
        SyntaxError::new(self.span(at, at), message, help)
    }

    /// Whether the current lexeme ends a clause.
    fn at_clause_end(&self) -> bool {
        matches!(
            self.key(0),
            ")" | "]"
                | ";"
                | "|>"
                | "from"
                | "where"
                | "group"
                | "having"
                | "qualify"
                | "window"
                | "order"
                | "limit"
                | "union"
                | "intersect"
                | "except"
                | "inner"
        )
    }

    /// Whether no expression, table or name can start with the current lexeme.
    fn at_no_operand(&self) -> bool {
        self.at_clause_end()
            || matches!(self.key(0), "," | "=" | "and" | "or" | "as" | "asc" | "desc" | "select")
            || matches!(self.key(0), "when" | "then" | "else" | "end" | "on" | "join" | "cross")
    }

    fn after_comma(&self) -> Option<SyntaxError> {
        if self.key(0) == "," {
            return Some(
                self.error(0, "there are two commas in a row", "remove one")
                    .or_write(self.span(0, 0), ""),
            );
        }
        let in_definitions = self.key(0) == ")"
            && matches!(&self.outer[..], [statement] if statement.clause == Clause::None)
            && self.frame.clause == Clause::None
            && self.in_ddl;
        let may_trail = self.frame.piped || self.frame.clause == Clause::Select || in_definitions;
        if !self.at_no_operand() || (may_trail && self.at_clause_end()) {
            return None;
        }
        let message = match self.at(0).token.text {
            "" => "nothing comes after this comma".to_owned(),
            next => format!("a comma cannot come before `{next}`"),
        };
        Some(
            self.error(-1, message, "remove it, or write what is missing after it")
                .or_write(self.span(-1, -1), ""),
        )
    }

    fn missing_comma(&self) -> Option<SyntaxError> {
        let is_missing = match self.frame.clause {
            Clause::Select if !self.frame.piped => {
                // `SELECT AS VALUE x` has the same shape as a slip.
                self.key(-2) == "as"
                    && !matches!(self.key(-3), "select" | "distinct" | "all")
                    && !self.at(-1).is("value")
                    && matches!(self.key(0), "" | "case" | "cast" | "if" | "extract")
            }
            Clause::With => {
                (self.key(-1), self.key(0), self.key(1), self.key(2)) == (")", "", "as", "(")
            }
            _ => false,
        };
        is_missing.then(|| {
            let is_cte = self.frame.clause == Clause::With;
            let missing = if is_cte { "a comma" } else { "a comma or `from`" };
            let help = format!("add it after `{}`", self.at(-1).token.text);
            self.error(0, format!("{missing} is missing before this"), help)
                .or_write(self.span(-1, -1), format!("{},", self.at(-1).token.text))
        })
    }

    fn missing_query(&self) -> Option<SyntaxError> {
        let ends = self.key(-1) == ")" && matches!(self.key(0), ")" | ";");
        (ends && self.frame.clause == Clause::With && !self.frame.piped).then(|| {
            self.error(-1, "no query follows the `with` clause", "add a `select` after it")
        })
    }

    fn missing_keyword(&self) -> Option<SyntaxError> {
        let (word, range) = (self.at(-1).token.text, self.span(-1, -1));
        let with = |next: &str| match word.contains(char::is_lowercase) {
            true => format!("{word} {next}"),
            false => format!("{word} {}", next.to_uppercase()),
        };
        match (self.key(-2), self.key(-1), self.key(0)) {
            (_, _, "@") | ("with" | "within", "group", _) => None,
            (_, "group" | "order", next) if !matches!(next, "by" | "and") => Some(
                self.error(
                    -1,
                    format!("`{word}` must be followed by `by`"),
                    "add `by`, or put the word in backticks if it is a name",
                )
                .or_write(
                    range,
                    if self.at_no_operand() { format!("`{word}`") } else { with("by") },
                ),
            ),
            (_, "union" | "intersect", next) if !matches!(next, "all" | "distinct") => {
                let message = format!("`{word}` must be followed by `all` or `distinct`");
                let error =
                    self.error(-1, message, "`distinct` removes duplicate rows; `all` keeps them");
                let error = error.or_write(range, with("distinct"));
                Some(if self.key(-1) == "union" {
                    error.or_write(range, with("all"))
                } else {
                    error
                })
            }
            _ => None,
        }
    }

    fn reserved_alias(&self) -> Option<SyntaxError> {
        let is_alias = self.key(-1) == "as"
            && self.frame.clause == Clause::Select
            && self.at(0).token.kind == TokenKind::Word
            && !matches!(self.key(0), "" | "struct" | "qualify")
            && matches!(self.key(1), "," | "from" | ")" | ";");
        let word = self.at(0).token.text;
        is_alias.then(|| {
            self.error(0, format!("`{word}` is a reserved word"), "put it in backticks to use it")
                .or_write(self.span(0, 0), format!("`{word}`"))
        })
    }

    /// A keyword or an operator with nothing after it.
    fn empty(&self) -> Option<SyntaxError> {
        if !self.at_no_operand() {
            return None;
        }
        let (first, needed) = match (self.key(-2), self.key(-1), self.key(0)) {
            (_, "select", "as") | ("select", "distinct" | "all", "as") => return None,
            ("group", "and", _) | ("struct", "<>", _) | (_, "as", "select") => return None,
            (_, "with", "group") | (_, "set", "as" | "on") => return None,
            // GoogleSQL did not always reserve this word.
            (_, "as", "qualify") | ("as", "qualify", _) => return None,
            (_, "as", "from") if self.frame.clause != Clause::Select => return None,
            (_, ">", _) if self.closed_type => return None,
            (_, "select", _) => (-1, "a column"),
            ("select", "distinct" | "all", _) => (-2, "a column"),
            ("union" | "intersect" | "except", "distinct" | "all", next) => {
                (!matches!(next, "select" | "from")).then_some((-2, "a query"))?
            }
            ("group" | "order" | "partition", "by", _) => (-2, "an expression"),
            ("distinct", "from", _) => (-1, "an expression"),
            (_, "from" | "join", _) => {
                (-1, if self.frame.in_select { "a table" } else { "a name" })
            }
            (_, "where" | "having" | "qualify" | "on" | "when", _) => (-1, "a condition"),
            (_, "and" | "or" | "not", _) => (-1, "a condition"),
            (_, "as" | "with", _) => (-1, "a name"),
            (_, "limit", _) => (-1, "a number"),
            // In a script, `THEN` and `ELSE` may have no statements.
            (_, "then" | "else", _) if self.in_case() => (-1, "a value"),
            (_, "between" | "like" | "in" | "is" | "set" | "using", _) => (-1, "a value"),
            (_, "=" | "!=" | "<>" | "<" | "<=" | ">" | ">=", _) => (-1, "a value"),
            (_, "+" | "-" | "/" | "||" | "=>", _) => (-1, "a value"),
            _ => return None,
        };
        let words: Vec<&str> = (first..0).map(|at| self.at(at).token.text).collect();
        let message = format!("`{}` must be followed by {needed}", words.join(" "));
        let help = match self.key(0) {
            "select" => "put the subquery in parentheses".to_owned(),
            _ => format!("write {needed} after it, or remove it"),
        };
        Some(SyntaxError::new(self.span(first, -1), message, help))
    }

    fn misplaced_clause(&self) -> Option<SyntaxError> {
        let (clause, current) = (self.clause()?, self.frame.clause);
        if !self.frame.in_select || self.frame.piped || clause == Clause::Select {
            return None;
        }
        let word = self.at(0).token.text;
        if clause < current {
            let help = "the order is from, where, group by, having, qualify, order by, limit";
            Some(self.error(0, format!("`{word}` comes too late in this query"), help))
        } else if clause == current && clause != Clause::QualifyOrWindow {
            let help = match clause {
                Clause::Where | Clause::Having => "join the conditions with `and`",
                _ => "keep one of them",
            };
            Some(self.error(0, format!("this query already has a `{word}` clause"), help))
        } else {
            None
        }
    }
}
