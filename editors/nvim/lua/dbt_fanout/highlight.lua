-- Colours Jinja and `@parameters` over whatever highlights the SQL or YAML, be it a syntax file or
-- tree-sitter.

local M = {}

local namespace = vim.api.nvim_create_namespace('dbt_fanout.highlight')
--- Above tree-sitter, and above semantic tokens, which many colour schemes leave plain.
local PRIORITY = 130
local LARGEST_BYTES = 512 * 1024

for group, link in pairs({
  Jinja = 'Identifier',
  Delimiter = 'Special',
  Keyword = 'Keyword',
  Function = 'Function',
  Key = '@property',
  String = 'String',
  Constant = 'Constant',
  Comment = 'Comment',
  Parameter = 'Special',
  Inline = 'Comment',
}) do
  vim.api.nvim_set_hl(0, 'DbtFanout' .. group, { link = link, default = true })
end

local P, R, S, V = vim.lpeg.P, vim.lpeg.R, vim.lpeg.S, vim.lpeg.V

--- Captures `{first, group, after}`, in bytes from 1.
---@param group string
---@param pattern vim.lpeg.Pattern
---@return vim.lpeg.Pattern
local function token(group, pattern)
  local lpeg = vim.lpeg
  return lpeg.Ct(lpeg.Cp() * lpeg.Cc('DbtFanout' .. group) * pattern * lpeg.Cp())
end

---@param open string|vim.lpeg.Pattern
---@param inside vim.lpeg.Pattern
---@param close string|vim.lpeg.Pattern
---@return vim.lpeg.Pattern
local function between(open, inside, close)
  return P(open) * (inside - P(close)) ^ 0 * P(close) ^ -1
end

local letter = R('az', 'AZ', '09') + '_'
local name, space, escaped = letter ^ 1, S(' \t\r\n') ^ 0, P('\\') * 1 + 1

---@param list string
---@return vim.lpeg.Pattern
local function words(list)
  return vim.iter(list:gmatch('%S+')):fold(P(false), function(any, word)
    return any + P(word) * -letter
  end)
end

local code = P({
  token(
    'String',
    between('\\"', P(1), '\\"') + between("'", escaped, "'") + between('"', escaped, '"')
  )
    -- The braces of nested dicts do not end an expression.
    + token('Jinja', P('{')) * (V(1) - '}') ^ 0 * token('Jinja', P('}')) ^ -1
    + token('Keyword', words('and or not in is if else as'))
    + token('Constant', words('true false none True False None') + R('09') * (letter + '.') ^ 0)
    + token('Function', name * #P('('))
    + token('Key', name * #(space * '=' * -P('=')))
    + token('Jinja', name + 1),
})
local trim = S('-+') ^ -1

---@param open string
---@param close string
---@param head vim.lpeg.Pattern
---@return vim.lpeg.Pattern
local function tag(open, close, head)
  local ending = trim * close
  return token('Delimiter', open * trim)
    * head
    * (code - ending) ^ 0
    * token('Delimiter', ending) ^ -1
end

---@param word string
---@return vim.lpeg.Pattern
local function bare(word)
  return '{%' * trim * space * word * space * trim * '%}'
end

local jinja = token('Comment', between('{#', P(1), '#}'))
  + token('Delimiter', bare('raw')) * (1 - bare('endraw')) ^ 0
  + tag('{{', '}}', P(true))
  + tag('{%', '%}', space * token('Keyword', name) ^ -1)

--- A parameter is none inside SQL's strings and comments, though Jinja is still Jinja there.
---@param template vim.lpeg.Pattern
---@return vim.lpeg.Pattern
local function sql(template)
  local quoted = vim.iter({ "'''", '"""', "'", '"', '`' }):fold(P(false), function(any, quote)
    return any + between(quote, template + escaped, #quote == 1 and S(quote .. '\n') or quote)
  end)
  local comment = between(P('--') + '#', template + 1, '\n') + between('/*', template + 1, '*/')
  return template + comment + quoted + token('Parameter', '@' * P('@') ^ -1 * name) + 1
end

local GRAMMARS = {
  sql = sql(jinja),
  plain = sql(P(false)),
  yaml = jinja + between(S(' \n') * '#', P(1), #P('\n')) + 1,
}

--- The marks of each row, as `{first column, last column, group}`.
---@param text string
---@param grammar string
---@return table<integer, {[1]: integer, [2]: integer, [3]: string}[]>
function M.marks(text, grammar)
  local rows, row, row_start = {}, 0, 1
  for _, found in ipairs(vim.lpeg.Ct(GRAMMARS[grammar] ^ 0):match(text)) do
    local first, group, after = unpack(found)
    while first < after do
      local row_end = text:find('\n', row_start, true) or #text + 1
      if first <= row_end then
        rows[row] = rows[row] or {}
        table.insert(rows[row], { first - row_start, math.min(after, row_end) - row_start, group })
        first = row_end + 1
      end
      if after > row_end then
        row, row_start = row + 1, row_end + 1
      end
    end
  end
  return rows
end

---@type table<integer, {grammar: string, tick: integer?, rows: table?}>
local attached = {}

---@param buffer integer
---@param options {plain: boolean}? Plain SQL has been rendered already.
function M.attach(buffer, options)
  local grammar = options and options.plain and 'plain' or vim.bo[buffer].filetype
  attached[buffer] = GRAMMARS[grammar] and { grammar = grammar } or nil
  if grammar ~= 'plain' then
    -- Once the syntax file is read: a quote inside Jinja must not open a string of its language.
    vim.schedule(function()
      if vim.api.nvim_buf_is_loaded(buffer) then
        vim.api.nvim_buf_call(buffer, function()
          vim.cmd([[syntax region dbtFanoutTemplate start=/{[{%#]/ end=/[}%#]}/]])
        end)
      end
    end)
  end
end

vim.api.nvim_set_decoration_provider(namespace, {
  on_win = function(_, _, buffer)
    local state = attached[buffer]
    if not state then
      return false
    end
    local tick = vim.api.nvim_buf_get_changedtick(buffer)
    if state.tick ~= tick then
      local text = table.concat(vim.api.nvim_buf_get_lines(buffer, 0, -1, false), '\n')
      -- LPeg's stack has a limit, which hundreds of open braces reach.
      local ok, rows = pcall(M.marks, #text <= LARGEST_BYTES and text or '', state.grammar)
      state.tick, state.rows = tick, ok and rows or {}
    end
  end,
  on_line = function(_, _, buffer, row)
    for _, mark in ipairs(attached[buffer].rows[row] or {}) do
      local options =
        { end_col = mark[2], hl_group = mark[3], priority = PRIORITY, ephemeral = true }
      vim.api.nvim_buf_set_extmark(buffer, namespace, row, mark[1], options)
    end
  end,
})

return M
