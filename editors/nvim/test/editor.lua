-- Drives this Neovim against the real server and the emulator. scripts/test-editors runs it.

local repository = vim.fs.root(vim.fs.abspath(debug.getinfo(1, 'S').source:sub(2)), 'Cargo.toml')
local project = vim.fn.tempname() .. '/café shop'
local PATIENCE_MS = tonumber(vim.env.PATIENCE_MS) or 180000

local function shell(command)
  local result = vim.system(command, { text = true }):wait()
  assert(result.code == 0, result.stdout .. result.stderr)
  return result.stdout
end

local function equal(actual, expected)
  local message = ('expected %s, got %s'):format(vim.inspect(expected), vim.inspect(actual))
  assert(vim.deep_equal(actual, expected), message)
end

vim.o.showmode = false
local notices = {}
vim.notify = function(message)
  table.insert(notices, message)
end

local function eventually(what, condition)
  local value
  local function holds()
    value = condition()
    return value and true or false
  end
  assert(vim.wait(PATIENCE_MS, holds, 20), what .. ' never came. ' .. vim.inspect(notices))
  return value
end

--- Answers the next question with the item whose text holds `wanted`.
local function choosing(wanted, action)
  local is_answered = false
  vim.ui.select = function(items, options, on_choice)
    local labels = vim.tbl_map(options.format_item or tostring, items)
    for index, label in ipairs(labels) do
      if label:gsub(' %[.*%]$', ''):find(wanted) then
        is_answered = true
        return on_choice(items[index], index)
      end
    end
    table.insert(notices, labels)
  end
  action()
  eventually('the choice ' .. wanted, function()
    return is_answered
  end)
end

local function outcome_of(action)
  local outcome
  vim.api.nvim_create_autocmd('User', {
    pattern = 'DbtFanoutRun',
    once = true,
    callback = function(event)
      outcome = event.data
    end,
  })
  action()
  return eventually('the end of the run', function()
    return outcome
  end)
end

local function edit(path)
  vim.cmd.edit(vim.fn.fnameescape(project .. '/' .. path))
  eventually('the server', function()
    return require('dbt_fanout').status() ~= ''
  end)
end

local function type_keys(keys)
  vim.cmd('silent normal ' .. vim.keycode(keys))
end

local function text_of(name)
  local buffer = vim.fn.bufnr('dbt-fanout://' .. name)
  return buffer == -1 and '' or table.concat(vim.api.nvim_buf_get_lines(buffer, 0, -1, false), '\n')
end

local function shows(name, text)
  eventually(('`%s` in the %s'):format(text, name), function()
    return text_of(name):find(text, 1, true)
  end)
end

local function preview_window()
  return vim.fn.bufwinid('dbt-fanout://preview')
end

local function titled(text)
  eventually('the title ' .. text, function()
    return vim.wo[preview_window()].winbar:find(text, 1, true)
  end)
end

local function query(sql)
  local command = { 'dbt-fanout', 'show', '--local', '--project-dir', project, '--output', 'json' }
  return vim.json.decode(shell(vim.list_extend(command, { '--inline', sql }))).show
end

local tests = {}
local function test(name, body)
  table.insert(tests, { name, body })
end

test('SQL outside a project is left alone', function()
  vim.cmd.edit(vim.fn.tempname() .. '.sql')
  vim.cmd('DbtFanout run')
  assert(notices[1]:find('no server is attached'), notices[1])
  equal(vim.lsp.get_clients(), {})
end)

test('a broken config is marked, and its quick fix mends it', function()
  edit('models/orders.sql')
  type_keys('/variable_set_relation<CR>frx')
  local found = eventually('the diagnostic', function()
    return vim.diagnostic.get(0)[1]
  end)
  equal(found.lnum, 6)
  choosing('variable_set_relation', vim.lsp.buf.code_action)
  eventually('the mended config', function()
    return #vim.diagnostic.get(0) == 0
  end)
  equal(vim.fn.search('variable_set_relation', 'n'), 7)
end)

