shows: loader.num_workers
fixes:
  left out:
    script: imports model dataset loaded
    becomes: num_workers=min(8, os.cpu_count() or 1)
  zero, made in a helper:
    like: left out
    change:
      "def main():\n    loader = DataLoader(Rows(), batch_size=4, shuffle=True)": |-
        def make(data):
            return DataLoader(data, 4, num_workers=0), None
        def main():
            loader, _ = make(Rows())
    becomes: 4, num_workers=min(8
  lightning: { script: imports dataset lightning, becomes: "import math\nimport os\n" }
  transformers: { script: imports transformers, shows: args.dataloader_num_workers, becomes: dataloader_num_workers=min }
declines:
  no main guard: { like: left out, change: { "if __name__ == \"__main__\":\n    ": "" }, because: __main__ }
  a lambda: { like: left out, change: { shuffle=True: "collate_fn=lambda rows: rows" }, because: lambda }
  device tensors: { like: left out, change: { "randn(8, 8)": "randn(8, 8).to(device)" }, because: on the device }
  an iterable: { like: left out, change: { "__getitem__(self, index)": "__iter__(self)" }, because: repeat the whole }
  its own generator:
    like: left out
    change: { "torch.randn(8, 8)": np.random.default_rng(0), "self.rows[index]": self.rows.random(8) }
    because: same numbers
  a cache:
    like: left out
    change: { "        return self.rows[": "        self.cache[index] = 1\n        return self.rows[" }
    because: keeps state
  an open file: { like: left out, change: { "torch.randn(8, 8)": "open('rows')" }, because: open file }
  a flag:
    like: left out
    change: { shuffle=True: num_workers=args.workers }
    code: "parser.add_argument('--workers', default=0)"
    because: own setting
quiet:
  has workers: { like: left out, change: { shuffle=True: num_workers=2 } }
  tensors in memory: { like: left out, change: { Rows(): "torch.utils.data.TensorDataset(a, b)" } }
  not for training: { script: imports dataset, code: "for x in DataLoader(Rows()):\n    print(x)" }
hidden:
  it only indexes:
    like: left out
    change: { "return self.rows[index]": "if index < 0:\n            raise IndexError(index)\n        return torch.tensor(self.rows[index])" }
    unless: { torch.tensor: augment }
