import numpy as np
import torch
from net import Net

rows = [np.ones(200_000, dtype=np.float32) for _ in range(2)]
model = Net()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(1000):
    batch = torch.tensor(rows)
    loss = model(batch[:, :4]).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