test('the preview follows typing, and keeps its place through an error', function()
  vim.cmd('DbtFanout preview')
  shows('preview', 'orders.store_id = @store_id')
  vim.fn.win_execute(preview_window(), 'normal! 8Gzt')
  type_keys('Go{{ nothing(<Esc>')
  titled('Out of date')
  type_keys('Sand {{ 40 + 2 }} > 0<Esc>')
  shows('preview', 'and 42 > 0')
  equal(vim.fn.line('w0', preview_window()), 8)
end)

test('the preview follows the model, the set and the adapter', function()
  edit('models/daily_sales.sql')
  titled('daily_sales · 3 sets')
  choosing('2026%-09%-02', function()
    vim.cmd('DbtFanout set')
  end)
  titled('day=2026-09-02')
  local ours = text_of('preview')
  vim.cmd('DbtFanout adapter')
  titled("adapter's script")
  assert(text_of('preview') ~= ours, 'the script is the same')
  vim.cmd('DbtFanout adapter')
  vim.cmd.only()
end)

test('the inline preview is in virtual lines', function()
  local function inline()
    local namespace = vim.api.nvim_get_namespaces()['dbt_fanout.inline']
    return vim.api.nvim_buf_get_extmarks(0, namespace, 0, -1, { details = true })[1]
  end
  vim.cmd('DbtFanout inline')
  equal(eventually('the virtual lines', inline)[2], vim.fn.search('^) }}', 'n') - 1)
  type_keys('Go-- {{ 6 * 7 }} typed<Esc>')
  eventually('the typed text', function()
    return vim.inspect(inline()):find('42 typed')
  end)
  vim.cmd('DbtFanout inline')
  eventually('its removal', function()
    return not inline()
  end)
end)

test('the code action runs the unsaved model on the emulator', function()
  edit('models/orders.sql')
  type_keys('/@city as<CR>cf upper(@city) <Esc>')
  local outcome = outcome_of(function()
    choosing('^Run locally with upstream$', vim.lsp.buf.code_action)
  end)
  equal(outcome.status, 'success')
  local cities = query("select distinct city from {{ ref('orders') }} order by 1")
  equal(cities, { { city = 'LEEDS' }, { city = 'LISBON' }, { city = 'ZÜRICH' } })
  vim.cmd('DbtFanout runs')
  shows('runs', 'Zürich')
end)

test('a full refresh asks first', function()
  local outcome = outcome_of(function()
    choosing('^Full refresh', function()
      vim.cmd('DbtFanout run --local --full-refresh')
    end)
  end)
  equal(outcome.status, 'success')
end)

test('a backfill runs its range', function()
  edit('models/daily_sales.sql')
  local outcome = outcome_of(function()
    vim.cmd('DbtFanout backfill day=2026-09-02..2026-09-03 --local')
  end)
  equal(outcome.status, 'success')
  local days = query("select distinct day from {{ ref('daily_sales') }} order by 1")
  equal(days, { { day = '2026-09-02' }, { day = '2026-09-03' } })
end)

