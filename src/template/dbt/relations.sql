{# Finding, naming, making and dropping relations. #}

{% macro load_cached_relation(relation) %}
  {% do return(adapter.get_relation(relation.database, relation.schema, relation.identifier)) %}
{% endmacro %}
{% macro load_relation(relation) %}{% do return(load_cached_relation(relation)) %}{% endmacro %}

{% macro default__get_or_create_relation(database, schema, identifier, type) %}
  {% set found = adapter.get_relation(database, schema, identifier) %}
  {% do return([found is not none, found or api.Relation.create(database, schema, identifier, type)]) %}
{% endmacro %}

{% macro bigquery__get_columns_in_relation(relation) %}{% do return(adapter.get_columns_in_relation(relation)) %}{% endmacro %}
{% macro bigquery__list_schemas(database) %}{% do return(adapter.list_schemas(database)) %}{% endmacro %}
{% macro bigquery__list_relations_without_caching(schema_relation) %}
  {% do return(adapter.list_relations_without_caching(schema_relation)) %}
{% endmacro %}
{% macro bigquery__check_schema_exists(information_schema, schema) %}
  {% do return(adapter.check_schema_exists(information_schema.database, schema)) %}
{% endmacro %}
{% macro default__information_schema_name(database) %}{{ database ~ '.' if database }}INFORMATION_SCHEMA{% endmacro %}

{#- A table's name has at most 1,024 characters. -#}
{% macro bigquery__make_intermediate_relation(base_relation, suffix='__dbt_tmp') %}
  {% do return(base_relation.replace_path(identifier=base_relation.identifier[:1024 - suffix | length] ~ suffix)) %}
{% endmacro %}
{% macro bigquery__make_temp_relation(base_relation, suffix='__dbt_tmp') %}
  {% set clock = modules.datetime.datetime.now().strftime('%H%M%S%f') %}
  {% do return(dbt.bigquery__make_intermediate_relation(base_relation, suffix ~ clock)) %}
{% endmacro %}
{% macro bigquery__make_backup_relation(base_relation, backup_relation_type, suffix='__dbt_backup') %}
  {% do return(dbt.bigquery__make_intermediate_relation(base_relation, suffix).incorporate(type=backup_relation_type)) %}
{% endmacro %}

{% macro default__create_schema(relation) %}{% do adapter.create_schema(relation) %}{% endmacro %}
{% macro bigquery__drop_schema(relation) %}{% do adapter.drop_schema(relation) %}{% endmacro %}
{% macro default__truncate_relation(relation) %}{% do adapter.truncate_relation(relation) %}{% endmacro %}
{% macro bigquery__rename_relation(from_relation, to_relation) %}{% do adapter.rename_relation(from_relation, to_relation) %}{% endmacro %}
{% macro bigquery__drop_relation(relation) %}{% do adapter.drop_relation(relation) %}{% endmacro %}
{% macro drop_relation_if_exists(relation) %}{% do adapter.drop_relation(relation) if relation is not none %}{% endmacro %}

{% macro get_quoted_csv(column_names) %}
  {%- for name in column_names %}{{ ', ' if not loop.first }}{{ adapter.quote(name) }}{% endfor %}
{%- endmacro %}

{% macro default__get_create_table_as_sql(temporary, relation, sql) %}{{ create_table_as(temporary, relation, sql) }}{% endmacro %}

{#- A dispatch of its own, since projects' implementations take only three arguments. -#}
{% macro create_table_as(temporary, relation, compiled_code, language='sql') %}
  {%- if language != 'sql' %}{% do exceptions.raise_not_implemented('dbt-fanout builds no Python models') %}{% endif %}
  {{ adapter.dispatch('create_table_as', 'dbt')(temporary, relation, compiled_code) }}
{% endmacro %}

{% macro bigquery__create_table_as(temporary, relation, compiled_code) %}
  {%- set partitions = adapter.parse_partition_by(config.get('partition_by') or none) %}
  {%- if partitions.time_ingestion_partitioning or (config.get('contract') or {}).enforced %}
    {%- do exceptions.raise_not_implemented('in dbt-fanout, `create_table_as` supports neither contracts nor ingestion time') %}
  {%- endif %}
  {{ config.get('sql_header') or '' }}
  create or replace table {{ relation }}
  {{ partition_by(partitions) }}
  {{ cluster_by(config.get('cluster_by') or none) }}
  {{ bigquery_table_options(config, model, temporary) }}
  as (
    {{ compiled_code }}
  );
{% endmacro %}

{% macro bigquery__create_view_as(relation, sql) %}
  {{ config.get('sql_header') or '' }}
  create or replace view {{ relation }}
  {{ bigquery_view_options(config, model) }}
  as {{ sql }};
{% endmacro %}

{% macro partition_by(partition_config) %}
  {%- if partition_config is none %}{% do return('') %}{% endif %}
  {%- set field, type, unit = partition_config.field, partition_config.data_type, partition_config.granularity -%}
  partition by {% if type == 'int64' -%}
    {%- set bounds = partition_config.range -%}
    range_bucket( {{ field }}, generate_array({{ bounds.start }}, {{ bounds.end }}, {{ bounds.interval }}) )
  {%- elif (type, unit) == ('date', 'day') %}{{ field }}
  {%- else %}{{ type }}_trunc({{ field }}, {{ unit }})
  {%- endif %}
{%- endmacro %}

{% macro cluster_by(raw_cluster_by) %}
  {%- if raw_cluster_by is not none -%}
    cluster by {{ raw_cluster_by if raw_cluster_by is string else raw_cluster_by | join(', ') }}
  {%- endif %}
{%- endmacro %}

{% macro bigquery_options(opts) -%}
  OPTIONS({% for option in opts.items() %} {{ option | join('=') }}{{ ' ' if loop.last else ',' }}{% endfor %})
{%- endmacro %}
{% macro bigquery_view_options(config, node) %}{{ bigquery_options(adapter.get_view_options(config, node)) }}{% endmacro %}
{% macro bigquery_table_options(config, node, temporary) -%}
  {{ bigquery_options(adapter.get_table_options(config, node, temporary)) }}
{%- endmacro %}
