shows: ran("Torch-Compiled Region")
fixes:
  the original keeps its keys:
    script: imports model loop
    becomes: "compiled_model = torch.compile(model)\nfor x, y in batches:\n    # forward\n    logits = compiled_model(x)"
  evaluation stays eager:
    script: imports model function
    change: { "train(model,": "    network(batches[0][0])\ntrain(model," }
    becomes: "    network(batches[0][0])"
  an attribute: { script: imports model class, becomes: compiled_net = torch.compile(self.net) }
  a helper: { script: imports model helper, becomes: compiled( }
  lightning: { script: imports dataset lightning, becomes: "fit(torch.compile(model), loader)" }
  transformers: { script: imports transformers, becomes: torch_compile=True }
declines:
  a part is wrapped: { script: imports model loop, code: "model[0] = nn.DataParallel(model[0])", because: DataParallel }
  DataParallel:
    like: the original keeps its keys
    change: { "dtypes = set()": model = nn.DataParallel(model) }
    because: DataParallel
  a gradient penalty:
    like: the original keeps its keys
    code: "    torch.autograd.grad(loss, x, create_graph=True)"
    because: create_graph=True
quiet:
  a Lightning that refuses compiled models: { like: lightning, files: { requirements.txt: pytorch-lightning==1.5.10 } }
  already compiled: { script: imports model loop, code: model = torch.compile(model) }
  compiled in place: { script: imports model loop, code: model.compile() }
  recurrent: { script: imports model loop, change: { nn.Tanh(): "nn.LSTM(8, 8)" } }
hidden:
  on Windows: { script: imports convnet loop, code: "root = 'C:/data'", unless: { "C:": "" } }
  a flag that the script ignores: { script: imports convnet loop, code: "parser.add_argument('--compile')", unless: { --compile: --quiet } }
