script: imports model
shows: model[0].weight.grad is None
fixes:
  by name:
    script: imports model class
    change: { zero_grad(): zero_grad(set_to_none=False) }
    becomes: zero_grad(set_to_none=True)
  by position: { like: by name, change: { set_to_none=False: "False" }, becomes: zero_grad(True) }
  on the model:
    like: by name
    change: { self.opt.zero_grad: self.net.zero_grad }
    becomes: net.zero_grad(set_to_none=True)
declines:
  a layer is skipped:
    like: by name
    code: |
      class Net(nn.Module):
          def forward(self, x, task):
              return self.heads[task](x)
    because: some steps do not use
quiet:
  the default: optimizer.zero_grad()
  a setting: optimizer.zero_grad(set_to_none=args.to_none)
  dropped already: optimizer.zero_grad(set_to_none=True)
