//! Dicts: shared, mutable and in the order of insertion.

use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use indexmap::{Equivalent, IndexMap};
use minijinja::Value;
use minijinja::value::Object;
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxBuildHasher;

use super::memory::{self, Mutated};
use super::{Args, Py, Seq, SeqKind, View, from_data, none};
use crate::base::Value as Data;
use crate::template::limits;
use crate::template::stop::{Result, fail};

pub(in crate::template) struct Dict {
    /// The data that the entries come from when first needed, or else a guide to their spans.
    pub(super) origin: Option<Data>,
    entries: OnceLock<Mutex<Entries>>,
    is_mutated: AtomicBool,
}

type Entries = IndexMap<Key, (Value, Value), FxBuildHasher>;

/// Equal for values that Python takes as one key, such as `1`, `1.0` and `true`.
#[derive(PartialEq, Eq)]
pub(in crate::template) enum Key {
    Str(Value),
    Int(i64),
    Repr(String),
}

impl Key {
    pub(in crate::template) fn of(value: &Value) -> Result<Key> {
        Ok(match (value.view(), value.number()) {
            (View::Str(_), _) => Key::Str(value.clone()),
            (View::Int(int), _) if i64::try_from(int).is_ok() => Key::Int(int as i64),
            (_, Some(number)) if number.fract() == 0.0 && number.abs() < 9e15 => {
                Key::Int(number as i64)
            }
            (View::Dict(_) | View::Seq(Seq { kind: SeqKind::List | SeqKind::Set, .. }), _) => {
                fail!("{} cannot be a key, nor be in a set", value.describe())
            }
            _ => Key::Repr(value.repr()?),
        })
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Key::Str(text) => text.as_str().unwrap_or_default().hash(state),
            Key::Int(int) => int.hash(state),
            Key::Repr(repr) => repr.hash(state),
        }
    }
}

impl Equivalent<Key> for str {
    fn equivalent(&self, key: &Key) -> bool {
        matches!(key, Key::Str(text) if text.as_str() == Some(self))
    }
}

impl Dict {
    pub(super) const METHODS: &[&str] = &[
        "get",
        "keys",
        "values",
        "items",
        "update",
        "setdefault",
        "pop",
        "popitem",
        "copy",
        "clear",
        "fromkeys",
    ];

    pub(in crate::template) fn of(entries: impl IntoIterator<Item = (Value, Value)>) -> Result {
        Dict::default().filled(entries)
    }

    pub(in crate::template) fn from_named(
        entries: impl IntoIterator<Item = (impl Into<Value>, Value)>,
    ) -> Value {
        let entries = entries.into_iter().map(|(name, value)| (name.into(), value));
        let entries = entries.map(|(name, value)| (Key::Str(name.clone()), (name, value)));
        Value::from_object(Dict::build(None, Mutex::new(entries.collect()).into()))
    }

    /// Python's `dict(…)`.
    pub(in crate::template) fn from_args(args: Args) -> Result {
        Dict::of(given_entries("dict", args)?)
    }

    /// `items` are keys and values in turn.
    pub(in crate::template) fn literal(items: &[Value], guide: &Data) -> Result {
        let entries = items.chunks_exact(2).map(|pair| (pair[0].clone(), pair[1].clone()));
        Dict::build(Some(guide.clone()), Mutex::default().into()).filled(entries)
    }

    pub(super) fn lazy(data: &Data) -> Value {
        Value::from_object(Dict::build(Some(data.clone()), OnceLock::new()))
    }

    pub(in crate::template) fn len(&self) -> usize {
        self.untouched().map_or_else(|| self.lock().len(), |data| data.entries().len())
    }

    pub(in crate::template) fn get(&self, key: &Value) -> Result<Option<Value>> {
        let key = Key::of(key)?;
        Ok(self.lock().get(&key).map(|(_, value)| value.clone()))
    }

    pub(in crate::template) fn get_str(&self, key: &str) -> Option<Value> {
        self.lock().get(key).map(|(_, value)| value.clone())
    }

    pub(in crate::template) fn insert(&self, key: Value, value: Value) -> Result<()> {
        memory::keep(&key)?;
        memory::keep(&value)?;
        self.replace(key, value)
    }

    /// Inserts without charging for the value, for a caller whose keys are few.
    pub(in crate::template) fn replace(&self, key: Value, value: Value) -> Result<()> {
        let hashed = Key::of(&key)?;
        let mut entries = self.lock();
        entries.entry(hashed).or_insert((key, none())).1 = value;
        limits::check_items(entries.len())
    }

    pub(in crate::template) fn entries(&self) -> Vec<(Value, Value)> {
        self.lock().values().cloned().collect()
    }

    pub(super) fn keys(&self) -> Vec<Value> {
        self.lock().values().map(|(key, _)| key.clone()).collect()
    }

    /// The data that this still equals, since no one has looked inside.
    pub(super) fn untouched(&self) -> Option<&Data> {
        self.origin.as_ref().filter(|_| self.entries.get().is_none())
    }

