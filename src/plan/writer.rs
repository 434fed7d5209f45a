//! Lays out SQL for people to read, keeping track of where the user's parts came from.

use std::fmt::Display;

use crate::analysis::MappedSql;
use crate::base::TextRange;
use crate::sql::{self, TokenKind};

#[derive(Default)]
pub(super) struct Writer {
    sql: MappedSql,
    indent: String,
}

impl Writer {
    /// Starts with the model's `sql_header`, as every statement that holds the model's SQL does.
    pub(super) fn after(header: Option<&MappedSql>) -> Writer {
        let mut writer = Writer::default();
        if let Some(header) = header.filter(|it| !sql::is_empty(it.text())) {
            writer.statements(header).blank();
        }
        writer
    }

    pub(super) fn line(&mut self, text: impl Display) -> &mut Writer {
        self.start_line();
        self.append(text)
    }

    /// Continues the current line.
    pub(super) fn append(&mut self, text: impl Display) -> &mut Writer {
        self.sql.push_str(&text.to_string());
        self
    }

    pub(super) fn blank(&mut self) -> &mut Writer {
        self.append('\n')
    }

    fn start_line(&mut self) {
        if !self.sql.text().is_empty() {
            self.sql.push_str("\n");
        }
        self.sql.push_str(&self.indent);
    }

    pub(super) fn indented(&mut self, body: impl FnOnce(&mut Writer)) -> &mut Writer {
        self.indent.push_str("  ");
        body(self);
        self.indent.truncate(self.indent.len() - 2);
        self
    }

    /// Continues the current line with `(`, and closes it on a line of its own.
    pub(super) fn bracketed(&mut self, body: impl FnOnce(&mut Writer)) -> &mut Writer {
        self.append('(').indented(body).line(')')
    }

    /// One item a line, with commas between.
    pub(super) fn items(&mut self, items: impl IntoIterator<Item = impl Display>) -> &mut Writer {
        for (index, item) in items.into_iter().enumerate() {
            self.append(if index > 0 { "," } else { "" }).line(item);
        }
        self
    }

    /// `keyword (a)`, then `AND (b)` and so on.
    pub(super) fn conditions(&mut self, keyword: &str, conditions: &[MappedSql]) -> &mut Writer {
        for (index, condition) in conditions.iter().enumerate() {
            self.line(if index == 0 { keyword } else { "  AND" }).append(' ');
            // A closing bracket on the line of a comment would be part of it.
            if sql::tokenize(condition.text()).any(|token| token.kind == TokenKind::Comment) {
                self.bracketed(|writer| _ = writer.query(condition));
            } else {
                let condition = self.tidy(condition, "");
                self.append('(').sql.push(&condition);
                self.append(')');
            }
        }
        self
    }

    /// The user's query, on lines of its own and without a closing semicolon. It may end in a
    /// comment.
    pub(super) fn query(&mut self, query: &MappedSql) -> &mut Writer {
        self.start_line();
        self.sql.push(&self.tidy(query, ""));
        self
    }

    /// The user's statements, on lines of their own and with a closing semicolon.
    pub(super) fn statements(&mut self, statements: &MappedSql) -> &mut Writer {
        self.start_line();
        self.sql.push(&self.tidy(statements, ";"));
        self
    }

    /// The user's SQL with every token that it has.
    pub(super) fn verbatim(&mut self, text: &MappedSql) -> &mut Writer {
        let is_closed =
            sql::significant_tokens(text.text()).last().is_some_and(|token| token.is(";"));
        if is_closed { self.statements(text) } else { self.query(text) }
    }

    /// Adds a semicolon unless there is one.
    pub(super) fn end_statement(&mut self) -> &mut Writer {
        self.append(if self.sql.text().ends_with(';') { "" } else { ";" })
    }

    /// Indents `text`, drops the blank lines that Jinja leaves, and has its last token followed by
    /// `ending` and no other semicolon. The inside of strings stays as it is.
    fn tidy(&self, text: &MappedSql, ending: &str) -> MappedSql {
        let whole = text.text();
        let last = sql::significant_tokens(whole).filter(|token| !token.is(";")).last();
        let end = last.map_or(0, |token| token.range.end());
        let edits = sql::tokenize(whole).filter_map(|token| {
            let range = token.range;
            let replacement = match token.kind {
                TokenKind::Whitespace if range.start() == 0 || range.end() == whole.len() => {
                    String::new()
                }
                TokenKind::Whitespace => {
                    let (above, margin) = token.text.rsplit_once('\n')?;
                    format!(
                        "{}\n{}{margin}",
                        if above.contains('\n') { "\n" } else { "" },
                        self.indent
                    )
                }
                _ if range.end() == end => return Some((TextRange::at(end, 0), ending.to_owned())),
                _ if range.start() >= end && token.is(";") => String::new(),
                _ => return None,
            };
            Some((range, replacement))
        });
        text.edit(edits)
    }

    pub(super) fn finish(&mut self) -> MappedSql {
        std::mem::take(&mut self.sql)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn laying_out_changes_no_token() {
        let pieces = [
            "select",
            " ",
            "\r\n",
            "\n\n\n  ",
            "'''a\n  b'''",
            "-- c\n",
            "/* d\n*/",
            ";",
            "é",
            "@n",
        ];
        let tokens = |text: &str| -> Vec<String> {
            sql::significant_tokens(text).map(|it| it.text.to_owned()).collect()
        };
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..2_000 {
            let body: String = (0..rng.usize(..8)).filter_map(|_| rng.choice(pieces)).collect();
            let tail = rng.choice(["", ";", "; -- end", " -- end", ";\n;\n"]).unwrap();
            let query = MappedSql::from(format!("{body} x{tail}"));
            let written = Writer::default().bracketed(|writer| _ = writer.query(&query)).finish();
            assert_eq!(tokens(written.text()), tokens(&format!("({body} x)")), "{query}");
        }
    }
}
