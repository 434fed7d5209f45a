//! Runs a query for its rows, and writes nothing.

use super::attempt::Sender;
use super::live::Live;
use super::transaction::Connection;
use super::{Engine, Refusal, node, templates};
use crate::analysis::{self, Analysis};
use crate::base::{Code, Diagnostic, Rows, Span};
use crate::plan::{self, Backfill, Model};
use crate::project::NodeId;
use crate::template::Warehouse;

pub struct Shown<'a> {
    pub subject: Subject<'a>,
    /// For a fan-out, the set whose parameters to use.
    pub set_index: usize,
    pub limit: Option<usize>,
}

#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Node(NodeId),
    /// A template of a query, in the scope of the root project.
    Inline(&'a str),
}

impl Engine {
    pub fn show(&self, analysis: &Analysis, shown: &Shown<'_>) -> Result<Rows, Refusal> {
        let session = self.read_only(analysis)?;
        let analysis = &session.analysis;
        let failed = |error| Refusal::Findings(vec![error]);
        let id = match shown.subject {
            Subject::Node(id) => id,
            Subject::Inline(text) => {
                let sender = Sender::new(&session, "inline".into());
                let surroundings = templates::surroundings(sender.clone());
                let compiled = analysis::compile_inline(analysis.project(), &surroundings, text);
                let sql = plan::limited(
                    None,
                    &node::runnable(compiled).map_err(Refusal::Findings)?.sql,
                    shown.limit,
                );
                let connection = Connection::new(sender);
                let error =
                    |message| failed(Diagnostic::new(Code::RunFailed, Span::NOWHERE, message));
                return connection
                    .execute(sql.text(), true)
                    .map(|response| response.rows)
                    .map_err(error);
            }
        };
        let parsed = analysis.config(id);
        let config =
            parsed.config.as_ref().ok_or_else(|| Refusal::Findings(parsed.findings.clone()))?;
        let mut site = Live::new(&session, id, None);
        let compiled = site.compile_own().map_err(Refusal::Findings)?;
        let backfill = Backfill { indexes: Some(vec![shown.set_index]), ..Backfill::default() };
        plan::first_rows(
            &Model {
                analysis,
                id,
                config,
                compiled: &compiled,
                backfill: &backfill,
                store_failures: false,
            },
            &mut site,
            shown.limit,
        )
        .map_err(failed)
    }
}
