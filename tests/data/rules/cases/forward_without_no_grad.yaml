script: imports model
prelude: |
  generator = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8)).to(device)
  generator_optimizer = torch.optim.SGD(generator.parameters(), lr=0.1)
  recorded = []
  generator.register_forward_hook(lambda layer, given, out: recorded.append(out.requires_grad))
shows: False in recorded
fixes:
  its gradients are zeroed:
    code: |
      for step, (x, y) in enumerate(batches):
          optimizer.zero_grad()
          fakes = generator(x)  # for the critic
          score = model(fakes).mean()
          loss = score - model(x).mean()
          loss.backward()
          optimizer.step()
          generator_optimizer.zero_grad()
          if step % 2 == 0:
              fakes = generator(-x)
              score = model(fakes).mean()
              (-score).backward()
              generator_optimizer.step()
              print(loss.item())
      result = [*model.parameters(), *generator.state_dict().values()]
    becomes: "with torch.no_grad():\n        fakes = generator(x)  # for the critic"
  detached at once:
    like: its gradients are zeroed
    change: { "generator(x)": "generator(x).detach()" }
    becomes: "with torch.no_grad():\n        fakes = generator(x)"
  detached where it is used:
    like: its gradients are zeroed
    change: { "\n    score = model(fakes)": "\n    score = model(fakes.detach())" }
quiet:
  used for the generator too:
    like: detached where it is used
    change: { "        fakes = generator(-x)\n": "" }
  its gradients are kept: { like: its gradients are zeroed, change: { "    generator_optimizer.zero_grad()\n": "" } }
  both step before zeroing:
    like: its gradients are zeroed
    change: { "    generator_optimizer.zero_grad()": "    generator_optimizer.step()\n    generator_optimizer.zero_grad()" }
  another model feeds it:
    like: its gradients are zeroed
    change: { "fakes = generator(x)": "code = model[0](x)\n    fakes = generator(code)" }
  a penalty differentiates by it:
    like: its gradients are zeroed
    change: { "    loss.backward()": "    loss += torch.autograd.grad(score, fakes, create_graph=True)[0].norm()\n    loss.backward()" }
  it trains in a branch:
    like: its gradients are zeroed
    change: { "    loss.backward()": "    if step < 2:\n        loss.backward()\n        generator_optimizer.step()" }
  an ordinary step: { script: imports model loop, prelude: "", code: "" }
