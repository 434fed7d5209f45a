-- dbt_model_log
CREATE TABLE dbt_model_log (
  id bigserial PRIMARY KEY,
  invocation_id char(36),
  target_database varchar(512),
  target_schema varchar(512),
  target_table_name varchar(512),
  full_target_table_name varchar(2048),
  run_started_at timestamp,
  node_started_at timestamp,
  node_finished_at timestamp,
  delta_start_time timestamp,
  delta_end_time timestamp,
  full_refresh boolean,
  success boolean,
  _created_at timestamp DEFAULT CURRENT_TIMESTAMP
);
CREATE INDEX ix_dbt_model_log_full_target_table_name_delta_end_time
  ON dbt_model_log (full_target_table_name, delta_end_time) WHERE success = TRUE;

-- change_tracking_registry
CREATE TABLE change_tracking_registry (
  full_table_name varchar(2048) PRIMARY KEY,
  project varchar(512) NOT NULL,
  dataset varchar(512) NOT NULL,
  table_name varchar(512) NOT NULL,
  partition_type varchar(64),
  partition_granularity varchar(32),
  partition_field varchar(512),
  change_history_enabled boolean,
  enabled boolean NOT NULL DEFAULT TRUE,
  schedule_group varchar(128) NOT NULL DEFAULT 'default',
  registered_at timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP,
  updated_at timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP,
  unregistered_at timestamp,
  last_pooled_at timestamp,
  last_status varchar(64)
);

-- change_tracking_log
CREATE TABLE change_tracking_log (
  id bigserial PRIMARY KEY,
  full_table_name varchar(2048) NOT NULL,
  pooled_at timestamp NOT NULL,
  delta_start_time timestamp NOT NULL,
  delta_end_time timestamp NOT NULL,
  partition_type varchar(64),
  partition_granularity varchar(32),
  partition_field varchar(512),
  rows_changed bigint,
  rows_insert bigint,
  rows_update bigint,
  rows_delete bigint,
  partitions_changed_cnt integer,
  partition_ids text[],
  status varchar(64) NOT NULL,
  error text,
  invocation_id char(36),
  _created_at timestamp DEFAULT CURRENT_TIMESTAMP
);
CREATE INDEX ix_ctl_table_delta_overlap
  ON change_tracking_log (full_table_name, delta_start_time, delta_end_time);
CREATE INDEX ix_ctl_table_delta_end ON change_tracking_log (full_table_name, delta_end_time DESC)
  WHERE status IN ('ok', 'initial', 'out_of_range', 'unpartitioned');
CREATE INDEX ix_ctl_partition_ids_gin ON change_tracking_log USING gin (partition_ids)
  WHERE partition_ids IS NOT NULL;

-- change_tracking_run
CREATE TABLE change_tracking_run (
  id bigserial PRIMARY KEY,
  started_at timestamp NOT NULL,
  completed_at timestamp,
  watermark_from timestamp,
  watermark_to timestamp,
  status varchar(64) NOT NULL DEFAULT 'running',
  num_tables integer NOT NULL DEFAULT 0,
  num_warnings integer NOT NULL DEFAULT 0,
  num_errors integer NOT NULL DEFAULT 0,
  invocation_id char(36),
  trigger varchar(64),
  schedule_group varchar(128),
  summary text,
  _created_at timestamp DEFAULT CURRENT_TIMESTAMP
);
CREATE INDEX ix_ctr_started_at ON change_tracking_run (started_at DESC);

-- change_tracking_run_event
CREATE TABLE change_tracking_run_event (
  id bigserial PRIMARY KEY,
  run_id bigint NOT NULL REFERENCES change_tracking_run (id) ON DELETE CASCADE,
  logged_at timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP,
  level varchar(16) NOT NULL,
  message text NOT NULL,
  full_table_name varchar(2048),
  status varchar(64)
);
CREATE INDEX ix_ctre_run_id ON change_tracking_run_event (run_id, id);

-- change_tracking_permission_issue
CREATE TABLE change_tracking_permission_issue (
  id bigserial PRIMARY KEY,
  project varchar(512) NOT NULL,
  dataset varchar(512) NOT NULL,
  sa_email varchar(512) NOT NULL,
  required_role varchar(256) NOT NULL,
  scope varchar(32) NOT NULL DEFAULT 'dataset',
  last_error text,
  status varchar(32) NOT NULL DEFAULT 'open',
  first_seen_at timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP,
  last_seen_at timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP,
  resolved_at timestamp,
  UNIQUE (project, dataset, sa_email, required_role, scope)
);
CREATE INDEX ix_ctpi_status_last_seen
  ON change_tracking_permission_issue (status, last_seen_at DESC);
