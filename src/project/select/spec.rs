//! What a selector says, and the command line's way to write it.

use std::rc::Rc;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::project::Project;

/// Which tests come with the nodes that they read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Indirect {
    /// Those that read any selected node.
    Eager,
    /// Those that read only selected nodes.
    Cautious,
    /// Those that read only selected nodes, their ancestors and sources.
    Buildable,
    Empty,
}

#[derive(Debug)]
pub(super) enum Spec {
    Everything,
    Criterion(Criterion),
    Set {
        operator: Operator,
        parts: Vec<Rc<Spec>>,
        indirect: Indirect,
        /// For one word of the command line.
        text: Option<String>,
    },
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Operator {
    Union,
    Intersection,
    Difference,
}

#[derive(Debug, PartialEq)]
pub(super) struct Criterion {
    /// Such as `tag` or `config.materialized`.
    pub(super) method: String,
    pub(super) value: String,
    /// How many generations.
    pub(super) parents: Option<usize>,
    pub(super) children: Option<usize>,
    /// `@`.
    pub(super) with_parents_of_children: bool,
    pub(super) indirect: Indirect,
}

impl FromStr for Indirect {
    type Err = String;

    fn from_str(text: &str) -> Result<Indirect, String> {
        serde_json::from_value(text.to_lowercase().into())
            .map_err(|_| format!("`{text}` is not `eager`, `cautious`, `buildable` or `empty`"))
    }
}

impl Indirect {
    pub(super) fn of_project(project: &Project) -> Result<Indirect, String> {
        let flag = project.root().settings.get("flags").and_then(|it| it.get("indirect_selection"));
        flag.map_or(Ok(Indirect::Eager), |it| it.to_string().parse())
    }
}

impl Spec {
    /// Spaces join, and commas intersect.
    pub(super) fn parse_union(texts: &[String], indirect: Indirect) -> Result<Rc<Spec>, String> {
        let set = |operator, parts, text| Rc::new(Spec::Set { operator, parts, indirect, text });
        let intersection = |word: &str| {
            let criterion = |it| Ok(Rc::new(Spec::Criterion(Criterion::parse(it, indirect)?)));
            let parts = word.split(',').map(criterion).collect::<Result<_, String>>()?;
            Ok(set(Operator::Intersection, parts, Some(word.to_owned())))
        };
        let words = texts.iter().flat_map(|text| text.split_whitespace());
        Ok(set(Operator::Union, words.map(intersection).collect::<Result<_, String>>()?, None))
    }

    pub(super) fn set(operator: Operator, parts: Vec<Rc<Spec>>) -> Rc<Spec> {
        Rc::new(Spec::Set { operator, parts, indirect: Indirect::Eager, text: None })
    }

    pub(super) fn difference(included: Rc<Spec>, excluded: Rc<Spec>) -> Rc<Spec> {
        Spec::set(Operator::Difference, vec![included, excluded])
    }

    /// The words of `--select`, if this is the difference of that and `--exclude`.
    pub(super) fn written_parts(&self) -> impl Iterator<Item = (&str, &Rc<Spec>)> {
        let words = self.parts().first().map_or(&[][..], |included| included.parts());
        words.iter().filter_map(|word| match &**word {
            Spec::Set { text, .. } => Some((text.as_deref()?, word)),
            _ => None,
        })
    }

    fn parts(&self) -> &[Rc<Spec>] {
        if let Spec::Set { parts, .. } = self { parts } else { &[] }
    }
}

impl Criterion {
    /// `[@][[N]+][method:]value[+[N]]`.
    pub(super) fn parse(text: &str, indirect: Indirect) -> Result<Criterion, String> {
        let depth = |digits: &str| {
            let is_number = digits.bytes().all(|byte| byte.is_ascii_digit());
            is_number.then(|| digits.parse().unwrap_or(usize::MAX))
        };
        let rest = text.strip_prefix('@').unwrap_or(text);
        let (parents, rest) = (rest.split_once('+'))
            .and_then(|(digits, rest)| Some((Some(depth(digits)?), rest)))
            .unwrap_or((None, rest));
        let (children, rest) = (rest.rsplit_once('+'))
            .and_then(|(rest, digits)| Some((Some(depth(digits)?), rest)))
            .unwrap_or((None, rest));
        let is_method = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_.".contains(c))
        };
        let (method, value) = (rest.split_once(':').filter(|(method, _)| is_method(method)))
            .unwrap_or((default_method(rest), rest));
        let criterion = Criterion {
            method: method.to_owned(),
            value: value.to_owned(),
            parents,
            children,
            with_parents_of_children: text.starts_with('@'),
            indirect,
        };
        match criterion.with_parents_of_children && children.is_some() {
            true => Err(format!("`{text}` has both `@` and a `+` after it: keep one")),
            false => Ok(criterion),
        }
    }
}

fn default_method(value: &str) -> &'static str {
    let lower = value.to_lowercase();
    match [".sql", ".py", ".csv"].iter().any(|extension| lower.ends_with(extension)) {
        _ if value.contains(std::path::is_separator) => "path",
        true => "file",
        false => "fqn",
    }
}

#[cfg(test)]
mod tests {
    use regex::Regex;

    use super::*;

    #[test]
    fn any_text_is_read_as_the_grammar_says() {
        let grammar = Regex::new(r"^(@)?(?:(\d*)\+)?(?:([\w.]+):)?(.*?)(?:\+(\d*))?$").unwrap();
        let pieces = ["@", "+", "1", "23", ":", "tag", ".", "é", "*", "/", "a", "["];
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..20_000 {
            let text: String =
                (0..random.usize(..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let found = grammar.captures(&text).unwrap();
            let depth =
                |group| found.get(group).map(|it| it.as_str().parse().unwrap_or(usize::MAX));
            let expected = Criterion {
                method: found.get(3).map_or(default_method(&found[4]), |it| it.as_str()).into(),
                value: found[4].into(),
                parents: depth(2),
                children: depth(5),
                with_parents_of_children: found.get(1).is_some(),
                indirect: Indirect::Eager,
            };
            let is_valid = found.get(1).and(found.get(5)).is_none();
            let parsed = Criterion::parse(&text, Indirect::Eager).ok();
            assert_eq!(parsed, is_valid.then_some(expected), "{text}");
        }
    }
}
