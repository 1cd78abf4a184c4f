"""A project with a slow loop that no rule understands, and edits for a model to offer."""

SCRIPT = """\
import torch
from features import running_means

model = torch.nn.Linear(4, 1)
for step in range(10_000):
    batch = running_means(torch.rand(24_000)).view(-1, 4)
    loss = (model(batch) - 1).square().mean()
    model.zero_grad()
    loss.backward()
    for p in model.parameters(): p.data -= 0.01 * p.grad
"""
LOOP = """\
    values, means = signal.tolist(), []
    for end in range(100, len(values) + 1, 100):
        means.append(sum(values[:end]) / end)
    return torch.tensor(means)
"""
VECTORIZED = "    return signal.cumsum(0)[99::100] / torch.arange(100, len(signal) + 1, 100)\n"
FEATURES = f"import torch\n\n\ndef running_means(signal):\n{LOOP}"
NO_RULES = "[tool.profine]\nselect = []"
HOT_LINE = "features.py:7"


def rewrite(new, old=LOOP, file="features.py", line=5, summary="It works on the whole signal."):
    replacement = {"file": file, "line": line, "old": old, "new": new}
    return {"candidates": [{"summary": summary, "replacements": [replacement]}]}


def together(*answers):
    return {"candidates": [each for answer in answers for each in answer["candidates"]]}


RIGHT = rewrite(VECTORIZED)
WRONG = rewrite("    return signal.cumsum(0)[99::100] / len(signal)\n")
DECLINED = {"candidates": [{"summary": "I see no safe gain.", "replacements": []}]}
