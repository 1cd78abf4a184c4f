shows: not ran("aten::isnan")
fixes:
  a flag that is on by default:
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
    becomes: enable_checkpointing=False)
declines:
  a shared with: { like: a block, change: { "anomaly():": "anomaly(), other():" }, because: shares }
  a guard against bad batches:
    like: a switch
    change: { "    loss.backward()": "    try:\n        loss.backward()\n    except RuntimeError:\n        continue" }
    because: catches errors
quiet:
  a setting that may do more: { script: imports, code: "DEBUG = True\nif DEBUG:\n    torch.autograd.set_detect_anomaly(DEBUG)" }
  turned off: { like: a switch, change: { (True): (False) } }
  a setting: { like: a switch, change: { (True): (args.debug) } }
  behind a flag: { like: a switch, change: { torch.autograd.set: "if args.debug: torch.autograd.set" } }
