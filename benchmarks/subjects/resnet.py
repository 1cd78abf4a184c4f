"""A classifier with augmentation, a schedule, averaged weights and an evaluation each epoch."""

import copy

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Images(Dataset):
    def __init__(self, count, augments):
        self.labels = torch.randint(4, (count,))
        self.images = torch.randn(count, 3, 6, 6) + 0.3 * self.labels.view(-1, 1, 1, 1)
        self.augments = augments

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        image = self.images[index]
        if self.augments and torch.rand(1) < 0.5:
            image = image.flip(-1)
        image = (image - 0.45) / 1.1
        return image, self.labels[index]


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.conv1 = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.conv2 = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.norm1, self.norm2 = nn.BatchNorm2d(width, momentum=0.1), nn.BatchNorm2d(width)

    def forward(self, x):
        y = F.relu(self.norm1(self.conv1(x)))
        y = self.norm2(self.conv2(y))
        return F.relu(x + y)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.blocks = nn.Conv2d(3, 6, 3), nn.Sequential(Block(6), Block(6))
        self.drop, self.head = nn.Dropout(0.2), nn.Linear(6, 4)

    def forward(self, x):
        x = self.blocks(self.stem(x)).mean((2, 3))
        x = self.drop(x)
        return self.head(x)


loader = DataLoader(Images(160, True), batch_size=8, shuffle=True)
held_out = DataLoader(Images(64, False), batch_size=16)
model = Net()
average = copy.deepcopy(model)
optimizer = torch.optim.SGD(model.parameters(), 0.05, 0.9, weight_decay=5e-4, nesterov=True)
schedule = torch.optim.lr_scheduler.StepLR(optimizer, 3, 0.3)
for epoch in range(8):
    model.train()
    for x, y in loader:
        logits = model(x)  # forward
        loss = F.cross_entropy(logits, y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        for kept, new in zip(average.parameters(), model.parameters(), strict=True):
            kept.data = 0.95 * kept.data + 0.05 * new.data
    schedule.step()
    model.eval()
    total = 0.0
    with torch.no_grad():
        for x, y in held_out:
            total += F.cross_entropy(model(x), y).item()
    print(f"epoch {epoch}: loss {total / len(held_out):.6f}")
    torch.save({"model": model.state_dict(), "average": average.state_dict()}, "last.pt")
