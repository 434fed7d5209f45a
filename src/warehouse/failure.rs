//! Sorts the errors of BigQuery and of the emulator by what a caller can do about them.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use crate::sql;

/// Why a job or a call failed, in BigQuery's words.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub cause: Cause,
    pub message: String,
    /// The line and column in the SQL sent, from 1. A tab moves the column to the next of 9, 17, ….
    pub position: Option<(u32, u32)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// The table's DML queue or a rate limit: try a new job, with fewer at once.
    Pushback,
    /// Another job changed the table at the same time, and this statement did not commit.
    Conflict,
    /// A fault of the service. The statement under way may have committed.
    Transient,
    /// The job outlived its time limit. The statement under way may have committed.
    Timeout,
    Syntax,
    /// An unknown name or a wrong type, which does not depend on the data.
    Analysis,
    /// The query is too long or too complex.
    TooComplex,
    BytesLimit,
    Credentials,
    AccessDenied,
    NotFound,
    Cancelled,
    /// No answer came before the deadline, so a job may or may not have run.
    Unreachable,
    Other,
}

/// An error as the API reports it, for a call or a job.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct ErrorProto {
    pub reason: String,
    pub message: String,
}

/// Texts come before reasons, since `invalidQuery` and `resourcesExceeded` each cover several causes.
const TEXTS: &[(&str, Cause)] = &[
    ("Too many DML statements outstanding", Cause::Pushback),
    ("table update operations", Cause::Pushback),
    ("too many table dml insert operations", Cause::Pushback),
    ("total number of DML jobs writing to a table", Cause::Pushback),
    ("too many concurrent queries", Cause::Pushback),
    ("jobs that can be queued", Cause::Pushback),
    ("Could not serialize access", Cause::Conflict),
    ("Transaction is aborted due to concurrent update", Cause::Conflict),
    ("An internal error occurred", Cause::Transient),
    ("Retrying may solve the problem", Cause::Transient),
    ("Job timed out", Cause::Timeout),
    ("exceeded limit for bytes billed", Cause::BytesLimit),
    ("query is too complex", Cause::TooComplex),
    ("query is too large", Cause::TooComplex),
    ("Too many partitions produced by query", Cause::TooComplex),
    ("Too many query parameters", Cause::TooComplex),
    // The emulator's.
    ("Transaction conflict", Cause::Conflict),
    ("write-write conflict", Cause::Conflict),
    ("Failed to commit DuckLake transaction", Cause::Conflict),
    ("RecursionError", Cause::TooComplex),
    ("Max expression depth limit", Cause::TooComplex),
];

/// Errors that follow from a statement's text and from schemas alone. They are matched at the
/// message's start, since its rest may quote data.
static ANALYSIS: LazyLock<Regex> = LazyLock::new(|| {
    let starts = [
        "Unrecognized name:",
        "(Function|Type|Table-valued function) not found:",
        "No matching signature for",
        r"Name \S+ not found inside",
        r"Column name \S+ is ambiguous",
        r"Column \S+ is not present in table",
        r"Column \d+ in [A-Z ]+ has incompatible types",
        r"Queries in [A-Z ]+ have mismatched column count",
        r"Field name \S+ does not exist in",
        r"Cannot access field \S+ on a value with type",
        r"(SELECT list|ORDER BY clause|HAVING clause) expression references",
        r"Aggregate function \S+ not allowed in",
        r"(Value|Query column \d+) has type .+ which cannot be inserted into column",
        r"Value of type .+ cannot be assigned to",
        "Inserted row has wrong column count",
        "Invalid cast from",
        "Duplicate column names in the result",
        r#"Table "[^"]+" must be qualified with a dataset"#,
        // The emulator's.
        r#"Referenced table "[^"]+" not found"#,
        r#"(Table|Values list) "[^"]+" does not have a column"#,
        "Ambiguous reference to column name",
        r#"column "[^"]+" must appear in the GROUP BY clause"#,
    ];
    Regex::new(&format!("^(?:{})", starts.join("|"))).expect("the patterns are valid")
});

impl Failure {
    pub fn new(cause: Cause, message: impl Into<String>) -> Failure {
        Failure { cause, message: message.into(), position: None }
    }

    /// Withdraws `Syntax` and `Analysis` where `sql` could fail so for some values only.
    pub(super) fn in_sql(mut self, sql: &str) -> Failure {
        let is_certain = match self.cause {
            // A whole script is parsed before any of it runs.
            Cause::Syntax => first_statement(sql, &["EXECUTE"]).is_none(),
            // A statement is analysed only when it is reached.
            Cause::Analysis => {
                let branches = [
                    "IF",
                    "CASE",
                    "WHILE",
                    "LOOP",
                    "REPEAT",
                    "FOR",
                    "EXECUTE",
                    "CALL",
                    "EXCEPTION",
                ];
                first_statement(sql, &branches).is_none_or(|start| {
                    let branch_line = sql[..start].matches('\n').count() + 1;
                    self.position.is_some_and(|(line, _)| (line as usize) < branch_line)
                })
            }
            _ => return self,
        };
        // `ERROR` and `RAISE` can say anything.
        let words = without_prefix(&self.message).split(':').next().unwrap_or_default();
        let is_own_text = sql::significant_tokens(sql)
            .any(|token| token.kind == sql::TokenKind::String && token.text.contains(words));
        if !is_certain || is_own_text {
            self.cause = Cause::Other;
        }
        self
    }
}

