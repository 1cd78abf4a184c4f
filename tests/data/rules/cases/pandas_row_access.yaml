script: imports model
prelude: |
  import pandas as pd
  frame = pd.DataFrame(np.random.rand(32, 8), columns=list("abcdefgh")).assign(label=np.arange(32) % 2)
  frame = frame.sample(frac=1, random_state=0)
  class Table(Dataset):
      def __init__(self, frame):
          self.frame, self.columns = frame, list("abcdefgh")
      def __len__(self):
          return len(self.frame)
      def __getitem__(self, i):
          row = self.frame.iloc[i]  # a Series
          x = torch.tensor(row[self.columns].values, dtype=torch.float32)
          return x, torch.tensor(row["label"], dtype=torch.long)
  table = Table(frame)
  result = [table[n] for n in range(5)]
  for x, y in DataLoader(table, batch_size=16):
      F.cross_entropy(model(x.to(device)), y.to(device)).backward()
      optimizer.step()
shows: len(vars(table)) > 2
fixes:
  a row's columns: { code: "", becomes: "self.column_values[i]" }
  an attribute of a row: { change: { 'row["label"]': row.label }, becomes: "self.label_values = self.frame['label'].to_numpy()" }
  by position:
    change: { "row = self.frame.iloc[i]": "cells = self.frame.iloc[i, :8].to_numpy(dtype=np.float32)", "row[self.columns].values": cells, 'row["label"]': "self.frame.iloc[i, -1]" }
    becomes: self.frame.iloc[:, :8].to_numpy(dtype=np.float32)
  by a shuffled index's labels:
    change: { "self.frame.iloc[i]": "self.frame.loc[i]" }
    becomes: self.frame.loc[range(len(self.frame))][self.columns].to_numpy()
  a column first:
    change: { 'row["label"]': 'self.frame["label"].iloc[i]' }
    becomes: self.label_values = self.frame["label"].to_numpy()
declines:
  a method of a Series: { change: { "row[self.columns].values": "row.drop('label').values" }, because: used in a way }
  a column that may be absent: { change: { 'row["label"]': 'row["label"] if i else 0' }, because: used in a way }
  the frame changes: { change: { "    def __len__": "    def shuffle(self):\n        self.frame = self.frame.sample(frac=1)\n    def __len__" }, because: may change }
  in a helper:
    change: { "self.frame.iloc[i]": "read(self.frame, i)", "class Table": "def read(frame, at):\n    return frame.iloc[at]\nclass Table" }
    because: used in a way
quiet:
  outside a dataset: { script: imports model dataset loaded, prelude: "", code: "import pandas as pd\nprint(pd.DataFrame([1]).iloc[0])" }
  rows that were taken once: { change: { "self.frame.iloc[i]": "self.rows[i]", "        self.frame, self": "        self.rows = [frame.iloc[n] for n in range(32)]\n        self.frame, self" } }
