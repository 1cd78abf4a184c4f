shows: loader.num_workers
fixes:
  left out:
    script: imports model dataset loaded
    becomes: os.cpu_count() or 1)
  zero, made in a helper:
    like: left out
    change:
      "def main():\n    loader = DataLoader(Rows(), batch_size=4, shuffle=True)": |-
        def make(data):
            return DataLoader(data, 4, num_workers=0), None
        def main():
            loader, _ = make(Rows())
    becomes: 4, num_workers=min(
  lightning: { script: imports dataset lightning, becomes: "import math\nimport os\n" }
  transformers: { script: imports transformers, shows: args.dataloader_num_workers, becomes: dataloader_num_workers=min }
  no main guard: { like: left out, change: { "if __name__ == \"__main__\":\n    ": "" }, becomes: '== "fork" else 0' }
  a lambda: { like: left out, change: { shuffle=True: "collate_fn=lambda rows: torch.utils.data.default_collate(rows)" }, becomes: '== "fork" else 0' }
  a flag:
    like: left out
    change: { shuffle=True: num_workers=args.jobs, "def main": "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('--jobs', default=0)\nargs = parser.parse_args([])\ndef main" }
    becomes: "'--jobs', default=min("
declines:
  device tensors: { like: left out, change: { "randn(8, 8)": "randn(8, 8).to(device)" }, because: on the device }
  an iterable:
    like: left out
    change: { "Rows(Dataset)": "Rows(torch.utils.data.IterableDataset)", "__getitem__(self, index):\n        return": "__iter__(self):\n        for index in range(8): yield", ", shuffle=True": "" }
    because: repeat
  its own generator:
    like: left out
    change: { "torch.randn(8, 8)": np.random.default_rng(0), "self.rows[index]": "self.rows.random(8, np.float32)" }
    because: same numbers
  a cache:
    like: left out
    change: { "        return self.rows[": "        self.last = index\n        return self.rows[" }
    because: keeps state
  an open file:
    like: left out
    change: { "torch.randn(8, 8)": "open(__file__)", "self.rows[index]": "torch.ones(8) * len(self.rows.readline())" }
    because: open file
  a setting that is computed: { like: left out, change: { shuffle=True: num_workers=len(model) // 9 }, because: own setting }
quiet:
  has workers: { like: left out, change: { shuffle=True: num_workers=2 } }
  tensors in memory: { like: left out, change: { "DataLoader(Rows()": "DataLoader(torch.utils.data.TensorDataset(torch.randn(8, 8), torch.arange(8) % 2)" } }
  not for training: { script: imports model dataset loop, code: "for x in DataLoader(Rows()):\n    print(x)" }
