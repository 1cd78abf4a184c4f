script: imports model loop
shows: ran("aten::item") < 4
fixes:
  a sum that is logged now and then:
    code: |2
          total += loss.item() * len(x)
          if x is batches[2][0]:
              print(f"{total / 3:.4f}")
      result = total
    change: &start { "for x, y in batches": "total = 0\nfor x, y in batches" }
    becomes: |
      total += loss.detach().double() * len(x)
          if x is batches[2][0]:
              print(f"{float(total) / 3:.4f}")
      result = float(total)
  a count:
    code: "    total = total + (logits.argmax(1) == y).sum().item()\nresult = total"
    change: *start
    becomes: "== y).sum()\nresult = int(total)"
  the latest value:
    code: "    last = float(loss)\nresult = last"
    becomes: "last = loss.detach().clone()\nresult = last.item()"
  a history:
    code: "    result.append(loss.detach().cpu().item())"
    change: { "for x, y in batches": "result = []\nfor x, y in batches" }
    shows: ran("aten::clone")
    becomes: "append(loss.detach().clone())\nresult = [value.item() for value in result]"
  a copy:
    code: "    seen = logits.detach().cpu()\nresult = seen"
    shows: ran("aten::clone")
    becomes: result = seen.cpu()
  lightning:
    script: imports dataset lightning
    change: { "        return loss": "        self.log('loss', loss.item())\n        return loss", "model = Task()": "model, given = Task(), []\nmodel.log = lambda name, value: given.append(type(value))" }
    shows: given == [torch.Tensor] * 4
    becomes: self.log('loss', loss)
  a progress bar:
    code: "    bar.set_postfix(loss=loss.item())\nresult = torch.tensor(float(bar.postfix[5:]))"
    change: { "for x, y in batches": "from tqdm import tqdm\nbar = tqdm(batches)\nfor x, y in bar" }
    shows: '"is_due" in globals()'
    becomes: "    if is_due(bar):\n        bar.set_postfix(loss=loss.item())"
  a mean on a progress bar:
    like: a progress bar
    change: { "bar = tqdm": "total = 0.0\nbar = tqdm", "    bar.set_postfix(loss=loss.item())": "    total += loss.item()\n    bar.set_postfix(loss=total / 4)" }
    becomes: "    if is_due(bar):\n        bar.set_postfix(loss=float(total) / 4)"
  TensorBoard:
    code: "    writer.add_scalar('loss', loss.item(), len(x))\n    writer.add_scalar('rate', 0.1)\nresult = [[float(v) for v in row[1:]] for row in logged]"
    change: { "for x, y in batches": "logged, writer = [], type('Writer', (), {})\nwriter.add_scalar = lambda *row: logged.append(row)\nfor x, y in batches" }
    shows: ran("aten::clone") and type(logged[0][1]) is float
    becomes: "    log_later(writer.add_scalar, 'loss', loss, len(x))\n    log_later(writer.add_scalar, 'rate', 0.1)\nflush_logs()"
  a dict of values:
    like: TensorBoard
    change: { "add_scalar('loss', loss.item(), len(x))": "add_scalars('all', {'loss': loss.item()})", "writer.add_scalar =": "writer.add_scalars = lambda _, row: logged.append([0, *row.values()])\nwriter.add_scalar =" }
    becomes: "log_later(writer.add_scalars, 'all', {'loss': loss})"
declines:
  a history that is read in the loop:
    like: a history
    code: "\n    if len(y) > 9: print(result)"
    because: before the loop has ended
  no float64: { like: a sum that is logged now and then, code: "torch.backends.mps.is_available()", because: float64 }
  wandb is also called now and then:
    code: "    wandb.log({'loss': loss.item()})\n    if len(y) > 9:\n        wandb.log({'other': 1})"
    change: { "import math": "import wandb" }
    files: { wandb.py: "def log(values):\n    pass\n" }
    because: out of order
quiet:
  a branch: "    value = loss.item()\n    if value > 9: break"
  another read waits anyway: { like: a count, change: { "\nresult": "\n    print(loss.item())\nresult" } }
  a scheduler: { code: "    plan.step(loss.item())", change: { "for x, y in": "plan = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer)\nfor x, y in" } }
  json: "    print(str({'loss': loss.item()}))"
  a helper waits anyway:
    like: a count
    change: { "\nresult": "\n    report(loss)\nresult", "total = 0": "total = 0\ndef report(value):\n    print(value.item())" }
  a flag reads it in every step: { like: the latest value, change: { "\nresult": "\n    if model.training:\n        print(loss.item())\nresult" } }
  already periodic: "    if x is batches[2][0]:\n        print(loss.item())"
