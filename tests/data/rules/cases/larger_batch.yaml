shows: loader.batch_size == 4
fixes:
  named numbers:
    script: imports model dataset
    code: |
      batch_size, accumulation = 2, 2
      loader = DataLoader(Rows(), batch_size=batch_size)
      for step, (x, y) in enumerate(loader):
          loss = F.cross_entropy(model(x.to(device)), y.to(device)) / accumulation
          loss.backward()
          if (step + 1) % accumulation == 0:
              optimizer.step()
              optimizer.zero_grad()
    becomes: batch_size, accumulation = 4, 1
  lightning:
    script: imports dataset lightning
    change: { max_epochs=1: "max_epochs=1, accumulate_grad_batches=2" }
    becomes: accumulate_grad_batches=1
  transformers:
    script: imports transformers
    change: { max_steps=2: "max_steps=2, per_device_train_batch_size=2, gradient_accumulation_steps=2" }
    shows: args.train_batch_size == 4
    becomes: size=4, gradient_accumulation_steps=1
declines:
  an odd number: { like: named numbers, change: { "2, 2": "1, 3" }, because: halved }
  an unnamed number: { like: named numbers, change: { "% accumulation": "% 2" }, because: no name }
quiet:
  no accumulation: { script: imports model dataset loaded }
  one batch: { like: named numbers, change: { "2, 2": "2, 1" } }
  a delayed update: { like: named numbers, change: { "    loss.backward()\n": "", "        optimizer.step()": "        loss.backward()\n        optimizer.step()" } }
