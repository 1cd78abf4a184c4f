script: imports model loop
fires:
  plain: { change: { "for x, y in": "model = nn.DataParallel(model)\nfor x, y in" }, at: DataParallel }
  an alias: { change: { "for x, y in": "from torch.nn.parallel import DataParallel as DP\nmodel = DP(model)\nfor x, y in" }, at: DP(model }
quiet:
  only for inference: model = nn.DataParallel(model)
  behind a setting that is off: { like: plain, change: { "model = nn.Data": "if len(batches) > 9: model = nn.Data" } }
  a type check: isinstance(model, nn.DataParallel)
