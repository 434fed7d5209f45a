-- A model's script, live: in a split that follows the current model, or in virtual lines.

local highlight = require('dbt_fanout.highlight')
local scratch = require('dbt_fanout.scratch')
local server = require('dbt_fanout.server')

local M = {}

local namespace = vim.api.nvim_create_namespace('dbt_fanout.inline')

---@class dbt_fanout.Script
---@field node string? Where the file holds several.
---@field set_index integer?
---@field inline boolean?
---@field shown table? The last answer without errors. It stays while the model is half typed.
---@field problem string?
---@field asked integer? Counts the requests, so that a late answer is dropped.
---@field answered integer?
---@field view table? Where the split was scrolled to.

---@type table<integer, dbt_fanout.Script>
local scripts = vim.defaulttable(function()
  return {}
end)
--- The model whose script the split holds.
---@type integer?
local followed
local is_adapter = false

---@param script dbt_fanout.Script
---@return string[]
local function lines_of(script)
  return vim.split(script.shown and script.shown.sql or '', '\r?\n', { trimempty = true })
end

---@param script dbt_fanout.Script
---@return string title
---@return string? group
local function title_of(script)
  if script.problem then
    return (script.shown and 'Out of date: ' or '') .. script.problem, 'DiagnosticError'
  end
  local shown = script.shown --[[@as table]]
  local set = script.set_index and shown.sets[script.set_index + 1]
  local parts = { shown.name }
  if shown.setCount > 0 then
    table.insert(
      parts,
      set and set.label or shown.setCount .. (shown.setCount == 1 and ' set' or ' sets')
    )
  end
  table.insert(parts, is_adapter and "the Python adapter's script" or nil)
  return table.concat(parts, ' · ')
end

---@param model integer
---@param script dbt_fanout.Script
local function draw_inline(model, script)
  vim.api.nvim_buf_clear_namespace(model, namespace, 0, -1)
  if not script.inline then
    return
  end
  local title, group = title_of(script)
  local lines = { { { '╭ ', 'NonText' }, { title:gsub('%c', ' '), group or 'Title' } } }
  for _, line in ipairs(lines_of(script)) do
    table.insert(lines, { { '│ ', 'NonText' }, { line, 'DbtFanoutInline' } })
  end
  table.insert(lines, { { '╰', 'NonText' } })
  local row = script.shown and script.shown.range['end'].line or 0
  row = math.min(row, vim.api.nvim_buf_line_count(model) - 1)
  vim.api.nvim_buf_set_extmark(model, namespace, row, 0, { virt_lines = lines })
end

---@param split integer
---@param model integer
local function draw_split(split, model)
  local script = scripts[model]
  local window = vim.fn.win_findbuf(split)[1]
  local is_other = followed ~= model
  if is_other and followed then
    scripts[followed].view = vim.api.nvim_win_call(window, vim.fn.winsaveview)
  end
  followed = model
  local lines = lines_of(script)
  scratch.fill(split, #lines > 0 and lines or { '' })
  scratch.entitle(split, title_of(script))
  if is_other then
    vim.api.nvim_win_call(window, function()
      vim.fn.winrestview(script.view or { topline = 1, lnum = 1 })
    end)
  end
end

---@param model integer
---@param on_model fun()? Called if the buffer turns out to be a model.
---@param on_error fun(message: string)?
local function update(model, on_model, on_error)
  local script = scripts[model]
  script.asked = (script.asked or 0) + 1
  local asked = script.asked
  local function receive(preview)
    if on_model then
      on_model()
    end
    if not vim.api.nvim_buf_is_loaded(model) or asked < (script.answered or 0) then
      return
    end
    script.answered = asked
    script.problem = preview.errors[1] and preview.errors[1].message:match('[^\n]*')
    script.shown = not script.problem and preview or script.shown
    draw_inline(model, script)
    local split = scratch.find('preview')
    if split and (model == followed or model == vim.api.nvim_get_current_buf() or on_model) then
      draw_split(split, model)
    end
  end
  local function ask(set_index, on_answer)
    local choices = { node = script.node, setIndex = set_index, adapter = is_adapter }
    server.ask(model, 'preview', choices, on_answer, on_error or function() end)
  end
  ask(script.set_index, function(preview)
    if not (script.set_index and preview.errors[1]) then
      return receive(preview)
    end
    -- An edit may have removed the chosen set.
    ask(nil, function(whole)
      script.set_index = whole.errors[1] and script.set_index
      receive(whole)
    end)
  end)
end

function M.refresh()
  local current = vim.api.nvim_get_current_buf()
  local has_split = scratch.find('preview')
  for _, buffer in ipairs(vim.api.nvim_list_bufs()) do
    local is_inline = rawget(scripts, buffer) and scripts[buffer].inline
    if is_inline or has_split and (buffer == followed or buffer == current) then
      update(buffer)
    end
  end
end

--- In the split, commands are about the model that it shows.
---@return integer
function M.current_model()
  local current = vim.api.nvim_get_current_buf()
  return current == scratch.find('preview') and followed or current
end

---@param model integer
---@param choices {node: string?, setIndexes: integer[]?}
function M.open(model, choices)
  local script = scripts[model]
  script.node = choices.node or script.node
  script.set_index = choices.setIndexes and choices.setIndexes[1] or script.set_index
  update(model, function()
    local split = scratch.open('preview', 'right', 'sql')
    highlight.attach(split, { plain = true })
    for key, word in pairs({ s = 'set', a = 'adapter' }) do
      vim.keymap.set('n', key, ('<Cmd>DbtFanout %s<CR>'):format(word), { buffer = split })
    end
  end, server.fail)
end

---@param model integer
function M.toggle_inline(model)
  scripts[model].inline = not scripts[model].inline
  update(model, nil, server.fail)
end

---@param model integer
local function show(model)
  if scripts[model].inline then
    return M.refresh()
  end
  M.open(model, {})
end

---@param model integer
function M.toggle_adapter(model)
  is_adapter = not is_adapter
  for _, script in pairs(scripts) do
    script.shown = nil
  end
  show(model)
end

---@param model integer
function M.pick_set(model)
  server.ask(model, 'preview', {}, function(preview)
    if #preview.sets == 0 then
      local failure = preview.errors[1]
      return server.fail(
        failure and failure.message or 'no sets of this model are known before it runs'
      )
    end
    vim.ui.select(vim.list_extend({ { label = 'All sets' } }, preview.sets), {
      prompt = 'The set to preview',
      format_item = function(set)
        return set.label
      end,
    }, function(set)
      if set then
        scripts[model].set_index = set.index
        show(model)
      end
    end)
  end)
end

vim.api.nvim_create_autocmd({ 'BufEnter', 'LspAttach' }, {
  group = vim.api.nvim_create_augroup('dbt_fanout.preview', {}),
  callback = function(event)
    if event.buf ~= followed and scratch.find('preview') and server.client(event.buf) then
      update(event.buf)
    end
  end,
})

return M
