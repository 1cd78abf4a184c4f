import time

import torch
from parts import PAUSE_S, network, tick

model = network()
optimizer = torch.optim.LBFGS(model.parameters(), lr=0.01, max_iter=3)


def closure():
    time.sleep(PAUSE_S / 2)  # slow
    optimizer.zero_grad()
    loss = model(batch).square().mean()
    loss.backward()
    return loss


while True:
    tick()
    batch = torch.randn(8, 4)
    optimizer.step(closure)
