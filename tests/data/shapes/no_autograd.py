import time

import torch
from parts import PAUSE_S, tick

weight = torch.zeros(4, 1)
for _ in range(1000):
    for batch in torch.randn(5, 8, 4):
        tick()
        weight -= 0.01 * batch.T @ (batch @ weight - 1)
        time.sleep(PAUSE_S)  # slow
