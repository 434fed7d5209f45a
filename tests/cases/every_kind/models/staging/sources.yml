sources:
  - name: raw
    description: What lands.
    config:
      loaded_at_field: landed
      freshness: {warn_after: {count: 6, period: hour}}
    tables:
      - name: orders
        columns: [{name: id, data_tests: [not_null]}]
      - name: customers
        identifier: people
        config: {freshness: null, tags: [private]}
