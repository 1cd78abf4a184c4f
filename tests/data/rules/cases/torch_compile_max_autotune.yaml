shows: ran("Torch-Compiled Region")
fixes:
  a loop: { script: imports model loop, becomes: 'torch.compile(model, mode="max-autotune")' }
  a helper: { script: imports model helper, becomes: ', mode="max-autotune")(' }
  transformers: { script: imports transformers, becomes: 'torch_compile_mode="max-autotune"' }
declines:
  two calls: { like: a loop, change: { model(x): model(x) + model(-x) }, because: several times }
  a kept output: { like: a loop, code: "    seen.append(logits.detach())", because: keeps an output }
quiet:
  already compiled: { like: a loop, code: model.compile() }
  a graph by hand: { like: a loop, code: torch.cuda.CUDAGraph() }
  no training: { script: imports model }
