{# Dates, and series of them. cross_database.sql has the conventions. #}

{% macro bigquery__current_timestamp() %}current_timestamp(){% endmacro %}
{% macro bigquery__current_timestamp_backcompat() %}current_timestamp{% endmacro %}
{% macro default__current_timestamp_in_utc_backcompat() %}{{ dbt.current_timestamp_backcompat() }}{% endmacro %}
{% macro default__snapshot_get_time() %} {{ current_timestamp() }} {% endmacro %}
{% macro bigquery__snapshot_string_as_time(timestamp) %}TIMESTAMP("{{ timestamp }}"){% endmacro %}
{% macro py_current_timestring() %}{{ modules.datetime.datetime.now().strftime('%Y%m%d%H%M%S%f') }}{% endmacro %}

{% macro bigquery__date(year, month, day) %}date({{ year }}, {{ month }}, {{ day }}){% endmacro %}
{% macro bigquery__date_trunc(datepart, date) %}timestamp_trunc( cast({{ date }} as timestamp), {{ datepart }} ){% endmacro %}

{% macro bigquery__dateadd(datepart, interval, from_date_or_timestamp) %}
  datetime_add( cast( {{ from_date_or_timestamp }} as datetime), interval {{ interval }} {{ datepart }} )
{% endmacro %}

{% macro bigquery__datediff(first_date, second_date, datepart) %}
  datetime_diff( cast({{ second_date }} as datetime), cast({{ first_date }} as datetime), {{ datepart }} )
{% endmacro %}

{% macro default__last_day(date, datepart) %}{{ dbt.default_last_day(date, datepart) }}{% endmacro %}
{% macro default_last_day(date, datepart) %}
  {%- set next_period = dbt.dateadd(datepart, 1, dbt.date_trunc(datepart, date)) -%}
  cast( {{ dbt.dateadd('day', -1, next_period) }} as date)
{%- endmacro %}

{% macro default__get_intervals_between(start_date, end_date, datepart) %}
  {% set answer = run_query('select ' ~ dbt.datediff(start_date, end_date, datepart)) %}
  {% do return(answer[0][0] if answer else 1) %}
{% endmacro %}

{% macro default__get_powers_of_two(upper_bound) %}
  {% if upper_bound <= 0 %}{% do exceptions.raise_compiler_error('a series needs a positive upper bound') %}{% endif %}
  {% for exponent in range(1, 100) if 2 ** exponent >= upper_bound %}{% do return(exponent) %}{% endfor %}
{% endmacro %}

{#- Each joined copy of `p` is one binary digit. -#}
{% macro default__generate_series(upper_bound) %}
  {%- set digits = range(dbt.get_powers_of_two(upper_bound)) %}
  with p as ( select 0 as generated_number union all select 1 ),
  unioned as (
    select {% for digit in digits %}p{{ digit }}.generated_number * power(2, {{ digit }}) + {% endfor %}1 as generated_number
    from p as p{{ digits | join(' cross join p as p') }}
  )
  select * from unioned where generated_number <= {{ upper_bound }} order by generated_number
{% endmacro %}

{% macro default__date_spine(datepart, start_date, end_date) %}
  {%- set series = dbt.generate_series(dbt.get_intervals_between(start_date, end_date, datepart)) %}
  {%- set period = dbt.dateadd(datepart, 'row_number() over (order by 1) - 1', start_date) %}
  with rawdata as ( {{ series }} ),
  all_periods as ( select ( {{ period }} ) as date_{{ datepart }} from rawdata ),
  filtered as ( select * from all_periods where date_{{ datepart }} <= {{ end_date }} )
  select * from filtered
{% endmacro %}

{% macro convert_datetime(date_str, date_fmt) %}
  {% do return(modules.datetime.datetime.strptime(date_str | trim, date_fmt)) %}
{% endmacro %}

{% macro dates_in_range(start_date_str, end_date_str=none, in_fmt='%Y%m%d', out_fmt='%Y%m%d') %}
  {% set first, last = convert_datetime(start_date_str, in_fmt), convert_datetime(end_date_str or start_date_str, in_fmt) %}
  {% if last < first %}{% do exceptions.raise_compiler_error('the range of dates ends before it starts') %}{% endif %}
  {% set days = [] %}
  {% for offset in range((last - first).days + 1) %}
    {% set day = first + modules.datetime.timedelta(offset) %}
    {% do days.append(day.strftime(out_fmt) if out_fmt else day) %}
  {% endfor %}
  {% do return(days) %}
{% endmacro %}

{% macro partition_range(raw_partition_date, date_fmt='%Y%m%d') %}
  {% set ends = (raw_partition_date | string).split(',') %}
  {% if ends | length > 2 %}{% do exceptions.raise_compiler_error('expected one date, or two with a comma between') %}{% endif %}
  {% do return(dates_in_range(ends[0], ends[-1], date_fmt)) %}
{% endmacro %}
