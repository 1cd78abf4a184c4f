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
    becomes: '"16-mixed" if torch.cuda.is_available() else "32-true"'
  transformers:
    script: imports transformers
    shows: args.fp16
    becomes: fp16=torch.cuda.is_available()
declines:
  a helper: { script: imports model helper, because: must outlive }
  two optimizers: { like: a loop, code: "    other_optimizer.step()", because: one plain }
  gradients read while they accumulate:
    like: a loop
    change: { "    optimizer.step()": "    print(model[0].weight.grad)\n    if y[0]:\n        optimizer.step()" }
    because: scaled gradients
quiet:
  has a scaler: { like: a loop, code: torch.amp.GradScaler() }
  a half model: { like: a loop, code: model.half() }
  no training: { script: imports model, code: "for x, y in batches:\n    model(x)" }
