"""A project with a slow loop that no rule understands, and edits for a model to offer."""

SCRIPT = """\
import torch
from features import energies

model = torch.nn.Linear(4, 1)
for step in range(10_000):
    batch = energies(torch.randn(300, 4))
    loss = (model(batch) - 1).square().mean()
    model.zero_grad()
    loss.backward()
    for p in model.parameters(): p.data -= 0.01 * p.grad
"""
LOOP = """\
    rows = []
    for row in batch:
        rows.append(torch.stack([value * value + 1 for value in row]))
    return torch.stack(rows)
"""
FEATURES = f"import torch\n\n\ndef energies(batch):\n{LOOP}"
HOT_LINE = "features.py:7"


def rewrite(new, old=LOOP, file="features.py", line=5, summary="It works on the whole batch."):
    replacement = {"file": file, "line": line, "old": old, "new": new}
    return {"summary": summary, "replacements": [replacement]}


RIGHT = rewrite("    return batch * batch + 1\n")
WRONG = rewrite("    return batch * batch\n")
DECLINED = {"summary": "I see no safe gain.", "replacements": []}
