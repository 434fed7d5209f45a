-- Talks to the server, as docs/language-server.md describes.

local M = {}

--- The latest `dbt-fanout/checked` of each client.
---@type table<integer, {name: string, target: string, targets: string[], local: boolean, hasProfile: boolean}>
M.projects = {}

---@param message string
function M.fail(message)
  vim.notify('dbt-fanout: ' .. message, vim.log.levels.ERROR)
end

--- An installed package's files belong to the project that installed it.
---@param buffer integer
---@return string?
function M.root_of(buffer)
  local path = vim.api.nvim_buf_get_name(buffer)
  if path == '' or vim.bo[buffer].buftype ~= '' then
    return nil
  end
  local outer = vim.fs.normalize(path):match('^(.-/dbt_packages)/')
  return vim.fs.root(outer or path, 'dbt_project.yml')
end

---@return string?
function M.program()
  local config = vim.lsp.config.dbt_fanout
  return config and type(config.cmd) == 'table' and config.cmd[1] or nil
end

---@param buffer integer
---@return vim.lsp.Client?
function M.client(buffer)
  return vim.lsp.get_clients({ name = 'dbt_fanout', bufnr = buffer })[1]
end

--- JSON's null arrives as `vim.NIL`, which is truthy.
---@generic T
---@param value T
---@return T?
function M.present(value)
  return value ~= vim.NIL and value or nil
end

---@alias dbt_fanout.Handler fun(answer: table)

---@param buffer integer
---@param method string
---@param params table
---@param on_answer dbt_fanout.Handler?
---@param on_error fun(message: string)?
local function request(buffer, method, params, on_answer, on_error)
  on_error = on_error or M.fail
  local function handle(failure, answer)
    if failure then
      on_error(failure.message)
    elseif on_answer then
      on_answer(answer)
    end
  end
  local client = M.client(buffer)
  if not (client and client:request(method, params, handle, buffer)) then
    on_error('no server is attached to this buffer. See :checkhealth dbt_fanout')
  end
end

--- One of the offline requests about a buffer.
---@param buffer integer
---@param name string
---@param choices table
---@param on_answer dbt_fanout.Handler
---@param on_error fun(message: string)?
function M.ask(buffer, name, choices, on_answer, on_error)
  local document = { textDocument = { uri = vim.uri_from_bufnr(buffer) } }
  request(
    buffer,
    'dbt-fanout/' .. name,
    vim.tbl_extend('error', document, choices),
    on_answer,
    on_error
  )
end

---@param buffer integer
---@param name string
---@param choices table
---@param on_answer dbt_fanout.Handler?
function M.execute(buffer, name, choices, on_answer)
  local argument = vim.tbl_extend('keep', choices, { uri = vim.uri_from_bufnr(buffer) })
  local params = { command = 'dbt-fanout.' .. name, arguments = { argument } }
  request(buffer, 'workspace/executeCommand', params, on_answer)
end

--- Shows how a command ended. A message of several lines would wait for Enter.
---@param outcome {status: string, message: string}
function M.conclude(outcome)
  local level = outcome.status == 'error' and vim.log.levels.ERROR or vim.log.levels.INFO
  local line = outcome.message:match('[^\n]*')
  local room = vim.v.echospace - 1
  local is_long = vim.fn.strdisplaywidth(line) > room
  vim.notify(is_long and vim.fn.strcharpart(line, 0, room - 1) .. '…' or line, level)
end

return M
