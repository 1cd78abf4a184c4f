import time

import torch
from parts import PAUSE_S, loss_of


class Trainer:
    def __init__(self, model):
        self.model = model
        self.optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    def fit(self):
        while True:
            time.sleep(PAUSE_S)  # slow
            self.optimizer.zero_grad()
            loss_of(self.model).backward()
            self.optimizer.step()
