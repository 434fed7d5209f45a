groups:
  - {name: sales, owner: {name: Sales}}
models:
  - name: orders
    description: "{{ doc('orders') }}"
    config:
      group: sales
      access: public
      contract: {enforced: true}
      persist_docs: {relation: true}
    constraints: [{type: primary_key, columns: [id]}]
    columns:
      - name: id
        data_type: int64
        constraints: [{type: not_null}]
        data_tests: [{unique: {config: {severity: warn, store_failures: true}}}]
      - name: customer_id
        data_type: int64
        config: {tags: [keys], meta: {personal: true}}
        data_tests:
          - relationships: {arguments: {to: ref('customers'), field: id}}
  - name: retired
    columns: [{name: id, data_tests: [unique]}]
  - name: price
    latest_version: 2
    versions: [{v: 1}, {v: 2}, {v: 3}]
unit_tests:
  - name: keeps_orders
    model: orders
    overrides: {vars: {size: 3}}
    given:
      - {input: ref('stg_orders'), format: csv, fixture: two_orders}
    expect:
      rows: [{id: 1}, {id: 2}]
exposures:
  - name: board
    type: dashboard
    owner: {name: Sales}
    depends_on: [ref('report'), "source('raw', 'orders')"]
macros:
  - name: default__sized
    description: The size.
