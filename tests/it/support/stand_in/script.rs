//! As much of a script as the stand-in must know: what it writes, and where it commits.

use dbt_fanout::sql::{Token, TokenKind, significant_tokens};

#[derive(Default)]
pub struct Script {
    /// The first DML statement on a permanent table: its keyword, and the `dataset.table`.
    pub first_write: Option<(String, String)>,
    /// Whether it has an UPDATE, DELETE or MERGE of a permanent table, which wait in its queue.
    pub mutates: bool,
    pub statement_type: String,
    pub tables_mentioned: u64,
    /// The offsets at which COMMIT statements start.
    pub before_commit: Vec<usize>,
    /// The offsets at which statements that commit something end, short of their `;`.
    pub after_commit: Vec<usize>,
}

impl Script {
    pub fn read(sql: &str) -> Script {
        let tokens: Vec<Token> = significant_tokens(sql).collect();
        let pieces: Vec<_> = tokens.split(|it| it.is(";")).filter(|it| !it.is_empty()).collect();
        let mut script = Script::default();
        let mut in_transaction = false;
        for statement in pieces.iter().map(|piece| without_control(piece)) {
            let (Some(first), Some(last)) = (statement.first(), statement.last()) else { continue };
            let keyword = first.text.to_uppercase();
            script.statement_type = match &*keyword {
                _ if pieces.len() > 1 => "SCRIPT".to_owned(),
                "WITH" | "(" => "SELECT".to_owned(),
                "CREATE" | "DROP" | "ALTER" => format!("{keyword}_TABLE"),
                _ => keyword.clone(),
            };
            script.tables_mentioned += tables_mentioned(statement);
            match &*keyword {
                "BEGIN" => in_transaction = true,
                "ROLLBACK" => in_transaction = false,
                "COMMIT" => {
                    in_transaction = false;
                    script.before_commit.push(first.range.start());
                    script.after_commit.push(last.range.end());
                }
                "INSERT" | "UPDATE" | "DELETE" | "MERGE" => {
                    let has_word =
                        statement.get(1).is_some_and(|it| it.is("INTO") || it.is("FROM"));
                    let name = &statement[1 + usize::from(has_word)..];
                    let Some(table) = permanent_table(name) else { continue };
                    script.mutates |= keyword != "INSERT";
                    script.first_write.get_or_insert((keyword, table));
                    script.after_commit.extend((!in_transaction).then_some(last.range.end()));
                }
                _ => {}
            }
        }
        script
    }

    pub fn is_script(&self) -> bool {
        self.statement_type == "SCRIPT"
    }
}

/// The statement that follows any `BEGIN`, `IF … THEN` and the like.
fn without_control<'a, 'b>(mut piece: &'a [Token<'b>]) -> &'a [Token<'b>] {
    while let [first, rest @ ..] = piece {
        let opens_block = first.is("BEGIN") && rest.first().is_some_and(|it| !it.is("TRANSACTION"));
        if opens_block || first.is("ELSE") || first.is("LOOP") {
            piece = rest;
        } else if ["IF", "ELSEIF", "EXCEPTION", "WHILE", "FOR"].iter().any(|word| first.is(word)) {
            let mut cases = 0;
            let end = rest.iter().position(|token| {
                cases += i32::from(token.is("CASE")) - i32::from(token.is("END"));
                cases == 0 && (token.is("THEN") || token.is("DO"))
            });
            piece = &rest[end.map_or(rest.len(), |end| end + 1)..];
        } else {
            break;
        }
    }
    piece
}

fn tables_mentioned(statement: &[Token]) -> u64 {
    if statement.windows(2).any(|pair| pair[0].is("LIMIT") && pair[1].text == "0") {
        return 0;
    }
    let words = ["FROM", "JOIN", "USING", "MERGE", "INTO", "UPDATE"];
    let mentions = (0..statement.len()).filter(|&index| {
        words.iter().any(|word| statement[index].is(word))
            && permanent_table(&statement[index + 1..]).is_some()
    });
    mentions.count() as u64
}

/// The `dataset.table` that `tokens` start with.
fn permanent_table(tokens: &[Token]) -> Option<String> {
    let mut path = String::new();
    for step in tokens.chunks(2) {
        if !matches!(step[0].kind, TokenKind::Word | TokenKind::QuotedIdentifier) {
            break;
        }
        path += step[0].text.trim_matches('`');
        match step.get(1).filter(|joint| joint.is(".") || joint.is("-")) {
            Some(joint) => path += joint.text,
            None => break,
        }
    }
    let mut parts = path.rsplit('.');
    let (table, dataset) = (parts.next()?, parts.next()?);
    (!dataset.eq_ignore_ascii_case("_SESSION")).then(|| format!("{dataset}.{table}"))
}
