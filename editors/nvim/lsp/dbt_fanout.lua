return require('dbt_fanout').config()
