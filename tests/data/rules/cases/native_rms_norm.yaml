script: imports
prelude: "x = torch.randn(3, 8)\n"
shows: ran("aten::rms_norm")
fixes:
  one expression:
    code: result = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)
    becomes: result = F.rms_norm(x, x.shape[-1:], eps=1e-6)
  casts stay:
    code: |
      def norm(hidden, weight, eps):
          dtype = hidden.dtype
          hidden = hidden.to(torch.float32)
          variance = hidden.square().mean(-1, keepdim=True)
          hidden = hidden * torch.rsqrt(variance + eps)
          return weight * hidden.to(dtype)
      result = norm(x, x[0], 1e-5)
    becomes: "float32)\n    hidden = F.rms_norm(hidden, hidden.shape[-1:], eps=eps)"
  with its weight:
    code: |
      class Norm(nn.Module):
          def __init__(self):
              super().__init__()
              self.scale = nn.Parameter(torch.ones(8))
          def forward(self, x):
              return self.scale * x / (torch.mean(x * x, dim=-1, keepdim=True) + 1e-8) ** 0.5
      result = Norm()(x)
    becomes: F.rms_norm(x, x.shape[-1:], self.scale, eps=1e-8)
quiet:
  over channels: { like: one expression, change: { "(-1,": "(1," } }
  a sum: { like: one expression, change: { .mean(: .sum( } }
  part of a layer norm: |
    c = x - x.mean(-1, keepdim=True)
    result = c * torch.rsqrt(c.pow(2).mean(-1, keepdim=True) + 1e-6)
