selectors:
  - name: nightly
    definition:
      union:
        - {method: tag, value: nightly, parents: true, parents_depth: 1}
        - price
        - exclude: [{method: version, value: old}]
  - name: careful
    definition: {method: fqn, value: orders, indirect_selection: cautious}
  - name: nightly_models
    definition:
      intersection:
        - {method: selector, value: nightly}
        - resource_type: model
