//! Which nodes were computed from which, so that an edit costs no more than what it affects.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Analysis, Compiled, Memo};
use crate::base::{Code, Reference};
use crate::project::{NodeId, NodeKind};

/// Snapshots share it, and it only grows: an entry too many costs one needless computation.
#[derive(Default)]
pub(super) struct Dependents(Mutex<FxHashMap<Input, FxHashSet<NodeId>>>);

/// `None` stands for any node, as for a `ref` that failed: an edit may enable what it names.
type Input = Option<NodeId>;

impl Analysis {
    /// Has [`Analysis::edit`] name `id` once its findings may have changed, though it is not compiled.
    pub fn watch(&self, id: NodeId) {
        let project = &self.project;
        let is_open = match project.kind(id) {
            NodeKind::UnitTest => true,
            kind => !kind.has_code() && !project.reference_problems(id).is_empty(),
        };
        self.depend(id, &project.parents(id), is_open);
    }

    pub(super) fn note_inputs(&self, id: NodeId, compiled: &Compiled) {
        self.depend(id, &compiled.reads, has_failed_ref(compiled));
    }

    fn depend(&self, id: NodeId, reads: &[NodeId], on_any: bool) {
        let project = &self.project;
        let written = project.node(id).references.iter().filter_map(|it| match &it.0 {
            Reference::Ref { name, .. } => Some(name),
            Reference::Source { .. } => None,
        });
        // An edit can make a name mean another node.
        let names = written.chain(reads.iter().map(|&read| &project.declaration(read).name));
        let inputs: Vec<NodeId> = names.flat_map(|name| project.named(name)).copied().collect();
        let mut dependents = self.dependents.0.lock();
        for input in inputs.into_iter().map(Some).chain(on_any.then_some(None)) {
            dependents.entry(input).or_default().insert(id);
        }
        _ = self.memo(id).is_used.set(());
    }

    /// Gives the nodes that it forgot.
    pub(super) fn forget_downstream_of(&mut self, edited: Vec<NodeId>) -> Vec<NodeId> {
        let (project, mut stale) = (&self.project, edited.clone());
        let Some(memos) = self.memos.get_mut() else { return stale };
        let mut pending = edited.clone();
        edited.iter().for_each(|id| memos[id.index()] = Arc::default());
        let mut forget = |id: NodeId, memo: &mut Arc<Memo>| {
            let was_used = std::mem::take(memo).is_used.get().is_some();
            stale.extend(was_used.then_some(id));
        };
        // An older snapshot may yet fill a memo that it shares, from its own text.
        if Arc::strong_count(&self.dependents) > 1 {
            for (id, memo) in project.ids().zip(memos.iter_mut()) {
                let has_inputs = || !matches!(project.kind(id), NodeKind::Source | NodeKind::Seed);
                if memo.compiled.get().is_none() && Arc::strong_count(memo) > 1 && has_inputs() {
                    forget(id, memo);
                    pending.push(id);
                }
            }
        }
        let dependents = self.dependents.0.lock();
        let of = |input: Input| dependents.get(&input).into_iter().flatten().copied();
        // A model has a failed `ref` for a moment whenever one is typed.
        let is_mended = |id: NodeId| {
            let compiled = memos[id.index()].compiled.get();
            project.kind(id).has_code() && compiled.is_some_and(|it| !has_failed_ref(it))
        };
        let open = of(None).filter(|&id| !is_mended(id));
        let mut due: Vec<NodeId> =
            open.chain(pending.into_iter().flat_map(|id| of(Some(id)))).collect();
        while let Some(id) = due.pop() {
            let memo = &mut memos[id.index()];
            // Nothing has been computed from one that is unused.
            if memo.is_used.get().is_some() {
                forget(id, memo);
                due.extend(of(Some(id)));
            }
        }
        stale
    }
}

fn has_failed_ref(compiled: &Compiled) -> bool {
    compiled.errors.iter().any(|error| error.code == Code::UnknownRef)
}
