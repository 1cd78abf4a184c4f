from parts import network

from .trainer import Trainer

Trainer(network()).fit()
