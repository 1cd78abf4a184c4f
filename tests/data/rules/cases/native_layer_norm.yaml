script: imports
prelude: "x = torch.randn(3, 8)\n"
shows: ran("aten::layer_norm")
fixes:
  a module:
    code: |
      class Norm(nn.Module):
          def __init__(self, width, eps=1e-5):
              super().__init__()
              self.gain = nn.Parameter(torch.ones(width))
              self.bias = nn.Parameter(torch.zeros(width))
              self.eps = eps
          def forward(self, x):
              mean = x.mean(-1, keepdim=True)
              var = x.var(dim=-1, keepdim=True, unbiased=False)
              return self.gain * (x - mean) / torch.sqrt(var + self.eps) + self.bias
      norm = Norm(8)
      nn.init.normal_(norm.gain), nn.init.normal_(norm.bias)
      result = norm(x), norm.state_dict()
    becomes: "x):\n        return F.layer_norm(x, x.shape[-1:], self.gain, self.bias, eps=self.eps)"
  the input is rebound on the way:
    like: a module
    change: { "return self.gain * (x - mean) / torch.sqrt(var + self.eps) + self.bias": "x = (x - mean) / torch.sqrt(var + self.eps)\n        return self.gain * x + self.bias" }
  the input is rebound:
    code: |
      def norm(x, w):
          u = x.mean(-1, keepdim=True)
          s = (x - u).pow(2).mean(-1, keepdim=True)
          x = (x - u) / torch.sqrt(s + 1e-12)
          return w * x
      result = norm(x, 3)
    becomes: "w):\n    x = F.layer_norm(x, x.shape[-1:], eps=1e-12)\n    return w * x"
  one expression:
    code: result = (x - torch.mean(x, -1, True)) * (x.var(-1, correction=0, keepdim=True) + 1e-6).rsqrt()
    becomes: result = F.layer_norm(x, x.shape[-1:], eps=1e-6)
declines:
  the mean is returned: { like: the input is rebound, change: { w * x: "w * x, u" }, because: also used }
quiet:
  unbiased: { like: a module, change: { ", unbiased=False": "" } }
  epsilon outside the root: { like: a module, change: { torch.sqrt(var + self.eps): (var.sqrt() + self.eps) } }
  over channels: { like: a module, change: { "-1,": "1," } }
