"""Q-learning on a point that should reach the origin, with a replay buffer and a target copy."""

import copy
import random

import torch
import torch.nn.functional as F
from torch import nn

MOVES = torch.tensor([[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0], [0.0, -1.0]])


def advance(state, action):
    following = state + 0.1 * MOVES[action] + 0.01 * torch.randn(2)
    following = following.clamp(-1.0, 1.0)
    distance = following.norm().item()
    return following, 0.2 - distance, distance < 0.4


online = nn.Sequential(nn.Linear(2, 24), nn.ReLU(), nn.Linear(24, 24), nn.Tanh(), nn.Linear(24, 4))
target = copy.deepcopy(online)
optimizer = torch.optim.Adam(online.parameters(), 2e-3, eps=1e-5)
buffer, state, age = [], torch.rand(2) * 2 - 1, 0
for step in range(400):
    exploration = max(0.1, 1.0 - step / 200)
    action = random.randrange(4)
    if random.random() > exploration:
        with torch.no_grad():
            action = online(state).argmax().item()
    following, reward, is_done = advance(state, action)
    buffer.append((state, action, reward, following, float(is_done)))
    buffer = buffer[-150:]
    state = following
    age += 1
    if is_done or age == 30:
        state, age = torch.rand(2) * 2 - 1, 0
    if step >= 40 and step % 2 == 0:
        states, actions, rewards, nexts, ends = zip(*random.sample(buffer, 16), strict=True)
        with torch.no_grad():
            best = target(torch.stack(nexts)).amax(1)
            wanted = torch.tensor(rewards) + 0.95 * best * (1 - torch.tensor(ends))
        values = online(torch.stack(states))  # forward
        chosen = values.gather(1, torch.tensor(actions)[:, None]).squeeze(1)
        loss = F.smooth_l1_loss(chosen.to(wanted.dtype), wanted, beta=0.5)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(online.parameters(), 0.8)
        optimizer.step()
    if step % 50 == 0:
        for kept, new in zip(target.parameters(), online.parameters(), strict=True):
            kept.data.copy_(0.6 * new.data + 0.4 * kept.data)
torch.save({"online": online.state_dict(), "target": target.state_dict()}, "last.pt")
