shows: torch.backends.cudnn.benchmark
fixes:
  a loop: { script: imports convnet loop, becomes: "torch.backends.cudnn.benchmark = True\nfor" }
  the file's own name for it:
    script: imports convnet function
    change: { import math: from torch.backends import cudnn }
    becomes: "    cudnn.benchmark = True"
  lightning:
    script: imports dataset lightning
    change: { "nn.Linear(8, 2)": "nn.Sequential(nn.Unflatten(1, (1, 8)), nn.Conv1d(1, 2, 8), nn.Flatten())" }
    becomes: benchmark=True
quiet:
  no convolutions: { script: imports model loop }
  determinism: { like: a loop, code: torch.backends.cudnn.deterministic = True }
