if vim.g.loaded_dbt_fanout then
  return
end
vim.g.loaded_dbt_fanout = true

if vim.fn.has('nvim-0.11') == 0 then
  vim.notify('dbt-fanout needs Neovim 0.11 or later', vim.log.levels.ERROR)
  return
end

vim.api.nvim_create_user_command('DbtFanout', function(call)
  require('dbt_fanout.command').execute(call)
end, {
  desc = 'Preview and run dbt models',
  nargs = '+',
  range = true,
  complete = function(lead, line, column)
    return require('dbt_fanout.command').complete(lead, line:sub(1, column))
  end,
})

vim.api.nvim_create_autocmd('FileType', {
  group = vim.api.nvim_create_augroup('dbt_fanout', {}),
  pattern = { 'sql', 'yaml' },
  callback = function(event)
    require('dbt_fanout').opened(event.buf)
  end,
})
