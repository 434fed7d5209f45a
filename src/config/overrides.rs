//! The macros of dbt's own materializations. Ours are native and call none of them, so a project
//! that overrides one expects something that we would not do.

const TABLES: &[&str] = &["table", "incremental", "incremental_ext", "snapshot"];
const MERGES: &[&str] = &["incremental", "incremental_ext"];
const RELATIONS: &[&str] = &["view", "table", "incremental", "incremental_ext", "snapshot", "seed"];

/// Each macro, and the materializations that would call it.
const MACROS: &[(&str, &[&str])] = &[
    ("create_table_as", &["table", "incremental", "snapshot"]),
    ("get_create_table_as_sql", &["table", "incremental", "snapshot"]),
    ("bq_create_table_as", &["incremental"]),
    ("create_view_as", &["view"]),
    ("get_create_view_as_sql", &["view"]),
    ("create_or_replace_view", &["view"]),
    ("partition_by", TABLES),
    ("cluster_by", TABLES),
    ("bigquery_table_options", &["table", "incremental", "incremental_ext", "snapshot", "seed"]),
    ("bigquery_view_options", &["view"]),
    ("bigquery_options", RELATIONS),
    ("get_merge_sql", MERGES),
    ("get_merge_update_columns", MERGES),
    ("get_merge_unique_key_match", MERGES),
    ("bq_generate_incremental_merge_build_sql", MERGES),
    ("bq_incremental_ext_script", &["incremental_ext"]),
    ("bq_generate_incremental_build_sql", &["incremental"]),
    ("bq_insert_overwrite_sql", &["incremental"]),
    ("bq_static_insert_overwrite_sql", &["incremental"]),
    ("bq_dynamic_insert_overwrite_sql", &["incremental"]),
    ("get_insert_overwrite_merge_sql", &["incremental"]),
    ("declare_dbt_max_partition", &["incremental"]),
    ("process_schema_changes", MERGES),
    ("check_for_schema_changes", MERGES),
    ("sync_column_schemas", MERGES),
    ("alter_relation_add_remove_columns", MERGES),
    ("alter_column_type", MERGES),
    ("should_full_refresh", MERGES),
    ("snapshot_staging_table", &["snapshot"]),
    ("snapshot_merge_sql", &["snapshot"]),
    ("snapshot_hash_arguments", &["snapshot"]),
    ("snapshot_get_time", &["snapshot"]),
    ("snapshot_timestamp_strategy", &["snapshot"]),
    ("snapshot_check_strategy", &["snapshot"]),
    ("build_snapshot_table", &["snapshot"]),
    ("create_csv_table", &["seed"]),
    ("reset_csv_table", &["seed"]),
    ("load_csv_rows", &["seed"]),
    ("get_test_sql", &["test"]),
    ("run_hooks", RELATIONS),
    ("apply_grants", RELATIONS),
    ("get_grant_sql", RELATIONS),
    ("get_revoke_sql", RELATIONS),
    ("persist_docs", RELATIONS),
    ("alter_column_comment", RELATIONS),
    ("alter_relation_comment", RELATIONS),
];

/// The materializations that dbt would build differently if the project had a macro of this name.
pub fn overridden_by(name: &str) -> &'static [&'static str] {
    let name = name.strip_prefix("bigquery__").or(name.strip_prefix("default__")).unwrap_or(name);
    MACROS
        .iter()
        .find(|(known, _)| *known == name)
        .map_or(&[], |(_, materializations)| materializations)
}
