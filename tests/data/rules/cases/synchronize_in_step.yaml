script: imports model loop
needs_gpu: true
shows: ran("cudaDeviceSynchronize") < len(batches)
fixes:
  plain: { code: "    torch.cuda.synchronize()", only_gpu: true, becomes: optimizer.step() }
  behind a device check:
    code: "    if torch.cuda.is_available():\n        torch.cuda.synchronize()\nprint()"
    becomes: "optimizer.step()\nprint()"
  an alias:
    code: "    if device == 'cuda': wait(device)\nprint()"
    change: { import math: from torch.cuda import synchronize as wait }
    becomes: "optimizer.step()\nprint()"
declines:
  streams: { like: plain, code: "\ntorch.cuda.Stream()", because: orders streams }
  a copy to the host: { like: plain, code: "\nlogits.to('cpu', non_blocking=True)", because: copy to the host }
quiet:
  a clock: "    torch.cuda.synchronize()\n    now = time.perf_counter()"
  now and then: "    if step % 10 == 0:\n        torch.cuda.synchronize()"
  after training: torch.cuda.synchronize()
