//! Operands: literals, names, calls, and the forms that have a syntax of their own.

use super::Parser;
use crate::base::{DataType, ScalarType};
use crate::sql::ast::{Aliased, Call, Expr, Name};
use crate::sql::completion::Expected;
use crate::sql::token::TokenKind;

/// These need no brackets, and are calls even where a column has the same name.
const NILADIC_FUNCTIONS: &[&str] =
    &["current_date", "current_datetime", "current_time", "current_timestamp"];

impl<'a> Parser<'a> {
    pub(super) fn primary(&mut self) -> Expr<'a> {
        match self.key() {
            "" => self.name_or_literal(),
            "(" if self.at_subquery() => Expr::Subquery(self.subquery()),
            "(" => self.parenthesized(),
            "[" => Expr::Array(self.bracketed(Self::exprs)),
            "null" => self.keyword(|_| Expr::Null),
            "true" | "false" => self.keyword(|_| Expr::Literal(ScalarType::Bool)),
            "default" | "?" => self.keyword(|_| Expr::Unknown),
            "case" => self.keyword(Self::case),
            "cast" => self.keyword(Self::cast),
            "extract" => self.keyword(|parser| parser.bracketed(Self::extract)),
            "interval" => self.keyword(Self::interval),
            "exists" => self.keyword(|parser| {
                parser.skip_hint();
                Expr::Fixed(ScalarType::Bool.into(), vec![Expr::Subquery(parser.subquery())])
            }),
            "array" | "struct" | "range" if matches!(self.nth(1).key, "<" | "<>") => {
                let data_type = self.data_type().unwrap_or(DataType::Unknown);
                Expr::Fixed(data_type, vec![self.nested(Self::primary)])
            }
            "array" if self.nth(1).key == "(" => {
                self.keyword(|parser| Expr::ArraySubquery(parser.subquery()))
            }
            "array" => self.keyword(Self::primary),
            "struct" => self.keyword(|parser| Expr::Struct(parser.bracketed(Self::aliased_list))),
            "with" if self.nth(1).key == "(" => self.keyword(|parser| parser.bracketed(Self::with)),
            "if" | "left" | "right" | "range" | "collate" | "grouping" | "rollup" | "cube"
                if self.nth(1).key == "(" =>
            {
                let name = self.bump_name();
                self.call(name)
            }
            _ => {
                self.damaged = true;
                Expr::Unknown
            }
        }
    }

    pub(super) fn aliased_list(&mut self) -> Vec<Aliased<'a>> {
        self.list(|parser| Some(parser.aliased()))
    }

    fn keyword(&mut self, rest: impl FnOnce(&mut Self) -> Expr<'a>) -> Expr<'a> {
        self.bump();
        self.nested(rest)
    }

    fn name_or_literal(&mut self) -> Expr<'a> {
        if self.peek().is_name() {
            return self.name_or_call();
        }
        let token = self.bump();
        match token.kind {
            TokenKind::Parameter => Expr::Parameter(token.name()),
            TokenKind::Number => {
                let is_float =
                    token.text.contains(['.', 'e', 'E']) && !token.text.contains(['x', 'X']);
                Expr::Literal(if is_float { ScalarType::Float64 } else { ScalarType::Int64 })
            }
            TokenKind::String => {
                // Literals side by side are one.
                while self.peek().token.kind == TokenKind::String {
                    self.bump();
                }
                let is_bytes = token.text.trim_start_matches(['r', 'R']).starts_with(['b', 'B']);
                Expr::Literal(if is_bytes { ScalarType::Bytes } else { ScalarType::String })
            }
            _ => Expr::Unknown,
        }
    }

    fn name_or_call(&mut self) -> Expr<'a> {
        if self.nth(1).token.kind == TokenKind::String
            && let Some(scalar) = ScalarType::parse(self.peek().token.text)
        {
            self.bump();
            self.name_or_literal();
            return Expr::Fixed(scalar.into(), Vec::new());
        }
        let mut len = 1;
        // No function's path is longer than `safe.project.dataset.name`.
        while len < 7 && self.nth(len).key == "." && self.nth(len + 1).is_name() {
            len += 2;
        }
        if self.nth(len).key != "(" {
            let is_call = len == 1 && self.peek().is_any(NILADIC_FUNCTIONS);
            let name = self.bump_name();
            let call = Call { name, arguments: Vec::new(), modifiers: Vec::new() };
            return if is_call { Expr::Call(Box::new(call)) } else { Expr::Name(name) };
        }
        if self.peek().is("safe_cast") {
            return self.keyword(Self::cast);
        }
        let start = self.start();
        self.index += len;
        let range = self.since(start);
        self.call(Name { text: &self.sql[range], range })
    }

    fn parenthesized(&mut self) -> Expr<'a> {
        let mut items = self.bracketed(Self::aliased_list);
        if items.len() == 1 {
            return items.swap_remove(0).expr;
        }
        // The fields of a tuple have no names.
        let unnamed = |item: Aliased<'a>| Aliased {
            expr: Expr::Chain(Box::new(item.expr), Vec::new()),
            ..item
        };
        Expr::Struct(items.into_iter().map(unnamed).collect())
    }

    fn case(&mut self) -> Expr<'a> {
        let (mut conditions, mut results) = (Vec::new(), Vec::new());
        if self.key() != "when" {
            conditions.push(self.expr());
        }
        while self.eat("when") {
            conditions.push(self.expr());
            self.expect("then");
            results.push(self.expr());
        }
        if self.eat("else") {
            results.push(self.expr());
        }
        self.expect("end");
        Expr::Case { conditions, results }
    }

    fn cast(&mut self) -> Expr<'a> {
        self.bracketed(|parser| {
            let mut operands = vec![parser.expr()];
            parser.expect("as");
            let data_type = parser.data_type().unwrap_or(DataType::Unknown);
            if parser.eat_words(&["format"]) {
                operands.push(parser.expr());
            }
            operands.extend(parser.time_zone());
            Expr::Fixed(data_type, operands)
        })
    }

    fn time_zone(&mut self) -> Option<Expr<'a>> {
        self.eat_words(&["at", "time", "zone"]).then(|| self.expr())
    }

    fn date_part(&mut self) -> Option<Name<'a>> {
        self.offer(Expected::DatePart);
        let part = self.expect_name();
        if self.key() == "(" {
            self.skip();
        }
        part
    }

    fn extract(&mut self) -> Expr<'a> {
        let scalar = self.date_part().and_then(|part| ScalarType::parse(part.text));
        self.expect("from");
        let mut operands = vec![self.expr()];
        operands.extend(self.time_zone());
        Expr::Fixed(scalar.unwrap_or(ScalarType::Int64).into(), operands)
    }

    fn interval(&mut self) -> Expr<'a> {
        let amount = self.expr();
        self.date_part();
        if self.eat("to") {
            self.date_part();
        }
        Expr::Fixed(ScalarType::Interval.into(), vec![amount])
    }

    /// The inside of `WITH(a AS 1, a + 1)`.
    fn with(&mut self) -> Expr<'a> {
        let mut names = Vec::new();
        while self.peek().is_name() && self.nth(1).key == "as" {
            let name = self.bump_name();
            self.bump();
            names.push((name, self.expr()));
            self.expect(",");
        }
        Expr::Let(names, Box::new(self.expr()))
    }

    pub(super) fn call(&mut self, name: Name<'a>) -> Expr<'a> {
        let (arguments, mut modifiers) = self.bracketed(|parser| {
            parser.eat("distinct");
            (parser.list(|parser| Some(parser.argument())), parser.call_modifiers())
        });
        if self.eat("over") {
            modifiers.extend(self.window());
        }
        Expr::Call(Box::new(Call { name, arguments, modifiers }))
    }

    pub(super) fn argument(&mut self) -> Expr<'a> {
        if self.eat("*") {
            return Expr::Unknown;
        }
        if self.nth(1).key == "=>" {
            self.index += 2;
        }
        let lambda_names = if self.nth(1).key == "->" {
            Some(self.name().into_iter().collect())
        } else {
            let is_lambda = self.after_brackets(self.index).is_some_and(|next| next.key == "->");
            is_lambda.then(|| self.bracketed_names())
        };
        if let Some(names) = lambda_names {
            self.expect("->");
            let names = names.into_iter().map(|name| (name, Expr::Unknown)).collect();
            return Expr::Let(names, Box::new(self.expr()));
        }
        let argument = self.expr();
        self.eat_null_handling();
        argument
    }

    fn eat_null_handling(&mut self) {
        if self.eat("ignore") || self.eat("respect") {
            self.expect("nulls");
        }
    }

    fn call_modifiers(&mut self) -> Vec<Expr<'a>> {
        let mut modifiers = Vec::new();
        // Where a bracket is missing, these words more likely start the query's next clause.
        while self.balanced
            && matches!(self.key(), "where" | "group" | "having" | "order" | "limit")
        {
            if self.bump().is("having") {
                self.eat_any(&["max", "min"]);
            }
            self.eat("by");
            modifiers.extend(self.sort_keys());
            self.eat_null_handling();
        }
        modifiers
    }

    /// The expressions of a window, which is a name or a definition in brackets.
    pub(super) fn window(&mut self) -> Vec<Expr<'a>> {
        if self.name().is_some() {
            return Vec::new();
        }
        self.bracketed(|parser| {
            let mut keys = Vec::new();
            parser.name();
            for clause in ["partition", "order"] {
                if parser.eat_words(&[clause, "by"]) {
                    keys.extend(parser.sort_keys());
                }
            }
            // A frame's bounds are constants.
            if matches!(parser.key(), "rows" | "range") {
                while !parser.at_list_end() {
                    parser.skip();
                }
            }
            keys
        })
    }
}
