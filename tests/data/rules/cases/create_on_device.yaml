needs_gpu: true
shows: not ran("Memcpy HtoD")
prelude: |
  import torch
  from torch import nn
  device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
fixes:
  in forward:
    code: |
      class Net(nn.Module):
          def forward(self, ids):
              return ids + torch.arange(ids.shape[0]).to(ids.device)
      result = Net()(torch.ones(3, device=device))
    becomes: ids + torch.arange(ids.shape[0], device=ids.device)
  through shape methods:
    code: |
      weight = torch.ones(3, 3, requires_grad=True, device=device)
      for step in range(2):
          mask = torch.tril(torch.ones(3, 3)).unsqueeze(0).to(device, non_blocking=True)
          (weight * mask).sum().backward()
      result = weight.grad
    becomes: mask = torch.tril(torch.ones(3, 3, device=device)).unsqueeze(0)
  one argument a line:
    code: |
      class Net(nn.Module):
          def forward(self, x):
              state = torch.zeros(
                  2,  # layers
                  len(x),  # batch
              ).to(device=device)
              return state
      result = Net()([1, 2])
    becomes: "len(x),  # batch\n            device=device,\n        )\n"
  cuda():
    only_gpu: true
    code: |
      class Net(nn.Module):
          def forward(self):
              return torch.full((2,), 3.0).cuda()
      result = Net()()
    becomes: torch.full((2,), 3.0, device="cuda")
  random numbers:
    code: |
      class Net(nn.Module):
          def forward(self, x):
              return x + torch.randn(100_000).to(x.device)
      result = Net()(torch.ones(1, device=device)).std().round(decimals=1)
    becomes: torch.randn(100_000, device=x.device)
declines:
  a generator:
    code: |
      class Net(nn.Module):
          def forward(self, x):
              return x + torch.randn(3, generator=self.generator).to(x.device)
    because: a random generator of its own
  requires_grad:
    code: |
      class Net(nn.Module):
          def forward(self, x):
              return torch.zeros(3, requires_grad=True).to(x.device)
    because: would collect gradients
quiet:
  once:
    code: |
      class Net(nn.Module):
          def __init__(self):
              self.table = torch.zeros(3).to(device)
  a dtype:
    code: |
      class Net(nn.Module):
          def forward(self, x):
              return torch.zeros(3).to(x.dtype)
  shared with a dataset:
    code: |
      def padding():
          return torch.zeros(3).to(device)
      class Data(torch.utils.data.Dataset):
          def __getitem__(self, index):
              return padding()
      class Net(nn.Module):
          def forward(self, x):
              return x + padding()
  mixed with a host tensor first:
    code: |
      class Net(nn.Module):
          def forward(self, x, where):
              return torch.zeros(3).scatter(0, where, 1).to(device)
  a tensor: "class Net(nn.Module):\n    def forward(self, x):\n        return x + torch.zeros(3).to(x)"
