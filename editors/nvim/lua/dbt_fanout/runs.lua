-- A run's progress, its table of sets, and its failures in the quickfix list.

local scratch = require('dbt_fanout.scratch')
local server = require('dbt_fanout.server')

local M = {}

local namespace = vim.api.nvim_create_namespace('dbt_fanout.runs')

local STATES = {
  running = { '● running', 'DiagnosticInfo' },
  retrying = { '↻ retrying', 'DiagnosticWarn' },
  success = { '✓ done', 'DiagnosticOk' },
  error = { '✕ failed', 'DiagnosticError' },
  cancelled = { '⊘ cancelled', 'Comment' },
}
--- Drawing thousands of sets ten times a second would hold up typing.
local REDRAW_MS = 500

---@class dbt_fanout.Run
---@field client_id integer
---@field heading table The first notification.
---@field node table? The node that changed last.
---@field sets table[] In the order in which they began.
---@field positions table<string, integer>
---@field outcome table?

---@type table<string, dbt_fanout.Run>
local running = {}
---@type dbt_fanout.Run?
local latest
--- Where each model last ran, by its URI.
---@type table<string, table>
local places = {}
local is_redraw_due = false
---@type integer?
local quickfix_id

---@param run dbt_fanout.Run
---@return string
local function progress_of(run)
  local node = run.node
  if not node or node.sets < 2 then
    return (node or run.heading).name .. '…'
  end
  local failed = node.failed > 0 and (', %d failed'):format(node.failed) or ''
  return ('%s: %d/%d sets%s'):format(node.name, node.done, node.sets, failed)
end

---@param run dbt_fanout.Run
---@return dbt_fanout.Cell[][]
local function rows_of(run)
  local estimate = run.outcome and run.outcome.estimate
  if estimate then
    return vim.tbl_map(function(line)
      return { { line.label }, { line.text } }
    end, estimate.lines)
  end
  local function measure(format, value)
    return { server.present(value) and format:format(value) or '', right = true }
  end
  return vim.tbl_map(function(set)
    return {
      { unpack(STATES[set.state]) },
      { set.label ~= '' and set.label or set.node:match('[^.]*$') },
      measure('%.1fs', set.seconds),
      measure('%d rows', set.rows),
      measure('%d bytes', set.bytesProcessed),
      { set.attempts > 1 and set.attempts .. ' attempts' or '', 'DiagnosticWarn' },
      { server.present(set.link) or '', 'Underlined' },
      { set.state ~= 'success' and server.present(set.error) or '', 'DiagnosticError' },
    }
  end, run.sets)
end

local function draw()
  is_redraw_due = false
  local buffer = scratch.find('runs')
  if buffer and latest then
    scratch.fill_table(buffer, rows_of(latest))
    scratch.entitle(buffer, latest.outcome and latest.outcome.message or progress_of(latest))
  end
end

---@param run dbt_fanout.Run
local function mark_model(run)
  local buffer = vim.uri_to_bufnr(run.heading.uri)
  if not vim.api.nvim_buf_is_loaded(buffer) then
    return
  end
  vim.api.nvim_buf_clear_namespace(buffer, namespace, 0, -1)
  if not run.outcome then
    local text = { { '● ' .. progress_of(run), 'DiagnosticInfo' } }
    local top = vim.fn.getwininfo(vim.fn.bufwinid(buffer))[1]
    local row = math.min(top and top.topline or 1, vim.api.nvim_buf_line_count(buffer)) - 1
    vim.api.nvim_buf_set_extmark(
      buffer,
      namespace,
      row,
      0,
      { virt_text = text, virt_text_pos = 'right_align' }
    )
  end
end

--- One entry for each failed set. Without any, one for each error of the run.
---@param run dbt_fanout.Run
local function list_failures(run)
  local failures = {}
  for _, set in ipairs(run.sets) do
    if set.state == 'error' and set.label ~= '' then
      local message = ('%s: %s'):format(set.label, server.present(set.error) or 'failed')
      table.insert(failures, { message = message, location = set.location })
    end
  end
  local items = vim.tbl_map(function(failure)
    local origin = { line = 0, character = 0 }
    local start = { uri = run.heading.uri, range = { start = origin, ['end'] = origin } }
    local item =
      vim.lsp.util.locations_to_items({ server.present(failure.location) or start }, 'utf-16')[1]
    return {
      filename = item.filename,
      lnum = item.lnum,
      col = item.col,
      type = 'E',
      text = failure.message,
    }
  end, #failures > 0 and failures or run.outcome.errors)

  local title = 'dbt-fanout: ' .. run.heading.name
  local current = vim.fn.getqflist({ id = 0, title = 0 })
  local is_ours = current.id == quickfix_id and current.title == title
  if #items == 0 and not is_ours then
    return
  end
  vim.fn.setqflist({}, is_ours and 'r' or ' ', { title = title, items = items })
  quickfix_id = vim.fn.getqflist({ id = 0 }).id
  if vim.fn.getcmdwintype() == '' then
    local window = vim.api.nvim_get_current_win()
    vim.cmd('botright cwindow')
    if vim.api.nvim_win_is_valid(window) then
      vim.api.nvim_set_current_win(window)
    end
  end
end

--- Takes the notification `dbt-fanout/run`.
---@param client_id integer
---@param update table
function M.record(client_id, update)
  local key = client_id .. ':' .. update.id
  if not running[key] then
    running[key] = { client_id = client_id, heading = update, sets = {}, positions = {} }
    latest = running[key]
    if update.command ~= 'estimate' then
      places[update.uri] = { target = update.target, ['local'] = update['local'] }
    end
  end
  local run = running[key]
  run.node, run.outcome = update.nodes[#update.nodes] or run.node, update.outcome
  for _, set in ipairs(update.sets) do
    local name = set.node .. '#' .. set.index
    run.positions[name] = run.positions[name] or #run.sets + 1
    run.sets[run.positions[name]] = set
  end
  for _, entry in ipairs(update.messages) do
    vim.notify(
      entry.message,
      entry.level == 'warning' and vim.log.levels.WARN or vim.log.levels.INFO
    )
  end
  mark_model(run)
  vim.cmd.redrawstatus()
  if run.outcome then
    running[key] = nil
    draw()
    list_failures(run)
    server.conclude(run.outcome)
    vim.api.nvim_exec_autocmds('User', { pattern = 'DbtFanoutRun', data = run.outcome })
  elseif not is_redraw_due then
    is_redraw_due = true
    vim.defer_fn(draw, REDRAW_MS)
  end
end

--- Ends the runs of a server that has stopped.
---@param client_id integer
function M.abandon(client_id)
  for _, run in pairs(running) do
    if run.client_id == client_id then
      local message = 'The server stopped during this run. Its jobs may still be running.'
      local outcome = { status = 'error', message = message, errors = {} }
      M.record(client_id, vim.tbl_extend('force', run.heading, { outcome = outcome }))
    end
  end
end

---@param buffer integer
---@return table
function M.last_place(buffer)
  return places[vim.uri_from_bufnr(buffer)] or {}
end

---@return string?
function M.progress()
  return latest and not latest.outcome and progress_of(latest) or nil
end

function M.open()
  if not latest then
    return server.fail('nothing has run yet')
  end
  scratch.open('runs', 'below', 'dbt_fanout')
  draw()
end

return M
