script: imports
prelude: "x = torch.randn(3, 8)\n"
shows: ran("aten::silu")
fixes:
  a function: { code: result = x * torch.sigmoid(x), becomes: result = F.silu(x) }
  a method, reversed: { code: result = 2 * x.sigmoid().mul(x), becomes: result = 2 * F.silu(x) }
  spelled with exp: { code: "result = x[0] / (1 + torch.exp(-x[0]))", becomes: "F.silu(x[0])" }
  over statements:
    code: "gate = F.sigmoid(x)\nresult = gate * x"
    becomes: "8)\nresult = F.silu(x)"
quiet:
  a gate: result = x * torch.sigmoid(y)
  quick gelu: result = x * torch.sigmoid(1.702 * x)
  two calls: result = drop(x) * torch.sigmoid(drop(x))
  changed in between: "gate = x.sigmoid()\nx = x + 1\nresult = gate * x"
  an autograd function: |
    class Swish(torch.autograd.Function):
        def forward(ctx, x):
            return x * torch.sigmoid(x)