test('failed sets go to the quickfix list, until a retry succeeds', function()
  edit('models/picky.sql')
  outcome_of(function()
    vim.cmd('DbtFanout run --local')
  end)
  local list = vim.fn.getqflist()
  equal(#list, 1)
  assert(list[1].text:find('^n=9: .*such store'), list[1].text)
  equal(list[1].bufnr, vim.api.nvim_get_current_buf())
  vim.fn.writefile({ '9,Oslo,EUR' }, project .. '/seeds/stores.csv', 'a')
  shell({ 'dbt-fanout', 'seed', '--local', '--select', 'stores', '--project-dir', project })
  local outcome = outcome_of(function()
    vim.cmd('DbtFanout retry')
  end)
  equal({ outcome.status, vim.fn.getqflist() }, { 'success', {} })
end)

test('a run shows its progress, until it is cancelled', function()
  edit('models/endless.sql')
  local outcome = outcome_of(function()
    vim.cmd('DbtFanout run --local')
    eventually('the progress', function()
      return require('dbt_fanout').status():find('endless: [1-9]%d*/5000 sets')
    end)
    vim.cmd('DbtFanout cancel')
  end)
  equal(outcome.status, 'cancelled')
end)

test('rows come in a buffer', function()
  edit('models/markup.sql')
  vim.cmd('DbtFanout show --local')
  shows('results', '10  <img src=x onerror=alert(1)> %{1+1}')
  shows('results', ' 9  NULL')
end)

test('the command completes, and refuses what it does not know', function()
  equal(vim.fn.getcompletion('DbtFanout r', 'cmdline'), { 'retry', 'run', 'runs' })
  equal(vim.fn.getcompletion('DbtFanout run --local --f', 'cmdline'), { '--full-refresh' })
  for line, reason in pairs({
    ['run --locl'] = 'takes no `--locl`',
    ['run --target --local'] = 'needs a value',
    ['run --local=false'] = 'takes no value',
    ['run --batch x'] = 'needs a number',
  }) do
    vim.cmd('DbtFanout ' .. line)
    assert(notices[#notices]:find(reason, 1, true), notices[#notices])
  end
end)

test('Jinja and parameters are coloured', function()
  local lines = { "{{ config(a={'b': {}}) }} @day '@no {{ x }}' -- @no", "{# it's", '@no #} @@y' }
  local coloured = {}
  for row, marks in
    vim.spairs(require('dbt_fanout.highlight').marks(table.concat(lines, '\n'), 'sql'))
  do
    for _, mark in ipairs(marks) do
      local group = mark[3]:sub(#'DbtFanout' + 1)
      coloured[group] = (coloured[group] or '') .. lines[row + 1]:sub(mark[1] + 1, mark[2])
    end
  end
  equal(coloured, {
    Delimiter = '{{}}{{}}',
    Function = 'config',
    Key = 'a',
    String = "'b'",
    Jinja = ' (={: {}})  x ',
    Parameter = '@day@@y',
    Comment = "{# it's@no #}",
  })
end)

test('there is help, and a health check', function()
  local doc = vim.fn.tempname()
  shell({ 'cp', '-R', repository .. '/editors/nvim/doc', doc })
  vim.cmd.helptags(doc)
  equal(vim.fn.readfile(repository .. '/editors/nvim/doc/tags'), vim.fn.readfile(doc .. '/tags'))
  vim.cmd('help :DbtFanout-run')
  equal(vim.fn.expand('%:t'), 'dbt_fanout.txt')
  vim.cmd('close | silent checkhealth dbt_fanout')
  eventually('the report', function()
    return vim.fn.search([[OK dbt-fanout \d]], 'n') > 0
  end)
end)

vim.fn.mkdir(project, 'p')
shell({ 'cp', '-R', repository .. '/examples/shop/.', project })
vim.fn.delete(project .. '/target', 'rf')
shell({ 'cp', '-R', repository .. '/editors/test-models/.', project .. '/models' })

local failed = 0
for _, entry in ipairs(tests) do
  notices = {}
  local ok, failure = xpcall(entry[2], debug.traceback)
  io.write(ok and 'ok   ' or 'FAIL ', entry[1], '\n', ok and '' or failure .. '\n')
  failed = failed + (ok and 0 or 1)
end
io.write(('neovim: %d passed, %d failed\n'):format(#tests - failed, failed))
for _, client in ipairs(vim.lsp.get_clients()) do
  client:stop()
end
eventually('the end of the server', function()
  return #vim.lsp.get_clients() == 0
end)
vim.cmd(failed == 0 and 'qall!' or 'cquit!')
