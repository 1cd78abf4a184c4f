needs_gpu: true
shows: ran("replay") > 3
script: imports model
prelude: |
  optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
  schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
  batches = [*batches * 3, (batches[0][0][:2], batches[0][1][:2]), *batches * 2]
  seen = []
change: { "optimizer = torch.optim.SGD(model.parameters(), lr=0.1)\n": "" }
fixes:
  a schedule, a short batch and logging:
    code: |
      for x, y in batches:
          # forward
          logits = model(x)
          loss = F.cross_entropy(logits, y)
          seen.append(loss.item())  # for the plot

          # learn
          optimizer.zero_grad()
          loss.backward()
          optimizer.step()
          schedule.step()
      result = seen, model.state_dict()
    becomes: |
      @graphed_step
      def train_step(model, x, y, optimizer):
          logits = model(x)
          loss = F.cross_entropy(logits, y)

          # learn
          optimizer.zero_grad()
          loss.backward()
          optimizer.step()
          return loss


      for x, y in batches:
          # forward
          loss = train_step(model, x, y, optimizer)
          seen.append(loss.item())  # for the plot
          schedule.step()
  cleared early, and clipped:
    code: |
      for epoch in range(2):
          for batch in batches:
              optimizer.zero_grad()
              inputs, targets = (part.to(device) for part in batch)
              with torch.autocast("cuda", enabled=False):
                  out = model(inputs)
                  loss = F.cross_entropy(out, targets)
              loss.backward()
              norm = nn.utils.clip_grad_norm_(model.parameters(), 0.1)
              optimizer.step()
              seen.append((out.argmax(1), norm))
      result = seen, model.state_dict()
    becomes: "in batch)\n        out, norm = train_step("
  a method, and a model that needs a fix first:
    code: |
      class Shifted(nn.Module):
          def forward(self, x):
              return x + torch.arange(8).to(x.device)
      class Coach:
          def run(self, net):
              for x, y in batches:
                  _, self.loss = None, F.cross_entropy(net(x), y)
                  self.loss.backward()
                  optimizer.step()
                  optimizer.zero_grad()
      coach = Coach()
      coach.run(nn.Sequential(Shifted(), model))
      result = coach.loss, model.state_dict()
    becomes: "        self.loss = self.train_step("
  SGD stays outside:
    like: a schedule, a short batch and logging
    change: { "AdamW(model.parameters(), lr=0.01)": "SGD(model.parameters(), 0.1, 0.9)" }
    becomes: "    loss = compute_gradients(\n"
  Adadelta, cleared early and clipped:
    like: cleared early, and clipped
    change: { "AdamW(model.parameters(), lr=0.01)": "Adadelta(model.parameters())" }
    becomes: "compute_gradients(model, inputs, targets)\n        norm = "
  gradients that are zeroed in place:
    like: SGD stays outside
    change: { zero_grad(): zero_grad(set_to_none=False) }
  accumulation:
    code: |
      for step, (x, y) in enumerate(batches * 2):
          loss = F.cross_entropy(model(x), y) / 3
          loss.backward()
          if step % 3 == 2:
              optimizer.step()
              optimizer.zero_grad()
              schedule.step()
    becomes: "    compute_gradients(model, x, y)\n    if step % 3 == 2:"
  a scaler:
    code: |
      scaler = torch.amp.GradScaler(device, growth_interval=2)
      for x, y in batches:
          optimizer.zero_grad()
          loss = F.cross_entropy(model(x), y)
          scaler.scale(loss).backward()
          scaler.step(optimizer)
          scaler.update()
      result = scaler.get_scale(), model.state_dict()
    becomes: "    compute_gradients(model, x, y)\n    scaler.step(optimizer)"
  a nested batch:
    code: |
      for batch in [{"inputs": {"x": x}, "labels": [y]} for x, y in batches]:
          loss = F.cross_entropy(model(batch["inputs"]["x"]), batch["labels"][0])
          loss.backward()
          optimizer.step()
          optimizer.zero_grad()
    becomes: "    train_step(model, batch, optimizer)"
  a change in place keeps its order:
    like: a schedule, a short batch and logging
    change: { "    loss = F.": "    logits.div_(3)\n    loss = F." }
    becomes: "    logits = model(x)\n    logits.div_(3)\n    loss = "
  a value that is read before it changes:
    like: a schedule, a short batch and logging
    change: { "    loss = F.": "    seen.append(logits.mean().item())\n    logits /= 3\n    loss = F." }
    becomes: "    logits_value = logits.mean()\n    logits /= 3"
  a constant tensor on the host:
    like: a schedule, a short batch and logging
    change: { model(x): model(x * torch.tensor(2 / math.pi).sqrt()) }
    becomes: "    loss = train_step("
  two models in turn:
    code: |
      critic = nn.Linear(2, 1).to(device)
      other = torch.optim.RMSprop(critic.parameters())
      for step, (x, y) in enumerate(batches):
          other.zero_grad()
          loss = critic(model(x).detach()).mean()
          loss.backward()
          other.step()
          if step % 2:
              optimizer.zero_grad()
              loss = -critic(model(x)).mean()
              loss.backward()
              optimizer.step()
      result = model.state_dict(), critic.state_dict()
    becomes: "    return loss\n\n\n@graphed_step"
  statements on one line:
    code: |
      for x, y in batches:
          x = x * 2; loss = F.cross_entropy(model(x), y)  # forward
          # learn
          optimizer.zero_grad(); loss.backward(); optimizer.step(); schedule.step()  # all
    becomes: "    x = x * 2\n    train_step(model, x, y, optimizer)\n    schedule.step()  # all"
  a schedule in the middle:
    like: a schedule, a short batch and logging
    change: { "seen.append(loss.item())": schedule.step() }
    becomes: compute_gradients(
declines:
  a branch on the data:
    like: a method, and a model that needs a fix first
    change: { "x + torch.arange(8).to(x.device)": "x if x.sum() > 0 else -x" }
    because: reads
  a side effect:
    like: a method, and a model that needs a fix first
    change: { "return x + torch.arange(8).to(x.device)": "self.calls = 1\n        return x" }
    because: side effect
  a shape from the data:
    like: a method, and a model that needs a fix first
    change: { "x + torch.arange(8).to(x.device)": "x + x[x > 0].sum()" }
    because: depends on the data
  a random number from the host:
    like: a schedule, a short batch and logging
    change: { model(x): model(x * np.random.rand()) }
    because: Python number
  a skipped step:
    like: a schedule, a short batch and logging
    change: { "seen.append(loss.item())": "if loss.isnan(): continue" }
    because: halfway
  a counter:
    like: accumulation
    change: { "/ 3": "/ (1 + step)" }
    because: changes from step to step
quiet:
  a graph by hand: { like: "cleared early, and clipped", code: "from graphed_step import graphed_step\ngraphed_step(abs)" }
  no forward pass in view: { code: "import functools\nfor x, y in batches:\n    functools.reduce(lambda x, f: f(x), [model, torch.sum, torch.Tensor.backward], x)\n    optimizer.step()" }
