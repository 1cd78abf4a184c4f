vim.cmd.edit("starved_cnn.py")
local buffer, seen = vim.api.nvim_get_current_buf(), {}

local function wait_for(find)
  assert(vim.wait(60000, function() return find() ~= nil end), "timed out")
  return find()
end

local function finding()
  return vim.iter(vim.diagnostic.get(buffer)):find(function(d) return d.code == "tensor_from_arrays" end)
end

local found = wait_for(finding)
seen.marked = vim.api.nvim_buf_get_text(buffer, found.lnum, found.col, found.end_lnum, found.end_col, {})[1]

wait_for(function() return vim.lsp.inlay_hint.get({ bufnr = buffer })[1] end)
seen.hints = vim.tbl_map(function(hint) return hint.inlay_hint.label end, vim.lsp.inlay_hint.get({ bufnr = buffer }))

vim.api.nvim_win_set_cursor(0, { found.lnum + 1, found.col })
vim.lsp.buf.hover()
local float = wait_for(function() return vim.b[buffer].lsp_floating_preview end)
seen.hover = table.concat(vim.api.nvim_buf_get_lines(vim.api.nvim_win_get_buf(float), 0, -1, false), "\n")

vim.lsp.buf.code_action({ filter = function(action) return action.isPreferred end, apply = true })
wait_for(function() return finding() == nil or nil end)
vim.cmd("silent write")
io.write(vim.json.encode(seen))
