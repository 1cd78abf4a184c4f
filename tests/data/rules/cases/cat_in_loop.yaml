script: imports model loop
fires:
  outputs: { code: "    out = x[:0]\n    for row in x:\n        out = torch.cat([out, row[None]])", at: torch.cat }
  an attribute: { code: "    model.seen = torch.vstack((x, model.seen))", change: { "for x, y in": "model.seen = batches[0][0]\nfor x, y in" }, at: vstack }
  with a first case:
    code: "    for n, row in enumerate(x):\n        if n == 0:\n            out = row\n        else:\n            out = torch.concat((out, row))"
    at: concat
quiet:
  generation: "    for _ in range(2):\n        last = x.sum(0, keepdim=True)\n        x = torch.cat([x, last])"
  set afresh: "    out = x\n    out = torch.cat([out, x])"
  after training: "for row in x:\n    y = torch.cat([y, y[:1] * 0 + len(row)])"
