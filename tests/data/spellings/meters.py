# Offer: torch_compile, bf16_mixed_precision, cuda_graph_step, channels_last, item_in_step
import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"


class Meter:
    def __init__(self):
        self.total, self.count = 0.0, 0

    def update(self, value, n):
        self.total, self.count = self.total + value * n, self.count + n


def train(net, batches, optimizer):
    losses, right = Meter(), 0
    for i, (x, y) in enumerate(batches):
        x, y = x.to(device), y.to(device)
        optimizer.zero_grad()
        logits = net(x)
        loss = nn.functional.cross_entropy(logits, y)
        losses.update(loss.item(), len(x))
        right += logits.argmax(1).eq(y).sum().item()
        loss.backward()
        optimizer.step()
        if i % 50 == 0:
            print(losses.total / losses.count, right / losses.count)


net = nn.Sequential(
    nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 10, 14), nn.Flatten()
).to(device)
if device == "cuda":
    net = nn.DataParallel(net)
optimizer = torch.optim.SGD(net.parameters(), lr=0.01, momentum=0.9)
batches = [(torch.randn(32, 3, 16, 16), torch.randint(10, (32,))) for _ in range(200)]
for epoch in range(20):
    train(net, batches, optimizer)
