//! Macros, and dbt's rules for finding one by name.

use std::sync::{Arc, LazyLock, OnceLock};

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::python::{self, Args};
use super::run::{Purpose, Run};
use super::syntax::Program;
use super::{Block, BlockKind, Rendered, Scope, blocks};
use crate::base::{Diagnostic, FileId, Kind, Span, TextRange, Value};

/// The package of the macros that come with dbt. Their spans are nowhere.
pub const BUILT_IN_PACKAGE: &str = "dbt";

/// A macro, generic test or materialization. Its body compiles on first use.
pub struct Macro {
    /// dbt's name for it: `test_x` for `{% test x %}`, `materialization_x_bigquery` and so on.
    pub name: Arc<str>,
    pub package: Arc<str>,
    pub block: Block,
    file_text: Arc<str>,
    /// Set on a built-in macro that only dispatches, to the implementation whose signature it has.
    dispatches_to: Option<Arc<Macro>>,
    program: OnceLock<Result<Arc<Program>, Diagnostic>>,
}

impl Macro {
    pub fn parse_file(
        text: &Arc<str>,
        file: FileId,
        package: &Arc<str>,
    ) -> (Vec<Arc<Macro>>, Vec<Diagnostic>) {
        let (blocks, errors) = blocks(text, file);
        let macros = blocks.into_iter().filter(|block| block.kind.is_macro()).map(|block| {
            Arc::new(Macro {
                name: dbt_name(text, &block),
                package: package.clone(),
                block,
                file_text: text.clone(),
                dispatches_to: None,
                program: OnceLock::new(),
            })
        });
        (macros.collect(), errors)
    }

    /// The block as written, from its opening tag to its closing one.
    pub fn text(&self) -> &str {
        &self.file_text[self.block.span.range]
    }

    /// Compiles the body if that is not yet done.
    pub fn syntax_error(&self) -> Option<&Diagnostic> {
        self.program().err()
    }

    /// The result is in `value`: what the macro returned, or else its text.
    pub fn call(
        self: &Arc<Macro>,
        positional: &[Value],
        named: &[(Arc<str>, Value)],
        scope: &Scope,
    ) -> Rendered {
        let home = if self.block.span.is_nowhere() { Span::NOWHERE } else { self.block.span };
        if let Some(error) = self.syntax_error() {
            return Rendered { error: Some(error.clone()), ..Rendered::empty(home) };
        }
        let names_a_node = self.name.starts_with("generate_") && self.name.ends_with("_name");
        let purpose = if names_a_node { Purpose::Naming } else { Purpose::Macro };
        Run::start(scope, home, purpose, |run| {
            let name_span = if home.is_nowhere() { home } else { self.block.name_span };
            run.arrive(name_span);
            let args = Args {
                positional: positional.iter().map(python::from_data).collect(),
                named: named
                    .iter()
                    .map(|(name, it)| (name.clone(), python::from_data(it)))
                    .collect(),
                guide: None,
            };
            let value = run.call_macro(self, args)?;
            run.emit(&value, true)?;
            python::to_data(&value, &Value::new(Kind::Unknown, name_span))
        })
    }

    pub(super) fn program(&self) -> Result<&Arc<Program>, &Diagnostic> {
        self.program.get_or_init(|| self.compile()).as_ref()
    }

    fn compile(&self) -> Result<Arc<Program>, Diagnostic> {
        let Block { name_span, body, kind, .. } = self.block;
        let signature = TextRange::new(name_span.range.end(), body.range.start());
        if let Some(implementation) = &self.dispatches_to {
            let parameters = &implementation.program().map_err(Clone::clone)?.main().parameters;
            let arguments = parameters.iter().map(|parameter| &parameter.name).join(", ");
            let (signature, name) = (&self.file_text[signature], &self.name);
            let call = format!("adapter.dispatch('{name}', '{BUILT_IN_PACKAGE}')({arguments})");
            return Program::macro_body(
                &format!("{signature}{{{{ return({call}) }}}}"),
                Span::NOWHERE,
            );
        }
        let rest = signature.cover(body.range);
        let span = if body.is_nowhere() { Span::NOWHERE } else { Span::new(body.file, rest) };
        if kind == BlockKind::Materialization {
            // Its options are no parameters. There is always room for an empty list: `, default`.
            let width = signature.len().saturating_sub("%}".len());
            let text = format!("{:width$}%}}{}", "()", &self.file_text[body.range]);
            return Program::macro_body(&text, span);
        }
        Program::macro_body(&self.file_text[rest], span)
    }
}

impl std::fmt::Debug for Macro {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.package, self.name)
    }
}

fn dbt_name(text: &str, block: &Block) -> Arc<str> {
    match block.kind {
        BlockKind::Test => format!("test_{}", block.name).into(),
        BlockKind::Materialization => {
            let options = &text[block.name_span.range.end()..block.body.range.start()];
            let adapter =
                options.split_once("adapter").and_then(|(_, it)| it.split(['\'', '"']).nth(1));
            format!("materialization_{}_{}", block.name, adapter.unwrap_or("default")).into()
        }
        _ => block.name.clone(),
    }
}

/// Every macro of a project, of its packages and of the built-in package `dbt`.
pub struct Macros {
    root: Arc<str>,
    packages: IndexMap<Arc<str>, Package, FxBuildHasher>,
    dispatch: Vec<(Arc<str>, Vec<Arc<str>>)>,
}

pub(super) type Package = IndexMap<Arc<str>, Arc<Macro>, FxBuildHasher>;

