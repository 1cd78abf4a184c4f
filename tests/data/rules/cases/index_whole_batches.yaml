script: imports model
prelude: |
  from torch.utils.data import TensorDataset, random_split
  table = TensorDataset(torch.randn(40, 8).to(device), torch.randint(2, (40,)).to(device))
shows: not ran("aten::stack")
fixes:
  shuffled:
    code: |
      loader = DataLoader(table, batch_size=16, shuffle=True)  # with a short last batch
      for epoch in range(2):
          for x, y in loader:
              loss = F.cross_entropy(model(x), y) * len(x) / len(loader.dataset)
              optimizer.zero_grad()
              loss.backward()
              optimizer.step()
    becomes: DataLoader(range(len(table)), batch_size=16, shuffle=True, collate_fn=table.__getitem__)
  a part of it:
    like: shuffled
    change: { "loader = DataLoader(table,": "train, test = random_split(table, [30, 10])\nloader = DataLoader(train," }
    becomes: collate_fn=train.__getitem__
  built in place:
    like: shuffled
    change: { "DataLoader(table,": "DataLoader(dataset=TensorDataset(*table.tensors)," }
    becomes: "rows = TensorDataset(*table.tensors)\nloader = DataLoader("
  a class of the script's own:
    like: shuffled
    change:
      "loader = DataLoader(table,": |-
        class Table(Dataset):
            def __init__(self, x, y):
                self.x = torch.tensor(x, dtype=torch.float32, device=device)
                self.y = torch.LongTensor(y).to(device)
            def __len__(self):
                return len(self.y)
            def __getitem__(self, i):
                return self.x[i], self.y[i]
        own = Table(np.random.rand(40, 8), np.arange(40) % 2)
        loader = DataLoader(own,
    becomes: collate_fn=own.__getitem__
  a frame:
    like: shuffled
    change:
      "loader = DataLoader(table,": |-
        import pandas as pd
        class Table(Dataset):
            def __init__(self, frame):
                self.frame, self.features = frame, list("abcdefgh")
            def __len__(self):
                return len(self.frame)
            def __getitem__(self, i):
                row = self.frame.iloc[i]
                x = torch.tensor(row[self.features].values.astype(np.float32))
                return x.to(device), torch.tensor(row["y"]).long().to(device)
        own = Table(pd.DataFrame(np.random.rand(40, 8), columns=list("abcdefgh")).assign(y=np.arange(40) % 2))
        loader = DataLoader(own,
    becomes: self.features_values = self.frame[self.features].to_numpy()
declines:
  its dataset is read: { like: shuffled, change: { "len(loader.dataset)": "len(loader.dataset.tensors[0])" }, because: more than its length }
quiet:
  each row is changed: { like: a class of the script's own, change: { "self.x[i],": "self.x[i] / self.x[i].max()," } }
  tiny batches: { like: shuffled, change: { "batch_size=16": "batch_size=2" } }
  joined: { like: shuffled, change: { "DataLoader(table,": "DataLoader(table + table," } }
  its own collation: { like: shuffled, change: { "shuffle=True": "collate_fn=torch.utils.data.default_collate" } }
  not for training: { script: imports model loop, code: "loader = DataLoader(table, batch_size=16)" }
