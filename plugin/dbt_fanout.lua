-- Neovim's plugin managers put the repository's root on the runtime path. The plugin is below.
local root = vim.fs.dirname(vim.fs.dirname(debug.getinfo(1, 'S').source:sub(2)))
local plugin = vim.fs.joinpath(root, 'editors', 'nvim')
vim.opt.runtimepath:append(vim.fn.escape(plugin, ','))
dofile(vim.fs.joinpath(plugin, 'plugin', 'dbt_fanout.lua'))
