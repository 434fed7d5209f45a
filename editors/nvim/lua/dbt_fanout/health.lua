-- `:checkhealth dbt_fanout`

local server = require('dbt_fanout.server')

local M = {}

---@param program string
local function check_program(program)
  if vim.fn.executable(program) == 0 then
    return vim.health.error(('cannot find `%s`'):format(program), {
      'Install it as docs/install.md says, or name it:',
      "vim.lsp.config('dbt_fanout', { cmd = { '/path/to/dbt-fanout', 'lsp' } })",
    })
  end
  local path = vim.fn.exepath(program)
  local result = vim.system({ path, '--version' }, { text = true }):wait()
  if result.code ~= 0 then
    return vim.health.error(('`%s --version` failed: %s'):format(path, result.stderr))
  end
  vim.health.ok(('%s, at %s'):format(vim.trim(result.stdout), path))
  local beside = vim.fs.joinpath(vim.fs.dirname(vim.fn.resolve(path)), 'uv')
  if vim.fn.executable('uv') == 1 or vim.fn.executable(beside) == 1 then
    vim.health.ok('uv is there for local runs')
  else
    vim.health.warn('cannot find uv', 'Only local runs need it: `pip install uv`')
  end
end

function M.check()
  vim.health.start('Program')
  local program = server.program()
  if program then
    check_program(program)
  end

  vim.health.start('Server')
  if vim.lsp.is_enabled and not vim.lsp.is_enabled('dbt_fanout') then
    vim.health.warn('it is not enabled', "Add vim.lsp.enable('dbt_fanout') to your init.lua")
  end
  local clients = vim.lsp.get_clients({ name = 'dbt_fanout' })
  if #clients == 0 then
    vim.health.info(
      'None is running. One starts for the SQL and YAML files below a dbt_project.yml.'
    )
  end
  for _, client in ipairs(clients) do
    local project = server.projects[client.id]
    if not project then
      vim.health.info('reading ' .. client.root_dir)
    elseif project.hasProfile then
      vim.health.ok(
        ('%s, at %s, on the target %s'):format(project.name, client.root_dir, project.target)
      )
    else
      local advice = 'Only local runs work. The setting `profilesDir` says where profiles.yml is.'
      vim.health.warn(('%s, at %s, has no profile'):format(project.name, client.root_dir), advice)
    end
  end
  vim.health.info('Its log is ' .. vim.lsp.log.get_filename())
end

return M