    pub(super) fn mark_mutated(&self) -> bool {
        !self.is_mutated.swap(true, Ordering::Relaxed)
    }

    pub(super) fn clear(&self) {
        let entries = std::mem::take(&mut *self.lock());
        drop_entries(entries);
    }

    /// `this` is the value that holds `self`.
    pub(super) fn call_method(&self, this: &Value, name: &str, args: Args) -> Result {
        Ok(match name {
            "get" => {
                let [key, default] = args.bind(name, ["key", "default?"])?;
                if key.is_unknown() { key } else { self.get(&key)?.unwrap_or(default.or(())) }
            }
            "keys" => Seq::of(SeqKind::Keys, self.keys()),
            "values" => {
                Seq::of(SeqKind::Values, self.entries().into_iter().map(|it| it.1).collect())
            }
            "items" => Seq::of(SeqKind::Items, self.entries().into_iter().map(pair).collect()),
            "update" => {
                Mutated::note(this);
                let entries = given_entries(name, args)?;
                entries.into_iter().try_for_each(|(key, value)| self.insert(key, value))?.into()
            }
            "setdefault" => {
                let [key, default] = args.bind(name, ["key", "default?"])?;
                if let Some(value) = self.get(&key)? {
                    return Ok(value);
                }
                Mutated::note(this);
                self.insert(key, default.or(()))?;
                default.or(())
            }
            "pop" => {
                let [key, default] = args.bind(name, ["key", "default?"])?;
                limits::spend(self.len() / 64)?;
                let hashed = Key::of(&key)?;
                let removed = self.lock().shift_remove(&hashed);
                match removed {
                    Some((_, value)) => value,
                    None if default.is_undefined() => fail!("the dict has no key {}", key.repr()?),
                    None => default,
                }
            }
            "popitem" => {
                let Some((_, entry)) = self.lock().pop() else { fail!("the dict is empty") };
                pair(entry)
            }
            "copy" => {
                let entries = self.entries();
                Dict::build(self.origin.clone(), Mutex::default().into()).filled(entries)?
            }
            "fromkeys" => {
                let [keys, value] = args.bind(name, ["keys", "value?"])?;
                Dict::of(keys.items()?.into_iter().map(|key| (key, value.or(()))))?
            }
            _ => {
                self.clear();
                none()
            }
        })
    }

    fn filled(self, entries: impl IntoIterator<Item = (Value, Value)>) -> Result {
        entries.into_iter().try_for_each(|(key, value)| self.insert(key, value))?;
        Ok(Value::from_object(self))
    }

    fn build(origin: Option<Data>, entries: OnceLock<Mutex<Entries>>) -> Dict {
        Dict { origin, entries, is_mutated: AtomicBool::new(false) }
    }

    fn lock(&self) -> MutexGuard<'_, Entries> {
        let entry = |(key, value): &(Data, Data)| {
            let name = from_data(key);
            let hashed = Key::of(&name).unwrap_or_else(|_| Key::Repr(key.to_string()));
            (hashed, (name, from_data(value)))
        };
        let convert =
            || self.origin.as_ref().map_or(&[][..], Data::entries).iter().map(entry).collect();
        self.entries.get_or_init(|| Mutex::new(convert())).lock()
    }
}

fn pair((key, value): (Value, Value)) -> Value {
    Seq::tuple(vec![key, value])
}

/// The entries of a mapping or of a list of pairs, then the keyword arguments.
fn given_entries(function: &str, mut args: Args) -> Result<Vec<(Value, Value)>> {
    let named = std::mem::take(&mut args.named);
    let [source] = args.bind(function, ["entries?"])?;
    let mut entries = match source.view() {
        View::Seq(_) => {
            let entry = |pair: Value| match <[Value; 2]>::try_from(pair.items()?) {
                Ok([key, value]) => Ok((key, value)),
                Err(_) => fail!("`{function}` takes a dict, or pairs of a key and a value"),
            };
            source.items()?.into_iter().map(entry).collect::<Result<_>>()?
        }
        View::Str("") => Vec::new(),
        _ if source.is_undefined() => Vec::new(),
        _ => source.entries()?,
    };
    entries.extend(named.into_iter().map(|(name, value)| (name.into(), value)));
    Ok(entries)
}

fn drop_entries(entries: Entries) {
    memory::drop_contents(entries.into_values().flat_map(|(key, value)| [key, value]));
}

impl Default for Dict {
    fn default() -> Dict {
        Dict::build(None, Mutex::default().into())
    }
}

impl Object for Dict {
    fn is_true(self: &Arc<Self>) -> bool {
        self.len() > 0
    }
}

impl Drop for Dict {
    fn drop(&mut self) {
        if let Some(entries) = self.entries.take() {
            drop_entries(entries.into_inner());
        }
    }
}

impl std::fmt::Debug for Dict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a dict")
    }
}
