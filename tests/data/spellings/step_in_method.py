# Offer: torch_compile, bf16_mixed_precision, cuda_graph_step, fused_adamw
import numpy as np
import torch
from torch.nn import *
from torch.optim import *

device = "cuda" if torch.cuda.is_available() else "cpu"


class Agent:
    def __init__(self, amp=False):
        self.net = Sequential(Linear(32, 256), ReLU(), Linear(256, 4)).to(device)
        self.optimizer = AdamW(self.net.parameters())
        self.scaler = torch.amp.GradScaler(device, enabled=amp)

    def update(self, batch):
        logits = self.net(batch["state"])
        logits.div_(2.0)
        loss = functional.cross_entropy(logits, batch["action"])
        self.optimizer.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss.item()


agent, history = Agent(), np.zeros(5000, dtype=np.float16)
for step in range(5000):
    batch = {
        "state": torch.randn(64, 32, device=device),
        "action": torch.randint(4, (64,), device=device),
    }
    history[step] = agent.update(batch)
