script: imports
fires:
  outputs: { code: "for x in xs:\n    out = torch.cat([out, f(x)])", at: torch.cat }
  an attribute: { code: "while more():\n    self.seen = torch.vstack((row, self.seen))", at: vstack }
  with a first case:
    code: "for x in xs:\n    if first:\n        out = x\n    else:\n        out = torch.concat((out, x), dim=1)"
    at: concat
quiet:
  generation: "for _ in range(9):\n    token = model(ids)\n    ids = torch.cat([ids, token])"
  set afresh: "for x in xs:\n    out = x\n    out = torch.cat([out, extra])"
  once: out = torch.cat([out, x])
