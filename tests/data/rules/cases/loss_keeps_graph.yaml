script: imports model loop
shows: not result.requires_grad
fixes:
  a sum:
    code: "    result += loss"
    change: &start { "for x, y in batches": "result, kept = 0, []\nfor x, y in batches" }
    becomes: result += loss.detach()
  a weighted sum: { code: "    result = result + loss * len(x)", change: *start, becomes: + loss.detach() * len(x) }
  a list: { code: "    kept.append(loss)\nresult = kept[0]", change: *start, becomes: append(loss.detach()) }
quiet:
  a number: "    total += loss.item()"
  differentiated later: "    total += loss\n(total / 2).backward()"
  set afresh: "    parts = []\n    parts.append(loss)"
  rebound: "    loss = loss.item()\n    total += loss"
