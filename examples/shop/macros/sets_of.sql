{# One variable set for each of `values`. #}
{% macro sets_of(name, values) %}
  {% set sets = [] %}
  {% for value in values %}
    {% do sets.append({name: value}) %}
  {% endfor %}
  {{ return(sets) }}
{% endmacro %}
