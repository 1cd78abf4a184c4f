"""No loader: a generator hands out the batches, and a counter ends the training."""

import torch

STEPS = 5 * 1000
torch.manual_seed(0)
x = torch.randn(80_000, 8)
net = torch.nn.Linear(8, 1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
log = open("log.csv", "w")


def batches():
    for start in range(0, len(x), 8):
        yield x[start : start + 8]


step = 0
while step < STEPS:
    for batch in batches():
        loss = (net(batch) - batch[:, :1]).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 10 == 0:
            print(f"{step},{loss.item()}", file=log)
        if step % 2000 == 0:
            with torch.no_grad():
                print("error", (net(x) - x[:, :1]).abs().mean().item())
        step += 1
