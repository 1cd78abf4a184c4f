script: imports model
prelude: |
  import copy
  ema, decay = copy.deepcopy(model), 0.9
  result = ema.state_dict(), model.state_dict()
  for x, y in batches:
      F.cross_entropy(model(x), y).backward()
      optimizer.step()
shows: ran("_foreach_add_")
fixes:
  state dicts that are copied into:
    script: imports model loop
    prelude: ""
    change: { "for x, y in": "import copy\nmodel.register_buffer('count', torch.tensor(7))\nema = copy.deepcopy(model)\nfor x, y in" }
    code: |2
          new, old = model.state_dict(), ema.state_dict()
          for key in new.keys():
              old[key].data.copy_(old[key].data * 0.75 + new[key].data * (1 - 0.75))
      result = ema.state_dict()
    shows: ran("_foreach_copy")
    becomes: torch._foreach_copy_(averages, mixed)
  a state dict that is loaded again:
    like: state dicts that are copied into
    change: { "old[key].data.copy_(old[key].data * 0.75 + new[key].data * (1 - 0.75))": "old[key] = new[key] * 0.25 + old[key] * 0.75\n    ema.load_state_dict(old)" }
    shows: ran("_foreach_mul")
    becomes: old.update(zip(names, mixed))
  a dict of shadows:
    script: imports model loop
    prelude: ""
    change: { "for x, y in": "result = {n: w.data.clone() for n, w in model.named_parameters()}\nfor x, y in" }
    code: |2
          for name, p in model.named_parameters():
              if p.requires_grad:
                  result[name] = 0.9 * result[name] + 0.1 * p.data
    shows: ran("_foreach_mul")
    becomes: |2
          names, averages, latest = [], [], []
          for name, p in model.named_parameters():
              if p.requires_grad:
                  names.append(name)
                  averages.append(result[name].data)
                  latest.append(p.data)
          if averages:
              mixed = torch._foreach_mul(averages, 0.9)
              torch._foreach_add_(mixed, latest, alpha=0.1)
              result.update(zip(names, mixed))
  through a temporary, after an assertion:
    like: a dict of shadows
    change: { "result[name] = 0.9 * result[name] + 0.1 * p.data": "assert name in result\n            new = 0.9 * result[name] + 0.1 * p.data\n            result[name] = new.clone()" }
    becomes: "assert name in result\n            names.append(name)"
  a class with a state dict of its own, which copies integers:
    script: imports model
    prelude: ""
    code: |
      model.register_buffer("count", torch.tensor(7))
      class Average:
          def __init__(self, net):
              self.shadow = {}
          def state_dict(self):
              return self.shadow
          def follow(self, net):
              for key, value in net.state_dict().items():
                  if key not in self.shadow:
                      self.shadow[key] = value.clone()
                      continue
                  if value.is_floating_point():
                      self.shadow[key].mul_(0.5).add_(value.detach(), alpha=0.5)
                  else:
                      self.shadow[key].copy_(value)
      average = Average(model)
      for x, y in batches:
          F.cross_entropy(model(x), y).backward()
          optimizer.step()
          average.follow(model)
      result = average.shadow
    becomes: "if averages:\n            torch._foreach_mul_(averages, 0.5)"
  shadows whose data is replaced:
    like: a dict of shadows
    change: { "result[name] = 0.9": "result[name].data = 0.9" }
    becomes: torch._foreach_add_(averages, latest, alpha=0.1)
  descent by hand:
    code: |2
          with torch.no_grad():
              for p in model.parameters():
                  p -= 0.1 * p.grad  # descend
    becomes: |2
              # descend
              updated = list(model.parameters())
              sources = [p.grad for p in model.parameters()]
              torch._foreach_add_(updated, sources, alpha=-0.1)
  through data, where there is a gradient:
    code: |2
          for w in model.parameters():
              if w.grad is not None:
                  w.data.add_(w.grad, alpha=-decay)
    becomes: updated = [w.data for w in model.parameters() if w.grad is not None]
  a moving average:
    code: |2
          for p, e in zip(model.parameters(), ema.parameters()):
              e.data.copy_(decay * e.data + (1 - decay) * p.data)
    change: { "backward()\n": "backward()\n    model[0].bias.data += 1\n" }
    becomes: "_foreach_mul_(updated, decay)\n    torch._foreach_add_(updated, sources, alpha=1 - decay)"
  chained:
    code: |2
          with torch.no_grad():
              model[0].bias += 1
              for e, p in zip(ema.parameters(), model.parameters()):
                  e.mul_(decay).add_(p, alpha=1 - decay)
    becomes: alpha=1 - decay)
declines:
  the variable is used afterwards: { like: descent by hand, code: "    print(p)", because: after the loop }
quiet:
  a generator, which gives only one list: { like: descent by hand, change: { "for p in model.parameters():": "ps = model.parameters()\n        for p in ps:" } }
  a factor for each name: { like: a dict of shadows, change: { "0.9 *": "decay *", "if p.requires_grad:": "decay = len(name) / 100\n        if p.requires_grad:" } }
  the loop reads the result: { like: a dict of shadows, code: "        print(result[name])" }
  a rate for each parameter: { like: descent by hand, change: { "0.1 *": "p.ndim *" } }
  not linear: { like: descent by hand, change: { "p.grad": "p.grad.sign()" } }
  once: "for e, p in zip(ema.parameters(), model.parameters()):\n    e.data.lerp_(p, 0.5)"
  integer buffers: { like: chained, change: { "ema.parameters(), model.parameters()": "ema.buffers(), model.buffers()" } }
