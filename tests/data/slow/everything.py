"""A script with nearly every slowdown that the catalog can rewrite."""

import copy
import gc
import math
import os

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset

os.environ["CUDA_LAUNCH_BLOCKING"] = "1"
device = "cuda" if torch.cuda.is_available() else "cpu"


class Images(Dataset):
    def __len__(self):
        return 400

    def __getitem__(self, index):
        rng = np.random.default_rng(index)
        return torch.tensor([rng.random((4, 4), dtype=np.float32) for _ in range(3)]), index % 4


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.up = nn.Linear(16, 48), nn.Linear(16, 16)
        self.mix = nn.MultiheadAttention(16, 2, dropout=0.1, batch_first=True)
        self.drop = nn.Dropout(0.1)

    def forward(self, x):
        mean = x.mean(-1, keepdim=True)
        h = (x - mean) / torch.sqrt(x.var(-1, keepdim=True, unbiased=False) + 1e-5)
        q, k, v = self.qkv(h).chunk(3, dim=-1)
        x = x + self.drop((q @ k.mT / 4).softmax(-1)) @ v
        x = x + self.mix(x, x, x)[0]
        h = self.up(x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))
        return x + h * torch.sigmoid(h) + 0.5 * h * (1 + torch.erf(h / math.sqrt(2)))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.head = nn.Conv2d(3, 16, 3), nn.Linear(16, 4)
        self.blocks = nn.ModuleList([Block()])

    def forward(self, x):
        x = self.stem(x).flatten(2).mT + torch.arange(16).to(x.device) / 16
        for block in self.blocks:
            x = block(x)
        return self.head(x.mean(1))


def evaluate(model, x):
    model.eval()
    print(model(x).mean())
    model.train()


def main():
    torch.autograd.set_detect_anomaly(True)
    model = Net().to(device)
    average = copy.deepcopy(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    loader = DataLoader(Images(), batch_size=8, shuffle=True)
    total, losses = 0.0, []
    for step, (x, y) in enumerate(loader):
        x, y = x.to(device), y.to(device)
        loss = F.cross_entropy(model(x), y)
        optimizer.zero_grad(set_to_none=False)
        loss.backward()
        optimizer.step()
        for kept, p in zip(average.parameters(), model.parameters(), strict=True):
            kept.data.lerp_(p.data, 0.1)
        total += loss.item()
        losses.append(loss)
        gc.collect()
        torch.cuda.empty_cache()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        if step % 2 == 0:
            print(total)
            evaluate(model, x)


if __name__ == "__main__":
    main()
