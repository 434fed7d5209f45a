//! From names to nodes, by dbt's rules, and so from a node to those that it reads.

use std::sync::Arc;

use itertools::Itertools;

use super::node::Link;
use super::{Declaration, NodeId, NodeKind, Package, Project};
use crate::base::{Code, Diagnostic, Reference, Severity, Span, Value};

impl Project {
    /// The enabled node that `reference` means when a node of `package` calls it `at` some place.
    pub fn lookup(
        self: &Arc<Project>,
        package: &Package,
        reference: &Reference,
        at: Span,
    ) -> Result<NodeId, Diagnostic> {
        self.nearest(package, self.candidates(reference)).map_err(|rivals| match rivals[..] {
            [] => self.not_found(reference, at),
            _ => {
                let packages =
                    rivals.iter().map(|&id| &self.declaration(id).package.name).join(", ");
                Diagnostic::new(
                    code(reference),
                    at,
                    format!("`{reference}` is in several packages: {packages}"),
                )
                .help("give `ref` the package's name first, or disable all but one")
            }
        })
    }

    /// The nodes that `id` reads. A reference that leads nowhere is left out.
    pub fn parents(self: &Arc<Project>, id: NodeId) -> Vec<NodeId> {
        let (package, node) = (&self.declaration(id).package, self.node(id));
        let (sources, refs): (Vec<_>, Vec<_>) = node
            .references
            .iter()
            .map(|it| &it.0)
            .partition(|it| matches!(it, Reference::Source { .. }));
        let read = sources.into_iter().chain(refs).filter_map(|it| self.find(package, it));
        let linked = node.links.iter().filter_map(|link| self.follow(package, link));
        let mut parents: Vec<NodeId> = read.chain(linked).collect();
        if parents.len() > 1 {
            parents = parents.into_iter().unique().collect();
        }
        parents
    }

    /// As in dbt, a test of something that is disabled or absent is disabled too.
    pub fn is_enabled(self: &Arc<Project>, id: NodeId) -> bool {
        let (declaration, node) = (self.declaration(id), self.node(id));
        let is_there = |(it, _): &(Reference, Span)| self.find(&declaration.package, it).is_some();
        node.is_enabled() && (!declaration.kind.is_test() || node.references.iter().all(is_there))
    }

    /// What is wrong with the references of a node whose own config enables it.
    pub fn reference_problems(self: &Arc<Project>, id: NodeId) -> Vec<Diagnostic> {
        let (declaration, node) = (self.declaration(id), self.node(id));
        let mut problems = Vec::new();
        for (reference, at) in &node.references {
            let is_disabled = || self.candidates(reference).next().is_some();
            match (self.lookup(&declaration.package, reference, *at), declaration.kind) {
                (Ok(read), _) => problems.extend(self.forbidden(id, read, *at)),
                (Err(_), kind) if kind.is_test() && is_disabled() => {}
                (Err(problem), NodeKind::Test) if problem.span == *at => {
                    let message = format!("{}, so this test never runs", problem.message);
                    problems.push(Diagnostic { severity: Severity::Warning, message, ..problem });
                }
                (Err(problem), _) => problems.push(problem),
            }
        }
        let broken = node.links.iter().filter(|it| self.follow(&declaration.package, it).is_none());
        problems.extend(broken.map(Link::not_found));
        problems
    }

    pub(super) fn find(
        self: &Arc<Project>,
        from: &Package,
        reference: &Reference,
    ) -> Option<NodeId> {
        self.nearest(from, self.candidates(reference)).ok()
    }

    pub(super) fn follow(self: &Arc<Project>, from: &Package, link: &Link) -> Option<NodeId> {
        let named = match link.kind {
            NodeKind::SemanticModel => self.index().by_measure.get(&link.name)?,
            _ => self.named(&link.name),
        };
        let is_meant = |&id: &NodeId| {
            let Declaration { kind, package, .. } = self.declaration(id);
            *kind == link.kind && link.package.as_ref().is_none_or(|it| *it == package.name)
        };
        self.nearest(from, named.iter().copied().filter(is_meant)).ok()
    }

    /// The nodes that `reference` could mean, enabled or not.
    fn candidates(&self, reference: &Reference) -> impl Iterator<Item = NodeId> {
        let named = match reference {
            Reference::Ref { name, .. } => self.named(name),
            Reference::Source { source, table } => {
                let tables = self.index().by_source.get(&[source.clone(), table.clone()]);
                tables.map_or(&[][..], Vec::as_slice)
            }
        };
        named.iter().copied().filter(move |&id| {
            let declaration = self.declaration(id);
            is_in_reach(reference, declaration)
                && match (reference, &declaration.version) {
                    (Reference::Ref { version: Some(wanted), .. }, version) => {
                        version.as_ref().is_some_and(|it| it.own.to_string() == **wanted)
                    }
                    (_, version) => version.as_ref().is_none_or(|it| it.is_latest()),
                }
        })
    }

    /// dbt looks in the root project, then in the caller's package, then in all others at once.
    /// The error holds those that tie.
    fn nearest(
        self: &Arc<Project>,
        from: &Package,
        candidates: impl Iterator<Item = NodeId>,
    ) -> Result<NodeId, Vec<NodeId>> {
        let enabled = candidates.filter(|&id| self.node(id).is_enabled());
        let several = match enabled.exactly_one() {
            Ok(only) => return Ok(only),
            Err(several) => several,
        };
        let is_own_first = self.flag("require_ref_searches_node_package_before_root") == Some(true);
        let package = |id: NodeId| &self.declaration(id).package;
        let nearest = several.min_set_by_key(|&id| {
            let (is_root, is_own) = (package(id).is_root, package(id).name == from.name);
            (!(is_own_first && is_own), !is_root, !is_own)
        });
        // Two of one package are reported where they are defined.
        match nearest.iter().map(|&id| &package(id).name).all_equal_value() {
            Ok(_) => Ok(nearest[0]),
            Err(_) => Err(nearest),
        }
    }

