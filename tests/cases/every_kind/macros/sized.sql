{% macro default__sized() %}{{ var('size') * 10 }}{% endmacro %}
