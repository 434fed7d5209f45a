snapshots:
  - name: people
    relation: source('raw', 'customers')
    config: {unique_key: id, strategy: timestamp, updated_at: landed}
