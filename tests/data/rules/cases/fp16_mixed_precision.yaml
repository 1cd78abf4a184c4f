needs_gpu: true
shows: torch.float16 in dtypes and ran("_amp_update_scale")
fixes:
  a loop:
    script: imports model loop
    becomes: "scaler.scale(loss).backward()\n    scaler.step(optimizer)\n    scaler.update()"
  unscaled before clipping:
    script: imports model function
    becomes: "scaler.unscale_(optimizer)\n            nn.utils.clip_grad_norm_"
  attributes: { script: imports model class, becomes: scaler.step(self.opt) }
  lightning:
    script: imports dataset lightning
    change: { return loss: return loss / 8 } # The scaler would skip a step that overflows.
    shows: trainer.precision == "16-mixed"
    becomes: '"16-mixed" if torch.cuda.is_available() else None'
  transformers:
    script: imports transformers
    shows: args.fp16
    becomes: fp16=torch.cuda.is_available()
  the project's own flag:
    script: imports model loop
    shows: torch.float16 in dtypes
    change:
      "for x, y in": "fast = False\nfor x, y in"
      "    logits = model(x)": "    with torch.autocast('cuda', enabled=fast):\n        logits = model(x)\n    logits = logits.float()"
    becomes: fast = torch.cuda.is_available()
declines:
  a helper: { script: imports model helper, because: must outlive }
  two optimizers: { like: a loop, code: "    other.step()", change: { "for x, y in": "other = torch.optim.SGD(model[0].parameters(), lr=0.1)\nfor x, y in" }, because: one plain }
  gradients read while they accumulate:
    like: a loop
    change: { "    optimizer.step()": "    print(model[0].weight.grad)\n    if len(y):\n        optimizer.step()" }
    because: scaled gradients
quiet:
  already mixed: { like: a loop, change: { "    logits =": "    with torch.autocast(device): logits =" } }
  a model in bfloat16: { like: a loop, change: { "model(x)": "model.bfloat16()(x.bfloat16())" } }
