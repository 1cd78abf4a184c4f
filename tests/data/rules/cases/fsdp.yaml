script: imports
fires:
  an alias: { script: imports process_group, code: model = DDP(model), at: DDP(model) }
  the full name: { code: "net = nn.parallel.DistributedDataParallel(net, [0])", at: "net =" }
  lightning: { script: imports lightning, change: { max_epochs=1: 'strategy="ddp"' }, at: strategy }
quiet:
  one device: model = Net()
  sharded already: { like: an alias, code: "\nfrom torch.distributed.fsdp import fully_shard" }
  a type check: isinstance(model, nn.parallel.DistributedDataParallel)
