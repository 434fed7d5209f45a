{#
  The cross-database macros, in BigQuery's SQL. Each gives the tokens that dbt gives, and starts or
  ends with white space wherever dbt's does, since callers write right up against the braces.

  A macro named `bigquery__x` or `default__x` also defines `x`, which dispatches to it.
#}

{% macro default__type_string() %}string{% endmacro %}
{% macro default__type_timestamp() %}timestamp{% endmacro %}
{% macro default__type_float() %}FLOAT64{% endmacro %}
{% macro default__type_numeric() %}numeric{% endmacro %}
{% macro default__type_bigint() %}bigint{% endmacro %}
{% macro default__type_int() %}INT64{% endmacro %}
{% macro default__type_boolean() %}boolean{% endmacro %}

{% macro default__cast(field, type) %} cast({{ field }} as {{ type }}) {% endmacro %}
{% macro default__cast_bool_to_text(field) %} cast({{ field }} as string) {% endmacro %}

{#- Unit tests pass rows from YAML through this. No string casts to a STRUCT or a GEOGRAPHY, so those
    are written as expressions, and lose their quotes here. -#}
{% macro bigquery__safe_cast(field, type) %}
  {%- set lowered = type.lower() %}
  {%- set is_list = field is iterable and field is not string and field is not mapping %}
  {%- set is_array = lowered.startswith('array') and is_list and field | length %}
  {%- set item_type = lowered[6:-1] if is_array else lowered %}
  {%- set is_expression = item_type.startswith('struct') or item_type == 'geography' %}
  {%- if is_array %}
    {%- set items = '[ ' ~ field | map('trim', '"') | map('trim', "'") | join(', ') ~ ' ]' if is_expression else field -%}
    {{ ' ' if is_expression }}(select array_agg(safe_cast(i as {{ item_type }})) from unnest({{ items }}) i)
  {%- elif lowered == 'json' and field is mapping -%}
    safe_cast(json {{ dbt.string_literal(tojson(field)) }} as json)
  {%- else -%}
    safe_cast({{ field | trim('"') | trim("'") if is_expression and field is string else field }} as {{ type }})
  {%- endif %}
{%- endmacro %}

{% macro default__concat(fields) %}{{ fields | join(' || ') }}{% endmacro %}
{% macro default__hash(field) %}md5(cast({{ field }} as string)){% endmacro %}
{% macro bigquery__hash(field) %}to_hex({{ dbt.default__hash(field) }}){% endmacro %}
{% macro default__length(expression) %} length( {{ expression }} ){% endmacro %}
{% macro default__string_literal(value) %}'{{ value }}'{% endmacro %}
{% macro bigquery__string_literal(value) %}'''{{ value }}'''{% endmacro %}
{% macro bigquery__escape_single_quotes(expression) %}{{ expression | replace("'", "\\'") }}{% endmacro %}
{% macro bigquery__position(substring_text, string_text) %} strpos( {{ string_text }}, {{ substring_text }} ){% endmacro %}
{% macro default__replace(field, old_chars, new_chars) %} replace( {{ field }}, {{ old_chars }}, {{ new_chars }} ) {% endmacro %}

{% macro bigquery__right(string_text, length_expression) %}
  case when {{ length_expression }} = 0 then ''
  else substr( {{ string_text }}, -1 * ({{ length_expression }}) ) end
{%- endmacro %}

{% macro bigquery__split_part(string_text, delimiter_text, part_number) %}
  {%- set pair = string_text ~ ', ' ~ delimiter_text %}
  split( {{ pair }} )[safe_offset(
  {%- if part_number < 0 %}
    length({{ string_text }}) - length( replace({{ pair }}, '') ) + 1 + {{ part_number }}
  {% else %}{{ part_number - 1 }}{% endif -%}
  )]
{% endmacro %}

{% macro default__any_value(expression) %}any_value({{ expression }}){% endmacro %}
{% macro bigquery__bool_or(expression) %}logical_or({{ expression }}){% endmacro %}

{% macro bigquery__listagg(measure, delimiter_text="','", order_by_clause=none, limit_num=none) -%}
  string_agg( {{ measure }}, {{ delimiter_text }} {{ order_by_clause or '' }} {{ 'limit ' ~ limit_num if limit_num }} )
{%- endmacro %}

{% macro bigquery__array_construct(inputs=[], data_type='INT64') %} {{
  '[ ' ~ inputs | join(' , ') ~ ' ]' if inputs | length else 'ARRAY<' ~ data_type ~ '>[]'
}} {% endmacro %}
{% macro bigquery__array_concat(array_1, array_2) %}array_concat({{ array_1 }}, {{ array_2 }}){% endmacro %}
{% macro bigquery__array_append(array, new_element) %}{{ array_concat(array, array_construct([new_element])) }}{% endmacro %}

{% macro bigquery__except() %} except distinct {% endmacro %}
{% macro bigquery__intersect() %} intersect distinct {% endmacro %}

{% macro bigquery__equals(expr1, expr2) -%}
  ({{ expr1 }} {{ 'IS NOT DISTINCT FROM' if adapter.behavior.enable_truthy_nulls_equals_macro else '=' }} {{ expr2 }})
{%- endmacro %}
