-- The whole of a user's set-up. The package path holds the repository, as a plugin manager leaves it.
vim.lsp.enable('dbt_fanout')