impl Macros {
    /// `dispatch` is the root project's config of that name: a search order for each namespace.
    pub fn new(
        root: Arc<str>,
        packages: Vec<(Arc<str>, Vec<Arc<Macro>>)>,
        dispatch: Vec<(Arc<str>, Vec<Arc<str>>)>,
    ) -> Macros {
        let packages = packages.into_iter().map(|(name, macros)| (name, package(macros))).collect();
        Macros { root, packages, dispatch }
    }

    /// What the bare `name` means in a node of `package`.
    pub fn resolve(&self, package: &str, name: &str) -> Option<&Arc<Macro>> {
        self.resolve_in_project(package, name).or_else(|| BUILT_IN.get(name))
    }

    /// The macro that `package` itself defines.
    pub fn get(&self, package: &str, name: &str) -> Option<&Arc<Macro>> {
        self.package(package)?.get(name)
    }

    /// What `adapter.dispatch(name, namespace)` finds in a node of `package`.
    pub fn dispatch(
        &self,
        package: &str,
        name: &str,
        namespace: Option<&str>,
    ) -> Option<&Arc<Macro>> {
        let names = DISPATCH_PREFIXES.map(|prefix| [prefix, name].concat());
        let find_in = |package: &str| names.iter().find_map(|name| self.get(package, name));
        let configured = self.dispatch.iter().find(|(it, _)| Some(&**it) == namespace);
        match (configured, namespace) {
            (Some((_, order)), _) if !order.is_empty() => order.iter().find_map(|it| find_in(it)),
            (_, Some(namespace)) if self.package(namespace).is_some() => {
                find_in(&self.root).or_else(|| find_in(namespace))
            }
            _ => names.iter().find_map(|name| self.resolve(package, name)),
        }
    }

    /// The macros that the text of `caller` calls, on any of its branches.
    pub fn called_by(&self, caller: &Macro) -> Vec<&Arc<Macro>> {
        if let Some(implementation) = &caller.dispatches_to {
            let bare = without_prefix(&implementation.name).unwrap_or_default();
            return Vec::from_iter(self.dispatch(&self.root, bare, Some(BUILT_IN_PACKAGE)));
        }
        let called = |(path, arguments): (&str, &str)| match path.rsplit_once('.') {
            Some(("adapter", "dispatch")) => {
                let arguments = arguments.split(')').next()?;
                let mut strings = arguments.split(['\'', '"']).skip(1).step_by(2);
                let (first, second) = (strings.next()?, strings.next());
                match arguments.trim_start().starts_with("macro_namespace") {
                    true => self.dispatch(&caller.package, second?, Some(first)),
                    false => self.dispatch(&caller.package, first, second),
                }
            }
            Some((package, name)) => self.get(package, name),
            None => self.resolve(&caller.package, path),
        };
        let body = &caller.file_text[caller.block.body.range];
        super::syntax::calls(body).filter_map(called).unique_by(|it| Arc::as_ptr(it)).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Macro>> {
        self.packages.values().chain([&*BUILT_IN]).flat_map(Package::values)
    }

    pub(super) fn resolve_in_project(&self, package: &str, name: &str) -> Option<&Arc<Macro>> {
        [package, &self.root].into_iter().find_map(|it| self.packages.get(it)?.get(name))
    }

    pub(super) fn package(&self, name: &str) -> Option<&Package> {
        if name == BUILT_IN_PACKAGE { Some(&BUILT_IN) } else { self.packages.get(name) }
    }
}

/// Whether dbt has a macro of this name, with or without a dispatch prefix, that we do not. Most are
/// parts of its materializations, so a project's override of one is never called here.
pub fn is_unsupported_dbt_macro(name: &str) -> bool {
    static NAMES: LazyLock<FxHashSet<&str>> =
        LazyLock::new(|| include_str!("dbt/unsupported.txt").lines().collect());
    NAMES.contains(without_prefix(name).unwrap_or(name))
}

fn without_prefix(name: &str) -> Option<&str> {
    DISPATCH_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix))
}

const DISPATCH_PREFIXES: [&str; 2] = ["bigquery__", "default__"];

/// The files hold only implementations. Each gets the macro that dispatches to it.
static BUILT_IN: LazyLock<Package> = LazyLock::new(|| {
    let files = [
        include_str!("dbt/cross_database.sql"),
        include_str!("dbt/dates.sql"),
        include_str!("dbt/gateway.sql"),
        include_str!("dbt/nodes.sql"),
        include_str!("dbt/relations.sql"),
        include_str!("dbt/statements.sql"),
        include_str!("dbt/tests.sql"),
    ];
    let name = BUILT_IN_PACKAGE.into();
    let parse = |text: &str| Macro::parse_file(&text.into(), Span::NOWHERE.file, &name).0;
    let written: Vec<Arc<Macro>> = files.into_iter().flat_map(parse).collect();
    let mut macros = package(written.clone());
    for implementation in written {
        let Some(bare) = without_prefix(&implementation.name).map(Arc::<str>::from) else {
            continue;
        };
        macros.entry(bare.clone()).or_insert_with(|| {
            Arc::new(Macro {
                name: bare.clone(),
                package: name.clone(),
                block: Block { name: bare, ..implementation.block.clone() },
                file_text: implementation.file_text.clone(),
                dispatches_to: Some(implementation),
                program: OnceLock::new(),
            })
        });
    }
    macros
});

fn package(macros: Vec<Arc<Macro>>) -> Package {
    macros.into_iter().map(|it| (it.name.clone(), it)).collect()
}
