# What `profine read` looks for. `calls` are shell patterns over the callee's full dotted name.
torch_optimizers:
  component: optimizers
  calls: ["torch.optim.[A-Z]*"]
other_optimizers:
  component: optimizers
  calls: ["bitsandbytes.optim.[A-Z]*", "transformers.Adafactor", "apex.optimizers.*"]
torch_loaders:
  component: loaders
  calls: ["torch.utils.data.DataLoader", "torch.utils.data.dataloader.DataLoader"]
library_models:
  component: models
  calls: ["transformers.*Model*.from_*", "timm.create_model", "torchvision.models.*"]
mixed_precision:
  component: precision
  calls: ["torch.autocast", "torch.*amp.autocast", "torch.*GradScaler"]
matmul_precision:
  component: precision
  calls: ["torch.set_float32_matmul_precision"]
data_parallel:
  component: distributed
  calls: ["torch.nn.*DataParallel", "torch.distributed.fsdp.[Ff]ully*", "accelerate.Accelerator"]
compiler:
  component: compilation
  calls: ["torch.compile", "torch.jit.script", "torch.jit.trace", "torch.cuda.graph"]
