//! Finds every use of a name. Only files that spell the name are parsed.

use itertools::Itertools;
use rayon::prelude::*;

use super::document::{Document, source_files, text_at};
use super::names::Referent;
use super::parameters::{self, execute_ext};
use super::syntax::{TokenKind, name_around};
use super::{FilePosition, columns, lineage};
use crate::analysis::Analysis;
use crate::base::{FileId, Span, TextRange};
use crate::project::NodeId;
use crate::sql::{Meaning, Origin};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Usage {
    pub span: Span,
    pub is_definition: bool,
}

/// In the whole project. Away from any name, they are those of the file's own node.
pub fn references(analysis: &Analysis, position: FilePosition) -> Vec<Usage> {
    let Some((document, offset)) = Document::at(analysis, position) else { return Vec::new() };
    let mut usages = match (document.subject_at(offset), document.sql_usages(offset)) {
        (Some(name), _) => document.usages(&name.referent, offset),
        (None, Some(SqlUsages { mut local, column, .. })) => {
            local.extend(column.into_iter().flat_map(|it| document.usages(&it, offset)));
            local
        }
        (None, None) => {
            let own = document.own_nodes().next().map(Referent::Node);
            own.map(|it| document.usages(&it, offset)).unwrap_or_default()
        }
    };
    usages.retain(|usage| text_at(analysis.project(), usage.span).is_some());
    sorted(usages)
}

/// In this file alone.
pub fn highlights(analysis: &Analysis, position: FilePosition) -> Vec<Usage> {
    let Some((document, offset)) = Document::at(analysis, position) else { return Vec::new() };
    sorted(match document.name_at(offset) {
        Some(name) => document.local_usages(&name.referent, &document.text[name.range]),
        None => document.sql_usages(offset).map(|it| it.local).unwrap_or_default(),
    })
}

fn sorted(mut usages: Vec<Usage>) -> Vec<Usage> {
    usages.sort_by_key(|usage| (usage.span, !usage.is_definition));
    usages.dedup_by_key(|usage| usage.span);
    usages
}

/// The uses of a CTE, an alias or a column within one file.
pub(super) struct SqlUsages {
    /// The name at the cursor.
    pub range: TextRange,
    pub meaning: Meaning,
    pub local: Vec<Usage>,
    /// Whether Jinja computes one of the uses, from something other than the name as a string.
    pub is_computed: bool,
    /// The same column, as other files know it.
    column: Option<Referent>,
}

