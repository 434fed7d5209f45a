//! `--select`, `--exclude` and `--selector`, with dbt's syntax and meaning.

mod method;
mod named;
mod spec;

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::{Graph, NodeId, NodeKind, Project};
pub(super) use method::Matcher;
pub use spec::Indirect;
use spec::{Criterion, Operator, Spec};

/// Each string holds one selector or several, apart by spaces. With none of these set, the default
/// of `selectors.yml` holds, or else every node is selected.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    pub select: Vec<String>,
    pub exclude: Vec<String>,
    /// A name in `selectors.yml`. It takes the place of `select` and `exclude`.
    pub selector: Option<String>,
    /// By default the project's flag `indirect_selection`, or else eager.
    pub indirect: Option<Indirect>,
    /// The only kinds to keep, if there are any.
    pub kinds: Vec<NodeKind>,
    pub excluded_kinds: Vec<NodeKind>,
}

pub struct Selected {
    /// Enabled, and in order.
    pub ids: Vec<NodeId>,
    /// The parts of `--select` that match no node of any kind.
    unmatched: Vec<String>,
}

type Ids = FxHashSet<NodeId>;

impl Selected {
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.unmatched.iter().map(|text| format!("`{text}` matches no enabled node"))
    }
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        let lists = self.select.len() + self.exclude.len();
        lists + self.kinds.len() + self.excluded_kinds.len() == 0 && self.selector.is_none()
    }

    /// The enabled nodes selected, of every kind, in order.
    pub fn resolve(&self, project: &Arc<Project>) -> Result<Vec<NodeId>, String> {
        self.of_kinds(project, |_| true).map(|selected| selected.ids)
    }

    /// The selected nodes of the kinds that a command `takes`. If it takes no tests, a plain name
    /// parses no other node.
    pub fn of_kinds(
        &self,
        project: &Arc<Project>,
        takes: impl Fn(NodeKind) -> bool,
    ) -> Result<Selected, String> {
        project.deferred_to()?;
        let is_wanted = |kind: &NodeKind| {
            takes(*kind)
                && (self.kinds.is_empty() || self.kinds.contains(kind))
                && !self.excluded_kinds.contains(kind)
        };
        let kinds: Vec<NodeKind> = NodeKind::ALL.into_iter().filter(is_wanted).collect();
        let indirect = self.indirect.map_or_else(|| Indirect::of_project(project), Ok)?;
        let resolver = Resolver::new(project, &kinds);
        let spec = self.spec(project, indirect)?;
        let mut ids: Vec<NodeId> = resolver.resolve(&spec)?.direct.iter().copied().collect();
        ids.retain(|&id| {
            kinds.contains(&project.kind(id)) && !project.declaration(id).is_upstream()
        });
        ids.sort_unstable();

        let (mut unmatched, widest) = (Vec::new(), Resolver::new(project, &NodeKind::ALL));
        for (text, part) in spec.written_parts() {
            if resolver.resolve(part)?.direct.is_empty() && widest.resolve(part)?.direct.is_empty()
            {
                unmatched.push(text.to_owned());
            }
        }
        Ok(Selected { ids, unmatched })
    }

    fn spec(&self, project: &Project, indirect: Indirect) -> Result<Rc<Spec>, String> {
        if self.selector.is_some() || self.select.len() + self.exclude.len() == 0 {
            let named = named::find(project, self.selector.as_deref(), indirect)?;
            if let Some(spec) = named {
                return Ok(spec);
            }
        }
        let included = match self.select[..] {
            [] => Rc::new(Spec::Everything),
            _ => Spec::parse_union(&self.select, indirect)?,
        };
        Ok(Spec::difference(included, Spec::parse_union(&self.exclude, indirect)?))
    }
}

struct Resolver<'a> {
    project: &'a Arc<Project>,
    kinds: &'a [NodeKind],
    graph: OnceCell<Graph>,
    /// Named selectors share their parts, so without this a few lines could take years.
    resolved: RefCell<FxHashMap<*const Spec, Rc<Found>>>,
}

#[derive(Default)]
struct Found {
    direct: Ids,
    /// Tests of selected nodes, which a wider selection may yet take.
    pending: Ids,
}

