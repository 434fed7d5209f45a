# A finding may be in another file than the change, so each hook checks the whole project.

- id: dbt-fanout-check
  name: dbt-fanout check
  description: Checks the dbt project, offline. pre-commit builds dbt-fanout from source.
  entry: dbt-fanout check
  language: python
  files: \.(sql|ya?ml|csv|md)$
  pass_filenames: false

- id: dbt-fanout-check-installed
  name: dbt-fanout check
  description: Checks the dbt project, offline, with the dbt-fanout on the PATH.
  entry: dbt-fanout check
  language: system
  files: \.(sql|ya?ml|csv|md)$
  pass_filenames: false
