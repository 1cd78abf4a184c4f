shows: ran("_fused_adam")
prelude: |
  import torch
  model = torch.nn.Linear(3, 2)
  def train(optimizer):
      for step in range(3):
          optimizer.zero_grad()
          model(torch.randn(4, 3)).square().sum().backward()
          optimizer.step()
      return model.state_dict()
fixes:
  transformers:
    script: imports transformers
    change: { max_steps=2: 'max_steps=2, optim="adamw_torch"' }
    becomes: optim="adamw_torch_fused"
  plain:
    code: |
      result = train(torch.optim.AdamW(model.parameters(), lr=0.01))
    becomes: torch.optim.AdamW(model.parameters(), lr=0.01, fused=True)
  imported by name, one argument a line:
    code: |
      from torch.optim import Adam
      optimizer = Adam(
          model.parameters(),
          weight_decay=0.1  # tuned
      )
      result = train(optimizer)
    becomes: "    weight_decay=0.1,  # tuned\n    fused=True\n)"
  generator argument:
    code: |
      from torch import optim
      result = train(optim.Adam(p for p in model.parameters() if p.requires_grad))
    becomes: optim.Adam((p for p in model.parameters() if p.requires_grad), fused=True)
  options from elsewhere:
    code: |
      def build(**options):
          return torch.optim.AdamW(model.parameters(), **options)
      result = train(build(lr=0.01))
    becomes: '**{"fused": True, **options}'
quiet:
  already chosen: { like: plain, change: { lr=0.01: foreach=True } }
  never stepped: "unused = torch.optim.Adam(model.parameters())\ntrain(torch.optim.SGD(model.parameters(), lr=0.1))"
  a class of the same name: "class AdamW(torch.optim.SGD):\n    pass\ntrain(AdamW(model.parameters(), lr=0.1))"
