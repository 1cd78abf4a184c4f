script: imports model loop
fires:
  plain: { code: model = nn.DataParallel(model).cuda(), at: DataParallel }
  an alias: { code: "from torch.nn.parallel import DataParallel as DP\nnet = DP(net, [0, 1])", at: DP(net }
  lightning: { script: imports lightning, change: { max_epochs=1: 'strategy="dp"' }, at: strategy }
quiet:
  only for inference: { script: imports, code: model = nn.DataParallel(model) }
  a fallback: { like: plain, code: "\nmodel = nn.parallel.DistributedDataParallel(model)" }
  a type check: isinstance(model, nn.DataParallel)
  another library: "from paddle import DataParallel\nDataParallel(model)"
hidden:
  behind a setting that is off:
    code: "parser.add_argument('--gpus', default=1)\nif args.gpus > 1:\n    model = nn.DataParallel(model)"
    unless: { default=1: default=4 }
