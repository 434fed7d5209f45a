//! The `@parameters` of a fan-out: where they are given, with what types and values, and where used.

use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;

use super::document::{Document, Language, text_at};
use super::keys::Type;
use super::syntax::{TokenKind, find_name};
use crate::analysis::{Analysis, seed};
use crate::base::{Scalar, ScalarType, Span, TextRange, Value, counted};
use crate::config::Materialization;
use crate::project::NodeId;
use crate::sql;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct InlayHint {
    pub offset: usize,
    /// Such as `: DATE`.
    pub label: String,
}

/// The types that are written nowhere: after the first use of each parameter, and in the first set.
pub fn inlay_hints(analysis: &Analysis, span: Span) -> Vec<InlayHint> {
    let Some(document) = Document::open(analysis, span.file) else { return Vec::new() };
    let tree = &document.tree;
    let uses = document.parameter_uses().into_iter();
    let uses = uses.unique_by(|&it| document.text[it].to_lowercase()).map(|it| (it, it.end()));
    let is_first_set = |&id: &_| {
        let set = tree.ancestors(id).nth(1);
        document.mapping_type(id) == Some(&Type::Set)
            && set.is_some_and(|set| tree[tree[set].group].entries[0] == set)
    };
    let keys = tree.entry_ids().filter(is_first_set).filter_map(|id| tree[id].key);
    let places = uses.chain(keys.map(|key| (key.inner, key.range.end())));
    let hint = |(name, offset): (TextRange, usize)| {
        let parameter = document.parameter(offset, &document.text[name])?;
        let data_type = parameter.data_type.filter(|_| parameter.declaration.is_none())?;
        Some(InlayHint { offset, label: format!(": {data_type}") })
    };
    let hints = places.filter(|it| span.range.touches(it.1)).filter_map(hint);
    hints.sorted_by_key(|hint| hint.offset).collect()
}

#[derive(Default)]
pub(super) struct Parameter {
    pub name: String,
    pub data_type: Option<ScalarType>,
    /// Its key in `variable_set_types`.
    pub declaration: Option<Span>,
    /// Its key in each set, or else the source of the sets.
    pub definitions: Vec<Span>,
    pub values: Vec<Value>,
}

impl Parameter {
    pub fn markdown(&self) -> String {
        const SHOWN: usize = 8;
        let data_type = self.data_type.map_or(String::new(), |it| format!(" {it}"));
        let head = format!("```sql\n@{}{data_type}\n```", self.name);
        if self.values.is_empty() {
            return format!("{head}\n\nA column of the rows that are the variable sets.");
        }
        let mut distinct = self.values.iter().map(Value::to_string).unique();
        let shown = distinct.by_ref().take(SHOWN).map(|it| super::hover::code(&it)).join(", ");
        let more = match distinct.count() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        format!("{head}\n\nIn {}: {shown}{more}", counted(self.values.len(), "set"))
    }
}

