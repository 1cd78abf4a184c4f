needs_gpu: true
shows: torch.bfloat16 in dtypes
fixes:
  backward stays outside:
    script: imports model loop
    becomes: |2
          # forward
          with torch.autocast("cuda", dtype=torch.bfloat16, enabled=use_bf16):
              logits = model(x)
              loss = F.cross_entropy(logits, y)
          optimizer.zero_grad()
  a statement over several lines:
    script: imports model function
    becomes: "loss = criterion(\n                    network(inputs), targets\n                )"
  statements on one line:
    script: imports model class
    becomes: "    out = self.net(x)\n                self.loss ="
  a helper: { script: imports model helper, becomes: ">= 8\n    with torch.autocast" }
  only indices reach NumPy:
    like: backward stays outside
    code: "    best = torch.max(logits.data, 1)[1]\n    np.mean(best.cpu().numpy())"
  a helper gives an accuracy:
    like: backward stays outside
    change: { "for x, y in": "def hits(scores, y):\n    return scores.argmax(1).eq(y).sum()\ntotal = 0\nfor x, y in" }
    code: "    right = hits(logits, y)\n    total += right"
  a method of the model:
    like: backward stays outside
    change: { "logits = model(x)": "hidden = model.encode(x)\n    logits = model(hidden)", "dtypes = set()": "model.encode = lambda x: 2 * x\ndtypes = set()" }
    becomes: "enabled=use_bf16):\n        hidden = model.encode(x)"
  two backward passes:
    like: backward stays outside
    code: "    model(x).sum().backward()"
    becomes: "    with torch.autocast"
  one statement: { script: imports model dataset loaded, becomes: "    with torch.autocast" }
  lightning:
    script: imports dataset lightning
    shows: trainer.precision == "bf16-mixed"
    becomes: precision="bf16-mixed" if use_bf16 else "32-true"
  transformers:
    script: imports transformers
    shows: args.bf16
    becomes: bf16=use_bf16
declines:
  BCELoss: { like: backward stays outside, code: nn.BCELoss(), because: BCELoss }
  numpy:
    like: backward stays outside
    code: "    scores = logits.detach()\n    print(scores.cpu().numpy())"
    because: NumPy refuses
  a running sum:
    like: backward stays outside
    code: "    total += logits.detach().sum()"
    because: running sum would stall
  another model:
    like: backward stays outside
    code: "    print(model(logits))"
    because: outside autocast
quiet:
  already mixed:
    like: backward stays outside
    change: { "    logits =": "    with torch.autocast(device): logits =" }
  a script for the CPU:
    like: backward stays outside
    change: { '"cuda" if torch.cuda.is_available() else ': "" }
  a library decides:
    like: backward stays outside
    change: { loss.backward(): accelerator.backward(loss) }
  chosen in lightning: { like: lightning, change: { max_epochs=1: precision=args.precision } }
