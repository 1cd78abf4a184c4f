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
    code: "    best = logits.argmax(1)\n    np.mean(best.cpu().numpy())"
  a helper gives an accuracy:
    like: backward stays outside
    change: { "for x, y in": "def hits(scores, y):\n    return scores.argmax(1).eq(y).sum()\ntotal = 0\nfor x, y in" }
    code: "    right = hits(logits, y)\n    total += right"
    becomes: logits = logits.float()
  two backward passes:
    like: backward stays outside
    code: "    model(x).sum().backward()"
    becomes: "    with torch.autocast"
  one statement: { script: imports model dataset loaded, becomes: "    with torch.autocast" }
  lightning:
    script: imports dataset lightning
    shows: trainer.precision == "bf16-mixed"
    becomes: precision="bf16-mixed" if torch.cuda.is_available() and
  transformers:
    script: imports transformers
    shows: args.bf16
    becomes: bf16=torch.cuda.is_available() and
  a result that reaches NumPy:
    like: backward stays outside
    code: "    scores = logits.detach()\n    np.mean(scores.cpu().numpy())"
    becomes: "y)\n    logits = logits.float()"
  an optional import of apex:
    like: backward stays outside
    change: { "import math": "try:\n    from apex import amp\nexcept ImportError:\n    amp = None" }
  the project's own flag:
    script: imports model loop
    change:
      "for x, y in": "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('--fast', action='store_true')\nargs = parser.parse_args([])\nfor x, y in"
      "    logits = model(x)": "    with torch.autocast('cuda', dtype=torch.bfloat16, enabled=args.fast):\n        logits = model(x)\n    logits = logits.float()"
    becomes: BooleanOptionalAction
  accelerate:
    script: imports model loop
    change: { "for x, y in": "from accelerate import Accelerator, state\nstate.AcceleratorState._reset_state(True)\nlibrary = Accelerator()\nmodel, optimizer = library.prepare(model, optimizer)\nfor x, y in", "loss.backward()": "library.backward(loss)" }
    shows: library.mixed_precision == "bf16"
    becomes: mixed_precision="bf16" if
declines:
  a loss of probabilities:
    like: backward stays outside
    change: { "F.cross_entropy(logits, y)": "F.binary_cross_entropy(logits.softmax(1)[:, 0], y.float())" }
    because: probabilities
quiet:
  already mixed:
    like: backward stays outside
    change: { "    logits =": "    with torch.autocast(device): logits =" }
  chosen in lightning: { like: lightning, change: { max_epochs=1: 'max_epochs=1, precision="64-true"', "batch[0]": "batch[0].double()" } }
