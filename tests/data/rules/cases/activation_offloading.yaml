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
  a library's loop: { script: imports dataset lightning, change: { "loss = F.cross_entropy(self.net(batch[0]), batch[1])": "loss = self.net(batch[0]).sum()" } }
