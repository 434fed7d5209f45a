//! dbt lets a config have any key, so one that is misspelt or misplaced is silently ignored.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

use crate::analysis::Analysis;
use crate::base::{Code, Diagnostic, closest};
use crate::config::EXECUTE_EXT_KEYS;
use crate::project::NodeId;

/// The keys that mean something on BigQuery.
pub const CONFIG_KEYS: &str = "access alias batch_size begin check_cols cluster_by column_types \
    concurrent_batches contract database dataset dbt_valid_to_current delimiter docs \
    enable_change_history enable_changetracking enable_refresh enabled error_if event_time \
    execute_ext fail_calc freshness full_refresh grant_access_to grants group hard_deletes \
    hours_to_expiration incremental_predicates incremental_strategy insert_overwrite_mode \
    invalidate_hard_deletes kms_key_name labels labels_from_meta limit loaded_at_field \
    loaded_at_query lookback mark_relations materialized max_staleness merge_exclude_columns \
    merge_keys_move merge_skip_unchanged merge_update_columns meta on_configuration_change \
    on_schema_change partition_by partition_expiration_days partitions persist_docs post-hook \
    post_hook pre-hook pre_hook predicates project quote_columns quoting refresh_interval_minutes \
    require_partition_filter resource_tags schema severity snapshot_meta_column_names sql_header \
    stable_columns store_failures store_failures_as strategy tags target_database target_schema \
    unique_key unstable_columns updated_at warn_if where";

/// Near misses that other warehouses' adapters read.
const FOREIGN_KEYS: [&str; 2] = ["clustered_by", "partitioned_by"];

static KNOWN: LazyLock<FxHashSet<&str>> =
    LazyLock::new(|| CONFIG_KEYS.split(' ').chain(FOREIGN_KEYS).collect());

pub(super) fn check(analysis: &Analysis, id: NodeId, findings: &mut Vec<Diagnostic>) {
    let (project, declaration) = (analysis.project(), analysis.project().declaration(id));
    if !declaration.package.is_root {
        return;
    }
    let config = project.node(id).config.to_value();
    for (key, name) in config.entries().iter().filter_map(|(key, _)| Some((key, key.as_str()?))) {
        if KNOWN.contains(name) {
            continue;
        }
        let finding = |message: String| Diagnostic::new(Code::UnknownKey, key.span, message);
        let finding = match closest(name, CONFIG_KEYS.split(' ')) {
            _ if EXECUTE_EXT_KEYS.contains(&name) => {
                finding(format!("`{name}` is ignored outside `execute_ext`")).help("move it there")
            }
            Some(meant)
                if strsim::osa_distance(&name.to_lowercase(), meant) <= 1 + name.len() / 12 =>
            {
                finding(format!("there is no config `{name}`, so this is ignored"))
                    .respell(name, meant)
            }
            _ => continue,
        };
        let own = project.files().get(declaration.span.file).and_then(|file| file.text().ok());
        let macros = project.macros().iter().map(|it| it.text());
        let calls = ["get('", "get(\"", "require('", "require(\""].map(|it| format!("{it}{name}"));
        let is_read = |text: &str| {
            let mut ends = calls.iter().flat_map(|call| text.split(call).skip(1));
            ends.any(|rest| rest.starts_with(['\'', '"']))
        };
        if !own.map(|text| &**text).into_iter().chain(macros).any(is_read) {
            findings.push(finding);
        }
    }
}
