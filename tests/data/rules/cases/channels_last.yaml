shows: not model[0].weight.is_contiguous()
fixes:
  a loop:
    script: imports convnet loop
    becomes: "    memory_format=torch.channels_last,"
  through a parameter: { script: imports convnet function, becomes: torch.channels_last }
  through an attribute: { script: imports convnet class, becomes: torch.channels_last }
declines:
  a view:
    like: a loop
    change:
      model = nn.Sequential(: |-
        class Flat(nn.Module):
            def forward(self, x):
                return x.view(len(x), -1)
        model = nn.Sequential(
      nn.Flatten(): Flat()
    because: .view() at main.py
quiet:
  no convolutions: { script: imports model loop }
  one-dimensional: { like: a loop, change: { Conv2d: Conv1d } }
  already so: { like: a loop, code: model.to(memory_format=torch.channels_last) }