impl Document<'_> {
    /// Those of the fan-out that the text at `offset` belongs to.
    pub fn parameters(&self, offset: usize) -> Vec<Parameter> {
        let nodes = self.fan_outs(offset);
        let found = nodes.first().map(|&id| of_node(self.analysis, id)).unwrap_or_default();
        if found.is_empty() { self.written_parameters(offset) } else { found }
    }

    pub fn parameter(&self, offset: usize, name: &str) -> Option<Parameter> {
        self.parameters(offset).into_iter().find(|it| it.name.eq_ignore_ascii_case(name))
    }

    /// The nodes whose parameters a name at `offset` would be one of.
    pub fn fan_outs(&self, offset: usize) -> Vec<NodeId> {
        let project = self.project;
        let all = || project.in_parallel(project.ids().collect());
        match self.node_at(offset) {
            // An ephemeral model has the parameters of those that read it.
            Some(id) if project.node(id).is_ephemeral() => {
                let is_reader = |&reader: &NodeId| {
                    execute_ext(self.analysis, reader).is_some()
                        && self.analysis.compiled(reader).reads.contains(&id)
                };
                all().filter(is_reader).collect()
            }
            Some(id) => vec![id],
            None if self.language == Language::Project => {
                let place = self.span(TextRange::at(offset, 0));
                let holds =
                    |span: Span| span.file == place.file && span.range.contains(place.range);
                all()
                    .filter(|&id| execute_ext(self.analysis, id).is_some_and(|it| holds(it.span)))
                    .collect()
            }
            None => Vec::new(),
        }
    }

    /// From the text alone, for a config that is too broken to evaluate.
    fn written_parameters(&self, offset: usize) -> Vec<Parameter> {
        let tree = &self.tree;
        let around = tree.entry_at(offset).filter(|_| self.language != Language::Sql).map(|id| {
            let found = tree.ancestors(id).find(|&it| tree.key(it) == Some("execute_ext"));
            tree[found.unwrap_or(id)].extent
        });
        let mut parameters: IndexMap<String, Parameter> = IndexMap::new();
        for id in
            tree.entry_ids().filter(|&id| around.is_none_or(|it| it.contains(tree[id].extent)))
        {
            let (Some(key), Some(_)) = (tree[id].key, tree[id].colon) else { continue };
            let Some(mapping @ (Type::Set | Type::ParameterTypes)) = self.mapping_type(id) else {
                continue;
            };
            let (span, word) = (self.span(key.range), tree.word(id));
            let parameter = entry(&mut parameters, &self.text[key.inner]);
            if *mapping == Type::Set {
                parameter.definitions.push(span);
                parameter.values.extend(word.map(Value::from));
            } else {
                (parameter.declaration, parameter.data_type) =
                    (Some(span), word.and_then(ScalarType::parse));
            }
        }
        parameters.into_values().collect()
    }

    /// The name in each `@name`, in all branches and in the strings that may hold SQL.
    pub fn parameter_uses(&self) -> Vec<TextRange> {
        if !self.text.contains('@') {
            return Vec::new();
        }
        let tree = &self.tree;
        let in_text = |text: &str, start: usize| {
            let names = sql::parameters(text).map(move |(name, range)| {
                let quotes = usize::from(text[range].starts_with("@`"));
                TextRange::at(start + range.start() + 1 + quotes, name.len())
            });
            names.collect_vec()
        };
        let mut uses = Vec::new();
        let mut strings = Vec::new();
        if self.language == Language::Sql {
            let mut sql = self.text.as_bytes().to_vec();
            tree.tags.iter().for_each(|tag| sql[std::ops::Range::from(tag.range)].fill(b' '));
            uses = in_text(&String::from_utf8_lossy(&sql), 0);
            let tokens = tree.tags.iter().filter(|tag| !tag.is_nested).flat_map(|tag| &tag.tokens);
            let may_be_sql = |id| self.mapping_type(id) != Some(&Type::Set);
            let tokens = tokens.filter(|it| it.kind == TokenKind::String && may_be_sql(it.entry));
            strings.extend(tokens.map(|token| token.word.inner));
        } else {
            let entries = tree.entry_ids().filter(|&id| self.type_of(id) == Some(&Type::Sql));
            strings.extend(entries.filter_map(|id| Some(tree[id].word?.inner)));
        }
        let in_strings = strings.into_iter().flat_map(|it| in_text(&self.text[it], it.start()));
        // The `@` of an address follows a letter.
        let stands_alone = |it: &TextRange| {
            !self.text[..it.start()].trim_end_matches(['@', '`']).ends_with(char::is_alphanumeric)
        };
        uses.extend(in_strings.filter(stands_alone));
        uses
    }
}

pub(super) fn execute_ext(analysis: &Analysis, id: NodeId) -> Option<&Value> {
    analysis.project().node(id).config.get("execute_ext")
}

