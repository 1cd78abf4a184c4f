import time

import torch
from parts import PAUSE_S, loss_of, network


class Lookahead(torch.optim.Optimizer):
    def __init__(self, inner):
        super().__init__(inner.param_groups, {})
        self.inner = inner

    def step(self):
        self.inner.step()
        time.sleep(PAUSE_S)  # slow


model = network()
optimizer = Lookahead(torch.optim.SGD(model.parameters(), lr=0.01))
while True:
    loss_of(model).backward()
    optimizer.step()
    optimizer.zero_grad()
