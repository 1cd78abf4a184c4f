script: imports
shows: ran("aten::tanh") - ran("tanh_backward") > 6
fixes:
  a list of layers:
    code: |
      class Stack(nn.Module):
          def __init__(self):
              super().__init__()
              self.layers = nn.ModuleList(nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Dropout()) for _ in range(3))
          def forward(self, x):
              for layer in self.layers:
                  x = layer(x)
              return x
      model = Stack()
      for _ in range(2):
          model(torch.randn(2, 4)).sum().backward()
      result = {name: p.grad for name, p in model.named_parameters()}
    becomes: x = checkpoint(layer, x, use_reentrant=False)
  a sequence:
    like: a list of layers
    change:
      nn.ModuleList(: nn.Sequential(*(
      range(3)): range(3)))
      "for layer in self.layers:\n            x = layer(x)": x = self.layers(x)
    becomes: checkpoint_sequential(self.layers, len(self.layers), x, use_reentrant=False)
  transformers:
    script: imports transformers
    shows: model.is_gradient_checkpointing
    becomes: 'gradient_checkpointing_kwargs={"use_reentrant": False}'
declines:
  BatchNorm: { like: a list of layers, change: { nn.Tanh(): nn.BatchNorm1d(4) }, because: twice }
quiet:
  already on: { like: transformers, change: { max_steps=2: 'max_steps=2, gradient_checkpointing=True' } }
  no stack: { script: imports model loop }
