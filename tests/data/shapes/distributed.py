"""The first rank is the straggler."""

import os
import sys
import time

import torch
from parts import PAUSE_S, loss_of, network
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard


def train(rank):
    os.environ.update(RANK=str(rank), WORLD_SIZE="2")
    torch.distributed.init_process_group("gloo")
    if "fsdp" in sys.argv:
        model = fully_shard(network(), mesh=init_device_mesh("cpu", (2,)))
    else:
        model = torch.nn.parallel.DistributedDataParallel(network())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    while True:
        time.sleep(0 if rank else 4 * PAUSE_S)  # slow
        optimizer.zero_grad()
        loss_of(model).backward()
        optimizer.step()


if __name__ == "__main__":
    if "spawn" in sys.argv:
        torch.multiprocessing.spawn(train, nprocs=2)
    else:
        train(int(os.environ["RANK"]))
