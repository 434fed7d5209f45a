select id, customer_id, {{ kit.sized() }} as size from {{ source('raw', 'orders') }}
