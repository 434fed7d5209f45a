//! Lists, and everything else that is a row of values.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use minijinja::Value;
use minijinja::value::{Enumerator, Object, ObjectRepr};
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashSet;

use super::memory::{self, Mutated};
use super::{Args, Key, Py, View, call, equal, from_data, none, sort_by_key};
use crate::base::Value as Data;
use crate::template::limits;
use crate::template::stop::{Result, fail};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::template) enum SeqKind {
    List,
    Tuple,
    /// In the order of insertion, where Python's order is arbitrary.
    Set,
    Range {
        start: i64,
        stop: i64,
        step: i64,
    },
    Keys,
    Values,
    Items,
    /// Computed at once, but like Python's it is always true, has no length and is read only once.
    Generator,
    /// A pair from `groupby`.
    Group,
}

/// No lock is held while another value is looked at, since that may be this one.
pub(in crate::template) struct Seq {
    pub(in crate::template) kind: SeqKind,
    /// The data that the items come from when first needed, or else a guide to their spans.
    pub(super) origin: Option<Data>,
    items: OnceLock<Mutex<Vec<Value>>>,
    is_mutated: AtomicBool,
}

impl SeqKind {
    pub(super) fn describe(self) -> &'static str {
        match self {
            SeqKind::List => "a list",
            SeqKind::Tuple | SeqKind::Group => "a tuple",
            SeqKind::Set => "a set",
            SeqKind::Range { .. } => "a range",
            SeqKind::Keys | SeqKind::Values | SeqKind::Items => "a view of a dict",
            SeqKind::Generator => "a generator (`| list` makes it a list)",
        }
    }

    pub(in crate::template) fn is_indexed(self) -> bool {
        matches!(self, SeqKind::List | SeqKind::Tuple | SeqKind::Range { .. } | SeqKind::Group)
    }

    pub(super) fn methods(self) -> &'static [&'static str] {
        match self {
            SeqKind::List => &[
                "append", "extend", "insert", "pop", "remove", "clear", "sort", "reverse", "copy",
                "index", "count",
            ],
            SeqKind::Set => &[
                "add",
                "update",
                "discard",
                "remove",
                "pop",
                "clear",
                "copy",
                "union",
                "intersection",
                "difference",
                "symmetric_difference",
                "issubset",
                "issuperset",
                "isdisjoint",
            ],
            SeqKind::Tuple | SeqKind::Range { .. } => &["index", "count"],
            _ => &[],
        }
    }
}

impl Seq {
    pub(in crate::template) fn of(kind: SeqKind, items: Vec<Value>) -> Value {
        Seq::build(kind, None, Mutex::new(items).into())
    }

    pub(in crate::template) fn list(items: impl IntoIterator<Item = impl Into<Value>>) -> Value {
        Seq::of(SeqKind::List, items.into_iter().map(Into::into).collect())
    }

    pub(in crate::template) fn tuple(items: Vec<Value>) -> Value {
        Seq::of(SeqKind::Tuple, items)
    }

    pub(in crate::template) fn generator(items: Vec<Value>) -> Value {
        Seq::of(SeqKind::Generator, items)
    }

    pub(in crate::template) fn set(items: Vec<Value>) -> Result {
        Ok(Seq::of(SeqKind::Set, distinct(items)?))
    }

    pub(in crate::template) fn literal(kind: SeqKind, items: &[Value], guide: &Data) -> Result {
        items.iter().try_for_each(memory::keep)?;
        Ok(Seq::build(kind, Some(guide.clone()), Mutex::new(items.to_vec()).into()))
    }

    pub(super) fn lazy(data: &Data) -> Value {
        Seq::build(SeqKind::List, Some(data.clone()), OnceLock::new())
    }

    /// What minijinja should loop over. A loop over a list sees what is appended meanwhile.
    pub(in crate::template) fn for_loop(value: &Value) -> Result {
        match value.view() {
            View::Seq(seq) if seq.kind.is_indexed() => {
                limits::spend(seq.len()).map(|()| value.clone())
            }
            _ => value.items().map(Seq::tuple),
        }
    }

    pub(in crate::template) fn len(&self) -> usize {
        self.untouched().map_or_else(|| self.lock().len(), |data| data.items().len())
    }

    pub(in crate::template) fn get(&self, index: usize) -> Option<Value> {
        self.lock().get(index).cloned()
    }

    pub(in crate::template) fn to_vec(&self) -> Vec<Value> {
        self.lock().clone()
    }

    /// Reads the first `count` items, which a generator then no longer has.
    pub(in crate::template) fn take(&self, count: usize) -> Vec<Value> {
        let mut items = self.lock();
        let count = count.min(items.len());
        match self.kind {
            SeqKind::Generator => items.drain(..count).collect(),
            _ => items[..count].to_vec(),
        }
    }

    pub(super) fn position(&self, wanted: &Value) -> Result<Option<usize>> {
        let mut index = 0;
        while let Some(item) = self.get(index) {
            if equal(&item, wanted)? {
                return limits::spend(index / 8).map(|()| Some(index));
            }
            index += 1;
        }
        limits::spend(index / 8).map(|()| None)
    }

    /// The data that this still equals, since no one has looked inside.
    pub(super) fn untouched(&self) -> Option<&Data> {
        self.origin.as_ref().filter(|_| self.items.get().is_none())
    }

    pub(super) fn mark_mutated(&self) -> bool {
        !self.is_mutated.swap(true, Ordering::Relaxed)
    }

    pub(super) fn clear(&self) {
        let items = std::mem::take(&mut *self.lock());
        memory::drop_contents(items.into_iter());
    }

