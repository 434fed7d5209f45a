//! The `FROM` clause, and the names of tables.

use super::Parser;
use crate::base::TextRange;
use crate::sql::ast::{Expr, Join, Name, Query, Source};
use crate::sql::token::{Token, TokenKind};

impl<'a> Parser<'a> {
    pub(super) fn joins(&mut self) -> Vec<Join<'a>> {
        let mut joins = vec![self.join()];
        loop {
            if self.eat(",") || self.eat_join() {
                joins.push(self.join());
            } else if self.peek().is_name() && self.cursor.is_some() {
                // A word being typed must not hide the joins after it.
                self.damaged = true;
                self.bump();
                let mut stray = Join::default();
                self.join_conditions(&mut stray);
                if let Some(last) = joins.last_mut() {
                    last.conditions.append(&mut stray.conditions);
                }
            } else {
                return joins;
            }
        }
    }

    pub(super) fn eat_join(&mut self) -> bool {
        let mut len = 0;
        while len < 3
            && matches!(self.nth(len).key, "inner" | "left" | "right" | "full" | "outer" | "cross")
        {
            len += 1;
        }
        len += usize::from(matches!(self.nth(len).key, "hash" | "lookup"));
        let found = self.nth(len).key == "join";
        if found {
            self.index += len + 1;
            self.skip_hint();
        }
        found
    }

    pub(super) fn join(&mut self) -> Join<'a> {
        let mut join = self.table_item();
        self.join_conditions(&mut join);
        join
    }

    /// In `a JOIN b JOIN c ON … ON …`, several conditions follow one item.
    fn join_conditions(&mut self, join: &mut Join<'a>) {
        loop {
            if self.eat("on") {
                join.conditions.push(self.expr());
            } else if self.eat("using") {
                self.damaged |= !join.using.is_empty() || !join.conditions.is_empty();
                join.using = self.bracketed_names();
            } else {
                return;
            }
        }
    }

    /// A source with its alias and the like, but no join condition.
    pub(super) fn table_item(&mut self) -> Join<'a> {
        let start = self.start();
        let mut join = Join { source: self.source(), ..Join::default() };
        loop {
            self.skip_hint();
            let reshapes = self.peek().is_any(&["pivot", "unpivot", "match_recognize"])
                && matches!((self.nth(1).key, self.nth(2).key), ("(", _) | (_, "nulls"));
            if reshapes {
                self.index += if self.nth(1).key == "(" { 1 } else { 3 };
                self.skip();
                (join.reshaped, join.alias) = (true, None);
            } else if self.eat_words(&["with", "offset"]) {
                let range = self.lexemes[self.index - 1].token.range;
                join.offset = self.alias().or(Some(Name { text: "offset", range }));
            } else if self.eat_words(&["for", "system_time", "as", "of"])
                || self.eat_words(&["for", "system", "time", "as", "of"])
            {
                join.conditions.push(self.expr());
            } else if self.eat("tablesample") {
                self.name();
                self.skip();
                if self.nth(1).key == "(" && self.eat_words(&["repeatable"]) {
                    self.skip();
                }
            } else if join.alias.is_none()
                && let Some(alias) = self.alias()
            {
                join.alias = Some(alias);
            } else {
                join.range = self.since(start);
                return join;
            }
        }
    }

    fn source(&mut self) -> Source<'a> {
        let lateral = self.eat("lateral");
        match self.key() {
            "(" if self.at_subquery() => Source::Query { query: self.subquery(), lateral },
            "(" => Source::Group(self.bracketed(Self::joins)),
            _ if self.eat("unnest") => Source::Unnest(self.bracketed(Self::expr)),
            _ if self.nth(1).key == "(" && self.eat_words(&["graph_table"]) => {
                self.skip();
                Source::Function(Vec::new())
            }
            _ => match self.table_path() {
                Some(_) if self.key() == "(" => {
                    Source::Function(self.bracketed(|parser| parser.list(Self::table_argument)))
                }
                Some((path, range)) => Source::Path(path, range),
                None => Source::Unknown,
            },
        }
    }

    fn table_argument(&mut self) -> Option<Expr<'a>> {
        if self.nth(1).key == "=>" {
            self.index += 2;
        }
        if self.nth(1).is_name() && self.eat_any(&["model", "connection"]) {
            self.table_path();
            return None;
        }
        if self.nth(1).is_name() && self.eat_words(&["table"]) {
            let (path, range) = self.table_path()?;
            let table = Join { source: Source::Path(path, range), range, ..Join::default() };
            return Some(Expr::Subquery(Box::new(Query::over(table))));
        }
        Some(self.argument())
    }

    /// A name such as `my-project.sales.orders`, split at its dots whether or not they are quoted.
    pub(super) fn table_path(&mut self) -> Option<(Vec<Name<'a>>, TextRange)> {
        let start = self.start();
        let mut path = Vec::new();
        while self.peek().is_name() {
            let token = self.bump();
            if token.kind == TokenKind::QuotedIdentifier {
                split_quoted(token, &mut path);
            } else {
                while self.at_more_of_name() {
                    self.bump();
                }
                let range = self.since(token.range.start());
                path.push(Name { text: &self.sql[range], range });
            }
            if !self.eat(".") {
                return Some((path, self.since(start)));
            }
        }
        self.damaged = true;
        (!path.is_empty()).then(|| (path, self.since(start)))
    }

    /// Whether the name of a project (`my-project-1`) or of a wildcard table (`events_*`) goes on.
    fn at_more_of_name(&self) -> bool {
        let (last, next) = (&self.lexemes[self.index - 1], self.peek());
        last.adjoins(next)
            && match next.token.kind {
                TokenKind::Word | TokenKind::Number => matches!(last.key, "-" | ":"),
                _ => matches!(next.key, "-" | "*" | ":"),
            }
    }
}

fn split_quoted<'a>(token: Token<'a>, path: &mut Vec<Name<'a>>) {
    if !token.text.contains('.') {
        return path.push(Name { text: token.name(), range: token.range });
    }
    let mut start = token.range.start() + 1;
    for text in token.name().split('.') {
        path.push(Name { text, range: TextRange::at(start, text.len()) });
        start += text.len() + 1;
    }
}
