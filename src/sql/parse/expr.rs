//! Operators, by precedence, and the fields and subscripts after an operand.

use super::Parser;
use crate::base::{DataType, ScalarType};
use crate::sql::ast::{Aliased, Expr, Name, Operator, Step};

const NOT: u8 = 3;
const COMPARISON: u8 = 4;
const UNARY: u8 = 11;

impl<'a> Parser<'a> {
    pub(super) fn expr(&mut self) -> Expr<'a> {
        self.expr_above(0)
    }

    pub(super) fn exprs(&mut self) -> Vec<Expr<'a>> {
        self.list(|parser| Some(parser.expr()))
    }

    pub(super) fn aliased(&mut self) -> Aliased<'a> {
        let start = self.start();
        let expr = self.expr();
        Aliased { expr, alias: self.alias(), range: self.since(start) }
    }

    /// The keys after `ORDER BY` or `PARTITION BY`.
    pub(super) fn sort_keys(&mut self) -> Vec<Expr<'a>> {
        let mut keys = Vec::new();
        loop {
            keys.push(self.expr());
            if self.eat("collate") {
                self.bump();
            }
            self.eat_sort_order();
            if !self.eat(",") || self.at_list_end() {
                return keys;
            }
        }
    }

    pub(super) fn eat_sort_order(&mut self) {
        _ = self.eat("asc") || self.eat("desc");
        if self.eat("nulls") {
            self.eat_any(&["first", "last"]);
        }
    }

    /// An expression whose operators all bind tighter than `floor`.
    fn expr_above(&mut self, floor: u8) -> Expr<'a> {
        let first = self.operand();
        let mut rest = Vec::new();
        while let Some((operator, precedence)) = self.operator().filter(|&(_, it)| it > floor) {
            self.eat("not");
            let key = self.key();
            self.bump();
            let right = match key {
                "is" => self.after_is(),
                "in" => self.candidates(),
                "like" if self.eat_any(&["any", "some", "all"]) => self.candidates(),
                "between" => {
                    rest.push((operator, self.expr_above(precedence)));
                    self.expect("and");
                    self.expr_above(precedence)
                }
                _ => {
                    self.index += usize::from(key == ">" && operator == Operator::Bitwise);
                    self.nested(|parser| parser.expr_above(precedence))
                }
            };
            rest.push((operator, right));
        }
        if rest.is_empty() { first } else { Expr::Chain(Box::new(first), rest) }
    }

    fn operator(&self) -> Option<(Operator, u8)> {
        Some(match self.key() {
            "or" => (Operator::Test, 1),
            "and" => (Operator::Test, 2),
            ">" if self.nth(1).key == ">" => (Operator::Bitwise, 8),
            "not" if matches!(self.nth(1).key, "in" | "like" | "between") => {
                (Operator::Test, COMPARISON)
            }
            "=" | "!=" | "<>" | "<" | "<=" | ">" | ">=" | "is" | "in" | "like" | "between" => {
                (Operator::Test, COMPARISON)
            }
            "|" => (Operator::Bitwise, 5),
            "^" => (Operator::Bitwise, 6),
            "&" => (Operator::Bitwise, 7),
            "<<" => (Operator::Bitwise, 8),
            "+" => (Operator::Add, 9),
            "-" => (Operator::Subtract, 9),
            "*" => (Operator::Multiply, 10),
            "/" => (Operator::Divide, 10),
            "||" => (Operator::Concatenate, 10),
            _ => return None,
        })
    }

    fn after_is(&mut self) -> Expr<'a> {
        self.eat("not");
        if self.eat_words(&["distinct", "from"]) {
            return self.expr_above(COMPARISON);
        }
        self.damaged |= !self.eat_any(&["null", "true", "false", "unknown"]);
        Expr::Unknown
    }

    /// What follows `IN` or `LIKE ANY`.
    fn candidates(&mut self) -> Expr<'a> {
        self.skip_hint();
        self.eat("unnest");
        self.operand()
    }

    fn operand(&mut self) -> Expr<'a> {
        match self.key() {
            "not" => {
                self.bump();
                let operand = self.nested(|parser| parser.expr_above(NOT));
                Expr::Fixed(ScalarType::Bool.into(), vec![operand])
            }
            // These keep their operand's type, but not its name.
            "-" | "+" | "~" => {
                self.bump();
                Expr::Chain(Box::new(self.nested(|parser| parser.expr_above(UNARY))), Vec::new())
            }
            _ => {
                let primary = self.primary();
                self.steps(primary)
            }
        }
    }

    fn steps(&mut self, base: Expr<'a>) -> Expr<'a> {
        let mut steps = Vec::new();
        loop {
            match (self.key(), self.nth(1).key) {
                (".", "*") => break,
                (".", _) => {
                    self.bump();
                    match self.expect_name() {
                        // A chained call, such as `(name).upper()`, gives a type we do not follow.
                        Some(name) if self.key() == "(" => {
                            steps.push(Step::Method(self.chained_call(name)));
                        }
                        name => steps.extend(name.map(Step::Field)),
                    }
                }
                ("[", _) => steps.push(Step::Index(self.bracketed(Self::expr))),
                _ => break,
            }
        }
        if steps.is_empty() { base } else { Expr::Access(Box::new(base), steps) }
    }

    /// The receiver shifts the arguments, so they are not matched with a signature.
    fn chained_call(&mut self, name: Name<'a>) -> Expr<'a> {
        Expr::Fixed(DataType::Unknown, vec![self.call(Name { text: "", ..name })])
    }
}
