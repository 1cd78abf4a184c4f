import time

import hydra
import torch
from parts import PAUSE_S, loss_of, network


@hydra.main(config_path=".", config_name="config", version_base=None)
def main(config):
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), lr=config.rate)
    while True:
        time.sleep(PAUSE_S)  # slow
        optimizer.zero_grad()
        loss_of(model).backward()
        optimizer.step()


main()