impl Document<'_> {
    /// `offset` is where the question was asked, which says whose parameter one means.
    pub(super) fn usages(&self, referent: &Referent, offset: usize) -> Vec<Usage> {
        let (analysis, project) = (self.analysis, self.project);
        let spelling = match referent {
            Referent::Node(id) => &project.declaration(*id).name,
            Referent::Macro(_, name) => name.strip_prefix("test_").unwrap_or(name),
            Referent::Source(it)
            | Referent::Package(it)
            | Referent::Var(it)
            | Referent::Doc(it) => it,
            Referent::Key(key) => &key.name,
            Referent::Value(_, value) => value,
            Referent::Builtin(it) => it.name.rsplit('.').next().unwrap_or_default(),
            Referent::Local(range) => return self.local_usages(referent, &self.text[*range]),
            Referent::Parameter(name) => return self.parameter_usages(name, offset),
            Referent::Column(id, name) => return column_usages(analysis, *id, name),
        };
        // What the files share is built first, as `Project::in_parallel` explains.
        let (_, files) = (project.in_parallel(Vec::new()), source_files(project));
        let files =
            files.into_par_iter().filter(|it| it.text().is_ok_and(|it| it.contains(spelling)));
        let in_file =
            |file: FileId| Some(Document::open(analysis, file)?.local_usages(referent, spelling));
        let mut usages: Vec<Usage> =
            files.filter_map(|file| in_file(file.id)).flatten_iter().collect();
        if let Referent::Node(id) = referent {
            let span = project.declaration(*id).span;
            usages.extend(span.range.is_empty().then_some(Usage { span, is_definition: true }));
        }
        usages
    }

    fn local_usages(&self, referent: &Referent, spelling: &str) -> Vec<Usage> {
        // A generic test is named after its package, and a config after a `+`.
        let tail = |range: TextRange| {
            let start =
                range.end().checked_sub(spelling.len()).filter(|&it| it >= range.start())?;
            let tail = self.text.get(start..range.end())?;
            tail.eq_ignore_ascii_case(spelling).then(|| TextRange::at(start, tail.len()))
        };
        let names = self.names(&|range| tail(range).is_some()).into_iter();
        let names = names.filter(|name| name.referent == *referent);
        names
            .filter_map(|it| {
                Some(Usage { span: self.span(tail(it.range)?), is_definition: it.is_definition })
            })
            .collect()
    }

    /// The fan-outs at `offset`, and all others that get their sets from the same place.
    pub(super) fn sharing_sets(&self, offset: usize) -> Vec<NodeId> {
        let (analysis, project) = (self.analysis, self.project);
        let own = self.fan_outs(offset);
        let place = |id| execute_ext(analysis, id).map(|it| it.span);
        let shared = own.iter().filter_map(|&id| {
            place(id).filter(|span| span.file != project.declaration(id).span.file)
        });
        let shared = shared.collect_vec();
        if shared.is_empty() {
            return own;
        }
        let ids = project.in_parallel(project.ids().collect());
        ids.filter(|&id| own.contains(&id) || place(id).is_some_and(|it| shared.contains(&it)))
            .collect()
    }

    fn parameter_usages(&self, name: &str, offset: usize) -> Vec<Usage> {
        let (analysis, project) = (self.analysis, self.project);
        let (nodes, referent) = (self.sharing_sets(offset), Referent::Parameter(name.to_owned()));
        if nodes.is_empty() {
            return self.local_usages(&referent, name);
        }
        let mut usages = Vec::new();
        // The files to search, or the part of a YAML file that is about these nodes.
        let mut places: Vec<(FileId, Option<TextRange>)> = Vec::new();
        for &id in &nodes {
            let reads =
                analysis.compiled(id).reads.iter().filter(|&&it| project.node(it).is_ephemeral());
            places.extend(reads.chain([&id]).map(|&it| (project.declaration(it).span.file, None)));
            let keys = ["execute_ext", "incremental_predicates", "predicates", "sql_header"];
            let configs = keys.iter().filter_map(|key| project.node(id).config.get(key));
            places.extend(configs.map(|it| (it.span.file, Some(it.span.range))));
        }
        for &id in nodes.iter().unique_by(|&&id| execute_ext(analysis, id).map(|it| it.span)) {
            let parameters = parameters::of_node(analysis, id);
            let parameter = parameters.iter().filter(|it| it.name.eq_ignore_ascii_case(name));
            let places = parameter.flat_map(|it| {
                let keys = it.definitions.iter().map(|&span| (span, true));
                keys.chain(it.declaration.map(|span| (span, false)))
            });
            for (span, is_definition) in places.dedup() {
                let spellings = parameters::spellings(analysis, span, name).into_iter();
                usages.extend(spellings.map(|span| Usage { span, is_definition }));
            }
        }
        for (file, parts) in places.into_iter().into_group_map() {
            let found = Document::open(analysis, file).map(|it| it.local_usages(&referent, name));
            let is_inside = |it: &Usage| {
                parts.iter().any(|part| part.is_none_or(|part| part.contains(it.span.range)))
            };
            usages.extend(found.into_iter().flatten().filter(is_inside));
        }
        usages
    }

    pub(super) fn sql_usages(&self, offset: usize) -> Option<SqlUsages> {
        let (query, at) = self.query_at(offset)?;
        let semantics = query.semantics();
        let occurrence = semantics.resolve(at)?;
        let range = query.to_source(occurrence.range)?;
        let column = match &occurrence.meaning {
            Meaning::Column { column, origin } => match *origin {
                Origin::Table(index) => query.node(&semantics.tables[index].path.parts),
                _ if columns::output_origin(&query, &column.name) == Some(*origin) => {
                    self.node_at(offset)
                }
                _ => None,
            }
            .map(|owner| Referent::Column(owner, column.name.to_lowercase())),
            _ => None,
        };
        let meaning = occurrence.meaning.clone();
        let mut found = SqlUsages { range, meaning, local: Vec::new(), is_computed: false, column };
        let name = self.text[range].trim_matches('`');
        // Each query may know uses that the others lack. Any that is found leads to them.
        let mut known = vec![range];
        let mut queries = self.queries();
        queries.insert(0, query);
        for query in &queries {
            let semantics = query.semantics();
            let is_known = |range| query.to_source(range).is_some_and(|it| known.contains(&it));
            let Some(anchor) = semantics.occurrences.iter().find(|it| is_known(it.range)) else {
                continue;
            };
            for used in semantics.references(anchor.range.start()) {
                let is_definition = anchor.meaning.definition() == Some(used);
                known.extend(query.to_source(used));
                let written = query.to_source(used).map(|it| self.unquoted(it));
                match written.or_else(|| self.string_in(query.locate(used), name)) {
                    Some(range) => {
                        found.local.push(Usage { span: self.span(range), is_definition })
                    }
                    None => found.is_computed = true,
                }
            }
        }
        Some(found)
    }

    /// A name of SQL without its backticks.
    pub(super) fn unquoted(&self, range: TextRange) -> TextRange {
        let name = self.text[range].trim_matches('`');
        TextRange::at(
            range.start() + usize::from(name.len() < range.len() && !name.is_empty()),
            name.len(),
        )
    }

    /// The Jinja string within `range` that is just `name`, as in `{{ deduplicate('orders') }}`.
    fn string_in(&self, range: TextRange, name: &str) -> Option<TextRange> {
        let tokens =
            self.tree.tags.iter().filter(|tag| range.contains(tag.inner)).flat_map(|it| &it.tokens);
        let strings =
            tokens.filter(|token| token.kind == TokenKind::String).map(|it| it.word.inner);
        let is_data = |it: &TextRange| self.name_at(it.start()).is_none();
        strings.filter(|&it| self.text[it].eq_ignore_ascii_case(name)).find(is_data)
    }
}

