script: imports model loop
needs_gpu: true
shows: ran("cudaDeviceSynchronize") < len(batches)
fixes:
  behind a device check:
    code: "    if torch.cuda.is_available():\n        torch.cuda.synchronize()\nprint()"
    becomes: "optimizer.step()\nprint()"
  an alias:
    code: "    if device == 'cuda': wait(device)\nprint()"
    change: { import math: from torch.cuda import synchronize as wait }
    becomes: "optimizer.step()\nprint()"
declines:
  streams: { like: an alias, code: "\ntorch.cuda.Stream", because: orders streams }
  a copy to the host: { like: an alias, code: "\nlogits.to('cpu', non_blocking=True)", because: copy to the host }
quiet:
  after training: torch.cuda.synchronize()
  a clock: { like: an alias, change: { "\nprint()": "\n    now = time.perf_counter()", "import numpy": "import time, numpy" } }
  now and then: "    if len(x) > 9:\n        torch.cuda.synchronize()"
