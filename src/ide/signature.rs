//! The parameters of the macro or the function whose call the cursor is in.

use super::builtins::Builtin;
use super::document::Document;
use super::syntax::{EntryId, Tree};
use super::{FilePosition, macros};
use crate::analysis::Analysis;
use crate::base::TextRange;
use crate::sql;
use crate::template::BUILT_IN_PACKAGE;

pub const SIGNATURE_TRIGGERS: &[char] = &['(', ','];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SignatureHelp {
    pub label: String,
    /// Byte ranges of `label`.
    pub parameters: Vec<TextRange>,
    pub active: Option<usize>,
    pub documentation: Option<String>,
}

pub fn signature_help(analysis: &Analysis, position: FilePosition) -> Option<SignatureHelp> {
    let (document, offset) = Document::at(analysis, position)?;
    if document.tree.tag_at(offset).is_some() {
        let mut around = document.tree.ancestors(document.tree.entry_at(offset)?);
        return around.find_map(|id| of_macro(&document, id));
    }
    let (query, at) = document.query_at(offset)?;
    let call = sql::call_at(&query.sql, at)?;
    let (label, parameters) = (call.function.signature.to_owned(), call.function.parameters.iter());
    Some(SignatureHelp {
        parameters: ranges(&label, parameters.copied()),
        label,
        active: call.parameter,
        documentation: Some(call.function.description.to_owned()),
    })
}

/// For the call that has the argument `id`.
fn of_macro(document: &Document, id: EntryId) -> Option<SignatureHelp> {
    let (tree, call) = (&document.tree, document.tree[id].group);
    let (label, documentation) = document.signature(tree.callee(call)?)?;
    let declared = parameters(&label);
    let active = match tree.key(id) {
        Some(key) => {
            declared.iter().position(|it| parameter_name(it) == key || it.starts_with("**"))
        }
        None => {
            tree[call].entries.iter().position(|&it| it == id).filter(|&it| it < declared.len())
        }
    };
    let parameters = ranges(&label, declared.iter().map(String::as_str));
    Some(SignatureHelp { label, parameters, active, documentation })
}

impl Document<'_> {
    /// The signature and the description of a macro or a built-in function.
    pub(super) fn signature(&self, callee: &str) -> Option<(String, Option<String>)> {
        let builtin = Builtin::find(callee).filter(|it| it.is_function());
        let found = self.find_macro(callee);
        match found.filter(|it| builtin.is_none() || &*it.package != BUILT_IN_PACKAGE) {
            Some(it) => Some((macros::signature(it), macros::documentation(self.project, it))),
            None => builtin.map(|it| (it.signature.to_owned(), Some(it.doc.to_owned()))),
        }
    }
}

/// Each with its default.
pub(super) fn parameters(signature: &str) -> Vec<String> {
    let text = format!("{{{{ {signature} }}}}");
    let tree = Tree::of_jinja(&text);
    let call = tree.group_ids().find(|&group| tree.callee(group).is_some());
    let entries = call.into_iter().flat_map(|call| tree.written(call));
    entries.filter_map(|id| Some(tree.text[tree[id].range()?].to_owned())).collect()
}

pub(super) fn parameter_name(parameter: &str) -> &str {
    parameter.split('=').next().unwrap_or_default().trim()
}

fn ranges<'a>(label: &str, parameters: impl Iterator<Item = &'a str>) -> Vec<TextRange> {
    let mut from = label.find('(').unwrap_or(0);
    let range = |parameter: &str| {
        let range = TextRange::at(from + label[from..].find(parameter)?, parameter.len());
        from = range.end();
        Some(range)
    };
    parameters.filter_map(range).collect()
}
