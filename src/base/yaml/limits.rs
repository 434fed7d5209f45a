//! Refuses the YAML that would take the parser too much time or memory. docs/projects.md states
//! these figures.

use std::cell::Cell;

use serde::de::{self, DeserializeSeed, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor};

use crate::base::{Code, Diagnostic, Span};

/// The parser's own limit is 128, but its time grows with the square of the depth before it says so.
const MAX_OPEN_BRACKETS: usize = 1000;
/// What aliases may add to a file, counting a value as its text and `VALUE_BYTES`.
const MAX_EXPANSION: usize = 64 << 20;
const VALUE_BYTES: usize = 64;

pub(super) enum Limit {
    Depth,
    Aliases,
}

impl Limit {
    /// For the limits of the parser itself.
    pub(super) fn of(error: &dbt_yaml::Error) -> Option<Limit> {
        match &*error.display_no_mark().to_string() {
            "recursion limit exceeded" => Some(Limit::Depth),
            "repetition limit exceeded" => Some(Limit::Aliases),
            _ => None,
        }
    }

    pub(super) fn exceeded(self, span: Span) -> Diagnostic {
        let (message, help) = match self {
            Limit::Depth => ("this YAML nests more than 128 deep", "look for unclosed brackets"),
            Limit::Aliases => ("the aliases of this YAML stand for too much", "split the file"),
        };
        Diagnostic::new(Code::LimitExceeded, span, message).help(help)
    }
}

pub(super) fn check(text: &str) -> Result<(), Limit> {
    if has_too_many_open_brackets(text.as_bytes()) {
        return Err(Limit::Depth);
    }
    let is_before_name = |at: usize| {
        text.as_bytes()
            .get(at + 1)
            .is_some_and(|it| it.is_ascii_alphanumeric() || b"_-".contains(it))
    };
    if [b'&', b'*']
        .iter()
        .all(|&sign| memchr::memchr_iter(sign, text.as_bytes()).any(is_before_name))
    {
        // Real files have a value for each ten bytes or more, which this leaves room for.
        let budget = Cell::new(Some(MAX_EXPANSION + text.len() * VALUE_BYTES / 8));
        _ = Counter(&budget).deserialize(dbt_yaml::Deserializer::from_str(text));
        budget.get().ok_or(Limit::Aliases)?;
    }
    Ok(())
}

/// Counts a bracket only where a value can start, so that those in prose are left out.
fn has_too_many_open_brackets(text: &[u8]) -> bool {
    if memchr::memchr2_iter(b'[', b'{', text).nth(MAX_OPEN_BRACKETS).is_none() {
        return false;
    }
    let (mut depth, mut starts_value, mut bytes) = (0_usize, true, text.iter());
    while let Some(&byte) = bytes.next().filter(|_| depth <= MAX_OPEN_BRACKETS) {
        match byte {
            b'[' | b'{' if starts_value || depth > 0 => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'\'' | b'"' if starts_value => _ = bytes.find(|&&it| it == byte || it == b'\n'),
            b'#' if starts_value => _ = bytes.find(|&&it| it == b'\n'),
            b' ' | b'\t' => continue,
            _ => {}
        }
        starts_value = b"[{,:-?#\n".contains(&byte);
    }
    depth > MAX_OPEN_BRACKETS
}

/// Walks a document with its aliases followed, keeping nothing, until the budget is gone.
#[derive(Clone, Copy)]
struct Counter<'a>(&'a Cell<Option<usize>>);

impl Counter<'_> {
    fn spend<E: de::Error>(self, bytes: usize) -> Result<(), E> {
        self.0.set(self.0.get().and_then(|left| left.checked_sub(bytes)));
        self.0.get().map(drop).ok_or_else(|| E::custom("too much"))
    }
}

impl<'de> DeserializeSeed<'de> for Counter<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        self.spend(VALUE_BYTES)?;
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident($($type:ty)?)),*) => {$(
        fn $visit<E>(self $(, _: $type)?) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for Counter<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("any value")
    }

    scalars!(visit_unit(), visit_none(), visit_bool(bool), visit_f64(f64));
    scalars!(visit_i64(i64), visit_u64(u64), visit_i128(i128), visit_u128(u128));

    fn visit_some<D: de::Deserializer<'de>>(self, inner: D) -> Result<(), D::Error> {
        self.deserialize(inner)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.spend(text.len())
    }

    fn visit_newtype_struct<D: de::Deserializer<'de>>(self, inner: D) -> Result<(), D::Error> {
        self.deserialize(inner)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while entries.next_entry_seed(self, self)?.is_some() {}
        Ok(())
    }

    fn visit_enum<A: EnumAccess<'de>>(self, tagged: A) -> Result<(), A::Error> {
        match tagged.variant::<String>()? {
            // That is how dbt-yaml passes a date on.
            (tag, date) if tag == "$dbt_yaml::private::Timestamp" => date.struct_variant(&[], self),
            (_, value) => value.newtype_variant_seed(self),
        }
    }
}
