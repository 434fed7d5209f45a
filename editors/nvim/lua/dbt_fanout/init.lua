-- The language server's configuration, and what happens in a project's buffers.

local server = require('dbt_fanout.server')

local M = {}

---@param buffer integer
local function show_lenses(buffer)
  if vim.lsp.codelens.enable then
    return vim.lsp.codelens.enable(true, { bufnr = buffer })
  end
  vim.lsp.codelens.refresh({ bufnr = buffer })
end

--- Neovim 0.11 refreshes no lenses by itself.
---@param client_id integer
local function refresh_lenses(client_id)
  local client = vim.lsp.get_client_by_id(client_id)
  if client and not vim.lsp.codelens.enable then
    for buffer in pairs(client.attached_buffers) do
      if vim.fn.bufwinid(buffer) ~= -1 and vim.g.dbt_fanout_lenses ~= false then
        show_lenses(buffer)
      end
    end
  end
end

---@return vim.lsp.Config
function M.config()
  local commands = {}
  for name, action in pairs(require('dbt_fanout.command').from_server) do
    commands['dbt-fanout.' .. name] = function(command, context)
      action(context.bufnr, command.arguments[1])
    end
  end
  return {
    cmd = { 'dbt-fanout', 'lsp' },
    filetypes = { 'sql', 'yaml' },
    root_dir = function(buffer, on_root)
      local root = server.root_of(buffer)
      if root then
        on_root(root)
      end
    end,
    init_options = { plugin = true },
    commands = commands,
    handlers = {
      ['dbt-fanout/checked'] = function(_, project, context)
        server.projects[context.client_id] = project
        require('dbt_fanout.preview').refresh()
        refresh_lenses(context.client_id)
        vim.cmd.redrawstatus()
      end,
      ['dbt-fanout/run'] = function(_, update, context)
        require('dbt_fanout.runs').record(context.client_id, update)
        if update.outcome or #update.nodes == 0 then
          refresh_lenses(context.client_id)
        end
      end,
    },
    on_exit = vim.schedule_wrap(function(code, signal, client_id)
      require('dbt_fanout.runs').abandon(client_id)
      if code ~= 0 or (signal ~= 0 and signal ~= 15) then
        server.fail(
          'the server stopped. :edit starts it again, and :checkhealth dbt_fanout names its log'
        )
      end
    end),
  }
end

-- Here, since a user's own `on_attach` would replace one in the configuration.
vim.api.nvim_create_autocmd('LspAttach', {
  group = vim.api.nvim_create_augroup('dbt_fanout.attach', {}),
  callback = function(event)
    if server.client(event.buf) and vim.g.dbt_fanout_lenses ~= false then
      show_lenses(event.buf)
    end
  end,
})

---@param buffer integer
function M.opened(buffer)
  if not server.root_of(buffer) then
    return
  end
  require('dbt_fanout.highlight').attach(buffer)
  local program = server.program()
  if program and vim.fn.executable(program) == 0 then
    local message = 'dbt-fanout: cannot find `%s`. See :checkhealth dbt_fanout'
    vim.notify_once(message:format(program), vim.log.levels.WARN)
  end
end

--- For a status line: the project and its target, and how far the latest run has come.
---@return string
function M.status()
  local client = server.client(0)
  local project = client and server.projects[client.id]
  if not project then
    return ''
  end
  local text = ('%s: %s'):format(project.name, project['local'] and 'emulator' or project.target)
  local progress = require('dbt_fanout.runs').progress()
  return progress and text .. ' · ' .. progress or text
end

return M
