//! Lets a macro begin a transaction in one statement and commit it in another, which takes a
//! BigQuery session. An error there rolls nothing back, and would block the tables for a day, so we
//! do.

use parking_lot::Mutex;

use super::attempt::{Sender, Unrecorded};
use crate::plan::{Repeat, Statement};
use crate::sql;
use crate::template::LogLevel;
use crate::warehouse::{Failure, Job, Session};

/// Sends the statements of one node's templates.
pub(super) struct Connection {
    pub(super) sender: Sender,
    /// The sender of the session, while a transaction is open.
    open: Mutex<Option<Sender>>,
}

impl Connection {
    pub(super) fn new(sender: Sender) -> Connection {
        Connection { sender, open: Mutex::new(None) }
    }

    pub(super) fn is_in_transaction(&self) -> bool {
        self.open.lock().is_some()
    }

    pub(super) fn send(&self, sql: &str) -> Result<Job, Failure> {
        let (mut open, leaves_open) = (self.open.lock(), leaves_transaction_open(sql));
        let sender = match (&*open, leaves_open) {
            (Some(joined), _) => joined.clone(),
            (None, Some(true)) => {
                Sender { bigquery_session: Session::Create, ..self.sender.clone() }
            }
            (None, _) => self.sender.clone(),
        };
        let sent = run(&sender, sql, Repeat::IfUntouched);
        if let Some((id, job)) =
            sent.as_ref().ok().and_then(|job| Some((job.session_id.clone()?, job)))
        {
            *open = Some(Sender {
                bigquery_session: Session::Join(id),
                location: job.reference.location.clone(),
                ..sender
            });
        }
        if let Some(ended) = open.take_if(|_| sent.is_err() || leaves_open == Some(false)) {
            close(&ended, sent.is_err());
        }
        sent
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(abandoned) = self.open.get_mut().take() {
            abandoned.session.log(
                &abandoned.node,
                LogLevel::Warning,
                "a transaction was never committed, and is rolled back",
            );
            close(&abandoned, true);
        }
    }
}

fn run(sender: &Sender, sql: &str, repeat: Repeat) -> Result<Job, Failure> {
    let statement = Statement::new("a template's query", sql.to_owned(), repeat);
    sender.session.block_on(sender.settle(&statement, None, 1, &mut Unrecorded)).into_result()
}

/// Either statement may fail for want of anything to do; and a session that ends rolls back too.
fn close(sender: &Sender, rolls_back: bool) {
    if rolls_back {
        _ = run(sender, "ROLLBACK TRANSACTION", Repeat::Uninterrupted);
    }
    _ = run(sender, "CALL BQ.ABORT_SESSION()", Repeat::Uninterrupted);
}

/// What the last statement of `sql` that begins or ends a transaction does, if there is one.
fn leaves_transaction_open(sql: &str) -> Option<bool> {
    sql::statements(sql).iter().rev().find_map(|statement| {
        let mut words = sql::significant_tokens(&sql[statement.range]);
        let (first, second) = (words.next()?, words.next());
        // A bare BEGIN starts a block, unless a semicolon or the end follows.
        let ends_here = || {
            sql::significant_tokens(&sql[statement.range.end()..])
                .next()
                .is_none_or(|it| it.is(";"))
        };
        let begins = first.is("begin") && second.map_or_else(ends_here, |it| it.is("transaction"));
        (begins || first.is("commit") || first.is("rollback")).then_some(begins)
    })
}

#[cfg(test)]
mod tests {
    use super::leaves_transaction_open;

    #[test]
    fn only_a_transaction_that_outlasts_its_script_needs_a_session() {
        for (sql, open) in [
            ("begin transaction", Some(true)),
            ("BEGIN; delete from t where true", Some(true)),
            ("begin select 1; end", None),
            ("begin transaction; select 1; commit transaction;", Some(false)),
            ("select 'begin transaction'", None),
        ] {
            assert_eq!(leaves_transaction_open(sql), open, "{sql}");
        }
    }
}
