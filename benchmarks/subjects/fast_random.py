"""Correct rewrites of `random_functions.py`, which draw other random numbers."""

import numpy as np
import torch
from random_functions import ACTIONS, PRIORITIES, SEEN, STATES, TEXT


def negatives(users):
    drawn = np.random.randint(0, 200, size=len(users))
    while (clash := SEEN[users, drawn]).any():
        drawn[clash] = np.random.randint(0, 200, size=clash.sum())
    return drawn


def replay_batch(size):
    rows = np.random.choice(len(STATES), size, replace=False)
    return STATES[rows], ACTIONS[rows]


def by_priority(size):
    weights = PRIORITIES**0.6
    chances = weights / weights.sum()
    rows = np.random.choice(len(chances), size, replace=True, p=chances)
    return rows, (len(chances) * chances[rows]) ** -0.4


def windows(count, length):
    places = torch.randint(0, len(TEXT) - length, (count, 1)) + torch.arange(length)
    return TEXT[places], TEXT[places + 1]


def masked_tokens(tokens):
    chosen = (torch.rand(tokens.shape) < 0.15) & (tokens > 0)
    kind = torch.rand(tokens.shape)
    inputs = torch.where(chosen & (kind < 0.9), torch.randint(1, 60, tokens.shape), tokens)
    inputs = torch.where(chosen & (kind < 0.8), 63, inputs)
    return inputs, torch.where(chosen, tokens, -100)


def flipped(images):
    return torch.where(torch.rand(len(images), 1, 1, 1) < 0.5, images.flip(3), images)


def cropped(images):
    padded = torch.nn.functional.pad(images, (2, 2, 2, 2))
    tops = torch.randint(0, 5, (len(images),))
    lefts = torch.randint(0, 5, (len(images),))
    return padded.unfold(2, 8, 1).unfold(3, 8, 1)[torch.arange(len(images)), :, tops, lefts]


def cut_out(images):
    down = torch.arange(8).view(8, 1) - torch.randint(0, 6, (len(images), 1, 1, 1))
    across = torch.arange(8) - torch.randint(0, 6, (len(images), 1, 1, 1))
    inside = (down >= 0) & (down < 3) & (across >= 0) & (across < 3)
    return images.masked_fill(inside, 0)


def jittered(images):
    contrast = 0.8 + 0.4 * torch.rand(len(images), 1, 1, 1)
    brightness = 0.2 * torch.rand(len(images), 1, 1, 1) - 0.1
    means = images.mean((1, 2, 3), keepdim=True)
    return (images - means) * contrast + means + brightness


def mixed(rows):
    shares = torch.from_numpy(np.random.beta(0.4, 0.4, (len(rows), 1))).float()
    return shares * rows + (1 - shares) * rows[torch.randperm(len(rows))]


def dropped_paths(rows):
    return rows * (torch.rand(len(rows), 1) < 0.8) / 0.8


def explored(values):
    others = torch.randint(0, 4, (len(values),))
    return torch.where(torch.rand(len(values)) < 0.3, others, values.argmax(1))


def noised(rows):
    times = torch.randint(0, 10, (len(rows),))
    share = times[:, None] / 10
    return (1 - share) ** 0.5 * rows + share**0.5 * torch.randn(rows.shape), times


def masked_spans(rows):
    widths = torch.randint(1, 4, (len(rows), 1))
    starts = (torch.rand(len(rows), 1) * (5 - widths)).long()
    places = torch.arange(4)
    return rows.masked_fill((places >= starts) & (places < starts + widths), 0)
