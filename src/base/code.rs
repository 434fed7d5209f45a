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
    ($($variant:ident = $name:literal, $severity:ident;)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Code {
            $($variant,)*
        }

        impl Code {
            pub const ALL: &[Code] = &[$(Code::$variant,)*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Code::$variant => $name,)*
                }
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
    UnreadableFile = "unreadable-file", Error;
    YamlSyntax = "yaml-syntax", Error;
    JinjaSyntax = "jinja-syntax", Error;
    JinjaError = "jinja-error", Error;
    SqlSyntax = "sql-syntax", Error;
    LimitExceeded = "limit-exceeded", Error;
    Profile = "profile", Error;
    MissingPackage = "missing-package", Error;
    DuplicateName = "duplicate-name", Error;
    DuplicateRelation = "duplicate-relation", Error;
    UnknownRef = "unknown-ref", Error;
    UnknownSource = "unknown-source", Error;
    UndefinedVar = "undefined-var", Error;
    DependencyCycle = "dependency-cycle", Error;
    Unsupported = "unsupported", Warning;

    InvalidType = "invalid-type", Error;
    InvalidValue = "invalid-value", Error;
    MissingKey = "missing-key", Error;
    UnknownKey = "unknown-key", Warning;
    UnknownMaterialization = "unknown-materialization", Error;
    InvalidSeed = "invalid-seed", Error;

    ExecuteExtMaterialization = "execute-ext-materialization", Error;
    VariableSetConflict = "variable-set-conflict", Error;
    VariableSetTypesConflict = "variable-set-types-conflict", Error;
    VariableSetEmpty = "variable-set-empty", Error;
    WorkerPoolSize = "worker-pool-size", Error;

    NullParameter = "null-parameter", Error;
    ComplexParameter = "complex-parameter", Error;
    UnknownParameterType = "unknown-parameter-type", Error;
    ParameterName = "parameter-name", Error;
    ParameterValue = "parameter-value", Error;
    UnboundParameter = "unbound-parameter", Error;
    UnusedParameter = "unused-parameter", Warning;

    IncrementalStrategy = "incremental-strategy", Error;
    IngestionTimePartitioning = "ingestion-time-partitioning", Error;
    CopyPartitions = "copy-partitions", Error;
    OverwriteUniqueKey = "overwrite-unique-key", Error;
    OverwritePartition = "overwrite-partition", Error;
    OverwriteParameter = "overwrite-parameter", Error;
    OverwriteMode = "overwrite-mode", Error;
    DuplicateBucket = "duplicate-bucket", Warning;

    SkipUnchanged = "skip-unchanged", Error;
    StableUnstableConflict = "stable-unstable-conflict", Error;
    UpdateExcludeConflict = "update-exclude-conflict", Error;
    UnknownColumn = "unknown-column", Error;
    IsIncrementalUnsupported = "is-incremental-unsupported", Warning;

    UnfilteredRead = "unfiltered-read", Warning;
    ParameterInDefinition = "parameter-in-definition", Error;
    IgnoredPoolSize = "ignored-pool-size", Warning;
    IncomparableColumn = "incomparable-column", Warning;
    SharedStaging = "shared-staging", Warning;

    RunFailed = "run-failed", Error;
}

impl std::fmt::Display for Code {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.as_str())
    }
}
