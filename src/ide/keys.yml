# Every key that completion and hover know, by the mapping that it stands in. A key has:
#
#   is       its type: see `Type` in keys.rs, or the name of another mapping here. The default is `string`.
#   many     true if it takes a list of those
#   doc      what it means
#   values   its usual values, each with what it means
#   unless   what excludes it: `key`, or `key=a|b`, in its own mapping or in one around it
#   hide     for some of its values, what excludes them
#   of       the kinds of node that have it, if not all do
#   ours     true if dbt-bigquery lacks it. The JSON Schema has these.

# What stands under no key, or under one of the user's choice.
unnamed:
  config: {is: config}
  project: {is: project}
  properties: {is: properties}
  folder: {is: folders}
  vars: {is: vars}
  test: {is: test_properties}
  parameter_type: {is: parameter_type}

config:
  materialized:
    of: [models]
    doc: How the model is built.
    values:
      incremental_ext: A table that each variable set merges into, or overwrites one partition of.
      script: Your own BigQuery script, run once for each variable set.
      view: A view, replaced by each run.
      table: A table, rebuilt by each run.
      incremental: A table that later runs add to.
      ephemeral: Nothing in BigQuery. The SQL becomes a CTE of the models that read it.
      materialized_view: A view whose result BigQuery stores and refreshes.
    hide: {view: [execute_ext], table: [execute_ext], incremental: [execute_ext], ephemeral: [execute_ext], materialized_view: [execute_ext]}
  execute_ext:
    is: execute_ext
    ours: true
    of: [models]
    unless: [materialized=view|table|incremental|ephemeral|materialized_view]
    doc: Runs the model once for each variable set, in parallel. The SQL reads a set's values as `@name`. Needs the materialization `incremental_ext` or `script`.
  incremental_strategy:
    of: [models]
    unless: &not_incremental [materialized=view|table|script|ephemeral|materialized_view]
    doc: How new rows reach the table. The default is `merge`.
    values:
      merge: Updates the rows whose `unique_key` matches, and inserts the others. Without a key it appends.
      insert_overwrite: Replaces whole partitions. With `incremental_ext`, each set's one parameter names its partition.
      microbatch: Replaces one period of `event_time` after another.
      delete+insert: Deletes the rows that have the `unique_key` of a new row, and inserts the new rows.
    hide: {microbatch: [materialized=incremental_ext], delete+insert: [materialized=incremental_ext]}
  unique_key:
    is: column
    many: true
    of: [models, snapshots]
    unless: [incremental_strategy=insert_overwrite]
    doc: The column or columns that identify a row. A merge updates the row with the same key.
  partition_by: {is: partition_by, of: &tables [models, snapshots, seeds], doc: The column that splits the table into partitions.}
  cluster_by: {is: column, many: true, of: *tables, doc: Up to four columns that the table's storage is sorted by.}
  insert_overwrite_mode:
    ours: true
    of: [models]
    unless: [incremental_strategy=merge|microbatch, materialized=view|table|script|ephemeral|incremental|materialized_view]
    doc: Whether an `insert_overwrite` fan-out uses transactions. The default is `consistency`.
    values:
      consistency: Each set deletes and inserts in one transaction. Sets run one at a time, whatever `worker_pool_size` says.
      scalability: Sets run in parallel, with no transaction. A set that fails may leave its partition empty.
  merge_skip_unchanged:
    is: boolean
    ours: true
    of: [models]
    unless: &not_merge [incremental_strategy=insert_overwrite|microbatch]
    doc: Updates a matched row only if one of its compared columns differs. Needs a `unique_key`.
  stable_columns:
    is: column
    many: true
    ours: true
    of: [models]
    unless: [unstable_columns, incremental_strategy=insert_overwrite|microbatch]
    doc: The only columns that `merge_skip_unchanged` compares. Excludes `unstable_columns`.
  unstable_columns:
    is: column
    many: true
    ours: true
    of: [models]
    unless: [stable_columns, incremental_strategy=insert_overwrite|microbatch]
    doc: The columns that `merge_skip_unchanged` leaves out of the comparison, such as a load time. Excludes `stable_columns`.
  merge_keys_move:
    is: boolean
    ours: true
    of: [models]
    unless: *not_merge
    doc: Whether a key can turn up in another partition than before. The default is true. `false` saves a read of the whole table's keys, and duplicates a row that does move.
  mark_relations:
    is: boolean
    ours: true
    of: [models]
    doc: Wraps each `ref` and `source` in comments that name it. The default is true for `incremental_ext` and `script`.
  enable_changetracking: &changetracking {is: boolean, ours: true, of: [models, sources], doc: Has the gateway's pooler record which partitions of this table change.}
  merge_update_columns: {is: column, many: true, of: [models], unless: [merge_exclude_columns, incremental_strategy=insert_overwrite|microbatch], doc: The only columns that a merge updates.}
  merge_exclude_columns: {is: column, many: true, of: [models], unless: [merge_update_columns, incremental_strategy=insert_overwrite|microbatch], doc: The columns that a merge never updates.}
  incremental_predicates: {is: sql, many: true, of: [models], unless: [predicates], doc: "Further conditions for a merge's match. `DBT_INTERNAL_DEST` is the table, and `DBT_INTERNAL_SOURCE` the new rows."}
  predicates: {is: sql, many: true, of: [models], unless: [incremental_predicates], doc: Another name for `incremental_predicates`.}
  on_schema_change:
    of: [models]
    unless: *not_incremental
    doc: What to do when the model's columns differ from its table's. The default is `ignore`.
    values:
      ignore: Keeps the table's columns as they are.
      fail: Stops with an error.
      append_new_columns: Adds new columns, and keeps the old ones.
      sync_all_columns: Adds new columns, and drops those that are gone.
  partitions: {is: sql, many: true, of: [models], unless: [materialized=incremental_ext|script, incremental_strategy=merge], doc: "SQL literals for the partitions that `insert_overwrite` replaces, in place of those in the new rows."}
  event_time: {is: column, doc: "The column that says when a row happened, which `microbatch` filters by."}
  begin: {of: [models], unless: &not_microbatch [materialized=incremental_ext|script, incremental_strategy=merge|insert_overwrite], doc: The start of a `microbatch` model's first batch.}
  batch_size: {of: [models], unless: *not_microbatch, doc: The period of one `microbatch` batch., values: &periods {hour: One hour., day: One day., month: One month., year: One year.}}
  lookback: {is: integer, of: [models], unless: *not_microbatch, doc: How many earlier batches each `microbatch` run repeats. The default is 1.}
  concurrent_batches: {is: boolean, of: [models], unless: *not_microbatch, doc: Whether `microbatch` batches may run in parallel.}
  enabled: {is: boolean, doc: "`false` leaves the node out of the project."}
  tags: &tags {many: true, doc: Names to select the node by. They add to those set further out.}
  meta: &meta {is: meta, doc: Your own data about the node.}
  database: &database {doc: "The Google Cloud project to build in, in place of the target's."}
  project: *database
  schema: &schema {doc: "The dataset to build in. By default it is appended to the target's, after an underscore."}
  dataset: *schema
  alias: {doc: "The table's name, in place of the node's."}
  full_refresh: {is: boolean, of: [models, seeds], doc: "Always or never rebuilds the table, whatever `--full-refresh` says."}
  pre_hook: &pre_hook {is: hook, many: true, of: *tables, unless: [pre_hook, pre-hook], doc: SQL to run before the node is built.}
  post_hook: &post_hook {is: hook, many: true, of: *tables, unless: [post_hook, post-hook], doc: SQL to run after the node is built.}
  pre-hook: *pre_hook
  post-hook: *post_hook
  sql_header: {is: sql, doc: "SQL that goes before the model's own in the same script, such as a temporary function."}
  grants: {is: mapping, of: *tables, doc: "For each IAM role, the principals that get it on the table."}
  persist_docs: {is: persist_docs, of: *tables, doc: Writes descriptions into BigQuery.}
  contract: {is: contract, of: [models], doc: Holds the model to the columns and types of its properties.}
  docs: {is: docs, doc: How the node appears in dbt's documentation site.}
  group: {doc: The group that the node belongs to.}
  access: &access {of: [models], doc: Who may `ref` the model., values: {private: Its own group., protected: Its own project. This is the default., public: Any project.}}
  quoting: &quoting {is: quoting, doc: Which parts of a table's name are put in backticks.}
  labels: {is: mapping, of: *tables, doc: BigQuery labels for the table.}
  labels_from_meta: {is: boolean, of: *tables, doc: Also makes a label of each entry of `meta`.}
  resource_tags: {is: mapping, of: *tables, doc: "IAM tags for the table, by their namespaced keys."}
  hours_to_expiration: {is: integer, of: *tables, doc: BigQuery deletes the table this many hours after it is created.}
  partition_expiration_days: {is: number, of: *tables, doc: BigQuery deletes each partition after this many days.}
  require_partition_filter: {is: boolean, of: *tables, doc: Makes BigQuery refuse a query that does not filter by the partition column.}
  kms_key_name: {of: *tables, doc: The Cloud KMS key that encrypts the table.}
  enable_change_history: {is: boolean, of: *tables, doc: "Keeps the table's changes, for BigQuery's `CHANGES` function."}
  grant_access_to: {is: grantee, many: true, of: [models], doc: The datasets that authorize this view to read them.}
  enable_refresh: {is: boolean, of: [models], unless: &not_materialized_view [materialized=view|table|script|ephemeral|incremental|incremental_ext], doc: Whether BigQuery refreshes the materialized view on its own.}
  refresh_interval_minutes: {is: number, of: [models], unless: *not_materialized_view, doc: The least time between two refreshes of a materialized view.}
  max_staleness: {of: [models], unless: *not_materialized_view, doc: "How old a materialized view's result may be, as an SQL interval."}
  on_configuration_change: {of: [models], unless: *not_materialized_view, doc: What to do when a materialized view's config has changed., values: {apply: Alters or rebuilds it., continue: Warns and leaves it., fail: Stops with an error.}}
  column_types: {is: mapping, of: [seeds], doc: "For some of the seed's columns, the type to load them as."}
  delimiter: {of: [seeds], doc: The character between cells. The default is a comma.}
  quote_columns: {is: boolean, of: [seeds], doc: Whether the seed's column names are put in backticks.}
  strategy: {of: [snapshots], doc: How the snapshot tells that a row has changed., values: {timestamp: Its `updated_at` is later., check: One of its `check_cols` differs.}}
  updated_at: {is: column, of: [snapshots], doc: The column that says when a row last changed.}
  check_cols: {is: column, many: true, of: [snapshots], unless: [strategy=timestamp], doc: "The columns that the `check` strategy compares, or `all`."}
  target_schema: {of: [snapshots], doc: "The snapshot's dataset, the same for every target."}
  target_database: {of: [snapshots], doc: "The snapshot's Google Cloud project, the same for every target."}
  hard_deletes: {of: [snapshots], unless: [invalidate_hard_deletes], doc: What to do with a row that has left the source., values: {ignore: Nothing., invalidate: Ends its validity., new_record: Adds a row that is marked as deleted.}}
  invalidate_hard_deletes: {is: boolean, of: [snapshots], unless: [hard_deletes], doc: "The older spelling of `hard_deletes: invalidate`."}
  dbt_valid_to_current: {is: sql, of: [snapshots], doc: "The `dbt_valid_to` of current rows, in place of NULL."}
  snapshot_meta_column_names: {is: mapping, of: [snapshots], doc: Other names for the columns that a snapshot adds.}
  severity: {of: [tests], doc: What a failing test counts as., values: {error: An error. This is the default., warn: A warning.}}
  where: {is: sql, of: [tests], doc: A condition for the rows to test.}
  limit: {is: integer, of: [tests], doc: The most failing rows to look for.}
  error_if: {of: [tests], doc: "The condition on the number of failures that makes an error, such as `>10`."}
  warn_if: {of: [tests], doc: The condition on the number of failures that makes a warning.}
  fail_calc: {is: sql, of: [tests], doc: The aggregate that counts failures. The default is `count(*)`.}
  store_failures: {is: boolean, of: [tests], doc: Keeps the failing rows in a table.}
  store_failures_as: {of: [tests], doc: How failing rows are kept., values: {table: In a table., view: In a view., ephemeral: Not at all.}}
  freshness: &freshness {is: freshness, of: [sources], doc: How old the source's newest row may be.}
  loaded_at_field: &loaded_at_field {is: sql, of: [sources], unless: [loaded_at_query], doc: The column or expression that says when a row was loaded.}
  loaded_at_query: &loaded_at_query {is: sql, of: [sources], unless: [loaded_at_field], doc: A query for the time of the latest load.}

execute_ext:
  variable_set_values:
    is: set
    many: true
    unless: [variable_set_relation, variable_set_sql]
    doc: The variable sets, as a list of mappings from parameter names to values. A value is a scalar, and never null.
  variable_set_relation:
    is: relation
    unless: [variable_set_values, variable_set_sql, variable_set_types]
    doc: A `ref` or a `source` whose rows are the variable sets. Its columns give the parameters their names and types.
  variable_set_sql:
    is: sql
    unless: [variable_set_values, variable_set_relation, variable_set_types]
    doc: A query whose rows are the variable sets. Its columns give the parameters their names and types.
  variable_set_types:
    is: parameter_types
    unless: [variable_set_relation, variable_set_sql]
    doc: The BigQuery types of the parameters in `variable_set_values`. Any other is inferred from its value.
  worker_pool_size:
    is: integer
    doc: How many sets run at once, from 1 to 1024. The default, 0, takes dbt's `threads`, and -1 gives each set a worker.
    values: {'0': "As many workers as dbt's `threads`. This is the default.", '-1': One worker for each set., '1': One set at a time.}

meta:
  enable_changetracking: *changetracking

partition_by:
  field: {is: column, doc: The column to partition by.}
  data_type:
    doc: The column's type. The default is `date`.
    values: {date: A DATE column., timestamp: A TIMESTAMP column., datetime: A DATETIME column., int64: An integer column. It needs a `range`.}
    hide: {date: [granularity=hour], int64: [incremental_strategy=insert_overwrite]}
  granularity: {unless: [data_type=int64, range], doc: The period of one partition. The default is `day`., values: *periods, hide: {hour: [data_type=date]}}
  range: {is: range, unless: [data_type=date|timestamp|datetime, granularity], doc: The partitions of an integer column.}
  time_ingestion_partitioning: {is: boolean, unless: [materialized=incremental_ext], doc: Partitions by BigQuery's `_PARTITIONTIME`. `incremental_ext` does not support it.}
  copy_partitions: {is: boolean, unless: [materialized=incremental_ext, incremental_strategy=merge], doc: Has a plain `incremental` model replace partitions with copy jobs. `incremental_ext` does not support it.}

range:
  start: {is: integer, doc: The first value of the first partition.}
  end: {is: integer, doc: The first value after the last partition.}
  interval: {is: integer, doc: How many values one partition holds.}

hook:
  sql: {is: sql, doc: The hook's SQL.}
  transaction: {is: boolean, doc: Has no effect on BigQuery.}

persist_docs:
  relation: {is: boolean, doc: Writes the node's description.}
  columns: {is: boolean, doc: Writes the columns' descriptions.}

contract:
  enforced: {is: boolean, doc: Fails the build if the columns or their types differ from the properties.}
  alias_types: {is: boolean, doc: Whether dbt's type names are turned into BigQuery's.}

docs:
  show: {is: boolean, doc: "`false` hides the node."}
  node_color: {doc: The node's colour in the graph.}

quoting:
  database: {is: boolean, doc: The Google Cloud project.}
  schema: {is: boolean, doc: The dataset.}
  identifier: {is: boolean, doc: The table.}

grantee:
  project: {doc: The dataset's Google Cloud project.}
  dataset: {doc: The dataset that the view reads.}

freshness:
  warn_after: {is: age, doc: The age that gives a warning.}
  error_after: {is: age, doc: The age that gives an error.}
  filter: {is: sql, doc: A condition for the rows to look at.}

age:
  count: {is: integer, doc: How many periods.}
  period: {doc: The unit of `count`., values: {minute: Minutes., hour: Hours., day: Days.}}

project:
  name: {doc: "The project's name, in letters, digits and underscores."}
  profile: {doc: The entry of `profiles.yml` to connect with.}
  version: {doc: The project's own version.}
  config-version: {is: integer, doc: "The format of this file, which is 2."}
  require-dbt-version: {many: true, doc: The versions of dbt that the project works with.}
  models: {is: folders, doc: "Configs for models, by package, folder and name."}
  seeds: {is: folders, doc: "Configs for seeds, by package, folder and name."}
  snapshots: {is: folders, doc: "Configs for snapshots, by package, folder and name."}
  sources: {is: folders, doc: "Configs for sources, by package, source and table."}
  data_tests: {is: folders, unless: [tests], doc: "Configs for data tests, by package and folder."}
  tests: {is: folders, unless: [data_tests], doc: The older name of `data_tests`.}
  vars: {is: vars, doc: The values that `var` gives. Those under a package's name are for that package alone.}
  model-paths: {many: true, doc: The folders of models. The default is `models`.}
  seed-paths: {many: true, doc: The folders of seeds. The default is `seeds`.}
  macro-paths: {many: true, doc: The folders of macros. The default is `macros`.}
  snapshot-paths: {many: true, doc: The folders of snapshots. The default is `snapshots`.}
  test-paths: {many: true, doc: The folders of tests. The default is `tests`.}
  analysis-paths: {many: true, doc: The folders of analyses. The default is `analyses`.}
  docs-paths: {many: true, doc: The folders of docs blocks. The default is all the others.}
  target-path: {doc: The folder that commands write to. The default is `target`.}
  packages-install-path: {doc: The folder of installed packages. The default is `dbt_packages`.}
  clean-targets: {many: true, doc: The folders that `dbt clean` deletes.}
  on-run-start: {is: sql, many: true, doc: SQL to run before the first node.}
  on-run-end: {is: sql, many: true, doc: SQL to run after the last node.}
  dispatch: {is: dispatch, many: true, doc: Where `adapter.dispatch` looks for the macros of a package.}
  query-comment: {is: any, doc: The comment that goes with each query.}
  quoting: *quoting
  flags: {is: mapping, doc: Defaults for dbt's flags.}

dispatch:
  macro_namespace: {doc: The package whose macros are dispatched.}
  search_order: {many: true, doc: "The packages to look in, in order."}

properties:
  models: {is: node, many: true, doc: "Descriptions, configs and tests of models."}
  sources: {is: source, many: true, doc: The tables that the project reads and does not build.}
  seeds: {is: node, many: true, doc: "Descriptions, configs and tests of seeds."}
  snapshots: {is: node, many: true, doc: "Snapshots, with their configs and tests."}
  macros: {is: macro, many: true, doc: Descriptions of macros.}
  analyses: {is: node, many: true, doc: Descriptions of analyses.}
  unit_tests: {is: unit_test, many: true, doc: Tests of a model's SQL on given rows.}
  exposures: {is: exposure, many: true, doc: What reads the project from outside.}
  groups: {is: any, doc: "Groups of nodes, with their owners."}
  version: {is: integer, doc: "The format of this file, which is 2."}

node:
  name: {is: node_name, doc: "The node's name, which is its file's."}
  description: &description {doc: "Markdown, in which `doc` gives the text of a docs block."}
  config: &config {is: config, doc: "Configs, which override those of `dbt_project.yml`."}
  columns: &columns {is: column_properties, many: true, doc: Descriptions and tests of columns.}
  data_tests: &data_tests {is: test, many: true, unless: [tests], doc: The generic tests to run on it.}
  tests: &tests {is: test, many: true, unless: [data_tests], doc: The older name of `data_tests`.}
  constraints: &constraints {is: constraint, many: true, doc: Constraints that an enforced contract declares.}
  versions: {is: version, many: true, of: [models], doc: The model's versions.}
  latest_version: {of: [models], doc: The version that a `ref` without one means.}
  deprecation_date: {of: [models], doc: When the model will be removed.}
  access: *access
  meta: *meta
  relation: {is: call, of: [snapshots], doc: The `ref` or `source` to take snapshots of.}

version:
  v: {doc: The version's number or name.}
  defined_in: {doc: "The version's file, without its extension."}
  description: *description
  config: *config
  columns: *columns

column_properties:
  name: {is: column, doc: The column's name.}
  description: *description
  data_type: {is: data_type, doc: The column's BigQuery type.}
  data_tests: *data_tests
  tests: *tests
  constraints: *constraints
  config: {is: mapping, doc: The column's `tags` and `meta`.}
  quote: {is: boolean, doc: Whether tests put the name in backticks.}
  policy_tags: {many: true, doc: BigQuery policy tags for the column.}

constraint:
  type: {doc: The kind of constraint., values: {not_null: BigQuery enforces it., primary_key: Declared and not enforced., foreign_key: Declared and not enforced.}}
  columns: {is: column, many: true, doc: The columns that it holds for.}
  to: {is: call, doc: The `ref` or `source` that a foreign key points to.}
  to_columns: {many: true, doc: The columns that a foreign key points to.}

source:
  name: {is: source_name, doc: The first argument of `source`.}
  tables: {is: table, many: true, doc: The source's tables.}
  description: *description
  database: &source_database {doc: The Google Cloud project. The default is the target's.}
  project: *source_database
  schema: &source_schema {doc: The dataset. The default is the source's name.}
  dataset: *source_schema
  config: *config
  quoting: *quoting
  meta: *meta
  tags: *tags
  loader: {doc: What loads the tables.}
  freshness: *freshness
  loaded_at_field: *loaded_at_field
  loaded_at_query: *loaded_at_query

table:
  name: {is: table_name, doc: The second argument of `source`.}
  meta: *meta
  tags: *tags
  identifier: {doc: "The table's name in BigQuery, if that is another."}
  description: *description
  columns: *columns
  config: *config
  data_tests: *data_tests
  tests: *tests
  quoting: *quoting
  freshness: *freshness
  loaded_at_field: *loaded_at_field
  loaded_at_query: *loaded_at_query

test_properties:
  arguments: {is: test_arguments, doc: The arguments of the test's macro.}
  config: *config
  name: {doc: "The test's name, in place of a generated one."}
  description: *description
  to: {is: call, unless: [arguments], doc: The `ref` or `source` that `relationships` looks in.}
  field: {unless: [arguments], doc: The column that `relationships` looks in.}
  values: {many: true, unless: [arguments], doc: The values that `accepted_values` allows.}

test_arguments:
  to: {is: call, doc: The `ref` or `source` that `relationships` looks in.}
  field: {doc: The column that `relationships` looks in.}
  values: {many: true, doc: The values that `accepted_values` allows.}

unit_test:
  name: {doc: The test's name.}
  model: {is: node_name, doc: The model to test.}
  given: {is: rows, many: true, doc: The rows of each `ref` and `source` that the model reads.}
  expect: {is: rows, doc: The rows that the model must give.}
  overrides: {is: mapping, doc: "Values for `macros`, `vars` and `env_vars` during the test."}
  description: *description
  config: {is: mapping, doc: "The test's `tags`, `meta` and `enabled`."}

rows:
  input: {is: call, doc: "The `ref`, the `source` or `this`, which these rows stand for."}
  rows: {is: any, doc: The rows.}
  format: {doc: How the rows are written., values: {dict: A list of mappings. This is the default., csv: CSV text., sql: A query.}}
  fixture: {doc: The name of a file under `tests/fixtures` that has the rows.}

exposure:
  name: {doc: The exposure's name.}
  type: {doc: "What it is, such as `dashboard` or `application`."}
  depends_on: {is: call, many: true, doc: The `ref` and `source` calls for what it reads.}
  owner: {is: mapping, doc: The `name` or the `email` of its owner.}
  url: {doc: Where it is.}
  description: *description

macro:
  name: {is: macro_name, doc: The macro's name.}
  description: *description
  arguments: {is: any, doc: "The `name`, `type` and `description` of each argument."}
