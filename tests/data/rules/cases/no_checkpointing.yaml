script: imports model loop
shows: ran("aten::tanh") - ran("aten::tanh_backward") == 4
fixes:
  a call:
    change: { "logits = model(x)": "logits = checkpoint(model, x, use_reentrant=False)", "model = nn": "from torch.utils.checkpoint import checkpoint\nmodel = nn" }
    becomes: logits = model(x)
  behind a setting:
    like: a call
    change:
      "for x, y in": "saves_memory = True\nfor x, y in"
      "    logits = checkpoint(model, x, use_reentrant=False)": "    if saves_memory and model.training:\n        logits = checkpoint(model, x, use_reentrant=False)\n    else:\n        logits = model(x)"
    becomes: saves_memory = False
  a trainer:
    script: imports transformers
    change: { "max_steps=2": "max_steps=2, gradient_checkpointing=True" }
    shows: not model.is_gradient_checkpointing
    becomes: gradient_checkpointing=False
quiet:
  switched off: { like: behind a setting, change: { "saves_memory = True": "saves_memory = False" } }
  none: { like: a call, change: { "checkpoint(model, x, use_reentrant=False)": "model(x)" } }
