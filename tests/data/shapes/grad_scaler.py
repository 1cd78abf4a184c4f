import time

import torch
from parts import PAUSE_S, loss_of, network

model = network()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
scaler = torch.amp.GradScaler("cpu", init_scale=2.0**24)  # overflows at first, and skips steps
while True:
    time.sleep(PAUSE_S)  # slow
    with torch.autocast("cpu", torch.float16):
        loss = loss_of(model)
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
