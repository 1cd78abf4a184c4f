shows: not model[0].weight.is_contiguous()
fixes:
  a loop:
    script: imports convnet loop
    becomes: "    memory_format=torch.channels_last,"
  through a parameter: { script: imports convnet function, becomes: torch.channels_last }
  through an attribute: { script: imports convnet class, becomes: torch.channels_last }
  a view:
    like: a loop
    change:
      model = nn.Sequential(: |-
        class Flat(nn.Module):
            def forward(self, x):
                return x.view(len(x), -1)
        model = nn.Sequential(
      nn.Flatten(): Flat()
    becomes: x.reshape(len(x), -1)
quiet:
  no convolutions: { script: imports model loop }
  one-dimensional: { like: a loop, change: { "Conv2d(3, 4, 3)": "Flatten(2), nn.Conv1d(3, 4, 13)" } }
  already so: { like: a loop, change: { "for x, y in": "model.to(memory_format=torch.channels_last)\nfor x, y in" } }
