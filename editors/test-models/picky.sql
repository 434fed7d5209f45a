{{ config(
    materialized='script',
    execute_ext={'variable_set_values': [{'n': 1}, {'n': 2}, {'n': 3}]},
) }}

select if(@n = 2, error('<b>two</b> is refused'), @n)
