import time

import lightning
import torch
from parts import PAUSE_S, loss_of, network


class Task(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = network()

    def training_step(self, batch):
        time.sleep(PAUSE_S)  # slow
        return loss_of(self.model)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


trainer = lightning.Trainer(accelerator="cpu", max_epochs=100, accumulate_grad_batches=2)
trainer.fit(Task(), torch.utils.data.DataLoader(range(20)))
