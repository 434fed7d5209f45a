//! Types, as casts and declarations spell them.

use std::sync::Arc;

use super::Parser;
use crate::base::{Column, DataType, ScalarType};
use crate::sql::completion::Expected;
use crate::sql::lexeme::lexemes;

/// Reads a type such as `numeric(10, 2)` or `ARRAY<STRUCT<a INT64>>`.
pub fn parse_type(text: &str) -> Option<DataType> {
    let mut parser = Parser::new(text, lexemes(text));
    let data_type = parser.data_type()?;
    (parser.at_end() && parser.balanced && !parser.damaged).then_some(data_type)
}

impl Parser<'_> {
    /// Consumes a type. `None` if any part of it is not a type that we know.
    pub(super) fn data_type(&mut self) -> Option<DataType> {
        self.offer(Expected::Type);
        let data_type = match self.key() {
            "array" | "range" | "struct" => self.nested(Self::compound_type),
            "" | "interval" => ScalarType::parse(self.bump().name()).map(DataType::Scalar),
            _ => None,
        };
        // After a compound type, a bracket starts a value.
        if self.key() == "(" && matches!(data_type, Some(DataType::Scalar(_))) {
            self.skip();
        }
        if self.eat("collate") {
            self.bump();
        }
        self.damaged |= data_type.is_none();
        data_type
    }

    fn compound_type(&mut self) -> Option<DataType> {
        let kind = self.key();
        self.bump();
        if kind == "struct" && self.eat("<>") {
            return Some(DataType::Struct(Arc::default()));
        }
        self.eat("<").then_some(())?;
        let data_type = match kind {
            "array" => self.data_type().map(|element| DataType::Array(element.into())),
            "range" => self.data_type().and_then(|it| it.as_scalar()).map(DataType::Range),
            _ => {
                let mut fields = vec![self.field()];
                while self.eat(",") {
                    fields.push(self.field());
                }
                fields.into_iter().collect::<Option<_>>().map(DataType::Struct)
            }
        };
        self.eat(">").then_some(data_type?)
    }

    fn field(&mut self) -> Option<Column> {
        let is_named = matches!(self.nth(1).key, "" | "array" | "range" | "struct" | "interval");
        let name = if is_named { self.bump().name() } else { "" };
        let data_type = self.data_type();
        self.eat_words(&["not", "null"]);
        if self.eat_words(&["options"]) {
            self.skip();
        }
        Some(Column::new(name, data_type?))
    }
}
