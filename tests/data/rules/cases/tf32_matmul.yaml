shows: torch.get_float32_matmul_precision() == "high"
fixes:
  a loop:
    script: imports model loop
    becomes: "torch.set_float32_matmul_precision(\"high\")\nfor x, y in batches:"
  before the outer loop of a function:
    script: imports model function
    becomes: "(\"high\")\n    for epoch in"
  lightning:
    script: imports dataset lightning
    becomes: "(\"high\")\n    trainer ="
  transformers:
    script: imports transformers
    needs_gpu: true
    shows: args.tf32
    becomes: tf32=torch.cuda.is_available() and torch.cuda.get_device_capability()[0] >= 8,
quiet:
  already on: { like: a loop, code: torch.backends.cuda.matmul.allow_tf32 = True }
  turned off in another file:
    like: a loop
    code: import setup
    files: { setup.py: "import torch\ntorch.set_float32_matmul_precision('highest')" }
  a script for the CPU: { like: a loop, change: { '"cuda" if torch.cuda.is_available() else ': "" } }
  only convolutions: { script: imports convnet loop, change: { ", nn.Linear(16, 2)": "" } }
  float64: { like: a loop, change: { "2)).to(device)": "2)).double()" } }
hidden:
  a graph network:
    script: imports model loop
    code: "import dgl\nlayer = nn.MultiheadAttention(8, 2)"
    unless: { dgl: json }
