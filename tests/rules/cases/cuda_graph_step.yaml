needs_gpu: true
shows: graphed_step.graph is not None
script: imports model
prelude: |
  optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
  schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.7)
  batches = [*batches, *batches, (batches[0][0][:2], batches[0][1][:2]), *batches]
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
      def train_step(x, y):
          logits = model(x)
          loss = F.cross_entropy(logits, y)

          # learn
          optimizer.zero_grad()
          loss.backward()
          optimizer.step()
          return loss

      graphed_step = GraphedStep(train_step, optimizer)
      for x, y in batches:
          # forward
          loss = graphed_step(x, y)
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
    becomes: "in batch)\n        out, norm = graphed_step(inputs, targets)"
  a method, and a model that needs a fix first:
    shows: coach.graph is not None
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
                  self.graph = getattr(locals().get("graphed_step"), "graph", None)
      coach = Coach()
      coach.run(nn.Sequential(Shifted(), model))
      result = coach.loss, model.state_dict()
    becomes: "        self.loss = graphed_step(x, y)"
declines:
  a branch on the data:
    like: a method, and a model that needs a fix first
    change: { "x + torch.arange(8).to(x.device)": "x if x.sum() > 0 else -x" }
    because: branches on a tensor
  a side effect:
    like: a method, and a model that needs a fix first
    change: { "return x + torch.arange(8).to(x.device)": "self.calls += 1" }
    because: side effect
  a shape from the data:
    like: a method, and a model that needs a fix first
    change: { "x + torch.arange(8).to(x.device)": "x[x > 0]" }
    because: depends on the data
  a random number from the host:
    like: a schedule, a short batch and logging
    change: { model(x): model(x * np.random.rand()) }
    because: side effect
  a skipped step:
    like: a schedule, a short batch and logging
    change: { "seen.append(loss.item())": "if loss.isnan(): continue" }
    because: halfway
  a counter:
    like: cleared early, and clipped
    change: { "(out, targets)": "(out, targets) * epoch" }
    because: "`epoch` changes"
  accumulation:
    like: a schedule, a short batch and logging
    change: { "    optimizer.step()": "    if ready: optimizer.step()" }
    because: every forward pass
  a schedule in the middle:
    like: a schedule, a short batch and logging
    change: { "seen.append(loss.item())": schedule.step() }
    because: in the middle
  padded batches: { like: "cleared early, and clipped", code: pad_sequence(rows), because: vary in shape }
  another optimizer: { like: "cleared early, and clipped", change: { AdamW: SGD }, because: fused=True }
quiet:
  a graph by hand: { like: "cleared early, and clipped", code: torch.cuda.CUDAGraph() }
  a script for the CPU:
    like: a schedule, a short batch and logging
    change: { '"cuda" if torch.cuda.is_available() else ': "" }
  no training: model(batches[0][0])
