select id from {{ ref('stg_customers') }} join {{ ref('regions') }} using (id)
