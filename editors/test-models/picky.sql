{{ config(
    materialized='script',
    execute_ext={'variable_set_values': [{'n': 1}, {'n': 9}, {'n': 3}]},
) }}

select if(@n in (select store_id from {{ ref('stores') }}), @n, error('<b>no</b> such store'))
