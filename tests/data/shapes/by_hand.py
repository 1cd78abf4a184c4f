import time

import torch
from parts import PAUSE_S, loss_of, network

model = network()
while True:
    time.sleep(PAUSE_S)  # slow
    gradients = torch.autograd.grad(loss_of(model), list(model.parameters()))
    with torch.no_grad():
        for parameter, gradient in zip(model.parameters(), gradients, strict=True):
            parameter -= 0.01 * gradient