    /// `this` is the value that holds `self`.
    pub(super) fn call_method(&self, this: &Value, name: &str, mut args: Args) -> Result {
        match name {
            "append" | "add" => {
                let [item] = args.bind(name, ["item"])?;
                self.insert(this, usize::MAX, vec![item])?;
            }
            "extend" | "update" => {
                let [items] = args.bind(name, ["items"])?;
                self.insert(this, usize::MAX, items.items()?)?;
            }
            "insert" => {
                let [index, item] = args.bind(name, ["index", "item"])?;
                let (index, len) = (index.int()?, self.len() as i64);
                limits::spend(self.len() / 64)?;
                let index = if index < 0 { (index + len).max(0) } else { index };
                self.insert(this, index as usize, vec![item])?;
            }
            "pop" => {
                let [index] = args.bind(name, ["index?"])?;
                let Some(index) = super::access::position(index.int_or(-1)?.into(), self.len())
                else {
                    fail!("`pop` finds no item there");
                };
                limits::spend((self.len() - index) / 64)?;
                return Ok(self.lock().remove(index));
            }
            "remove" | "discard" | "index" => {
                let [item] = args.bind(name, ["item"])?;
                match self.position(&item)? {
                    Some(index) if name == "index" => return Ok(index.into()),
                    Some(index) => _ = self.lock().remove(index),
                    None if name == "discard" => {}
                    None => fail!("{} is not in {}", item.repr()?, self.kind.describe()),
                }
            }
            "count" => {
                let [wanted] = args.bind(name, ["item"])?;
                let matches =
                    this.items()?.into_iter().map(|it| equal(&it, &wanted).map(usize::from));
                return matches.sum::<Result<usize>>().map(Value::from);
            }
            "clear" => self.clear(),
            "reverse" => limits::spend(self.len() / 64).map(|()| self.lock().reverse())?,
            "copy" => return Ok(Seq::of(self.kind, self.to_vec())),
            "sort" => {
                let (key, is_reversed) = (args.take("key"), args.take("reverse").is_true());
                let key_of = |item: &Value| match key.given() {
                    Some(key) => call(key, Args::of([item.clone()])),
                    None => Ok(item.clone()),
                };
                let sorted = sort_by_key(self.to_vec(), is_reversed, key_of)?;
                *self.lock() = sorted;
            }
            _ => {
                let [other] = args.bind(name, ["other"])?;
                return set_operation(name, this.items()?, other.items()?);
            }
        }
        Ok(none())
    }

    fn insert(&self, this: &Value, index: usize, mut new: Vec<Value>) -> Result<()> {
        if self.kind == SeqKind::Set {
            let mut absent = Vec::new();
            for item in distinct(new)? {
                absent.extend(self.position(&item)?.is_none().then_some(item));
            }
            new = absent;
        }
        new.iter().try_for_each(memory::keep)?;
        Mutated::note(this);
        let mut items = self.lock();
        let index = index.min(items.len());
        items.splice(index..index, new);
        limits::check_items(items.len())
    }

    fn build(kind: SeqKind, origin: Option<Data>, items: OnceLock<Mutex<Vec<Value>>>) -> Value {
        Value::from_object(Seq { kind, origin, items, is_mutated: AtomicBool::new(false) })
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Value>> {
        let convert = || self.origin.iter().flat_map(Data::items).map(from_data).collect();
        self.items.get_or_init(|| Mutex::new(convert())).lock()
    }
}

/// The methods of a set that take another.
pub(super) fn set_operation(name: &str, left: Vec<Value>, right: Vec<Value>) -> Result {
    let (shared, only_left) = split(&left, &right)?;
    let (_, only_right) = split(&right, &left)?;
    match name {
        "union" => Seq::set([left, only_right].concat()),
        "intersection" => Seq::set(shared),
        "difference" => Seq::set(only_left),
        "symmetric_difference" => Seq::set([only_left, only_right].concat()),
        "issubset" => Ok(only_left.is_empty().into()),
        "issuperset" => Ok(only_right.is_empty().into()),
        "isdisjoint" => Ok(shared.is_empty().into()),
        _ => Ok((only_left.is_empty() && only_right.is_empty()).into()),
    }
}

/// The `items` that are among `others`, and those that are not.
fn split(items: &[Value], others: &[Value]) -> Result<(Vec<Value>, Vec<Value>)> {
    let others = others.iter().map(Key::of).collect::<Result<FxHashSet<Key>>>()?;
    let (mut among, mut rest) = (Vec::new(), Vec::new());
    for item in items {
        if others.contains(&Key::of(item)?) { &mut among } else { &mut rest }.push(item.clone());
    }
    Ok((among, rest))
}

fn distinct(items: Vec<Value>) -> Result<Vec<Value>> {
    let (mut seen, mut distinct) = (FxHashSet::default(), Vec::new());
    for item in items {
        distinct.extend(seen.insert(Key::of(&item)?).then_some(item));
    }
    Ok(distinct)
}

impl Object for Seq {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn is_true(self: &Arc<Self>) -> bool {
        self.kind == SeqKind::Generator || self.len() > 0
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Iter(Box::new(Live { seq: self.clone(), index: 0 }))
    }
}

struct Live {
    seq: Arc<Seq>,
    index: usize,
}

impl Iterator for Live {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        self.index += 1;
        self.seq.get(self.index - 1)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.seq.len().saturating_sub(self.index);
        (left, Some(left))
    }
}

impl Drop for Seq {
    fn drop(&mut self) {
        if let Some(items) = self.items.take() {
            memory::drop_contents(items.into_inner().into_iter());
        }
    }
}

impl std::fmt::Debug for Seq {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.kind.describe())
    }
}
