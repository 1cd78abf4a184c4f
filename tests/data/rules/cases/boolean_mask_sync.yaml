script: imports model loop
fires:
  a comparison: { code: "    worst = logits[y != 0]", at: worst }
  a named mask: { code: "    keep = logits > 0\n    best = logits[keep]", at: best }
  masked_select: { code: "    some = torch.masked_select(logits, mask)", at: some }
quiet:
  an assignment: "    logits[y == 0] = 0"
  after training: worst = logits[y != 0]
  an array: "    rows = table[table > 0]"
hidden:
  the step waits anyway: { like: a comparison, code: "\n    print(loss.item())", unless: { loss.item(): loss.shape } }
