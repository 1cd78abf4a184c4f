script: imports model loop
fires:
  noise: { change: { "model(x)": "model(x)\n    logits = logits + torch.from_numpy(np.random.randn(4, 2)).to(device)" }, at: from_numpy }
  through a variable: { change: { "model(x)": "model(x)\n    extra = torch.tensor(np.ones((4, 2))).to(device)\n    logits = logits * extra" }, at: logits * extra }
quiet:
  cast: { like: noise, change: { "randn(4, 2))": "randn(4, 2)).float()" } }
  meant: { change: { "model(x)": "model(x).double()" } }
  no part of the graph: "    noise = torch.from_numpy(np.random.randn(4, 8))"
