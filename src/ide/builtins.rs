//! The names that dbt gives a template, from `builtins.txt`.

use std::sync::LazyLock;

#[derive(Debug, PartialEq)]
pub(super) struct Builtin {
    /// With its owner, as in `target.name`.
    pub name: &'static str,
    /// The name, with any parameters.
    pub signature: &'static str,
    pub doc: &'static str,
}

pub(super) static BUILTINS: LazyLock<Vec<Builtin>> = LazyLock::new(|| {
    let lines = include_str!("builtins.txt").lines().filter(|line| !line.starts_with('#'));
    let builtin = |(signature, doc): (&'static str, &'static str)| Builtin {
        name: signature.split('(').next().unwrap_or_default(),
        signature,
        doc,
    };
    lines.filter_map(|line| line.split_once(": ")).map(builtin).collect()
});

impl Builtin {
    pub fn find(name: &str) -> Option<&'static Builtin> {
        BUILTINS.iter().find(|builtin| builtin.name == name)
    }

    pub fn is_function(&self) -> bool {
        self.signature != self.name
    }
}
