import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset, TensorDataset


class Table(Dataset):
    def __init__(self, frame):
        self.frame = frame

    def __len__(self):
        return len(self.frame)

    def __getitem__(self, index):
        x = torch.tensor(self.frame.iloc[index, :-1].values, dtype=torch.float32)
        return x, torch.tensor(self.frame["y"].iloc[index])


def smoothed(logits, target):
    log_p = F.log_softmax(logits, dim=-1)
    return 0.9 * F.nll_loss(log_p, target) - 0.1 * log_p.mean(-1).mean()


device = "cuda" if torch.cuda.is_available() else "cpu"
frame = pd.DataFrame(np.random.rand(64, 8)).assign(y=np.arange(64) % 3)
rows = DataLoader(Table(frame), batch_size=32, shuffle=True)
extra = TensorDataset(torch.randn(32, 8), torch.randint(3, (32,)))
others = DataLoader(extra, batch_size=16)
model = nn.Linear(8, 3).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(10_000):
    for x, y in rows:
        loss = smoothed(model(x.to(device)), y.to(device))
        loss = loss + 0.01 * sum(p.abs().sum() for p in model.parameters())
        optimizer.zero_grad()
        loss.backward()
        for p in model.parameters():
            p.grad.clamp_(-0.05, 0.05)
        optimizer.step()
    for u, v in others:
        u, v = u.to(device), v.to(device)
        loss = F.cross_entropy(model(u), v)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