    fn not_found(self: &Arc<Project>, reference: &Reference, at: Span) -> Diagnostic {
        if let Reference::Ref { package: Some(package), .. } = reference
            && let Some(upstream) = self.upstreams().iter().find(|it| it.package.name == *package)
            && let Some(problem) = upstream.out_of_reach(at)
        {
            return problem;
        }
        if let Some(disabled) = self.candidates(reference).next() {
            let enabled = self.node(disabled).config.get("enabled");
            return Diagnostic::new(code(reference), at, format!("`{reference}` is disabled"))
                .related(enabled.map_or(Span::NOWHERE, |it| it.span), "disabled here")
                .help("enable it, or stop reading it");
        }
        // What a file that cannot be read would declare is not known, and that is the one mistake.
        let is_declared = !matches!(reference, Reference::Ref { version: None, .. });
        let unread =
            self.index().problems.iter().find(|it| is_declared && it.code == Code::YamlSyntax);
        if let Some(cause) = unread.or(self.setup.missing_packages.as_ref()) {
            return cause.clone();
        }
        let problem =
            Diagnostic::new(code(reference), at, format!("`{reference}` is not in the project"));
        let declarations = &self.index().declarations;
        let sources = || declarations.iter().filter_map(Declaration::source_name);
        let in_reach = declarations.iter().filter(|it| is_in_reach(reference, it));
        let names = in_reach.clone().map(|it| &*it.name);
        match reference {
            Reference::Source { source, .. } if !sources().contains(&&**source) => {
                problem.suggest(source, sources(), "declare it under `sources:` in a properties file")
            }
            Reference::Source { table, .. } => problem.suggest(table, names, "add it to the source's `tables:`"),
            Reference::Ref { name, .. } if names.clone().contains(&&**name) => {
                let versions = in_reach.filter(|it| it.name == *name).filter_map(|it| it.version.as_ref());
                match &*versions.map(|it| &it.own).join(", ") {
                    "" => problem.help(format!("`{name}` has no versions")),
                    versions => problem.help(format!("the versions of `{name}` are: {versions}")),
                }
            }
            Reference::Ref { package: Some(package), .. } if in_reach.clone().next().is_none() => {
                problem.help(format!("install the package `{package}` with `deps`, or list that project in dependencies.yml"))
            }
            Reference::Ref { name, .. } => problem.suggest(name, names, format!("add a model or seed named `{name}`")),
        }
    }

    /// The finding if the `access` of the model `read` keeps `reader` out.
    fn forbidden(
        self: &Arc<Project>,
        reader: NodeId,
        read: NodeId,
        at: Span,
    ) -> Option<Diagnostic> {
        let [from, to] = [reader, read].map(|id| self.declaration(id));
        let is_walled = !Arc::ptr_eq(&from.package, &to.package)
            && to.package.settings.get("restrict-access").is_some_and(Value::is_truthy);
        let access = self.node(read).config.get("access");
        let owner = match access.and_then(Value::as_str) {
            _ if to.kind != NodeKind::Model || from.kind == NodeKind::UnitTest => return None,
            Some("public") => return None,
            _ if is_walled => format!("the package `{}`", to.package.name),
            Some("private") if self.group(reader) != self.group(read) => {
                format!("the group `{}`", self.group(read).unwrap_or_default())
            }
            _ => return None,
        };
        let problem =
            Diagnostic::new(Code::UnknownRef, at, format!("only {owner} may read `{}`", to.name));
        let problem = problem.related(access.map_or(Span::NOWHERE, |it| it.span), "its access");
        Some(problem.help("widen that model's `access`, or read a public one"))
    }

    /// Those of its config and, for a generic test, those that it inherits.
    pub fn tags(self: &Arc<Project>, id: NodeId) -> Vec<&str> {
        let inherited =
            self.declaration(id).generic_test().into_iter().flat_map(|it| it.inherited_tags());
        let configured = self.node(id).config.get("tags").into_iter().flat_map(Value::items);
        inherited.chain(configured).filter_map(Value::as_str).unique().collect()
    }

    /// A generic test is in the group of the node that it is written under.
    pub fn group(self: &Arc<Project>, id: NodeId) -> Option<&str> {
        let subject = self.declaration(id).generic_test().and_then(|test| test.subject());
        self.node(subject.unwrap_or(id)).config.get("group")?.as_str()
    }
}

impl Link {
    pub(super) fn not_found(&self) -> Diagnostic {
        let what =
            if self.kind == NodeKind::SemanticModel { "measure" } else { self.kind.as_str() };
        Diagnostic::new(
            Code::UnknownRef,
            self.span,
            format!("there is no enabled {what} `{}`", self.name),
        )
        .help(format!("define that {what}, or mend its name"))
    }
}

fn code(reference: &Reference) -> Code {
    match reference {
        Reference::Ref { .. } => Code::UnknownRef,
        Reference::Source { .. } => Code::UnknownSource,
    }
}

/// Whether `reference` could mean the node, if only it had that name.
fn is_in_reach(reference: &Reference, node: &Declaration) -> bool {
    match reference {
        Reference::Ref { package, .. } => {
            node.kind.is_refable()
                && package.as_ref().map_or(!node.is_upstream(), |it| *it == node.package.name)
        }
        Reference::Source { source, .. } => node.source_name() == Some(source),
    }
}
