script: imports model loop
fires:
  a comparison: { code: "    if loss > 9:\n        break", at: loss > 9 }
  a test for NaN: { code: "    if not torch.isfinite(loss).all():\n        break", at: isfinite }
  an expression: { code: "    scale = 1 if logits.abs().max() < 5 else 2", at: scale }
quiet:
  a shape: "    if logits.size(0) > 1 or logits.shape[0] > 1:\n        pass"
  identity: "    if loss is None:\n        pass"
  now and then: "    if x is batches[2][0] and loss > 9:\n        break"
  a type check: "    if torch.is_tensor(loss):\n        pass"
