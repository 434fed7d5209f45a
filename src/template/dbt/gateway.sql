{# The gateway's methods of `adapter`, as macros. #}

{% macro gateway_ensure() %}{% do return(adapter.gateway_ensure()) %}{% endmacro %}

{% macro gateway_get_checkpoint(target_database, target_schema, target_table_name) %}
  {% do return(adapter.gateway_get_checkpoint(target_database, target_schema, target_table_name)) %}
{% endmacro %}

{% macro gateway_set_checkpoint(invocation_id, target_database, target_schema, target_table_name,
    run_started_at, node_started_at, node_finished_at, delta_start_time, delta_end_time,
    success=true, full_refresh=none) %}
  {% do return(adapter.gateway_set_checkpoint(invocation_id, target_database, target_schema,
    target_table_name, run_started_at, node_started_at, node_finished_at, delta_start_time,
    delta_end_time, success, full_refresh)) %}
{% endmacro %}

{% macro gateway_change_metadata_pooler(relations, worker_pool_size=0, write_bq=false, end_ts=none,
    bq_mirror_table=none) %}
  {% do return(adapter.gateway_change_metadata_pooler(relations, worker_pool_size, write_bq, end_ts,
    invocation_id, bq_mirror_table)) %}
{% endmacro %}

{# It gives no text unless asked for the results, since a hook would send that as SQL. #}
{% macro gateway_pool_change_metadata(worker_pool_size=0, write_bq=false, end_ts=none,
    bq_mirror_table=none, return_results=false) %}
  {% set results = adapter.gateway_change_metadata_pooler(adapter.gateway_tracked_relations(),
    worker_pool_size, write_bq, end_ts, invocation_id, bq_mirror_table) %}
  {% do return(results if return_results else '') %}
{% endmacro %}

{% macro gateway_get_affected_partitions(relation, start_ts, end_ts, ensure_fresh=true) %}
  {% do return(adapter.gateway_get_affected_partitions(relation.database, relation.schema,
    relation.identifier, start_ts, end_ts, ensure_fresh) if execute else none) %}
{% endmacro %}
