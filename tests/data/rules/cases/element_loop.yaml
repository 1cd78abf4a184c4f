script: imports model loop
change: { "for x, y in": "out, total, state, sizes, counts = torch.zeros(4, 2), 0, 0, [0] * 4, [1] * 4\nlayers = [nn.Linear(2, 2).to(device)] * 4\nfor x, y in" }
fires:
  rows: { code: "    for i in range(len(logits)):\n        out[i] = logits[i].exp()", at: for i }
  a sum: { code: "    for i in range(4):\n        total += logits[i, y[i]]", at: for i }
  nested:
    code: "    for i in range(4):\n        for j in range(2):\n            gap = logits[i][j] - 1\n            out[i, j] = gap * gap"
    at: for i
quiet:
  a recurrence: "    for t in range(4):\n        state = state * 0.9 + logits[t]"
  layers: "    for i in range(4):\n        out[i] = layers[i](logits[i])"
  a list: "    for i in range(4):\n        sizes[i] = counts[i] + 1"
  after training: "for i in range(4):\n    out[i] = logits[i]"
