script: imports model
shows: not result.requires_grad
fixes:
  a loop in a function:
    code: |
      def evaluate(net):
          net.eval()
          total = 0
          for x, y in batches:
              total += F.cross_entropy(net(x), y)
          return total
      result = evaluate(model)
    becomes: "    total = 0\n    with torch.no_grad():\n        for x, y in batches:"
  between epochs:
    script: imports model loop
    code: "model.eval()\nresult = model(x)\nmodel.train()\nmodel(x).sum().backward()"
    becomes: "with torch.no_grad():\n    result = model(x)\nmodel.train()"
  a method:
    code: |
      class Judge:
          def score(self):
              self.model.eval()
              return self.model(batches[0][0])
      judge = Judge()
      judge.model = model
      result = judge.score()
    becomes: "with torch.no_grad():\n            return self.model("
  a helper that the training shares:
    code: |
      def run(net, x, y, trains):
          loss = F.cross_entropy(net(x), y)
          if trains:
              loss.backward()
          return loss
      run(model, *batches[0], True)
      model.eval()
      result = run(model, *batches[1], False)
    becomes: "with torch.no_grad():\n    result = run("
quiet:
  decorated: { like: a loop in a function, change: { def evaluate: "@torch.inference_mode()\ndef evaluate" } }
  the caller does it: { like: a loop in a function, change: { "result =": "with torch.no_grad(): result =" } }
  an attack: { like: a loop in a function, change: { "        total +=": "        x.requires_grad_()\n        total +=" } }
  a physics loss in a helper:
    like: a loop in a function
    change: { F.cross_entropy: residual }
    code: "def residual(u, x):\n    return torch.autograd.grad(u, x)"
  a frozen model in the step: |
    def judged(x):
        model.eval()
        return model(x)
    for x in batches:
        judged(x).sum().backward()
  it returns to training: "model.eval()\nout = model(x)\nmodel.train()\nout.sum().backward()"
