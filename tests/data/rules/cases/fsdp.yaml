script: imports model process_group loop
fires:
  an alias: { change: { "for x, y in": "model = DDP(model)\nfor x, y in" }, at: DDP(model) }
  the full name: { change: { "for x, y in": "model = nn.parallel.DistributedDataParallel(model)\nfor x, y in" }, at: "nn.parallel.Dis" }
quiet:
  one device: ""
  a type check: isinstance(model, nn.parallel.DistributedDataParallel)
