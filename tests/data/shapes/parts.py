"""Shared by the script shapes. Each shape has one line marked `slow`, and ticks once a batch."""

import os

import torch

PAUSE_S = 0.02


def tick():
    if not torch.distributed.is_initialized() or torch.distributed.get_rank() == 0:
        os.write(1, b"<tick>\n")


def network():
    return torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))


def loss_of(model):
    tick()
    return model(torch.randn(8, 4)).square().mean()
