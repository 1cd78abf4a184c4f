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
  an Apple GPU: { like: both copies and the loader, code: "print('mps')", because: Apple }
  device tensors:
    like: both copies and the loader
    change: { "randn(8, 8)": "randn(8, 8).cuda()" }
    because: on the device
quiet:
  joined first: { like: both copies and the loader, change: { "x, y = x.to(device), y.to(device)": "x = torch.cat(x)\n        x = x.to(device)" } }
  a copy to the host: { like: both copies and the loader, change: { "x.to(device), y.to(device)": "x.to('cpu'), y" } }
  not a batch: { like: both copies and the loader, change: { "x.to(device), y.to(device)": "x, weights.to(device)" } }
  no loader in view: { like: both copies and the loader, change: { "in loader": "in stream()" } }
  a cast: { like: both copies and the loader, change: { "x.to(device), y.to(device)": "x.to(torch.float32), y" } }
hidden:
  no workers to pin beside:
    like: both copies and the loader
    change: { "Rows()": "rows", "nn.Tanh()": "nn.Conv2d(1, 1, 1)" }
    unless: { shuffle=True: num_workers=2 }
