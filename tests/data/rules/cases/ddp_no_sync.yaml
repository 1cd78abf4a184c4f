script: imports model process_group
prelude: "model = DDP(model)\n"
shows: ran("c10d::allreduce_") == 2
fixes:
  a remainder:
    code: |
      for step, (x, y) in enumerate(batches):
          loss = F.cross_entropy(model(x), y) / 2
          loss.backward()
          if (step + 1) % 2 == 0:
              optimizer.step()
              optimizer.zero_grad()
    becomes: |2
          with nullcontext() if (step + 1) % 2 == 0 else model.no_sync():
              loss = F.cross_entropy(model(x), y) / 2
              loss.backward()
  the last batch too:
    like: a remainder
    change: { "== 0:": "== 0 or step == len(batches) - 1:", import math: import contextlib }
    becomes: contextlib.nullcontext() if (step + 1) % 2 == 0 or step == len(batches) - 1 else
  an inner loop:
    code: |
      parts = 2
      for step in range(2):
          for part in range(parts):
              loss = model(batches[part][0]).mean()
              loss.backward()
          optimizer.step()
    becomes: if part == parts - 1 else
declines:
  wrapped only sometimes: { like: a remainder, change: { "model = DDP": "if len(batches) > 1: model = DDP" }, because: only sometimes }
  counted afterwards: { like: a remainder, change: { "    if (step": "    step += 2\n    if (step" }, because: only after }
quiet:
  one process: { like: a remainder, change: { "model = DDP(model)": "" } }
  no accumulation: { script: imports model process_group loop }
  done by hand: { like: a remainder, code: model.require_backward_grad_sync = False }
  one batch by default: { like: a remainder, change: { "% 2": "% every", "for step,": "every = 1\nfor step," } }
