//! The arguments of a call, and their binding to a native function's parameters.

use std::sync::Arc;

use minijinja::Value;

use super::Py;
use crate::base::Value as Data;
use crate::template::stop::{Result, fail};

#[derive(Default, Clone)]
pub(in crate::template) struct Args {
    pub(in crate::template) positional: Vec<Value>,
    pub(in crate::template) named: Vec<(Arc<str>, Value)>,
    /// For `config()`: how the arguments were written, by name or else by position.
    pub(in crate::template) guide: Option<Data>,
}

impl Args {
    pub(in crate::template) fn of(positional: impl Into<Vec<Value>>) -> Args {
        Args { positional: positional.into(), ..Args::default() }
    }

    /// A name that ends in `?` is optional, and is minijinja's undefined value if left out.
    pub(in crate::template) fn bind<const N: usize>(
        self,
        function: &str,
        names: [&str; N],
    ) -> Result<[Value; N]> {
        let given = self.positional.len();
        if given > N {
            fail!("`{function}` takes at most {N} arguments, but is given {given}");
        }
        let mut positional = self.positional.into_iter();
        let mut values: [Value; N] = std::array::from_fn(|_| positional.next().unwrap_or_default());
        for (name, value) in self.named {
            match names.iter().position(|it| it.trim_end_matches('?') == &*name) {
                Some(index) if index < given => fail!("`{function}` is given `{name}` twice"),
                Some(index) => values[index] = value,
                None => fail!("`{function}` has no parameter `{name}`"),
            }
        }
        match names.iter().zip(&values).find(|(name, it)| it.is_undefined() && !name.ends_with('?'))
        {
            Some((name, _)) => fail!("`{function}` needs its argument `{name}`"),
            None => Ok(values),
        }
    }

    /// Removes a keyword argument, which is minijinja's undefined value if there is none.
    pub(in crate::template) fn take(&mut self, name: &str) -> Value {
        let index = self.named.iter().position(|(it, _)| &**it == name);
        index.map(|index| self.named.remove(index).1).unwrap_or_default()
    }

    /// Removes the first positional argument.
    pub(in crate::template) fn shift(&mut self) -> Option<Value> {
        (!self.positional.is_empty()).then(|| self.positional.remove(0))
    }

    pub(in crate::template) fn has_unknown(&self) -> bool {
        self.positional.iter().chain(self.named.iter().map(|(_, it)| it)).any(Py::is_unknown)
    }
}
