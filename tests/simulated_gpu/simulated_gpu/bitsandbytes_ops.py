"""Takes the place of bitsandbytes' CUDA backend, with the optimizers that it has for a CPU."""

import torch
from bitsandbytes.backends.cpu import ops

for name in ("optimizer_update_32bit", "optimizer_update_8bit_blockwise"):
    torch.library.register_kernel(f"bitsandbytes::{name}", "cuda", getattr(ops, f"_{name}_cpu"))
