script: imports model
prelude: |
  from torch.utils.data import TensorDataset
  inputs, labels = torch.randn(40, 8), torch.randint(2, (40,))
  table = TensorDataset(inputs, labels)
  loader = DataLoader(table, batch_size=16, shuffle=True)
  for x, y in loader:
      x, y = x.to(device), y.to(device)
      F.cross_entropy(model(x), y).backward()
      optimizer.step()
shows: loader.dataset.tensors[0].is_cuda
needs_gpu: true
fixes:
  two tensors: { code: "", becomes: "TensorDataset(inputs.to(device), labels.to(device))" }
  counted batches: { change: { "for x, y in loader": "for n, (x, y) in enumerate(loader)" }, becomes: "inputs.to(device)" }
  built in place: { change: { "table = TensorDataset(inputs, labels)\n": "", "DataLoader(table": "DataLoader(TensorDataset(inputs * 2, labels)" }, becomes: "(inputs * 2).to(device)" }
quiet:
  workers: { change: { "shuffle=True": "num_workers=2" } }
  pinned: { change: { "shuffle=True": "pin_memory=True" } }
  also read elsewhere: print(table[0][0].numpy())
