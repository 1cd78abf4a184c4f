script: imports model loop
fixes:
  by value:
    change: { "    optimizer.step()": "    for p in model.parameters():\n        p.grad.data.clamp_(-0.01, 0.01)\n    optimizer.step()" }
    shows: '"p" not in globals()'
    becomes: torch.nn.utils.clip_grad_value_(model.parameters(), 0.01)
  by groups:
    like: by value
    change: { "    for p in model.parameters():\n        p.grad": "    for group in optimizer.param_groups:\n        for p in group['params']:\n            if p.grad is not None:\n                p.grad" }
    becomes: clip_grad_value_(group['params'], 0.01)
  by a norm:
    like: by value
    change: { "    for p in": "    norm = model[0].weight.grad.norm()\n    for p in", ".data.clamp_(-0.01, 0.01)": " *= 0.1 / norm" }
    becomes: torch._foreach_mul_([p.grad for p in model.parameters() if p.grad is not None], 0.1 / norm)
  the variable is set again later: { like: by a norm, code: "    p = 1\n    print(p)", shows: ran("_foreach_mul_") }
  through a slice, of those that are trained:
    like: by a norm
    change: { "for p in model.parameters():": "trained = [w for w in model.parameters() if w.requires_grad]\n    for p in trained:", "p.grad *=": "p.grad[:] *=" }
    becomes: torch._foreach_mul_([p.grad for p in trained if
  in an agent's update:
    script: imports model
    code: |
      class Agent:
          def update(self, x, y):
              F.cross_entropy(model(x), y).backward()
              for p in model.parameters():
                  p.grad.data.clamp_(-0.01, 0.01)
              optimizer.step()
      def train(agent):
          for batch in batches:
              agent.update(*batch)
      train(Agent())
    shows: '"p" not in Agent.update.__code__.co_varnames'
    becomes: clip_grad_value_
declines:
  the variable is used later: { like: by value, code: "print(p)", because: after the loop }
quiet:
  a generator that the norm has used up:
    like: by a norm
    change: { "norm = model[0].weight.grad.norm()": "ps = model.parameters()\n    norm = sum(w.norm() for w in ps)", "in model.parameters():": "in ps:" }
  uneven limits: { like: by value, change: { "-0.01": "0" } }
  the weights: { like: by value, change: { "p.grad.data": "p.data" } }
  a factor for each: { like: by a norm, change: { "0.1 / norm": "p.ndim" } }
