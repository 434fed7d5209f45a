//! The function call around a cursor, for signature help. It needs only the text before the cursor.

use super::Function;
use super::lexeme::lexemes;
use crate::base::TextRange;

#[derive(Debug, Clone, PartialEq)]
pub struct CallSite {
    pub function: &'static Function,
    pub name_range: TextRange,
    /// Counted from zero.
    pub argument: usize,
    /// The index in the function's `parameters`, which a named argument chooses by its name.
    pub parameter: Option<usize>,
}

/// The innermost call of a built-in function whose brackets hold `offset`.
pub fn call_at(sql: &str, offset: usize) -> Option<CallSite> {
    struct Bracket<'a> {
        opener: usize,
        argument: usize,
        name: Option<&'a str>,
        /// Commas in `ORDER BY a, b` and in `STRUCT<a, b>` part no arguments.
        in_modifiers: bool,
        open_types: usize,
    }
    let mut lexemes = lexemes(&sql[..sql.floor_char_boundary(offset)]);
    lexemes.pop();
    let mut open: Vec<Bracket<'_>> = Vec::new();
    for (index, lexeme) in lexemes.iter().enumerate() {
        let last = &lexemes[index.saturating_sub(1)];
        match (lexeme.key, open.last_mut()) {
            ("(" | "[", _) => open.push(Bracket {
                opener: index,
                argument: 0,
                name: None,
                in_modifiers: false,
                open_types: 0,
            }),
            (")" | "]", _) => _ = open.pop(),
            (";", _) => open.clear(),
            (",", Some(it)) if !it.in_modifiers && it.open_types == 0 => {
                (it.argument, it.name) = (it.argument + 1, None);
            }
            ("=>", Some(it)) => it.name = Some(last.token.name()),
            ("by" | "select", Some(it)) => it.in_modifiers = true,
            ("<", Some(it)) if matches!(last.key, "array" | "struct" | "range") => {
                it.open_types += 1
            }
            (">", Some(it)) => it.open_types = it.open_types.saturating_sub(1),
            _ => {}
        }
    }
    // A subquery starts afresh: its text is no argument of the calls around it.
    let starts_query = |bracket: &&Bracket<'_>| {
        lexemes.get(bracket.opener + 1).is_some_and(|first| matches!(first.key, "select" | "with"))
    };
    open.iter().rev().take_while(|it| !starts_query(it)).find_map(|bracket| {
        let last = bracket.opener.checked_sub(1).filter(|_| lexemes[bracket.opener].key == "(")?;
        let mut first = last;
        while first >= 2 && lexemes[first - 1].key == "." && lexemes[first - 2].is_name() {
            first -= 2;
        }
        let name_range = lexemes[first].token.range.cover(lexemes[last].token.range);
        let function = Function::find(&sql[name_range])?;
        let parameter = match bracket.name {
            Some(name) => function.parameters.iter().position(|parameter| {
                parameter.trim_matches(['[', ']']).eq_ignore_ascii_case(name)
            }),
            None => function.parameter_for(bracket.argument),
        };
        Some(CallSite { function, name_range, argument: bracket.argument, parameter })
    })
}
