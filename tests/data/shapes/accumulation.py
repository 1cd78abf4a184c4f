import time

import torch
from parts import PAUSE_S, loss_of, network

model = network()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for index in range(1, 10_000):
    (loss_of(model) / 2).backward()
    if index % 2 == 0:
        time.sleep(PAUSE_S)  # slow
        optimizer.step()
        optimizer.zero_grad()
