shows: ran("Torch-Compiled Region")
fixes:
  a loop: { script: imports model loop, becomes: 'torch.compile(model, mode="reduce-overhead")' }
  a helper: { script: imports model helper, becomes: ', mode="reduce-overhead")(' }
  transformers: { script: imports transformers, becomes: 'torch_compile_mode="reduce-overhead"' }
declines:
  two calls: { like: a loop, change: { model(x): model(x) + model(-x) }, because: several times }
  a kept output: { like: a loop, code: "    seen.append(logits.detach())", change: { "for x, y in": "seen = []\nfor x, y in" }, because: keeps an output }
quiet:
  already compiled: { script: imports model loop, change: { "for x, y in": "model = torch.compile(model)\nfor x, y in" } }
  no module: { script: imports, code: "weight = torch.ones(2, requires_grad=True)\nfor _ in range(3):\n    weight.square().sum().backward()" }
