needs_gpu: true
shows: loader.pin_memory
fixes:
  both copies and the loader:
    script: imports model dataset loaded
    becomes: x.to(device, non_blocking=True), y.to(device, non_blocking=True)
  drawn from an iterator:
    like: both copies and the loader
    change:
      "for x, y in loader:": "rest = iter(loader)\n    for _ in range(2):\n        batch = next(rest)"
      x.to(device), y.to(device): "[part.to(device) for part in batch]"
    becomes: part.to(device, non_blocking=True)
  useless without pinning:
    like: both copies and the loader
    change: { "x.to(device), y.to(device)": "x.to(device, non_blocking=True), y.to(device, non_blocking=True)" }
    becomes: pin_memory=torch.cuda.is_available()
  lightning: { script: imports dataset lightning, becomes: pin_memory=torch.cuda.is_available() }
declines:
  an Apple GPU: { like: both copies and the loader, code: "torch.backends.mps.is_available()", because: Apple }
  device tensors: { like: both copies and the loader, change: { "randn(8, 8)": "randn(8, 8).to(device)" }, because: on the device }
quiet:
  a copy to the host: { like: both copies and the loader, change: { "x.to(device), y.to(device)": "x.to('cpu'), y" } }
  a cast: { like: both copies and the loader, change: { "x.to(device), y.to(device)": "x.to(torch.float32), y" } }
  joined first: { like: both copies and the loader, change: { "x.to(device), y.to(device)": "torch.cat([x]).to(device), y.clone().to(device)" } }
  no loader: { script: imports model loop, code: "    x = x.to(device)" }
