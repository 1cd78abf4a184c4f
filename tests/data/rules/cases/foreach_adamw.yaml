script: imports model loop
shows: ran("_foreach_addcdiv_")
fixes:
  turned off:
    change: { "SGD(model.parameters(), lr=0.1": "AdamW(model.parameters(), foreach=False" }
    becomes: foreach=True)
  fused turned off:
    change: { "SGD(model.parameters(), lr=0.1": "Adam(model.parameters(), fused=False" }
    becomes: fused=False, foreach=True)
  an alias:
    change:
      import math: from torch.optim import AdamW as Chosen
      "torch.optim.SGD(model.parameters(), lr=0.1": "Chosen(model.parameters(), foreach=False, lr=0.01"
    becomes: foreach=True, lr
quiet:
  fused: { change: { "SGD(model.parameters(),": "Adam(model.parameters(), fused=True," } }
  another optimizer: {}
