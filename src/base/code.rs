//! The stable codes of findings. A code is never renamed or reused.

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    Error,
    Warning,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        match self {
            Severity::Error => "error",
            Severity::Warning => "warning",
        }
    }
}

macro_rules! codes {
    ($($(#[doc = $doc:literal])+ $variant:ident = $name:literal, $severity:ident;)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Code {
            $($(#[doc = $doc])+ $variant,)*
        }

        impl Code {
            pub const ALL: &[Code] = &[$(Code::$variant,)*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Code::$variant => $name,)*
                }
            }

            /// The lines of the code's entry in the reference, in Markdown.
            pub fn explanation(self) -> impl Iterator<Item = &'static str> {
                let lines: &[&str] = match self {
                    $(Code::$variant => &[$($doc),+],)*
                };
                lines.iter().map(|line| line.trim())
            }

            pub fn severity(self) -> Severity {
                match self {
                    $(Code::$variant => Severity::$severity,)*
                }
            }
        }
    };
}

codes! {
    /// A file of the project cannot be read, or is not UTF-8. Save it as UTF-8; a byte order mark
    /// is fine.
    UnreadableFile = "unreadable-file", Error;
    /// A YAML file does not parse, so nothing in it counts. Jinja that starts a value needs quotes:
    /// `schema: "{{ target.schema }}"`.
    YamlSyntax = "yaml-syntax", Error;
    /// A template does not parse: a tag, a block, a bracket or a string is left open, or an
    /// expression is malformed.
    JinjaSyntax = "jinja-syntax", Error;
    /// A template fails while it renders: it calls a macro that does not exist, uses a value in a
    /// way that its type does not allow, or raises an error. What needs the warehouse or an unset
    /// environment variable is unknown offline, and is no error.
    JinjaError = "jinja-error", Error;
    /// The compiled SQL has a fault that BigQuery is certain to refuse, such as an unbalanced
    /// bracket, an open string, an empty clause or a stray comma. Syntax that is merely unknown to
    /// dbt-fanout is never reported. A fault that an `incremental` model has only when
    /// `is_incremental()` is false is a warning.
    SqlSyntax = "sql-syntax", Error;
    /// A file, a template or a list of sets is past one of dbt-fanout's limits. The message gives
    /// the limit.
    LimitExceeded = "limit-exceeded", Error;
    /// `profiles.yml`, the profile or its target is missing or wrong. Editing and `check` go on
    /// without one, as does `--local`.
    Profile = "profile", Error;
    /// The project lists a package that is not installed. Run `dbt-fanout deps`.
    MissingPackage = "missing-package", Error;
    /// Two enabled nodes have one name. Models, seeds and snapshots share their names. Rename one,
    /// or disable it.
    DuplicateName = "duplicate-name", Error;
    /// Two nodes would write the same table. Give one of them another `alias` or `schema`.
    DuplicateRelation = "duplicate-relation", Error;
    /// A `ref` names nothing, or a node that is disabled, is in several packages, or has an
    /// `access` that keeps the reader out. In a data test it is a warning, since dbt then leaves
    /// the test out.
    UnknownRef = "unknown-ref", Error;
    /// A `source` names a source or a table that no properties file declares, or that is disabled.
    UnknownSource = "unknown-source", Error;
    /// A `var` has neither a value nor a default. Set it under `vars` in `dbt_project.yml`, pass
    /// `--vars`, or give the call a second argument.
    UndefinedVar = "undefined-var", Error;
    /// A node reads itself, directly or through others. A model reads its own table as `{{ this
    /// }}`.
    DependencyCycle = "dependency-cycle", Error;
    /// dbt can build this and dbt-fanout cannot: a Python model, a custom materialization, or an
    /// override of a macro that the built-in materializations never call. A run that selects the
    /// node is refused before it writes anything. Build the node with dbt, and `--exclude` it here.
    Unsupported = "unsupported", Warning;

    /// A config has a value of the wrong type, such as `'true'` in quotes, or one mapping where a
    /// list of them belongs.
    InvalidType = "invalid-type", Error;
    /// A config has a value that it does not allow. Where dbt goes on with a default, it is a
    /// warning.
    InvalidValue = "invalid-value", Error;
    /// A mapping lacks a key that it needs, such as the `field` of `partition_by`.
    MissingKey = "missing-key", Error;
    /// A mapping such as `execute_ext` or `partition_by` has a key that nothing reads. A config
    /// itself may have any key, so there it is reported only if it belongs in `execute_ext`, or is
    /// a near miss of a known one and no macro reads it.
    UnknownKey = "unknown-key", Warning;
    /// `materialized` names neither a built-in materialization nor one of the project's.
    UnknownMaterialization = "unknown-materialization", Error;
    /// A seed's CSV is malformed, or one of its cells does not fit the column's type.
    InvalidSeed = "invalid-seed", Error;

    /// `execute_ext` works only with the materializations `incremental_ext` and `script`.
    ExecuteExtMaterialization = "execute-ext-materialization", Error;
    /// `execute_ext` has more than one of `variable_set_values`, `variable_set_relation` and
    /// `variable_set_sql`. Keep one.
    VariableSetConflict = "variable-set-conflict", Error;
    /// `variable_set_types` goes only with `variable_set_values`. Sets from a relation or a query
    /// take the types of its columns, which a `CAST` can change.
    VariableSetTypesConflict = "variable-set-types-conflict", Error;
    /// An `incremental_ext` model has `execute_ext` and no sets. It needs at least one, since its
    /// table is created from the first.
    VariableSetEmpty = "variable-set-empty", Error;
    /// `worker_pool_size` must be a whole number: 1 to 1024, 0 for dbt's `threads`, or -1 for one
    /// worker for each set.
    WorkerPoolSize = "worker-pool-size", Error;

    /// A set gives a parameter the value null. Pass a stand-in value, and turn it back with
    /// `NULLIF`.
    NullParameter = "null-parameter", Error;
    /// A parameter is a list or a mapping, or is declared as an ARRAY, a STRUCT or a RANGE.
    /// Parameters are scalars: make a set for each element, or pass a string and `SPLIT` it.
    ComplexParameter = "complex-parameter", Error;
    /// `variable_set_types` names a type that BigQuery lacks, such as `VARCHAR` for `STRING`.
    UnknownParameterType = "unknown-parameter-type", Error;
    /// A set has a key that cannot name a parameter, or has one name twice. A name is letters,
    /// digits and underscores, with no `@` and no digit first, and its letter case does not count.
    ParameterName = "parameter-name", Error;
    /// A value does not fit its parameter's type, as `2026-02-30` is no DATE.
    ParameterValue = "parameter-value", Error;
    /// The SQL uses an `@parameter` that some or all of the sets lack, or the model has no sets.
    UnboundParameter = "unbound-parameter", Error;
    /// The sets have a parameter that the SQL never uses, so sets that differ only in it do the
    /// same work. An overwrite is exempt, since its parameter names the partition.
    UnusedParameter = "unused-parameter", Warning;

    /// The materialization has no such `incremental_strategy`. `incremental_ext` has `merge` and
    /// `insert_overwrite`. To append, use `merge` without a `unique_key`.
    IncrementalStrategy = "incremental-strategy", Error;
    /// `incremental_ext` does not support `time_ingestion_partitioning`. Partition by a column of
    /// the model.
    IngestionTimePartitioning = "ingestion-time-partitioning", Error;
    /// Only a plain `incremental` model with `insert_overwrite` or `microbatch` can have
    /// `copy_partitions`. Remove it.
    CopyPartitions = "copy-partitions", Error;
    /// An `insert_overwrite` fan-out replaces whole partitions, and takes no `unique_key`. Remove
    /// the key, or use `merge`.
    OverwriteUniqueKey = "overwrite-unique-key", Error;
    /// The strategy needs a `partition_by` that the model lacks. An `insert_overwrite` fan-out
    /// needs one by time: a `date`, a `datetime` or a `timestamp`, and one of the last two for
    /// hours.
    OverwritePartition = "overwrite-partition", Error;
    /// Each set of an `insert_overwrite` fan-out must have exactly one parameter, with the same
    /// name in all, whose value is a date or a time within the partition to replace.
    OverwriteParameter = "overwrite-parameter", Error;
    /// `insert_overwrite_mode` must be `consistency` or `scalability`.
    OverwriteMode = "overwrite-mode", Error;
    /// Two sets of an overwrite name the same partition. The first runs, and the later one is
    /// skipped.
    DuplicateBucket = "duplicate-bucket", Warning;

    /// `merge_skip_unchanged` needs the `merge` strategy, a `unique_key`, and at least one column
    /// to compare that is no part of the key.
    SkipUnchanged = "skip-unchanged", Error;
    /// `stable_columns` and `unstable_columns` exclude each other. Keep one.
    StableUnstableConflict = "stable-unstable-conflict", Error;
    /// `merge_update_columns` and `merge_exclude_columns` exclude each other. Keep one.
    UpdateExcludeConflict = "update-exclude-conflict", Error;
    /// The SQL names a column that nothing in scope has, or the config names one that the model
    /// lacks: in `partition_by`, `cluster_by`, `unique_key`, `merge_update_columns`,
    /// `stable_columns` or `unstable_columns`.
    ///
    /// An alias of the same select list counts as a column, since a BigQuery project can allow that.
    ///
    /// It is reported only when every column in scope is known for certain, from seeds and from the
    /// SQL of models. A source's columns never are, since its properties, `catalog.json` and the
    /// stored schemas may be partial or stale. A run refuses a config that has this finding, and
    /// leaves the names in SQL to BigQuery.
    UnknownColumn = "unknown-column", Error;
    /// `is_incremental()` is always false in an `incremental_ext` model, so its block never runs.
    /// Filter by the set's `@parameter`.
    IsIncrementalUnsupported = "is-incremental-unsupported", Warning;

    /// An `insert_overwrite` fan-out reads a table that no condition on the parameter reaches. Each
    /// set then pays for the whole table, and keeps one partition of the result.
    ///
    /// A condition counts wherever the rows pass through it: in the same query, in a later CTE, or
    /// by way of a join. Seeds are exempt, and so is a subquery that looks up a value beside a
    /// table that is filtered.
    UnfilteredRead = "unfiltered-read", Warning;
    /// A script or a `sql_header` uses an `@parameter` in the body of a view or of a SQL function,
    /// where BigQuery refuses it. Give the function an argument and pass the parameter to that, or
    /// filter where the view is read.
    ParameterInDefinition = "parameter-in-definition", Error;
    /// An overwrite asks for several workers in `consistency` mode, which is the default. BigQuery
    /// allows one transaction on a table at a time, so the sets run one by one. Remove
    /// `worker_pool_size`, or set `insert_overwrite_mode` to `scalability`.
    IgnoredPoolSize = "ignored-pool-size", Warning;
    /// `merge_skip_unchanged` would compare a column that is or holds JSON or GEOGRAPHY. BigQuery
    /// has no equality for those, so the MERGE fails. List the column in `unstable_columns`, take
    /// it out of `stable_columns`, or select it as a string.
    IncomparableColumn = "incomparable-column", Warning;
    /// Each set of a `script` creates, replaces, empties or drops the same lasting table. Sets that
    /// run at once then read and erase each other's rows. Stage with `create temp table`, which
    /// belongs to one set. `create table if not exists` is exempt, and so is a `worker_pool_size`
    /// of 1.
    SharedStaging = "shared-staging", Warning;

    /// BigQuery refused a statement, or a set failed, in a run that was started from the editor.
    /// The finding goes with the model's next edit or run.
    RunFailed = "run-failed", Error;
}

impl std::fmt::Display for Code {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::Code;

    const HEAD: &str = "# Diagnostics

Every finding of `dbt-fanout check` and of the language server has one of these codes. An error makes \
`check` exit with 1. [Editing](editing.md#quick-fixes) lists the quick fixes.

<!-- Generated from src/base/code.rs by `UPDATE_EXPECT=1 cargo test --lib reference`. -->
";

    #[test]
    fn the_reference_is_current() {
        let entry = |code: &Code| {
            let text = code.explanation().join(" ").replace("  ", "\n\n");
            format!("\n## {code}\n\nSeverity: {}.\n\n{text}\n", code.severity().as_str())
        };
        let entries = Code::ALL.iter().sorted_by_key(|code| code.as_str()).map(entry).join("");
        expect_test::expect_file!["../../docs/diagnostics.md"]
            .assert_eq(&[HEAD, &entries].concat());
    }
}
