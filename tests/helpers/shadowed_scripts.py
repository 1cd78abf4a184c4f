"""One script with hot code of many kinds, for shadow calls."""

KINDS = """\
import random
import threading
import time

import numpy as np
import torch
from torch import nn

SCALE = 3
table = np.arange(6400, dtype=np.float32).reshape(800, 8) / 6400


class Rows(torch.utils.data.Dataset):
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        row = [float(value) * SCALE for value in table[index]]
        return torch.tensor(row), index % 2


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(8, 8), nn.Linear(8, 2)
        self.register_buffer("seen", torch.zeros(()))

    def forward(self, x):
        self.seen += len(x)
        hidden = torch.stack([self.first(row) for row in x])
        return self.second(nn.functional.dropout(hidden, 0.1, self.training))


class Meter:
    def __init__(self):
        self.values, self.generator = [], np.random.default_rng(0)

    def add(self, values):
        for value in values:
            self.values.append(float(value))

    def sample(self):
        return [self.values[self.generator.integers(len(self.values))] for _ in range(16)]


def average_into(targets, sources, rate):
    for target, source in zip(targets, sources):
        target.data.copy_((1 - rate) * target.data + rate * source.data)


def centred(x):
    return torch.stack([row - row.mean() for row in x])


def chunks(count):
    for start in range(0, count, 2):
        yield [start + offset for offset in range(2)]


def accuracy(scores, labels):
    return sum(int(row.argmax() == label) for row, label in zip(scores, labels)) / len(labels)


def main():
    model, average, meter = Net(), Net(), Meter()

    def decay(weight):
        return sum(value * value for value in weight.flatten()) / model.first.in_features

    for epoch in range(50):
        for x, y in torch.utils.data.DataLoader(Rows(800), 8, num_workers=1):
            scores = model(centred(x))
            loss = 0
            for row, label in zip(scores, y):
                loss = loss - row.log_softmax(0)[label]
            loss = loss + 0.01 * decay(model.second.weight)
            model.zero_grad()
            loss.backward()
            for p in model.parameters():
                p.data -= 0.01 * p.grad
            average_into(average.parameters(), model.parameters(), 0.1)
            meter.add(x[:, 0])
            meter.sample(), list(chunks(len(x)))
        with torch.no_grad():
            for x, y in torch.utils.data.DataLoader(Rows(64), 8):
                accuracy(model(x), y)


main()
"""
