import argparse
import json
import tomllib
from pathlib import Path

import torch
import yaml
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, Dataset


class Rows(Dataset):
    def __len__(self):
        return 400

    def __getitem__(self, index):
        return torch.randn(8)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 8)

    def forward(self, x):
        return x + self.linear(x).tanh()


class Net(nn.Module):
    def __init__(self, settings):
        super().__init__()
        self.settings = settings
        self.blocks = nn.Sequential(*(Block() for _ in range(8)))

    def forward(self, x):
        if self.settings["recompute"]:
            return checkpoint(self.blocks, x, use_reentrant=False)
        return self.blocks(x)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--compile", action="store_true")
    args = parser.parse_args()
    data = yaml.safe_load(Path("data.yaml").read_text())
    debug = tomllib.loads(Path("debug.toml").read_text())
    torch.autograd.set_detect_anomaly(debug["autograd"]["anomalies"])
    model = Net(json.loads(Path("model.json").read_text()))
    original = model
    if args.compile:
        model = torch.compile(model)
    optimizer = torch.optim.SGD(original.parameters(), lr=0.01)
    loader = DataLoader(Rows(), batch_size=4, num_workers=data["train"]["workers"])
    for x in loader:
        loss = model(x).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


if __name__ == "__main__":
    main()
