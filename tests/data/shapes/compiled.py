import time

import torch
from parts import PAUSE_S, network, tick

model = network()
optimizer = torch.optim.Adam(model.parameters())


@torch.compile(backend="aot_eager")
def forward(batch):
    hidden = model(batch)
    torch._dynamo.graph_break()
    return hidden.square().mean()


update = torch.compile(optimizer.step, backend="eager")
for step in range(10_000):
    tick()
    time.sleep(PAUSE_S)  # slow
    optimizer.zero_grad()
    forward(torch.randn(8 if step else 4, 4)).backward()
    update()
