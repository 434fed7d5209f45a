select count(*) as n from {{ ref('orders') }}, {{ ref('customers') }}, {{ ref('price', v=1) }}
