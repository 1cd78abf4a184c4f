import time

import torch
from accelerate import Accelerator
from parts import PAUSE_S, loss_of, network

accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
model = network()
model, optimizer = accelerator.prepare(model, torch.optim.Adam(model.parameters()))
while True:
    with accelerator.accumulate(model):
        time.sleep(PAUSE_S)  # slow
        accelerator.backward(loss_of(model))
        optimizer.step()
        optimizer.zero_grad()
