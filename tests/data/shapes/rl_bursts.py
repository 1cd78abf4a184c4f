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
    # Short enough that six timed steps hold two rollouts; a lone one has no known rate.
    for _ in range(3):
        optimizer.zero_grad()
        loss_of(model).backward()
        optimizer.step()
