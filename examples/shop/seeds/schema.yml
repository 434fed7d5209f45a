seeds:
  - name: raw_orders
    config:
      column_types: {amount: numeric}
  - name: exchange_rates
    config:
      column_types: {euros: numeric}
