"""Asks for float32 or less in every way that a run in float64 has to undo."""

import io

import numpy as np
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4)
        self.head = nn.Parameter(torch.FloatTensor(4, 1).uniform_(-1, 1))

    def features(self, x):
        return self.conv(x.type(torch.FloatTensor)).float().tanh().to(torch.float32)

    def forward(self, x):
        h = self.norm(checkpoint(self.features, x, use_reentrant=False))
        return (h + torch.randn_like(h)).mean((2, 3)) @ self.head


@torch.jit.script
def jitter(x):
    return x + 0.1 * torch.randn_like(x)


torch.set_default_dtype(torch.float32)
saved = io.BytesIO()
torch.save(torch.from_numpy(np.full(1, 0.5, dtype=np.float32)), saved)
saved.seek(0)
target = torch.load(saved)
assert target.item() == 0.5

images = list(np.random.rand(400, 2, 6, 6).astype(np.float32))
model = Net()
first = torch.optim.AdamW([*model.conv.parameters(), *model.norm.parameters()])
second = torch.optim.SGD([model.head], lr=0.1)
scaler = torch.amp.GradScaler("cpu")
for x in DataLoader(images, batch_size=8, num_workers=1):
    loss = (model(x) - jitter(target)).square().mean()
    model.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(first)
    scaler.step(second)
    scaler.update()
