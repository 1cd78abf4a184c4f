import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

store = torch.distributed.HashStore()
torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
model = DistributedDataParallel(
    nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 1)), find_unused_parameters=True
)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(100):
    loss = model(torch.randn(4, 8)).square().mean()
    loss.backward()
    if step % 2 == 0:
        optimizer.step()
        optimizer.zero_grad()
