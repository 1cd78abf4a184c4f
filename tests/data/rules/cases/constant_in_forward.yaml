script: imports
prelude: |
  class Net(nn.Module):
      def __init__(self, size):
          super().__init__()
          self.size = size
          self.weight = nn.Parameter(torch.ones(size))
      def forward(self, x):
          x = x * self.weight
          BODY
  model = Net(8).to(device)
  with torch.inference_mode():
      model(torch.ones(2, 8, 8, device=device))
  for length in (8, 8, 8, 4):
      model(torch.randn(2, length, 8, device=device)).square().sum().backward()
  result = model.weight.grad
fixes:
  a mask in an expression:
    change: { BODY: "return x * torch.tril(torch.ones(x.size(1), self.size, device=x.device))" }
    shows: ran("aten::tril") == 2
    becomes: "def cached_constant(size, size_2, device):\n    return torch.tril(torch.ones(size, size_2, device=device))"
  a position table:
    change:
      BODY: |-
        _, length, width = x.shape
                table = torch.zeros(length, width)  # of positions
                angles = torch.arange(length).unsqueeze(1) * torch.exp(torch.arange(0, width, 2) * -math.log(100) / width)
                table[:, 0::2] = torch.sin(angles)
                table[:, 1::2] = torch.cos(angles)
                return x * table.to(x.device)
    shows: ran("aten::sin") == 2
    becomes: table = cached_table(length, width)
  a list that is copied:
    change: { BODY: "mean = torch.tensor([0.4, 0.5] * 4).to(x.device)\n        return x * mean" }
    shows: ran("aten::lift_fresh") == 1
    becomes: mean = cached_mean(x.device)
  two in one file:
    like: a mask in an expression
    change:
      "model = Net(8).to(device)": |-
        class Outer(Net):
            def forward(self, x):
                return super().forward(x) * torch.triu(torch.ones(x.size(1), self.size, device=x.device))
        model = Outer(8).to(device)
    becomes: cached_constant_2(
quiet:
  changed in place: { change: { BODY: "out = torch.ones(8, 8).tril()\n        out += x[0, 0]\n        return out" } }
  one operator: { change: { BODY: "return x * torch.arange(x.size(2), device=x.device)" } }
  a size that changes: { change: { BODY: "self.size += 1\n        return x * torch.eye(self.size).cumsum(0).sum()" } }
  cached: { change: { BODY: "if len(x) > 9:\n            self.mask = torch.eye(4).bool()\n        return x" } }
  random: { change: { BODY: "return x * torch.ones(8).bernoulli()" } }
  from the data: { change: { BODY: "return x * (torch.arange(8) < x.sum())" } }
  under a graph: { change: { BODY: "return x * torch.ones(8, 8).tril()[0]" }, code: "torch.cuda.CUDAGraph" }
