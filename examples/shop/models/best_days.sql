-- A hand-written script, run for each city.
{{ config(
    materialized='script',
    execute_ext={
        'variable_set_values': [{'city': 'Lisbon'}, {'city': 'Zürich'}, {'city': 'Leeds'}],
        'worker_pool_size': 1,
    },
) }}

create table if not exists {{ this }} (city string, day date, euros numeric);

create temp table best as
select city, day, euros
from {{ ref('daily_sales') }}
where city = @city
order by euros desc
limit 1;

merge into {{ this }} as kept
using best on kept.city = best.city
when matched then update set day = best.day, euros = best.euros
when not matched then insert (city, day, euros) values (best.city, best.day, best.euros)
