script: imports model loop
fires:
  rows: { code: "    for i in range(len(logits)):\n        out[i] = logits[i].exp()", at: for i }
  a sum: { code: "    for i in range(4):\n        total += logits[i, y[i]]", at: for i }
  nested:
    code: "    for i in range(4):\n        for j in range(2):\n            gap = logits[i][j] - 1\n            out[i, j] = gap * gap"
    at: for i
quiet:
  a function that is passed in:
    script: imports model function
    change: { "def train(network,": "def train(network, judge,", "loss.backward()": "out = network(inputs)\n            for i in range(3):\n                loss += judge(i, out[i])\n            loss.backward()", "train(model,": "train(model, judge," }
  a recurrence: "    for t in range(4):\n        state = state * 0.9 + logits[t]"
  layers: "    for i in range(4):\n        out[i] = layers[i](logits[i])"
  a list: "    for i in range(4):\n        sizes[i] = counts[i] + 1"
  after training: "for i in range(4):\n    out[i] = logits[i]"
