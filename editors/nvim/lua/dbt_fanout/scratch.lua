-- Read-only buffers that the plugin fills, and tables in them.

local M = {}

local namespace = vim.api.nvim_create_namespace('dbt_fanout.scratch')

---@type table<string, integer>
local buffers = {}

---@param name string
---@return integer?
function M.find(name)
  return buffers[name] and vim.api.nvim_buf_is_loaded(buffers[name]) and buffers[name] or nil
end

--- Shows the buffer in a split, and leaves the cursor where it is.
---@param name string
---@param split 'right'|'below'
---@param filetype string
---@return integer buffer
---@return integer window
function M.open(name, split, filetype)
  local buffer = M.find(name)
  if not buffer then
    buffer = vim.api.nvim_create_buf(false, true)
    buffers[name] = buffer
    vim.api.nvim_buf_set_name(buffer, 'dbt-fanout://' .. name)
    vim.bo[buffer].bufhidden = 'wipe'
    vim.bo[buffer].modifiable = false
    vim.bo[buffer].modeline = false
    vim.bo[buffer].undolevels = -1
    vim.bo[buffer].filetype = filetype
    vim.keymap.set('n', 'q', '<C-w>c', { buffer = buffer, desc = 'Close' })
  end
  local window = vim.fn.bufwinid(buffer)
  if window == -1 then
    local place = split == 'below' and { win = -1, height = 12 } or {}
    window = vim.api.nvim_open_win(buffer, false, vim.tbl_extend('error', { split = split }, place))
    local options = vim.wo[window][0]
    options.number, options.relativenumber, options.spell = false, false, false
    options.linebreak, options.breakindent = true, true
    options.signcolumn, options.wrap = 'no', split == 'right'
  end
  return buffer, window
end

--- Replaces only the lines that differ, so that the view and the cursor stay.
---@param buffer integer
---@param lines string[]
function M.fill(buffer, lines)
  local old = vim.api.nvim_buf_get_lines(buffer, 0, -1, false)
  local diff = vim.text.diff or vim.diff
  local function text(list)
    return table.concat(list, '\n') .. '\n'
  end
  local hunks = diff(text(old), text(lines), { result_type = 'indices' }) --[[@as integer[][] ]]
  vim.bo[buffer].modifiable = true
  for index = #hunks, 1, -1 do
    local from, removed, to, added = unpack(hunks[index])
    local first = removed == 0 and from or from - 1
    local new = vim.list_slice(lines, to, to + added - 1)
    vim.api.nvim_buf_set_lines(buffer, first, first + removed, false, new)
  end
  vim.bo[buffer].modifiable = false
end

--- A window bar is a status line, in which `%{…}` would be evaluated.
---@param buffer integer
---@param title string
---@param group string?
function M.entitle(buffer, title, group)
  local bar = ('%%#%s# %s%%<'):format(group or 'WinBar', (title:gsub('%c', ' '):gsub('%%', '%%%%')))
  for _, window in ipairs(vim.fn.win_findbuf(buffer)) do
    vim.wo[window][0].winbar = bar
  end
end

---@alias dbt_fanout.Cell {[1]: string, [2]: string?, right: boolean?} Text, and its highlight group.

---@param buffer integer
---@param rows dbt_fanout.Cell[][]
function M.fill_table(buffer, rows)
  local widths = {}
  for _, row in ipairs(rows) do
    for column, cell in ipairs(row) do
      cell[1] =
        cell[1]:gsub('[%z\1-\31]', { ['\n'] = '↵', ['\r'] = '', ['\t'] = '→', ['\0'] = '␀' })
      widths[column] = math.max(widths[column] or 0, vim.api.nvim_strwidth(cell[1]))
    end
  end
  local lines, marks = {}, {}
  for index, row in ipairs(rows) do
    local line = ''
    for column, cell in ipairs(row) do
      local padding = (' '):rep(widths[column] - vim.api.nvim_strwidth(cell[1]))
      line = line .. (column > 1 and '  ' or ' ') .. (cell.right and padding or '')
      if cell[2] then
        table.insert(
          marks,
          { index - 1, #line, { end_col = #line + #cell[1], hl_group = cell[2] } }
        )
      end
      line = line .. cell[1] .. ((cell.right or column == #row) and '' or padding)
    end
    lines[index] = line
  end
  M.fill(buffer, #lines > 0 and lines or { '' })
  vim.api.nvim_buf_clear_namespace(buffer, namespace, 0, -1)
  for _, mark in ipairs(marks) do
    vim.api.nvim_buf_set_extmark(buffer, namespace, unpack(mark))
  end
end

return M