impl<'a> Resolver<'a> {
    fn new(project: &'a Arc<Project>, kinds: &'a [NodeKind]) -> Resolver<'a> {
        Resolver { project, kinds, graph: OnceCell::new(), resolved: RefCell::default() }
    }

    fn graph(&self) -> &Graph {
        self.graph.get_or_init(|| Graph::whole(self.project))
    }

    fn wants_tests(&self) -> bool {
        self.kinds.iter().any(|kind| kind.is_test())
    }

    fn resolve(&self, spec: &Rc<Spec>) -> Result<Rc<Found>, String> {
        if let Some(found) = self.resolved.borrow().get(&Rc::as_ptr(spec)) {
            return Ok(found.clone());
        }
        let found = Rc::new(match &**spec {
            Spec::Everything => Found { direct: self.enabled(false, |_| true), ..Found::default() },
            Spec::Criterion(criterion) => self.criterion(criterion)?,
            Spec::Set { operator, parts, indirect, .. } => {
                let parts = parts.iter().map(|part| self.resolve(part));
                self.combine(*operator, &parts.collect::<Result<Vec<_>, _>>()?, *indirect)
            }
        });
        self.resolved.borrow_mut().insert(Rc::as_ptr(spec), found.clone());
        Ok(found)
    }

    fn enabled(&self, of_any_kind: bool, matches: impl Fn(NodeId) -> bool + Sync) -> Ids {
        let project = self.project;
        let ids = project.ids().filter(|&id| of_any_kind || self.kinds.contains(&project.kind(id)));
        let ids = project.in_parallel(ids.collect());
        ids.filter(|&id| matches(id) && project.is_enabled(id)).collect()
    }

    fn criterion(&self, criterion: &Criterion) -> Result<Found, String> {
        let Criterion { parents, children, with_parents_of_children, indirect, .. } = *criterion;
        let matches = method::matcher(self.project, &criterion.method, &criterion.value)?;
        let has_relatives = parents.or(children).is_some() || with_parents_of_children;
        let matched = self.enabled(has_relatives || self.wants_tests(), matches);

        let mut selected = matched.clone();
        if let Some(depth) = children.or(with_parents_of_children.then_some(usize::MAX)) {
            selected = self.graph().reach(selected, Graph::children, depth);
        }
        if with_parents_of_children {
            selected = self.with_ancestors(&selected, usize::MAX);
        }
        selected.extend(parents.into_iter().flat_map(|it| self.with_ancestors(&matched, it)));
        Ok(self.with_tests(selected, indirect))
    }

    fn with_ancestors(&self, ids: &Ids, depth: usize) -> Ids {
        let reach = |graph: &Graph| graph.reach(ids.iter().copied(), Graph::parents, depth);
        match self.graph.get() {
            Some(whole) => reach(whole),
            None => reach(&Graph::upstream_of(self.project, ids.iter().copied().collect())),
        }
    }

    fn with_tests(&self, mut direct: Ids, indirect: Indirect) -> Found {
        if indirect == Indirect::Empty || !self.wants_tests() {
            return Found { direct, ..Found::default() };
        }
        let children = direct.iter().flat_map(|&id| self.graph().children(id)).copied();
        let tests: Ids = children.filter(|&id| self.project.kind(id).is_test()).collect();
        let is_source = |id| self.project.kind(id) == NodeKind::Source;
        let taken = match indirect {
            Indirect::Cautious => self.reading_only(&tests, |id| direct.contains(&id)),
            Indirect::Buildable => {
                let built = self.with_ancestors(&direct, usize::MAX);
                self.reading_only(&tests, |id| built.contains(&id) || is_source(id))
            }
            _ => tests.clone(),
        };
        direct.extend(taken);
        Found { direct, pending: tests }
    }

    fn reading_only(&self, tests: &Ids, is_there: impl Fn(NodeId) -> bool) -> Ids {
        let reads_only = |&id: &NodeId| self.graph().parents(id).iter().all(|&it| is_there(it));
        tests.iter().copied().filter(reads_only).collect()
    }

    fn combine(&self, operator: Operator, parts: &[Rc<Found>], indirect: Indirect) -> Found {
        let mut direct = operator.apply(parts.iter().map(|part| part.direct.clone()));
        let mut pending = operator.apply(parts.iter().map(|part| &part.direct | &part.pending));
        pending.retain(|id| !direct.contains(id));
        let there = match indirect {
            _ if pending.is_empty() => None,
            Indirect::Cautious => Some(direct.clone()),
            Indirect::Buildable => Some(self.with_ancestors(&direct, usize::MAX)),
            Indirect::Eager | Indirect::Empty => None,
        };
        if let Some(there) = there {
            direct.extend(self.reading_only(&pending, |id| there.contains(&id)));
        }
        Found { direct, pending }
    }
}

impl Operator {
    fn apply(self, sets: impl Iterator<Item = Ids>) -> Ids {
        let apply = |mut all: Ids, next: Ids| {
            match self {
                Operator::Union => all.extend(next),
                Operator::Intersection => all.retain(|id| next.contains(id)),
                Operator::Difference => all.retain(|id| !next.contains(id)),
            }
            all
        };
        sets.reduce(apply).unwrap_or_default()
    }
}