/// Its definition, what configs and properties say of it, and its uses in the nodes that read it.
fn column_usages(analysis: &Analysis, id: NodeId, name: &str) -> Vec<Usage> {
    let declaration = analysis.project().declaration(id);
    let referent = Referent::Column(id, name.to_owned());
    let files = [declaration.span.file, declaration.properties.span.file];
    let documents = files.into_iter().filter_map(|file| Document::open(analysis, file));
    let mut usages = documents.flat_map(|it| it.local_usages(&referent, name)).collect_vec();
    if let Some((span, focus)) = columns::definition(analysis, id, name) {
        let text = analysis.project().files()[span.file].text().map_or("", |it| it);
        let word = name_around(text, text.floor_char_boundary(focus.start() + 1));
        let focus = if text[word].eq_ignore_ascii_case(name) { word } else { focus };
        usages.push(Usage { span: Span::new(span.file, focus), is_definition: true });
    }
    for reader in lineage::downstream(analysis, id) {
        let file = analysis.project().declaration(reader.node).span.file;
        let Some(document) = Document::open(analysis, file) else { continue };
        for query in document.queries() {
            let semantics = query.semantics();
            let is_use = |meaning: &Meaning| match meaning {
                Meaning::Column { column, origin: Origin::Table(index) } => {
                    column.is_named(name)
                        && query.node(&semantics.tables[*index].path.parts) == Some(id)
                }
                _ => false,
            };
            let uses = semantics.occurrences.iter().filter(|it| is_use(&it.meaning));
            let uses = uses.filter_map(|it| query.to_source(it.range));
            usages.extend(uses.map(|it| Usage {
                span: document.span(document.unquoted(it)),
                is_definition: false,
            }));
        }
    }
    usages
}
