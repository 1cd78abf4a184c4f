shows: not ran("aten::isnan")
fixes:
  a flag that is on by default:
    profiled: true
    script: imports model loop
    change: { "for x, y in": "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('--anomalies', type=int, default=True)\nargs = parser.parse_args([])\ntorch.autograd.set_detect_anomaly(args.anomalies)\nfor x, y in" }
    becomes: default=False
  a switch:
    script: imports model loop
    change: { "for x, y in batches": "torch.autograd.set_detect_anomaly(True)\nfor x, y in batches" }
    becomes: "dtype))\nfor x, y"
  a block:
    script: imports model loop
    change: { "    loss.backward()": "    with torch.autograd.detect_anomaly():  # hunt\n        loss.backward()" }
    becomes: "    # hunt\n    loss.backward()"
  lightning:
    script: imports dataset lightning
    change: { barebones=True: "logger=False, enable_checkpointing=False, detect_anomaly=True" }
    becomes: detect_anomaly=False)
  under an unrelated condition:
    script: imports model
    code: |
      if model.training:
          torch.autograd.set_detect_anomaly(True)
          for x, y in batches:
              optimizer.zero_grad()
              loss = F.cross_entropy(model(x), y)
              loss.backward()
              optimizer.step()
    becomes: "model.training:\n    for x"
  under a condition that held:
    like: a switch
    profiled: true
    change: { torch.autograd.set: "if len(batches) > 1: torch.autograd.set" }
    becomes: "dtype))\n"
  lightning, by its settings:
    script: imports dataset lightning
    profiled: true
    change: { barebones=True: "logger=False, enable_checkpointing=False, detect_anomaly=hunts", "model = Task()": "model, hunts = Task(), True" }
    becomes: Task(), False
declines:
  a shared with: { like: a block, change: { "anomaly():": "anomaly(), other():" }, because: also holds }
  a guard against bad batches:
    like: a switch
    change: { "    loss.backward()": "    try:\n        loss.backward()\n    except RuntimeError:\n        continue" }
    because: catches errors
quiet:
  a setting that may do more: { script: imports, code: "DEBUG = True\nif DEBUG:\n    torch.autograd.set_detect_anomaly(DEBUG)" }
  turned off: { like: a switch, change: { (True): (False) } }
  a setting: { like: a switch, change: { (True): (args.debug) } }
  behind a flag: { like: a switch, change: { torch.autograd.set: "if args.debug: torch.autograd.set" } }
