script: imports model loop
fires:
  a comparison: { code: "    worst = logits[y != 0]", at: worst }
  a named mask: { code: "    keep = logits > 0\n    best = logits[keep]", at: best }
  masked_select: { code: "    some = torch.masked_select(logits, logits > 0)", at: some }
quiet:
  an assignment: "    logits.detach()[y == 0] = 0"
  after training: worst = logits[y != 0]
  an array: "    table = np.ones(3)\n    rows = table[table > 0]"
