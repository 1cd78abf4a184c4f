script: imports
prelude: |
  class Net(nn.Module):
      def __init__(self):
          super().__init__()
          self.body, self.head = nn.Linear(4, 8), nn.Linear(8, 50)
      def forward(self, x, y):
          logits = self.head(self.body(x))
          return F.cross_entropy(logits.view(-1, logits.size(-1)), y.view(-1))
  model = Net()
  for _ in range(2):
      model(torch.randn(3, 5, 4), torch.randint(50, (3, 5))).backward()
  result = [p.grad for p in model.parameters()]
shows: ran("linear_cross_entropy")
fixes:
  sequences: { code: "", becomes: "self.body(x).flatten(0, -2)," }
  no bias: { change: { "8, 50": "8, 50, bias=False", "y.view(-1)": "y.view(-1), ignore_index=3" }, becomes: ignore_index=3 }
  widened logits: { change: { "self.body(x))": "self.body(x)).float()" }, becomes: linear_cross_entropy( }
  in one line:
    change: { "logits = self.head(self.body(x))": "x = self.body(x[0])", "logits.view(-1, logits.size(-1)), y.view(-1)": "self.head(x), y[0]" }
    becomes: linear_cross_entropy(
declines:
  the logits are returned: { change: { "return F.": "return logits, F.", ").backward": ")[1].backward" }, because: does not return it }
quiet:
  another layer: { change: { "nn.Linear(8, 50)": "nn.Sequential(nn.Linear(8, 50))" } }
  scaled logits: { change: { "self.body(x))": "self.body(x)) / 2" } }
  second derivatives: { change: { "backward()": "backward(create_graph=True)" } }
