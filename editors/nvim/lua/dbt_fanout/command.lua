-- `:DbtFanout`, and the commands that lenses and code actions carry.

local preview = require('dbt_fanout.preview')
local results = require('dbt_fanout.results')
local runs = require('dbt_fanout.runs')
local server = require('dbt_fanout.server')

local M = {}

---@alias dbt_fanout.Action fun(model: integer, choices: table)

---@param name string
---@return dbt_fanout.Action
local function sent(name)
  return function(model, choices)
    server.execute(model, name, choices)
  end
end

---@type dbt_fanout.Action
local function backfill(model, choices)
  if choices.ranges or choices.sets then
    return server.execute(model, 'run', choices)
  end
  server.ask(model, 'preview', {}, function(answer)
    local default = answer.sets[1] and answer.sets[1].label:match('^[%w_]+=')
    vim.ui.input({ prompt = 'Backfill NAME=FIRST..LAST: ', default = default }, function(text)
      if text and vim.trim(text) ~= '' and text ~= default then
        local ranges = vim.split(vim.trim(text):gsub('%s+([%w_]+=)', '\n%1'), '\n')
        server.execute(model, 'run', vim.tbl_extend('force', choices, { ranges = ranges }))
      end
    end)
  end)
end

--- Those of the server's commands that the plugin carries out, or whose answer it shows.
---@type table<string, dbt_fanout.Action>
M.from_server = {
  backfill = backfill,
  show = results.show,
  preview = preview.open,
  estimate = function(model, choices)
    server.execute(model, 'estimate', choices, function(outcome)
      return outcome.estimate and runs.open()
    end)
  end,
  refreshSchemas = function(model, choices)
    server.execute(model, 'refreshSchemas', choices, server.conclude)
  end,
}

--- Each option's key in the server's argument. A list gathers its values.
local OPTIONS = {
  ['--local'] = { 'local' },
  ['--full-refresh'] = { 'fullRefresh' },
  ['--upstream'] = { 'upstream' },
  ['--target'] = { 'target', read = tostring },
  ['--changed'] = { 'changed', read = tostring, is_list = true, is_optional = true },
  ['--lookback'] = { 'lookback', read = tonumber },
  ['--batch'] = { 'batch', read = tonumber },
  ['--limit'] = { 'limit', read = tonumber },
  ['--set'] = { 'sets', read = tostring, is_list = true },
  ['--range'] = { 'ranges', read = tostring, is_list = true },
}

---@type table<string, {[1]: dbt_fanout.Action, options: string?, word: string?}>
local SUBCOMMANDS = {
  run = {
    sent('run'),
    options = 'local target full-refresh upstream set range batch changed lookback',
  },
  backfill = { backfill, options = 'local target batch', word = '--range' },
  estimate = { M.from_server.estimate, options = 'local target full-refresh set range batch' },
  retry = {
    function(model, choices)
      local is_placed = choices.target or choices['local']
      server.execute(model, 'retry', is_placed and choices or runs.last_place(model))
    end,
    options = 'local target',
  },
  cancel = { sent('cancel') },
  runs = { runs.open },
  preview = { preview.open },
  inline = { preview.toggle_inline },
  set = { preview.pick_set },
  adapter = { preview.toggle_adapter },
  compile = { sent('compile') },
  show = { results.show, options = 'local target limit' },
  target = { sent('selectTarget'), word = '--target' },
  schemas = { M.from_server.refreshSchemas, options = 'local target' },
}

---@param options string?
---@return string[]
local function flags(options)
  return vim.split((options or ''):gsub('%S+', '--%0'), ' ', { trimempty = true })
end

--- Nothing is guessed: a misspelt `--local` must not run on BigQuery.
---@param name string
---@param words string[]
---@return table? choices
---@return string? failure
local function parse(name, words)
  local subcommand, choices = SUBCOMMANDS[name], {}
  while #words > 0 do
    local word = table.remove(words, 1)
    local flag, value = word:match('^(%-%-[^=]+)=(.*)')
    if subcommand.word and not vim.startswith(word, '-') then
      flag, value = subcommand.word, word
    elseif not vim.list_contains(flags(subcommand.options), flag or word) then
      return nil, ('`%s` takes no `%s`'):format(name, word)
    end
    flag = flag or word
    local option = OPTIONS[flag]
    local is_bare = option.is_optional and not value and vim.startswith(words[1] or '--', '--')
    if is_bare then
      option = { option[1] }
    elseif option.read then
      local text = value or table.remove(words, 1) or ''
      value = text ~= '' and not vim.startswith(text, '--') and option.read(text)
      if not value then
        return nil,
          ('`%s` needs %s'):format(flag, option.read == tonumber and 'a number' or 'a value')
      end
    elseif value then
      return nil, ('`%s` takes no value'):format(flag)
    end
    local key = option[1]
    if option.is_list then
      value = vim.list_extend(type(choices[key]) == 'table' and choices[key] or {}, { value })
    end
    choices[key] = value or true
  end
  return choices
end

---@param call vim.api.keyset.create_user_command.command_args
function M.execute(call)
  local name = call.fargs[1]
  if not SUBCOMMANDS[name] then
    return server.fail(('there is no `%s`. See :help :DbtFanout'):format(name))
  end
  local choices, failure = parse(name, vim.list_slice(call.fargs, 2))
  if not choices then
    return server.fail(failure --[[@as string]])
  end
  if call.range > 0 then
    if name ~= 'show' and name ~= 'compile' then
      return server.fail('only `show` and `compile` take a range of lines')
    end
    choices.range = {
      start = { line = call.line1 - 1, character = 0 },
      ['end'] = { line = call.line2, character = 0 },
    }
  end
  SUBCOMMANDS[name][1](preview.current_model(), choices)
end

---@param lead string
---@param line string Up to the cursor.
---@return string[]
function M.complete(lead, line)
  local words = vim.split(line:match('DbtF%a*%s+(.*)') or '', '%s+')
  local subcommand = SUBCOMMANDS[words[1]] or {}
  local candidates = #words == 1 and vim.tbl_keys(SUBCOMMANDS) or flags(subcommand.options)
  if #words > 1 and (subcommand.word == '--target' or words[#words - 1] == '--target') then
    local client = server.client(preview.current_model())
    candidates = vim.tbl_get(server.projects, client and client.id or 0, 'targets') or {}
  end
  candidates = vim.tbl_filter(function(candidate)
    return vim.startswith(candidate, lead)
  end, candidates)
  table.sort(candidates)
  return candidates
end

return M
