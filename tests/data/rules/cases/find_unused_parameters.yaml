script: imports process_group
prelude: |
  class Net(nn.Module):
      def __init__(self):
          super().__init__()
          self.body = nn.Sequential(nn.Linear(4, 4), nn.ReLU())
          self.head = nn.Linear(4, 1)
      def forward(self, x):
          x = self.body(x)
          return self.head(x)
shows: ran("c10d::allreduce_") <= 3
fixes:
  a class:
    code: |
      model = DDP(Net(), find_unused_parameters=True)
      for _ in range(2):
          model(torch.ones(2, 4)).sum().backward()
      result = [p.grad for p in model.parameters()]
    becomes: DDP(Net())
  a sequence: { like: a class, change: { DDP(Net(): "DDP(nn.Sequential(nn.Linear(4, 4), Net())" }, becomes: "Net()))\n" }
  through a variable:
    like: a class
    change: { "model = DDP(Net(), find_unused_parameters=True)": "model = Net().to(device)\nmodel = DDP(model, find_unused_parameters=True, dim=0)" }
    becomes: DDP(model, dim=0)
quiet:
  a branch: { like: a class, change: { x = self.body(x): "if x.any(): x = self.body(x)" } }
  not asked for: { like: a class, change: { ", find_unused_parameters=True": "" } }