pub(super) fn of_node(analysis: &Analysis, id: NodeId) -> Vec<Parameter> {
    let Some(execute_ext) = execute_ext(analysis, id) else { return Vec::new() };
    let mut parameters = IndexMap::new();
    let sets = execute_ext.get("variable_set_values").into_iter().flat_map(Value::items);
    for (key, value) in sets.flat_map(Value::entries) {
        let parameter = entry(&mut parameters, key.as_str().unwrap_or_default());
        parameter.data_type = parameter.data_type.or(Scalar::infer_type(value));
        parameter.definitions.push(key.span);
        parameter.values.push(value.clone());
    }
    for (key, written) in execute_ext.get("variable_set_types").into_iter().flat_map(Value::entries)
    {
        if let Some(parameter) = parameters.get_mut(&key.to_string().to_lowercase()) {
            parameter.declaration = Some(key.span);
            parameter.data_type = written.as_str().and_then(ScalarType::parse);
        }
    }
    let source =
        ["variable_set_sql", "variable_set_relation"].iter().find_map(|it| execute_ext.get(it));
    if let (Some(source), Some(columns)) = (source, analysis.likely_set_columns(id)) {
        let seed = set_relation(analysis, id).and_then(|it| read_seed(analysis, it));
        for (index, column) in columns.known.iter().enumerate() {
            let parameter = entry(&mut parameters, &column.name);
            let cells = seed.iter().flat_map(|it| &it.rows).filter_map(|row| row.get(index));
            parameter.values.extend(cells.map(Value::from));
            parameter.data_type = parameter.data_type.or(column.data_type.as_scalar());
            parameter.definitions.push(source.span);
        }
    }
    parameters.into_values().collect()
}

/// The node that `variable_set_relation` names.
pub(super) fn set_relation(analysis: &Analysis, id: NodeId) -> Option<NodeId> {
    execute_ext(analysis, id)?.get("variable_set_relation")?;
    let compiled = analysis.compiled(id);
    let (query, catalog) = (compiled.set_query.as_ref()?, analysis.catalog(id, compiled));
    let semantics = sql::Semantics::for_lints(query.text(), &catalog);
    let read =
        semantics.tables.first().filter(|_| !query.text().trim_start().starts_with("with"))?;
    analysis.find_read(&compiled.reads, &read.path.parts)
}

fn read_seed(analysis: &Analysis, id: NodeId) -> Option<seed::SeedTable> {
    let project = analysis.project();
    let config = project.kind(id).is_refable().then(|| analysis.config(id).config.as_ref())??;
    let Materialization::Seed(config) = &config.materialization else { return None };
    seed::read(&project.files()[project.declaration(id).span.file], config).ok()
}

fn entry<'p>(parameters: &'p mut IndexMap<String, Parameter>, name: &str) -> &'p mut Parameter {
    let new = || Parameter { name: name.to_owned(), ..Parameter::default() };
    parameters.entry(name.to_lowercase()).or_insert_with(new)
}

/// Where `name` is spelt within `span`, which is a key, a query, or a call that computes sets.
pub(super) fn spellings(analysis: &Analysis, span: Span, name: &str) -> Vec<Span> {
    let Some(text) = text_at(analysis.project(), span) else { return Vec::new() };
    let (text, name) = (text.to_ascii_lowercase(), name.to_ascii_lowercase());
    let is_quoted = |it: &TextRange| {
        text[..it.start()].ends_with(['\'', '"']) && text[it.end()..].starts_with(['\'', '"'])
    };
    // In a query, a table's or a function's name may be the same word.
    let is_own_name = |it: &TextRange| !text[it.end()..].starts_with(['(', '.']);
    let found =
        find_name(&text, TextRange::at(0, text.len()), &name).filter(is_own_name).collect_vec();
    let is_query =
        sql::significant_tokens(&text.replace(['\'', '"'], " ")).any(|it| it.is("select"));
    let found = found.iter().filter(|it| is_query != is_quoted(it) || it.len() == text.len());
    found.map(|range| Span::new(span.file, range.shifted(span.range.start()))).collect()
}
