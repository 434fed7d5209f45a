//! The shape of a file or a project: symbols, folds, and the kind of each name.

use itertools::Itertools;

use super::document::{Document, Language, text_at};
use super::keys::Type;
use super::names::Referent;
use super::navigation::{node_kind, node_target, var_entries};
use super::query::is_placeholder;
use super::syntax::{EntryId, GroupKind, Style, line_start};
use super::{SymbolKind, Target};
use crate::analysis::Analysis;
use crate::base::{FileId, TextRange};
use crate::project::{NodeId, NodeKind};
use crate::sql::{self, Meaning, Origin};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Symbol {
    pub target: Target,
    pub children: Vec<Symbol>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fold {
    pub range: TextRange,
    pub is_comment: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SemanticToken {
    pub range: TextRange,
    pub kind: SymbolKind,
    pub is_definition: bool,
}

pub fn document_symbols(analysis: &Analysis, file: FileId) -> Vec<Symbol> {
    let Some(document) = Document::open(analysis, file) else { return Vec::new() };
    let mut targets = jinja_symbols(&document);
    targets.extend(document.tree.entry_ids().filter_map(|id| entry_symbol(&document, id)));
    if document.language == Language::Sql {
        targets.extend(sql_symbols(&document));
    }
    targets.retain(|target| !target.name.trim().is_empty());
    targets.sort_by_key(|it| (it.span.range.start(), std::cmp::Reverse(it.span.range.end())));
    targets.dedup_by_key(|target| target.focus);
    nest(targets)
}

/// Those whose names have the letters of `query` in order, best first.
pub fn workspace_symbols(analysis: &Analysis, query: &str) -> Vec<Target> {
    const LIMIT: usize = 256;
    let (project, query) = (analysis.project(), query.to_lowercase());
    let nodes = project.ids().filter(|&id| node_kind(project, id) != SymbolKind::Test);
    let has_letters = |name: &str| {
        let mut letters = name.chars().flat_map(char::to_lowercase);
        query.chars().all(|wanted| letters.any(|it| it == wanted))
    };
    let may_match = |&id: &NodeId| {
        project.kind(id) == NodeKind::Source || has_letters(&project.declaration(id).name)
    };
    let nodes = nodes.filter(may_match).map(|id| node_target(analysis, id));
    let macros = project.macros().iter().map(|it| Target {
        detail: Some(it.package.to_string()),
        ..Target::new(&*it.name, SymbolKind::Macro, it.block.name_span).within(it.block.span.range)
    });
    let docs =
        project.docs().iter().map(|it| Target::new(&*it.name, SymbolKind::Doc, it.name_span));
    let vars = var_entries(project, project.root()).unique_by(|(key, _)| key.span);
    let vars = vars.map(|(key, _)| Target::new(key.to_string(), SymbolKind::Var, key.span));
    let ranked = |target: Target| {
        let name = target.name.to_lowercase();
        let rank = (name.find(&query).unwrap_or(usize::MAX), name.len());
        (has_letters(&name) && !target.span.is_nowhere()).then_some((rank, target))
    };
    let found = nodes.chain(macros).chain(docs).chain(vars).filter_map(ranked);
    let found = found.sorted_by_key(|(rank, _)| *rank).map(|(_, target)| target);
    found.filter(|target| text_at(project, target.span).is_some()).take(LIMIT).collect()
}

/// Each spans several lines, and no two start on the same line.
pub fn folds(analysis: &Analysis, file: FileId) -> Vec<Fold> {
    let Some(document) = Document::open(analysis, file) else { return Vec::new() };
    let (tree, text) = (&document.tree, document.text);
    let trimmed = |it: TextRange| TextRange::at(it.start(), text[it].trim_end().len());
    let mut code =
        tree.blocks().iter().flat_map(|block| tree.branches(block)).map(trimmed).collect_vec();
    code.extend(tree.groups.iter().filter(|it| it.style != Style::Block).map(|it| it.range));
    let in_blocks = tree.entries.iter().filter(|entry| tree[entry.group].style == Style::Block);
    code.extend(in_blocks.filter_map(|entry| entry.range()));
    let mut comments = tree.comments.clone();
    if document.language == Language::Sql {
        let sketch = document.sketch(None, 0);
        let mut open = Vec::new();
        for token in sql::tokenize(&sketch.sql) {
            if token.kind == sql::TokenKind::Comment {
                comments.push(sketch.locate(token.range));
            } else if token.is("(") || token.is("case") {
                open.push(token.range);
            } else if token.is(")") || token.is("end") {
                code.extend(open.pop().map(|opener| opener.cover(token.range)));
            }
        }
    }
    let comments = comments.into_iter().sorted().coalesce(|first, next| {
        let between = text.get(first.end()..next.start()).filter(|it| it.trim().is_empty());
        let is_run = between.is_some_and(|it| it.matches('\n').count() == 1);
        if is_run { Ok(first.cover(next)) } else { Err((first, next)) }
    });
    let folds = code.into_iter().map(|range| Fold { range, is_comment: false });
    let folds = folds.chain(comments.map(|range| Fold { range, is_comment: true }));
    let folds = folds.filter(|fold| text[fold.range].contains('\n'));
    let folds = folds.sorted_by_key(|it| (it.range.start(), std::cmp::Reverse(it.range.end())));
    folds.unique_by(|fold| line_start(text, fold.range.start())).collect()
}

/// In order, never overlapping, and each on one line.
pub fn semantic_tokens(analysis: &Analysis, file: FileId) -> Vec<SemanticToken> {
    let Some(document) = Document::open(analysis, file) else { return Vec::new() };
    let names = document.names(&|_| true).into_iter().map(|name| {
        let at_sign = matches!(name.referent, Referent::Parameter(_))
            && document.text[..name.range.start()].ends_with('@');
        SemanticToken {
            range: TextRange::new(name.range.start() - usize::from(at_sign), name.range.end()),
            kind: name.referent.kind(document.project),
            is_definition: name.is_definition,
        }
    });
    let mut tokens = names.collect_vec();
    for query in document.queries() {
        tokens.extend(query.semantics().occurrences.iter().filter_map(|occurrence| {
            let kind = match occurrence.meaning {
                Meaning::Cte(_) => SymbolKind::Cte,
                Meaning::RangeVariable { .. } => SymbolKind::Alias,
                Meaning::Column { .. } => SymbolKind::Column,
                Meaning::Function(_) => SymbolKind::Function,
                Meaning::Table(_) => return None,
            };
            let is_definition = occurrence.meaning.definition() == Some(occurrence.range);
            Some(SemanticToken { range: query.to_source(occurrence.range)?, kind, is_definition })
        }));
    }
    tokens.retain(|it| !it.range.is_empty() && !document.text[it.range].contains(['\r', '\n']));
    tokens.sort_by_key(|token| token.range);
    tokens.dedup_by(|next, kept| next.range.start() < kept.range.end());
    tokens
}

fn jinja_symbols(document: &Document) -> Vec<Target> {
    let tree = &document.tree;
    let block = |block: super::syntax::Block| {
        let kind = match block.keyword {
            "macro" | "materialization" => SymbolKind::Macro,
            "test" => SymbolKind::Test,
            "snapshot" => SymbolKind::Snapshot,
            "docs" => SymbolKind::Doc,
            _ => return None,
        };
        Some(
            named(document, tree.tags[block.heads[0]].tokens.get(1)?.word.range, kind)
                .within(block.range),
        )
    };
    let mut targets = tree.blocks().into_iter().filter_map(block).collect_vec();
    for tag in tree.tags.iter().filter(|tag| tree.keyword(tag) == "set") {
        let name = tag.tokens.get(1).map(|it| named(document, it.word.range, SymbolKind::Local));
        targets.extend(name.map(|name| name.within(tag.range)));
    }
    for call in document.config_calls() {
        if let GroupKind::Call(callee) = tree[call].kind {
            targets.push(named(document, callee, SymbolKind::Key).within(tree[call].range));
        }
    }
    targets
}

fn entry_symbol(document: &Document, id: EntryId) -> Option<Target> {
    let tree = &document.tree;
    let (entry, is_name) = (&tree[id], tree.key(id) == Some("name"));
    let listed =
        |kind| Some(named(document, entry.word?.inner, kind).within(tree[entry.group].range));
    let keyed = |kind| Some(named(document, entry.key?.inner, kind).within(entry.range()?));
    match (document.type_of(id), document.mapping_type(id)?) {
        (Some(Type::NodeName), _) if is_name => listed(match document.node_section(id).as_str() {
            "seeds" => SymbolKind::Seed,
            "snapshots" => SymbolKind::Snapshot,
            _ => SymbolKind::Model,
        }),
        (Some(Type::SourceName | Type::TableName), _) => listed(SymbolKind::Source),
        (Some(Type::MacroName), _) => listed(SymbolKind::Macro),
        (Some(Type::Column), _) if is_name => listed(SymbolKind::Column),
        (Some(Type::Folders | Type::Vars), _) => keyed(SymbolKind::Package),
        (_, Type::Vars) => keyed(SymbolKind::Var),
        _ if tree.callee(entry.group) == Some("config") => keyed(SymbolKind::Key),
        _ => None,
    }
}

/// The CTEs, and the columns that select items name.
fn sql_symbols(document: &Document) -> Vec<Target> {
    let query = document.query();
    let semantics = query.semantics();
    let symbol = |name: TextRange, whole: TextRange, kind| {
        let target = Target::new(
            query.sql.as_str()[name].trim_matches('`'),
            kind,
            document.span(query.locate(name)),
        );
        (!is_placeholder(&target.name)).then(|| target.within(query.locate(whole)))
    };
    let ctes =
        semantics.ctes.iter().filter_map(|it| symbol(it.name_range, it.range, SymbolKind::Cte));
    let columns = semantics.occurrences.iter().filter_map(|it| match &it.meaning {
        Meaning::Column { column, origin: Origin::Item { name, item } } if *name == it.range => {
            let detail = super::hover::type_name(&column.data_type);
            Some(Target { detail, ..symbol(*name, *item, SymbolKind::Column)? })
        }
        _ => None,
    });
    ctes.chain(columns).collect()
}

fn named(document: &Document, name: TextRange, kind: SymbolKind) -> Target {
    Target::new(&document.text[name], kind, document.span(name))
}

/// `targets` come in order, the outer before the inner.
fn nest(targets: Vec<Target>) -> Vec<Symbol> {
    const MAX_DEPTH: usize = 32;
    let mut roots: Vec<Symbol> = Vec::new();
    for target in targets {
        let mut siblings = &mut roots;
        for _ in 0..MAX_DEPTH {
            let last = siblings.len().wrapping_sub(1);
            if !siblings
                .get(last)
                .is_some_and(|it| it.target.span.range.contains(target.span.range))
            {
                break;
            }
            siblings = &mut siblings[last].children;
        }
        siblings.push(Symbol { target, children: Vec::new() });
    }
    roots
}
