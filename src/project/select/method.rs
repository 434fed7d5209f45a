//! The methods of a selector, such as `tag:` and `path:`.

use std::cmp::Ordering;
use std::path::{Component, Path};
use std::sync::Arc;

use globset::{GlobBuilder, GlobMatcher};
use itertools::Itertools;

use crate::base::{Kind, Value, closest};
use crate::project::files::slashed;
use crate::project::{Declaration, NodeId, NodeKind, Project, Version};

const METHODS: &str = "access config exposure file fqn group metric package path resource_type \
    result saved_query semantic_model source source_status state tag test_name test_type unit_test \
    version";

pub(in crate::project) type Matcher<'a> = Box<dyn Fn(NodeId) -> bool + Sync + 'a>;

pub(super) fn matcher<'a>(
    project: &'a Arc<Project>,
    method: &'a str,
    value: &'a str,
) -> Result<Matcher<'a>, String> {
    let (method, arguments) = method.split_once('.').unwrap_or((method, ""));
    let pattern = Pattern::new(value, false);
    let of_declaration = |matches: Box<dyn Fn(&Declaration) -> bool + Sync + 'a>| -> Matcher<'a> {
        Box::new(move |id| matches(project.declaration(id)))
    };
    let one_of = |values: &str| format!("`{method}:{value}` is not one of: {values}");
    Ok(match method {
        "fqn" => of_declaration(Box::new(by_name(value))),
        "tag" => Box::new(move |id| project.tags(id).iter().any(|tag| pattern.matches(tag))),
        "group" => Box::new(move |id| {
            let group = project.node(id).config.get("group").and_then(Value::as_str);
            group.is_some_and(|group| pattern.matches(group))
        }),
        "access" => Box::new(move |id| {
            let access = || project.node(id).config.get("access").and_then(Value::as_str);
            project.kind(id) == NodeKind::Model && access().unwrap_or("protected") == value
        }),
        "package" if value == "this" => of_declaration(Box::new(|it| it.package.is_root)),
        "package" => of_declaration(Box::new(move |it| pattern.matches(&it.package.name))),
        "path" => of_declaration(Box::new(by_path(project, value))),
        "file" => of_declaration(Box::new(move |it| {
            let path = &project.files()[it.span.file].path;
            let names = [path.file_name(), path.file_stem()].into_iter().flatten();
            names.filter_map(|name| name.to_str()).any(|name| pattern.matches(name))
        })),
        "config" => Box::new(move |id| has_config(project, id, arguments, value)),
        "resource_type" => {
            let kind: NodeKind = value.parse()?;
            Box::new(move |id| project.kind(id) == kind)
        }
        "test_name" => of_declaration(Box::new(move |it| match it.generic_test() {
            Some(test) => pattern.matches(&test.name),
            None => it.kind == NodeKind::UnitTest && pattern.matches(&it.name),
        })),
        "test_type" => of_declaration(Box::new(match value {
            "generic" | "schema" => |it: &Declaration| it.generic_test().is_some(),
            "singular" => {
                |it: &Declaration| it.kind == NodeKind::Test && it.generic_test().is_none()
            }
            "data" => |it: &Declaration| it.kind == NodeKind::Test,
            "unit" => |it: &Declaration| it.kind == NodeKind::UnitTest,
            _ => return Err(one_of("generic, singular, data, unit")),
        })),
        "version" => {
            let age = match value {
                "none" => None,
                "old" => Some(Ordering::Less),
                "latest" => Some(Ordering::Equal),
                "prerelease" => Some(Ordering::Greater),
                _ => return Err(one_of("latest, prerelease, old, none")),
            };
            of_declaration(Box::new(move |it| {
                let version = it.version.as_ref().map(|it| Version::order(&it.own, &it.latest));
                it.kind == NodeKind::Model && version == age
            }))
        }
        "source" | "exposure" | "metric" | "semantic_model" | "saved_query" | "unit_test" => {
            of_declaration(Box::new(by_kind(method.parse()?, value)?))
        }
        "state" => project.changes(value)?,
        "result" => project.results(value)?,
        "source_status" if value == "fresher" => project.fresher_sources()?,
        "source_status" => return Err(one_of("fresher")),
        _ => {
            let hint = match closest(method, METHODS.split(' ')) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!("they are {}", METHODS.split(' ').join(", ")),
            };
            return Err(format!("`{method}` is no method of selection: {hint}"));
        }
    })
}

