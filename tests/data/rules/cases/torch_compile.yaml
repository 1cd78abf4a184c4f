shows: ran("Torch-Compiled Region")
fixes:
  the original keeps its keys:
    script: imports model loop
    becomes: "compiled_model = torch.compile(model)\nfor x, y in batches:\n    # forward\n    logits = compiled_model(x)"
  evaluation stays eager:
    script: imports model function
    change: { "train(model,": "    network(batches[0][0])\ntrain(model," }
    becomes: "    network(batches[0][0])"
  an attribute: { script: imports model class, becomes: compiled_net = torch.compile(self.net) }
  a helper: { script: imports model helper, becomes: compiled( }
  lightning: { script: imports dataset lightning, becomes: "fit(torch.compile(model), loader)" }
  transformers: { script: imports transformers, becomes: torch_compile=True }
  the project's own flag:
    script: imports model loop
    change: { "for x, y in": "hurries = False\ntrained = model\nif hurries:\n    trained = torch.compile(model)\nfor x, y in", "model(x)": "trained(x)" }
    becomes: hurries = True
declines:
  a gradient penalty:
    like: the original keeps its keys
    change: { "    optimizer.zero_grad()": "    loss = loss + torch.autograd.grad(loss, model[0].weight, create_graph=True)[0].norm()\n    optimizer.zero_grad()" }
    because: second derivative
quiet:
  already compiled: { script: imports model loop, change: { "for x, y in": "model = torch.compile(model)\nfor x, y in" } }
  no module: { script: imports, code: "weight = torch.ones(2, requires_grad=True)\nfor _ in range(3):\n    weight.square().sum().backward()" }
