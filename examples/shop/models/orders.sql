-- One merge for each store. Each row of `stores` is a variable set.
{{ config(
    materialized='incremental_ext',
    unique_key='order_id',
    merge_skip_unchanged=true,
    partition_by={'field': 'ordered_at', 'data_type': 'datetime'},
    execute_ext={'variable_set_relation': ref('stores')},
) }}

select
  orders.order_id,
  @city as city,
  orders.ordered_at,
  orders.status,
  round(orders.amount * rates.euros, 2) as euros
from {{ ref('raw_orders') }} as orders
join {{ ref('exchange_rates') }} as rates on rates.currency = @currency
where orders.store_id = @store_id
