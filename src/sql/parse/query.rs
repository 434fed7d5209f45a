//! Queries: `WITH`, `SELECT` and its clauses, set operations, and pipe operators.

use super::{MAX_DEPTH, Parser};
use crate::base::TextRange;
use crate::sql::ast::{
    Aliased, Cte, Expr, Item, Matching, Operand, Pipe, Query, Select, Shape, Star, With,
};
use crate::sql::completion::Expected;

impl<'a> Parser<'a> {
    pub(super) fn query(&mut self) -> Query<'a> {
        self.skip_hint();
        let with = (self.key() == "with").then(|| self.with_clause());
        let mut query = Query { with, first: self.query_operand(), ..Query::default() };
        while self.at_set_operator() {
            query.rest.push((self.set_operator(), self.query_operand()));
        }
        let keys = self.order_and_limit();
        match &mut query.first {
            Operand::Select(select) if query.rest.is_empty() => select.keys.extend(keys),
            _ if keys.is_empty() => {}
            _ => query.pipes.push(Pipe::Sort(keys)),
        }
        while self.eat("|>") {
            query.pipes.push(self.pipe());
        }
        query
    }

    pub(super) fn subquery(&mut self) -> Box<Query<'a>> {
        Box::new(self.bracketed(Self::query))
    }

    /// Whether the bracket here holds a query, as in `((select 1) union all (select 2))`, and not an
    /// expression or a join that starts with one, as in `((select 1) + 2)`.
    pub(super) fn at_subquery(&self) -> bool {
        for distance in 1..MAX_DEPTH {
            match self.nth(distance).key {
                "select" | "from" => return true,
                "with" => return self.nth(distance + 1).key != "(",
                "(" => {
                    let next = self.after_brackets(self.index + distance).map(|next| next.key);
                    let goes_on = matches!(next, None | Some(")" | "order" | "limit" | "|>"))
                        || self.is_set_operator(self.partners[self.index + distance] as usize + 1);
                    if !goes_on {
                        return false;
                    }
                }
                _ => return false,
            }
        }
        false
    }

    pub(super) fn at_set_operator(&self) -> bool {
        self.is_set_operator(self.index)
    }

    fn is_set_operator(&self, index: usize) -> bool {
        let mut keys = self.lexemes[index..].iter().take(3).map(|lexeme| lexeme.key);
        let operator = keys.find(|&key| !matches!(key, "inner" | "left" | "full" | "outer"));
        matches!(operator, Some("union" | "intersect" | "except"))
    }

    fn set_operator(&mut self) -> Matching<'a> {
        let mode = match self.key() {
            "inner" => Some(Matching::Both),
            "left" => Some(Matching::Left),
            "full" | "outer" => Some(Matching::Either),
            _ => None,
        };
        while self.eat_any(&["inner", "left", "full", "outer"]) {}
        self.bump();
        self.skip_hint();
        self.damaged |= !self.eat_any(&["all", "distinct"]);
        // The strict forms need the same names on both sides, so the left side has them all.
        let default =
            if self.eat_words(&["by", "name"]) || self.eat_words(&["strict", "corresponding"]) {
                Matching::Left
            } else if self.eat_words(&["corresponding"]) {
                Matching::Both
            } else {
                return Matching::Position;
            };
        if self.eat("on") || self.eat("by") {
            return Matching::Listed(self.bracketed_names());
        }
        mode.unwrap_or(default)
    }

    fn with_clause(&mut self) -> With<'a> {
        let start = self.start();
        self.bump();
        let recursive = self.eat("recursive");
        let mut ctes = Vec::new();
        while self.peek().is_name() {
            if self.nth(1).key == "as" {
                self.offer(Expected::NewName);
            }
            let name = self.bump_name();
            if !self.eat("as") {
                self.damaged = true;
                continue;
            }
            let closer = self.lexemes[self.partners[self.index] as usize].token.range.start();
            let inside = self.peek().token.range.end();
            let (query, end) = self.bracketed(|parser| (parser.query(), parser.start()));
            let end = end.max(closer);
            let range = self.since(name.range.start());

            let body = if range.touches(inside) {
                TextRange::new(inside, end.clamp(inside, range.end()))
            } else {
                TextRange::at(range.end(), 0)
            };
            ctes.push(Cte { name, range, body, query });
            self.damaged |= !self.eat(",") && self.peek().is_name();
        }
        let end = ctes.last().map_or(start, |last| last.range.end());
        With { range: TextRange::new(start, end), recursive, ctes }
    }

    fn query_operand(&mut self) -> Operand<'a> {
        match self.key() {
            "select" => Operand::Select(self.select()),
            "(" => Operand::Nested(self.subquery()),
            _ if self.eat("from") => Operand::From(self.joins()),
            _ => {
                self.damaged = true;
                Operand::Unknown
            }
        }
    }

    fn select(&mut self) -> Box<Select<'a>> {
        let mut select = Box::<Select<'a>>::default();
        self.bump();
        self.skip_hint();
        // Such as `WITH DIFFERENTIAL_PRIVACY OPTIONS (…)`.
        if self.key() == "with" && self.nth(1).is_name() {
            self.index += 2;
            if self.eat_words(&["options"]) {
                self.skip();
            }
        }
        _ = self.eat("all") || self.eat("distinct");
        if self.eat_words(&["as", "struct"]) {
            select.shape = Shape::Struct;
        } else if self.eat_words(&["as", "value"]) {
            select.shape = Shape::Value;
        }
        select.items = self.items();
        loop {
            if self.eat("from") {
                self.damaged |= !select.from.is_empty();
                select.from.extend(self.joins());
            } else if self.eat("where") {
                select.conditions.push(self.expr());
            } else if self.eat("having") || self.eat("qualify") {
                select.late_conditions.push(self.expr());
            } else if self.eat("group") {
                select.keys.extend(self.grouping().into_iter().map(|key| key.expr));
            } else if self.eat("window") {
                select.keys.extend(self.list(Self::named_window).into_iter().flatten());
            } else if self.at_list_end() {
                return select;
            } else {
                select.conditions.extend(self.stray_expr());
            }
        }
    }

    /// Steps over text that has no place here, keeping any expression so that its names resolve.
    pub(super) fn stray_expr(&mut self) -> Option<Expr<'a>> {
        self.damaged = true;
        let start = self.index;
        // A lone word is more likely a keyword being typed.
        let is_word = self.peek().is_name() && !matches!(self.nth(1).key, "." | "(");
        let expr = (!is_word).then(|| self.expr());
        if self.index == start {
            self.bump();
            return self.peek().is_name().then(|| self.expr());
        }
        expr
    }

    fn named_window(&mut self) -> Option<Vec<Expr<'a>>> {
        self.expect_name()?;
        self.expect("as");
        Some(self.window())
    }

    /// What follows `GROUP`.
    fn grouping(&mut self) -> Vec<Aliased<'a>> {
        self.skip_hint();
        self.eat_words(&["and", "order"]);
        self.expect("by");
        let mut keys = Vec::new();
        while !self.eat("all") {
            self.eat_words(&["grouping", "sets"]);
            let start = self.start();
            let expr = self.expr();
            let is_cursor = self.cursor.is_some_and(|it| self.peek().token.range.touches(it));
            let alias = if is_cursor { None } else { self.alias() };
            keys.push(Aliased { expr, alias, range: self.since(start) });
            self.eat_sort_order();
            if !self.eat(",") || self.at_list_end() {
                break;
            }
        }
        keys
    }

    fn order_and_limit(&mut self) -> Vec<Expr<'a>> {
        let mut keys = Vec::new();
        if self.eat("order") {
            self.skip_hint();
            self.expect("by");
            keys = self.sort_keys();
        }
        if self.eat("limit") {
            keys.push(self.expr());
            if self.eat_words(&["offset"]) {
                keys.push(self.expr());
            }
        }
        keys
    }

    fn items(&mut self) -> Vec<Item<'a>> {
        let items = self.list(|parser| Some(parser.item()));
        self.damaged |= items.is_empty();
        items
    }

    fn item(&mut self) -> Item<'a> {
        let start = self.start();
        let mut star = Star::default();
        if !self.eat("*") {
            let expr = self.expr();
            if !self.eat_words(&[".", "*"]) {
                let alias = self.alias();
                return Item::Column(Aliased { expr, alias, range: self.since(start) });
            }
            star.of = Some(expr);
        }
        if self.nth(1).key == "(" && self.eat("except") {
            star.except = self.bracketed_names();
        }
        if self.eat_words(&["replace"]) {
            star.replace = self.bracketed(Self::aliased_list);
        }
        Item::Star(Box::new(star))
    }

    fn pipe(&mut self) -> Pipe<'a> {
        let select = |items| Pipe::Select(Box::new(Select { items, ..Select::default() }));
        let star = |star| Pipe::Alter(Box::new(star));
        match self.key() {
            "select" => Pipe::Select(self.select()),
            "order" | "limit" => Pipe::Sort(self.order_and_limit()),
            _ if self.eat("where") => Pipe::Where(self.expr()),
            _ if self.eat("distinct") => Pipe::Sort(Vec::new()),
            _ if self.eat("as") => self.expect_name().map_or(Pipe::Unknown, Pipe::As),
            _ if self.eat_any(&["extend", "window"]) => Pipe::Extend(self.items()),
            _ if self.eat("set") => {
                star(Star { replace: self.list(Self::assignment), ..Star::default() })
            }
            _ if self.eat_words(&["drop"]) => {
                star(Star { except: self.list(Self::expect_name), ..Star::default() })
            }
            _ if self.eat_words(&["rename"]) => {
                star(Star { rename: self.aliased_list(), ..Star::default() })
            }
            _ if self.eat_words(&["aggregate"]) => {
                let aggregates =
                    self.list(|parser| Some((parser.item(), parser.eat_sort_order()).0));
                let keys = if self.eat("group") { self.grouping() } else { Vec::new() };
                select(keys.into_iter().map(Item::Column).chain(aggregates).collect())
            }
            _ if self.eat_join() => Pipe::Join(Box::new(self.join())),
            _ => {
                while !matches!(self.key(), "|>" | ")" | "]" | ";") {
                    self.skip();
                }
                Pipe::Unknown
            }
        }
    }

    fn assignment(&mut self) -> Option<Aliased<'a>> {
        let name = self.expect_name()?;
        self.expect("=");
        let expr = self.expr();
        Some(Aliased { expr, alias: Some(name), range: self.since(name.range.start()) })
    }
}
