"""Samplers, augmentations and masks with loops. `fast_random.py` has their rewrites."""

import random

import numpy as np
import torch

generator = np.random.default_rng(0)
SEEN = generator.random((50, 200)) < 0.1
PRIORITIES = generator.random(300) + 0.05
STATES = generator.normal(size=(300, 4)).astype(np.float32)
ACTIONS = generator.integers(4, size=300)
TEXT = torch.from_numpy(generator.integers(1, 60, size=2000))


def negatives(users):
    drawn = []
    for user in users:
        item = random.randrange(200)
        while SEEN[user, item]:
            item = random.randrange(200)
        drawn.append(item)
    return np.array(drawn)


def replay_batch(size):
    rows = random.sample(range(len(STATES)), size)
    return np.stack([STATES[row] for row in rows]), np.array([ACTIONS[row] for row in rows])


def by_priority(size):
    chances = PRIORITIES**0.6 / (PRIORITIES**0.6).sum()
    rows = [np.random.choice(len(chances), p=chances) for _ in range(size)]
    return np.array(rows), np.array([(len(chances) * chances[row]) ** -0.4 for row in rows])


def windows(count, length):
    starts = [random.randint(0, len(TEXT) - length - 1) for _ in range(count)]
    inputs = torch.stack([TEXT[start : start + length] for start in starts])
    return inputs, torch.stack([TEXT[start + 1 : start + length + 1] for start in starts])


def masked_tokens(tokens):
    inputs, labels = tokens.tolist(), [[-100] * tokens.shape[1] for _ in tokens]
    for row, own in zip(inputs, labels, strict=True):
        for place, token in enumerate(row):
            if token and random.random() < 0.15:
                own[place], kind = token, random.random()
                row[place] = 63 if kind < 0.8 else random.randrange(1, 60) if kind < 0.9 else token
    return torch.tensor(inputs), torch.tensor(labels)


def flipped(images):
    return torch.stack([image.flip(2) if random.random() < 0.5 else image for image in images])


def cropped(images):
    padded, crops = torch.nn.functional.pad(images, (2, 2, 2, 2)), []
    for image in padded:
        top, left = random.randint(0, 4), random.randint(0, 4)
        crops.append(image[:, top : top + 8, left : left + 8])
    return torch.stack(crops)


def cut_out(images):
    images = images.clone()
    for image in images:
        top, left = random.randrange(6), random.randrange(6)
        image[:, top : top + 3, left : left + 3] = 0
    return images


def jittered(images):
    changed = []
    for image in images:
        contrast, brightness = random.uniform(0.8, 1.2), random.uniform(-0.1, 0.1)
        changed.append((image - image.mean()) * contrast + image.mean() + brightness)
    return torch.stack(changed)


def mixed(rows):
    partners, shares = list(range(len(rows))), [random.betavariate(0.4, 0.4) for _ in rows]
    random.shuffle(partners)
    both = zip(rows, partners, shares, strict=True)
    return torch.stack([share * row + (1 - share) * rows[other] for row, other, share in both])


def dropped_paths(rows):
    return torch.stack([row / 0.8 if random.random() < 0.8 else row * 0 for row in rows])


def explored(values):
    return torch.tensor(
        [random.randrange(4) if random.random() < 0.3 else int(row.argmax()) for row in values]
    )


def noised(rows):
    times = [random.randrange(10) for _ in rows]
    parts = [
        (1 - time / 10) ** 0.5 * row + (time / 10) ** 0.5 * torch.randn(4)
        for row, time in zip(rows, times, strict=True)
    ]
    return torch.stack(parts), torch.tensor(times)


def masked_spans(rows):
    rows = rows.clone()
    for row in rows:
        width = random.randint(1, 3)
        start = random.randint(0, 4 - width)
        row[start : start + width] = 0
    return rows


model = torch.nn.Linear(4, 4)
for _ in range(1000):
    images, rows = torch.rand(8, 2, 8, 8), torch.randn(16, 4)
    tokens = torch.randint(1, 60, (8, 16)) * (torch.arange(16) < torch.randint(6, 17, (8, 1)))
    negatives(generator.integers(50, size=32)), replay_batch(32), by_priority(16), windows(8, 12)
    masked_tokens(tokens), flipped(images), cropped(images), cut_out(images), jittered(images)
    mixed(rows), explored(rows), noised(rows), masked_spans(rows)
    model.zero_grad()
    dropped_paths(model(rows)).square().mean().backward()
    for parameter in model.parameters():
        parameter.data -= 0.01 * parameter.grad
