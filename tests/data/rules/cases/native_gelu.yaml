script: imports
prelude: "x = torch.randn(3, 8)\n"
shows: ran("aten::gelu")
fixes:
  tanh:
    code: result = 0.5 * x * (1.0 + torch.tanh(math.sqrt(2.0 / math.pi) * (x + 0.044715 * torch.pow(x, 3.0))))
    becomes: result = F.gelu(x, approximate="tanh")
  erf, over statements:
    code: |
      def act(h):
          cdf = (1 + (h / 2**0.5).erf()) / 2  # normal
          return h * cdf
      result = act(x)
    becomes: "    # normal\n    return F.gelu(h)"
  factored, with rounded constants:
    code: |
      x = x * 2
      inner = x * 0.7978845608 * (1 + 0.044715 * x * x)
      result = x * 0.5 * (1 + inner.tanh()) + 1
    becomes: "x = x * 2\nresult = F.gelu(x, approximate=\"tanh\") + 1"
  a constant in a tensor:
    like: tanh
    change: { "math.sqrt(2.0 / math.pi)": "torch.sqrt(torch.tensor(2.0 / torch.pi, device=x.device))" }
declines:
  a part is used again: { like: "erf, over statements", change: { h * cdf: "h * cdf, cdf" }, because: also used }
quiet:
  another constant: { like: tanh, change: { "0.044715": "0.05" } }
  two inputs: { like: tanh, change: { "0.5 * x": "0.5 * y" } }
  a constant that a dtype rounds:
    like: tanh
    change: { "math.sqrt(2.0 / math.pi)": "torch.sqrt(torch.tensor(2.0 / torch.pi, dtype=torch.half))" }
  mish: result = x * torch.tanh(F.softplus(x))
  a fallback: |
    if hasattr(F, "gelu"):
        y = F.gelu(x)
    else:
        y = x * (1 + torch.erf(x / math.sqrt(2))) / 2
