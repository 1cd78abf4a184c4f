"""Two models and two optimizers, with a gradient penalty in every fourth step."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader

angles = torch.rand(320) * 6.28
points = torch.stack([angles.cos(), angles.sin()], 1) + 0.05 * torch.randn(320, 2)
loader = DataLoader(points, batch_size=16, shuffle=True, drop_last=True)
generator = nn.Sequential(
    nn.Linear(4, 24), nn.BatchNorm1d(24, momentum=0.2), nn.ReLU(), nn.Linear(24, 2), nn.Tanh()
)
critic = nn.Sequential(nn.Linear(2, 24), nn.LeakyReLU(0.2), nn.Dropout(0.1), nn.Linear(24, 1))
for_generator = torch.optim.Adam(generator.parameters(), 1e-3, betas=(0.5, 0.999))
for_critic = torch.optim.Adam(critic.parameters(), 2e-3, betas=(0.5, 0.99))
fixed_noise = torch.randn(32, 4)
step = 0
for epoch in range(8):
    for real in loader:
        noise = torch.randn(len(real), 4)
        fake = generator(noise)  # forward
        real = real + 0.1 / (1 + epoch) * torch.randn_like(real)
        on_real, on_fake = critic(real), critic(fake.detach().to(real.dtype))  # forward
        loss = F.binary_cross_entropy_with_logits(on_real, 0.9 * torch.ones_like(on_real))
        loss += F.binary_cross_entropy_with_logits(on_fake, torch.zeros_like(on_fake))
        if step % 4 == 0:
            real.requires_grad_()
            (slope,) = torch.autograd.grad(critic(real).sum(), real, create_graph=True)
            loss = loss + 0.5 * slope.square().sum(1).mean()
        for_critic.zero_grad()
        loss.backward()
        for_critic.step()

        fooled = critic(fake)  # forward
        loss = F.softplus(-fooled).mean() - 0.1 * fake.std(0).mean()
        for_generator.zero_grad()
        loss.backward()
        for_generator.step()
        step += 1
    generator.eval()
    with torch.no_grad():
        radius = generator(fixed_noise).norm(dim=1)
    print(f"epoch {epoch}: error {(radius - 1).abs().mean().item():.6f}")
    generator.train()
    torch.save({"generator": generator.state_dict(), "critic": critic.state_dict()}, "last.pt")
