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
declines:
  a history that is read in the loop:
    like: a history
    code: "\n    if y[0]: print(result)"
    because: before the loop has ended
  no float64: { like: a sum that is logged now and then, code: "print('mps')", because: float64 }
quiet:
  a branch: "    value = loss.item()\n    if value > 9: break"
  a scheduler: "    scheduler.step(loss.item())"
  json: "    log.write(json.dumps({'loss': loss.item()}))"
  another read waits anyway: { like: a count, change: { "\nresult": "\n    print(loss.item())\nresult" } }
  a helper waits anyway:
    like: a count
    change: { "\nresult": "\n    report(loss)\ndef report(loss):\n    print(loss.item())\nresult" }
  already periodic: "    if step % 10 == 0:\n        total += loss.item()"
  a script for the CPU: { like: a count, change: { '"cuda" if torch.cuda.is_available() else ': "" } }