/// Text with the wildcards `*`, `?` and `[…]`.
enum Pattern {
    Literal(String),
    Glob(GlobMatcher),
}

impl Pattern {
    fn new(text: &str, is_path: bool) -> Pattern {
        let glob = has_wildcard(text).then(|| {
            let text = text.replace('{', "[{]").replace('}', "[}]");
            GlobBuilder::new(&text).literal_separator(is_path).backslash_escape(false).build().ok()
        });
        glob.flatten()
            .map_or(Pattern::Literal(text.into()), |it| Pattern::Glob(it.compile_matcher()))
    }

    fn matches(&self, text: &str) -> bool {
        match self {
            Pattern::Literal(literal) => literal == text,
            Pattern::Glob(glob) => glob.is_match(text),
        }
    }
}

fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '[', ']'])
}

/// A node's name, or the start of its dotted path, with or without the package.
fn by_name(value: &str) -> impl Fn(&Declaration) -> bool + Sync {
    let parts: Vec<&str> = value.split('.').collect();
    let exact = parts.iter().take_while(|part| !has_wildcard(part)).count();
    let rest = (exact < parts.len()).then(|| Pattern::new(&parts[exact..].join("."), false));
    let versioned = parts[parts.len().saturating_sub(2)..].join("_");
    move |node| {
        let starts = |fqn: &[Arc<str>]| {
            let mut own = fqn.iter().flat_map(|part| part.split('.'));
            own.clone().count() >= parts.len()
                && parts[..exact].iter().all(|&part| own.next() == Some(part))
                && rest.as_ref().is_none_or(|rest| rest.matches(&own.join(".")))
        };
        let version = node.version.as_ref().filter(|_| node.kind == NodeKind::Model);
        let is_named = *node.name == *value
            || version.is_some_and(|it| format!("{}_v{}", node.name, it.own) == versioned)
            || rest.as_ref().is_some_and(|it| parts.len() == 1 && it.matches(&node.name));
        node.kind != NodeKind::Source && (is_named || starts(&node.fqn) || starts(&node.fqn[1..]))
    }
}

/// `[package.]name`, and for a source `name` or `[package.]name.table`.
fn by_kind(kind: NodeKind, value: &str) -> Result<impl Fn(&Declaration) -> bool + Sync, String> {
    let parts = match (kind == NodeKind::Source, &value.split('.').collect_vec()[..]) {
        (true, &[source]) => ["*", source, "*"],
        (true, &[source, table]) => ["*", source, table],
        (true, &[package, source, table]) => [package, source, table],
        (false, &[name]) => ["*", "*", name],
        (false, &[package, name]) => [package, "*", name],
        _ => return Err(format!("`{}:{value}` has too many dots", kind.as_str())),
    };
    let [package, source, name] = parts.map(|part| Pattern::new(part, false));
    Ok(move |node: &Declaration| {
        node.kind == kind
            && package.matches(&node.package.name)
            && node.source_name().is_none_or(|it| source.matches(it))
            && name.matches(&node.name)
    })
}

/// The node's file, a directory above it, or the file that describes it.
fn by_path(project: &Project, value: &str) -> impl Fn(&Declaration) -> bool + Sync {
    let root = &project.root().directory;
    let path = Path::new(value).strip_prefix(root).unwrap_or(Path::new(value));
    let path: std::path::PathBuf =
        path.components().filter(|it| *it != Component::CurDir).collect();
    let pattern = Pattern::new(&slashed(&path), true);
    move |node| {
        let own = project.path_in(&node.package, node.span.file);
        let above = own.match_indices('/').map(|(end, _)| &own[..end]);
        let described = project.patch_file(node).map(|(it, file)| project.path_in(it, file));
        above.chain(["", &own]).chain(described.as_deref()).any(|path| pattern.matches(path))
    }
}

fn has_config(project: &Arc<Project>, id: NodeId, path: &str, wanted: &str) -> bool {
    let kind = project.kind(id);
    if !(kind.has_code() || kind.is_refable() || kind == NodeKind::Source) {
        return false;
    }
    let config = project.full_config(id);
    let found = path.split('.').try_fold(&config, |it, key| it.get(key));
    found.map_or(&[][..], crate::project::config::listed).iter().any(|value| match value.kind {
        Kind::Bool(_) => value.to_string().eq_ignore_ascii_case(wanted),
        _ if path == "severity" => value.to_string().eq_ignore_ascii_case(wanted),
        _ => value.to_string() == wanted,
    })
}
