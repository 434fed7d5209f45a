{# The generic tests that every project has. Each selects the rows that fail. #}

{% macro default__test_not_null(model, column_name) %}
  select {{ '*' if should_store_failures() else column_name }}
  from {{ model }}
  where {{ column_name }} is null
{% endmacro %}

{% macro bigquery__test_unique(model, column_name) %}
  with dbt_test__target as (
    select {{ column_name }} as unique_field from {{ model }} where {{ column_name }} is not null
  )
  select unique_field, count(*) as n_records
  from dbt_test__target
  group by unique_field
  having count(*) > 1
{% endmacro %}

{% macro default__test_accepted_values(model, column_name, values, quote=true) %}
  {%- set mark = "'" if quote else '' %}
  with all_values as (
    select {{ column_name }} as value_field, count(*) as n_records
    from {{ model }}
    group by {{ column_name }}
  )
  select * from all_values
  where value_field not in ( {% for value in values %}{{ ',' if not loop.first }}{{ mark ~ value ~ mark }}{% endfor %} )
{% endmacro %}

{% macro default__test_relationships(model, column_name, to, field) %}
  with child as ( select {{ column_name }} as from_field from {{ model }} where {{ column_name }} is not null ),
  parent as ( select {{ field }} as to_field from {{ to }} )
  select from_field
  from child left join parent on child.from_field = parent.to_field
  where parent.to_field is null
{% endmacro %}

{% macro default__get_where_subquery(relation) %}
  {% set condition = config.get('where') %}
  {% do return('(select * from %s where %s) dbt_subquery' % (relation, condition) if condition else relation) %}
{% endmacro %}
