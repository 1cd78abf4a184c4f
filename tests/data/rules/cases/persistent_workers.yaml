shows: loader.persistent_workers
fixes:
  a number:
    script: imports model dataset loaded
    change: { shuffle=True: num_workers=1 }
    becomes: persistent_workers=True
  a setting:
    script: imports dataset lightning
    change: { batch_size=2: 'batch_size=2, num_workers=workers', model = Task(): "model, workers = Task(), 1" }
    becomes: persistent_workers=workers > 0
  transformers:
    script: imports transformers
    change: { "report_to=[]": "report_to=[], dataloader_num_workers=1" }
    shows: args.dataloader_persistent_workers
    becomes: dataloader_persistent_workers=True
declines:
  the dataset changes:
    like: a number
    code: "for epoch in range(3):\n    loader.dataset.size = epoch"
    because: changes its dataset
  the dataset is changed under another name:
    like: a number
    change: { "DataLoader(Rows()": DataLoader(rows, "def main": "rows = Rows()\ndef main" }
    code: "for epoch in range(3):\n    rows.noise.scale = epoch"
    because: changes its dataset
  a callback sets the epoch:
    like: a number
    change: { "    def __len__": "    def advance(self):\n        self.epoch += 1\n    def __len__" }
    code: "def on_epoch_end(trainer):\n    trainer.source.advance()"
    because: changes its dataset
  the dataset reads the loop's variable:
    like: a number
    change: { "index % 2": "(index + epoch) % 2", "def main": "epoch = 0\ndef main" }
    code: "for epoch in range(3):\n    main()"
    because: changes its dataset
quiet:
  no workers: { like: a number, change: { num_workers=1: num_workers=0 } }
  decided: { like: a number, change: { num_workers=1: "num_workers=1, persistent_workers=False" } }
  made for each epoch: { like: a number, change: { "    loader = DataLoader": "    for _ in range(1): loader = DataLoader" } }
