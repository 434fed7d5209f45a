select id from {{ ref('orders') }} except distinct select id from {{ ref('stg_orders') }}
