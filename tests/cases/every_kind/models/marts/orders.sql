{{ config(tags='nightly', labels={'team': 'sales'}) }}
select id, customer_id from {{ ref('stg_orders') }}
