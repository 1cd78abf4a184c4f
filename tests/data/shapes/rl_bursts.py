import time

import torch
from parts import PAUSE_S, loss_of, network

model = network()
optimizer = torch.optim.Adam(model.parameters())
while True:
    with torch.no_grad():
        for _ in range(4):
            model(torch.randn(4))
            time.sleep(PAUSE_S)  # slow
    for _ in range(4):
        optimizer.zero_grad()
        loss_of(model).backward()
        optimizer.step()
