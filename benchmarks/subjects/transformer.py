"""A character model with accumulation, warm-up, clipping and a periodic evaluation."""

import math

import torch
import torch.nn.functional as F
from torch import nn


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width, eps=1e-5)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width, bias=False)
        self.up, self.down = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)
        self.drop = nn.Dropout(0.1)

    def forward(self, x):
        q, k, v = self.qkv(self.norm1(x)).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        future = torch.ones(x.size(1), x.size(1)).triu(1).bool()
        scores = q @ k.transpose(-2, -1) / math.sqrt(k.size(-1))
        scores = scores.masked_fill(future, -1e9)
        mixed = scores.softmax(-1) @ v
        x = x + self.drop(self.out(mixed.transpose(1, 2).flatten(2)))
        return x + self.down(F.gelu(self.up(self.norm2(x))))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(20, 16), nn.Embedding(8, 16)
        self.blocks = nn.Sequential(Block(16), Block(16))
        self.norm, self.head = nn.LayerNorm(16), nn.Linear(16, 20)

    def forward(self, ids):
        x = self.tokens(ids) * 0.5 + self.positions(torch.arange(ids.size(1)))
        x = self.blocks(x)
        x = self.norm(x)
        return self.head(x)


def batch():
    starts = torch.randint(len(text) - 16, (4,))
    rows = torch.stack([text[start : start + 9] for start in starts])
    return rows[:, :-1], rows[:, 1:]


def rate(step):
    if step < 20:
        return 3e-3 * (step + 1) / 20
    return 3e-4 + 1.5e-3 * (1 + math.cos(math.pi * (step - 20) / 130))


text = torch.randint(3, (4000,)).cumsum(0) % 20
model = Model()
optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.95), weight_decay=0.1)
for step in range(150):
    optimizer.param_groups[0]["lr"] = rate(step)
    for _ in range(2):
        x, y = batch()
        logits = model(x)  # forward
        loss = F.cross_entropy(logits.flatten(0, 1), y.flatten(), label_smoothing=0.05) / 2
        loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    if step % 25 == 24:
        model.eval()
        with torch.no_grad():
            x, y = batch()
            print(f"loss {F.cross_entropy(model(x).transpose(1, 2), y).item():.6f}")
        model.train()
        torch.save(model.state_dict(), "last.pt")
