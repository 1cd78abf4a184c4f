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
    becomes: "(\"high\")\n    trainer.fit"
  transformers:
    script: imports transformers
    needs_gpu: true
    shows: args.tf32
    becomes: tf32=True if torch.cuda.is_available() and
quiet:
  already on: { like: a loop, code: torch.backends.cuda.matmul.allow_tf32 = True }
  turned off in another file:
    like: a loop
    change: { import math: import setup }
    files: { setup.py: "import torch\ntorch.set_float32_matmul_precision('highest')" }
  only convolutions: { script: imports convnet loop, change: { ", nn.Linear(16, 2)": "" } }
  float64: { like: a loop, change: { "model(x)": "model.double()(x.double())" } }
