shows: ran("Torch-Compiled Region")
fixes:
  a loop: { script: imports model loop, becomes: 'torch.compile(model, mode="max-autotune-no-cudagraphs")' }
  a helper: { script: imports model helper, becomes: ', mode="max-autotune-no-cudagraphs")(' }
  transformers: { script: imports transformers, becomes: 'torch_compile_mode="max-autotune-no-cudagraphs"' }
quiet:
  already compiled: { like: a loop, code: model.compile() }
  a graph by hand: { like: a loop, code: torch.cuda.CUDAGraph() }
  no training: { script: imports model }
