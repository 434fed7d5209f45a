{{ config(
    materialized='script',
    execute_ext={'variable_set_values': sets_of('n', range(5000) | list), 'worker_pool_size': 1},
) }}

select @n
