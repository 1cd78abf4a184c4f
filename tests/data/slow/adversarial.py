import torch
from torch import nn
from torch.distributions import Normal
from torch.utils.data import DataLoader, TensorDataset

generator = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8))
critic = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1))
generator_optimizer = torch.optim.SGD(generator.parameters(), lr=0.1)
critic_optimizer = torch.optim.SGD(critic.parameters(), lr=0.1)
table = TensorDataset(torch.randn(200, 8), torch.randn(200, 4))
loader = DataLoader(table, batch_size=16, shuffle=True)
for _ in range(10):
    for real, noise in loader:
        critic_optimizer.zero_grad()
        fakes = generator(noise)
        loss = critic(fakes).mean() - critic(real).mean()
        loss.backward()
        critic_optimizer.step()
        generator_optimizer.zero_grad()
        fakes = generator(noise)
        loss = -critic(fakes).mean() - Normal(fakes, 1.0).log_prob(real).mean()
        loss.backward()
        generator_optimizer.step()
