script: imports
prelude: |
  class Net(nn.Module):
      def __init__(self, size):
          self.size = size
      def forward(self, x):
fires:
  a list: { code: "        return x - torch.tensor([0.4, 0.5]).to(x.device)", at: tensor }
  a mask: { code: "        return x * torch.tril(torch.ones(self.size, self.size))", at: tril }
  positions: { code: "        return torch.arange(0, self.size * 2, device=x.device)", at: arange }
quiet:
  sized by the input: "        return torch.arange(x.size(1))"
  a size that changes: "        self.size += 1\n        return torch.eye(self.size)"
  cached: "        if self.mask is None:\n            self.mask = torch.eye(4)"
