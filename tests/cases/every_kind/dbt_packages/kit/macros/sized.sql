{% macro sized() %}{{ adapter.dispatch('sized', 'kit')() }}{% endmacro %}
{% macro default__sized() %}{{ var('size') }}{% endmacro %}
