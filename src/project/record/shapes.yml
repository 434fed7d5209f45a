# The fields that dbt's manifest gives to what users write, with their defaults.
#
#   key: ~           text, or null          key: {…}    a mapping of that shape
#   key: 1           anything, or that      key?: {…}   the same, or null
#   key: []          a list                 key: [{…}]  a list of that shape
#   key: $rule       see shape.rs           ...: true   other keys are kept too

docs: &docs {show: true, node_color: ~}
contract: &contract {enforced: false, alias_types: true}
owner: &owner {email: $any, name: ~, ...: true}
quoting: {database: $any, schema: $any, identifier: $any, column: $any}
limit: &limit {count: $any, period: ~}
freshness: &freshness {warn_after: *limit, error_after: *limit, filter: ~}
external: {location: ~, file_format: ~, row_format: ~, tbl_properties: ~, partitions: $any, ...: true}
meta_config: &meta_config {meta: {}, ...: true}

configs:
  common: &common
    {enabled: true, alias: ~, schema: ~, database: ~, tags: [], meta: {}, group: ~,
     static_analysis: ~, materialized: view, ...: true}
  analysis: &node
    <<: *common
    incremental_strategy: ~
    batch_size: $any
    lookback: 1
    begin: $any
    persist_docs: {}
    post-hook: &hooks [{sql: "", transaction: true, index: $any}]
    pre-hook: *hooks
    quoting: {}
    column_types: {}
    full_refresh: $any
    unique_key: $any
    on_schema_change: ignore
    on_configuration_change: apply
    grants: {}
    packages: []
    docs: *docs
    contract: *contract
    event_time: $any
    concurrent_batches: $any
  operation: *node
  model:
    <<: *node
    access: protected
    freshness?: {build_after: {count: $any, period: ~, updates_on: any}}
  seed: {<<: *node, delimiter: ",", quote_columns: $any}
  snapshot:
    <<: *node
    strategy: ~
    target_schema: ~
    target_database: ~
    updated_at: ~
    check_cols: $any
    snapshot_meta_column_names:
      {dbt_valid_to: ~, dbt_valid_from: ~, dbt_scd_id: ~, dbt_updated_at: ~, dbt_is_deleted: ~}
    dbt_valid_to_current: ~
  function: {<<: *node, type: scalar, volatility: ~, runtime_version: ~, entry_point: ~}
  test:
    {<<: *common, severity: ERROR, store_failures: $any, store_failures_as: ~, where: ~, limit: $any,
     fail_calc: count(*), warn_if: "!= 0", error_if: "!= 0"}
  source:
    {enabled: true, event_time: $any, freshness: *freshness, loaded_at_field: ~, loaded_at_query: ~,
     meta: {}, tags: [], static_analysis: ~, ...: true}
  unit_test: {tags: [], meta: {}, enabled: true, static_analysis: ~, ...: true}
  exposure: {enabled: true, tags: [], meta: {}, ...: true}
  metric: &semantic {enabled: true, group: ~, meta: {}, ...: true}
  semantic_model: *semantic
  saved_query: {<<: *semantic, export_as: ~, schema: ~, cache: {enabled: false}}

constraint: &constraint
  {type: custom, name: ~, expression: ~, warn_unenforced: true, warn_unsupported: true, to: ~,
   to_columns: []}
column:
  {name: "", description: $description, meta: {}, data_type: ~, constraints: [*constraint],
   quote: $any, config: ~, tags: [], granularity: ~, ...: true}
model:
  constraints: [{<<: *constraint, columns: []}]
  time_spine?: {standard_granularity_column: "", custom_granularities: [{name: "", column_name: ~}]}
function:
  arguments: [{name: "", data_type: "", description: $description?, default_value: $any}]
  returns: {data_type: "", description: $description?}
macro:
  description: $description
  meta: {}
  docs: *docs
  config: {meta: {}, docs: *docs}
  arguments: [{name: "", type: ~, description: $description}]
group: {owner: *owner, description: $description?, config: *meta_config}
exposure: {type: dashboard, owner: *owner, description: $description, label: ~, maturity: ~, url: ~}
unit_test:
  model: ""
  description: $description
  overrides?: {macros: {}, vars: {}, env_vars: {}}
  versions?: {include: $any, exclude: $any}

measure: &measure {name: "", filter: $filter, alias: ~, join_to_timespine: false, fill_nulls_with: $any}
input: &input {name: "", filter: $filter, alias: ~, offset_window: $window, offset_to_grain: $lower}
metric:
  description: $description
  label: ""
  type: $lower
  type_params:
    measure?: *measure
    input_measures: []
    numerator?: *input
    denominator?: *input
    expr: ~
    window: $window
    grain_to_date: $lower
    metrics: [*input]
    conversion_type_params?:
      {base_measure: *measure, conversion_measure: *measure, entity: "", calculation: conversion_rate,
       window: $window, constant_properties: $any}
    cumulative_type_params?: {window: $window, grain_to_date: $lower, period_agg: first, metric: $any}
    metric_aggregation_params: $any
  filter: $filter
  metadata: ~
  time_granularity: ~
  tags: []
element: &element {name: "", description: $description?, label: ~, expr: ~, config: {meta: {}}}
semantic_model:
  model: ""
  description: $description?
  label: ~
  defaults?: {agg_time_dimension: ~}
  entities: [{<<: *element, type: $lower, role: ~}]
  measures:
    - <<: *element
      agg: $lower
      create_metric: false
      agg_params?: {percentile: $any, use_discrete_percentile: false, use_approximate_percentile: false}
      non_additive_dimension?: {name: "", window_choice: $lower, window_groupings: []}
      agg_time_dimension: ~
  dimensions:
    - <<: *element
      type: $lower
      is_partition: false
      type_params?: {time_granularity: $lower, validity_params?: {is_start: false, is_end: false}}
      metadata: ~
  metadata: ~
  primary_entity: ~
saved_query:
  query_params: {metrics: [], group_by: [], where: $filter, order_by: [], limit: $any}
  description: $description?
  label: ~
  metadata: ~
  tags: []
