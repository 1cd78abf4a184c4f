script: imports
prelude: "head = nn.Linear(768, config.vocab_size)\n"
fires:
  a variable: { code: vocab_size = 50257, at: "50257" }
  a default: { code: "class Config:\n    n_vocab: int = 30522", at: "30522" }
  a keyword: { code: config = Config(vocab_size=32001), at: "32001" }
quiet:
  aligned: vocab_size = 50304
  small: vocab_size = 65
  no output layer: { like: a variable, change: { config.vocab_size: "2" } }
  given by a checkpoint: "def from_pretrained():\n    vocab_size = 50257"
