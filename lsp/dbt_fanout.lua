-- `vim.lsp.enable` may look here before plugin/dbt_fanout.lua has been read.
local root = vim.fs.dirname(vim.fs.dirname(debug.getinfo(1, 'S').source:sub(2)))
dofile(vim.fs.joinpath(root, 'plugin', 'dbt_fanout.lua'))
return require('dbt_fanout').config()
