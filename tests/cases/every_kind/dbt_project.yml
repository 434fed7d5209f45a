name: shop
profile: shop
on-run-start: ["select 1 as {{ target.name }}"]
dispatch:
  - {macro_namespace: kit, search_order: [shop, kit]}
vars:
  size: 1
  kit: {size: 2}
models:
  shop:
    staging: {+tags: [raw], +meta: {owner: ops}}
    marts: {+materialized: table, +schema: marts, +post-hook: "select '{{ this }}'"}
