shows: not torch.cuda.empty_cache.called
prelude: |
  import torch
  result = torch.nn.Parameter(torch.ones(2))
  optimizer = torch.optim.SGD([result], lr=0.1)
fixes:
  transformers:
    script: imports transformers
    change: { max_steps=2: "max_steps=2, torch_empty_cache_steps=1" }
    shows: args.torch_empty_cache_steps is None
    becomes: torch_empty_cache_steps=None
  in the loop:
    code: |
      for step in range(3):
          result.square().sum().backward()
          # free memory
          torch.cuda.empty_cache()  # really
          optimizer.step()
    becomes: "    # free memory\n    # really\n    optimizer.step()"
  behind a device check:
    needs_gpu: true
    code: |
      for step in range(3):
          result.square().sum().backward()
          optimizer.step()

          if torch.cuda.is_available():
              torch.cuda.empty_cache()
      print("done")
    becomes: "    optimizer.step()\nprint"
  in a helper, under another name:
    profiled: true
    code: |
      from torch.cuda import empty_cache as release
      def tidy():
          release()
      def train_step():
          result.square().sum().backward()
          optimizer.step()
          tidy()
      while result[0] > 0.3:
          train_step()
    becomes: "def tidy():\n    pass\n"
  sharing a line:
    code: |
      for step in range(3):
          result.square().sum().backward()
          optimizer.step(); torch.cuda.empty_cache()
    becomes: "    optimizer.step()\n"
  under the same condition as the step:
    code: |
      for step in range(3):
          if step < 9:
              result.square().sum().backward()
              optimizer.step()
              torch.cuda.empty_cache()
    becomes: "        optimizer.step()\n"
  under a condition that always held:
    like: in the loop
    profiled: true
    change: { "    torch.cuda.empty_cache()  # really": "    if result.numel():\n        torch.cuda.empty_cache()" }
    becomes: pass
declines:
  helper with other callers:
    profiled: true
    code: |
      def tidy():
          torch.cuda.empty_cache()
      for step in range(3):
          result.sum().backward()
          optimizer.step()
          tidy()
      tidy()
    because: also called outside the step
  in another file, with other callers:
    profiled: true
    files:
      memory.py: |
        import torch
        def tidy():
            torch.cuda.empty_cache()
    code: |
      import memory
      memory.tidy()
      for step in range(3):
          result.sum().backward()
          optimizer.step()
          memory.tidy()
    because: also called outside the step
quiet:
  once an epoch:
    code: |
      for epoch in range(3):
          for step in range(3):
              result.sum().backward()
          torch.cuda.empty_cache()
  now and then:
    code: |
      for step in range(3):
          result.sum().backward()
          if step % 100 == 0:
              torch.cuda.empty_cache()
  after running out of memory:
    code: |
      for step in range(3):
          try:
              result.sum().backward()
          except torch.cuda.OutOfMemoryError:
              torch.cuda.empty_cache()
  not a training loop:
    code: |
      for name in ("small", "large"):
          print(name)
          torch.cuda.empty_cache()
  between whole trainings:
    code: |
      def train():
          for step in range(3):
              result.sum().backward()
      for seed in range(3):
          train()
          torch.cuda.empty_cache()