impl From<ErrorProto> for Failure {
    fn from(ErrorProto { reason, message }: ErrorProto) -> Failure {
        let by_text = TEXTS.iter().find(|(text, _)| message.contains(text));
        let text = without_prefix(&message);
        let cause = by_text.map(|&(_, cause)| cause).unwrap_or_else(|| match reason.as_str() {
            "rateLimitExceeded" | "jobRateLimitExceeded" => Cause::Pushback,
            "backendError" | "internalError" | "jobBackendError" | "jobInternalError" => {
                Cause::Transient
            }
            // An exception inside the emulator.
            "dontRetry" => Cause::Transient,
            "timeout" => Cause::Timeout,
            "bytesBilledLimitExceeded" => Cause::BytesLimit,
            "accessDenied" => Cause::AccessDenied,
            "notFound" => Cause::NotFound,
            "stopped" => Cause::Cancelled,
            "invalid" | "invalidQuery" if text.starts_with("Syntax error:") => Cause::Syntax,
            "invalid" | "invalidQuery" if ANALYSIS.is_match(text) => Cause::Analysis,
            // A script reports its statements' errors under its own reason.
            "invalid" | "invalidQuery" if text.starts_with("Access Denied:") => Cause::AccessDenied,
            "invalid" | "invalidQuery" if text.starts_with("Not found:") => Cause::NotFound,
            _ => Cause::Other,
        });
        Failure { cause, position: position(&message), message }
    }
}

fn without_prefix(message: &str) -> &str {
    let prefixes = ["Query error: ", "Invalid value: "];
    prefixes.iter().find_map(|prefix| message.strip_prefix(prefix)).unwrap_or(message)
}

fn position(message: &str) -> Option<(u32, u32)> {
    let (_, rest) = message.rsplit_once(" at [")?;
    let (line, column) = rest.split_once(']')?.0.split_once(':')?;
    Some((line.parse().ok()?, column.parse().ok()?))
}

/// The offset of the first statement that opens with one of `keywords`.
fn first_statement(sql: &str, keywords: &[&str]) -> Option<usize> {
    let mut at_start = true;
    for token in sql::significant_tokens(sql) {
        // No expression opens with `EXECUTE`, so it counts inside branches too.
        if (at_start || token.is("EXECUTE")) && keywords.iter().any(|keyword| token.is(keyword)) {
            return Some(token.range.start());
        }
        at_start = token.is(";") || token.is(":") || token.is("BEGIN");
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(reason: &str, message: &str) -> Failure {
        ErrorProto { reason: reason.into(), message: message.into() }.into()
    }

    #[test]
    fn errors_are_sorted_by_text_and_then_by_reason() {
        for (reason, message, cause) in [
            ("resourcesExceeded", "Too many DML statements outstanding against t", Cause::Pushback),
            ("quotaExceeded", "total number of DML jobs writing to a table", Cause::Pushback),
            ("invalidQuery", "Query error: Could not serialize access to t", Cause::Conflict),
            ("jobBackendError", "Retrying may solve the problem", Cause::Transient),
            ("resourcesExceeded", "too many subqueries or query is too complex", Cause::TooComplex),
            ("resourcesExceeded", "could not be executed in the allotted memory", Cause::Other),
            ("invalidQuery", "Syntax error: Unexpected end of script at [1:7]", Cause::Syntax),
            ("invalidQuery", "Query error: Unrecognized name: x at [3:5]", Cause::Analysis),
            ("invalidQuery", "Query error: Access Denied: Table t at [1:1]", Cause::AccessDenied),
            ("stopped", "Job execution was cancelled: User requested it", Cause::Cancelled),
            ("stopped", "Job execution was cancelled: Job timed out after 1 sec", Cause::Timeout),
            ("invalidQuery", "Bad int64 value: Unrecognized name: x", Cause::Other),
            ("invalidQuery", "Invalid input: syntax error while parsing value", Cause::Other),
            ("invalidQuery", "Could not cast parameter \"x\" to type DATE", Cause::Other),
            ("invalidQuery", "Query error: division by zero: 1 / 0 at [2:1]", Cause::Other),
        ] {
            assert_eq!(failure(reason, message).cause, cause, "{message}");
        }
    }

    #[test]
    fn the_position_is_the_last_one() {
        assert_eq!(failure("invalid", "Bad value: a at [1:2] at [30:4]").position, Some((30, 4)));
        assert_eq!(failure("invalid", "Bad value: a at [b]").position, None);
    }

    #[test]
    fn an_error_that_only_some_values_reach_is_not_certain() {
        let branch = "SELECT IF(a, 1, 2);\nIF @n = 1 THEN\nSELECT x;\nEND IF";
        for (sql, message, cause) in [
            (branch, "Unrecognized name: a at [1:11]", Cause::Analysis),
            (branch, "Unrecognized name: x at [3:8]", Cause::Other),
            (branch, "Unrecognized name: x", Cause::Other),
            (branch, "Syntax error: Unexpected x at [3:8]", Cause::Syntax),
            ("IF @n THEN EXECUTE IMMEDIATE @sql; END IF", "Syntax error: Unexpected", Cause::Other),
            ("SELECT ERROR('Syntax error: ' || @n)", "Syntax error: 1", Cause::Other),
            ("SELECT IF(x, 1, 2)", "Unrecognized name: x", Cause::Analysis),
        ] {
            assert_eq!(failure("invalidQuery", message).in_sql(sql).cause, cause, "{message}");
        }
    }
}
