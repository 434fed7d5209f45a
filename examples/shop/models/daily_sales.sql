-- One overwrite for each day.
{{ config(
    materialized='incremental_ext',
    incremental_strategy='insert_overwrite',
    partition_by={'field': 'day', 'data_type': 'date'},
    execute_ext={'variable_set_values': sets_of('day', var('days'))},
) }}

select date(ordered_at) as day, city, count(*) as orders, sum(euros) as euros
from {{ ref('orders') }}
where date(ordered_at) = @day and status = 'paid'
group by 1, 2
