script: imports model loop
fires:
  a layer: { change: { "nn.Linear(8, 2)": "nn.Linear(8, 5027)" }, at: model(x) }
  tied weights: { change: { "model(x)": "F.linear(model(x), torch.ones(3001, 2, device=device))" }, at: F.linear }
quiet:
  aligned: { change: { "nn.Linear(8, 2)": "nn.Linear(8, 5032)" } }
  small: { change: { "nn.Linear(8, 2)": "nn.Linear(8, 65)" } }
  only a name: vocab_size = 50257
