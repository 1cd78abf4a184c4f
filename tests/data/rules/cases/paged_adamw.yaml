needs_gpu: true
needs_package: bitsandbytes
shows: type(optimizer).__module__.startswith("bitsandbytes")
fixes:
  AdamW:
    script: imports model loop
    change: { SGD: AdamW }
    becomes: "import PagedAdamW as optimizer_class\noptimizer = optimizer_class("
  Adam by an alias:
    script: imports model function
    change: { import math: from torch.optim import Adam, torch.optim.SGD: Adam }
    becomes: import PagedAdam as
  transformers:
    script: imports transformers
    shows: args.optim == "paged_adamw_32bit"
    becomes: optim="paged_adamw_32bit" if torch.cuda.is_available() else "adamw_torch
declines:
  an option that it lacks: { like: AdamW, change: { lr=0.1: amsgrad=True }, because: amsgrad }
quiet:
  another optimizer: { script: imports model loop }
  complex parameters: { like: AdamW, change: { "nn.Tanh(), ": "nn.Tanh(), Turn(), ", "model = nn": "class Turn(nn.Module):\n    def __init__(self):\n        super().__init__()\n        self.by = nn.Parameter(torch.ones(8, dtype=torch.cfloat))\n    def forward(self, x):\n        return (x * self.by).real\nmodel = nn" } }
  chosen in transformers: { like: transformers, change: { max_steps=2: 'max_steps=2, optim="adafactor"' } }
