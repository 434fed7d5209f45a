-- The first rows of a query, in a buffer.

local scratch = require('dbt_fanout.scratch')
local server = require('dbt_fanout.server')

local M = {}

---@param kind string
---@return boolean
local function is_numeric(kind)
  return vim.list_contains(
    { 'INT64', 'INTEGER', 'FLOAT', 'FLOAT64', 'NUMERIC', 'BIGNUMERIC' },
    kind:match('^%w*')
  )
end

---@param model integer
---@param choices table
function M.show(model, choices)
  server.execute(model, 'show', choices, function(answer)
    if answer.status ~= 'success' then
      return vim.notify(answer.message, vim.log.levels.ERROR)
    end
    local rows = { {}, {} }
    for index, column in ipairs(answer.columns) do
      local right = is_numeric(column.type)
      rows[1][index] = { column.name, 'Title', right = right }
      rows[2][index] = { column.type:lower():match('^%w*'), 'Comment', right = right }
      for number, row in ipairs(answer.rows) do
        local text = server.present(row[index])
        rows[number + 2] = rows[number + 2] or {}
        rows[number + 2][index] = { text or 'NULL', not text and 'Comment' or nil, right = right }
      end
    end
    local buffer = scratch.open('results', 'below', 'dbt_fanout')
    scratch.fill_table(buffer, rows)
    scratch.entitle(buffer, answer.message)
  end)
end

return M
