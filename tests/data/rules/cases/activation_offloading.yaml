shows: any(hooked)
fixes:
  a loop:
    script: imports model loop
    change: &watching
      "lambda layer, given, out: dtypes.add(out.dtype)": "lambda *_: hooked.append(torch._C._autograd._top_saved_tensors_default_hooks(False))"
      dtypes = set(): hooked = []
    becomes: "save_on_cpu(pin_memory=torch.cuda.is_available()):\n        logits = model(x)"
  a function: { script: imports model function, change: *watching, becomes: "()):\n                loss =" }
  a helper: { script: imports model helper, change: *watching, becomes: "    with torch.autograd" }
quiet:
  has hooks: { like: a loop, code: "torch.autograd.graph.saved_tensors_hooks(a, b)" }
  a script for the CPU: { like: a loop, change: { '"cuda" if torch.cuda.is_available() else ': "" } }
  no training: { script: imports model }
