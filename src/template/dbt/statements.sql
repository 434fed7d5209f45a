{# Running SQL from a template. #}

{% macro statement(name=none, fetch_result=false, auto_begin=true, language='sql') %}
  {%- if not execute %}{% do return('') %}{% endif %}
  {%- if language != 'sql' %}
    {%- do exceptions.raise_not_implemented('dbt-fanout runs only SQL statements') %}
  {%- endif %}
  {%- set response, table = adapter.execute(caller(), fetch=fetch_result) %}
  {%- if name is not none %}{% do store_result(name, response, table) %}{% endif %}
{%- endmacro %}

{% macro noop_statement(name=none, message=none, code=none, rows_affected=none, res=none) %}
  {%- do caller() %}
  {%- if name is not none %}{% do store_raw_result(name, message, code, rows_affected, res) %}{% endif %}
{%- endmacro %}

{#- While parsing, dbt gives an undefined value that is not `none`, and packages count on that. -#}
{% macro run_query(sql) %}
  {% do return(adapter.execute(sql | string, fetch=true)[1] if execute else no_result_while_parsing) %}
{% endmacro %}

{% macro default__get_empty_subquery_sql(select_sql, select_sql_header=none) %}
  {{- select_sql_header ~ '\n' if select_sql_header -}}
  select * from ( {{ select_sql }} ) as __dbt_sbq where false and current_timestamp() = current_timestamp() limit 0
{% endmacro %}

{% macro get_column_schema_from_query(select_sql, select_sql_header=none) %}
  {% do return(adapter.get_column_schema_from_query(get_empty_subquery_sql(select_sql, select_sql_header))) %}
{% endmacro %}

{% macro default__get_columns_in_query(select_sql) %}
  {% do return(run_query(get_empty_subquery_sql(select_sql)).column_names | list) %}
{% endmacro %}
