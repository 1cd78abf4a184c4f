import time

import torch
from parts import PAUSE_S, loss_of, network

models = [network(), network()]
optimizers = [torch.optim.Adam(model.parameters()) for model in models]
while True:
    for model, optimizer in zip(models, optimizers, strict=True):
        time.sleep(PAUSE_S)  # slow
        optimizer.zero_grad()
        loss_of(model).backward()
        optimizer.step()
