shop:
  target: dev
  outputs:
    dev: &dev
      type: bigquery
      method: oauth-secrets
      token: x
      project: proj
      dataset: dev
      api_endpoint: http://127.0.0.1:9
    prod: {<<: *dev, dataset: prod}
