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
    change: { max_steps=1: 'max_steps=1, optim="adamw_torch"' }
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
declines:
  moved afterwards:
    code: |
      optimizer = torch.optim.Adam(model.parameters())
      model.to("cuda")
    because: reach their device only on line
quiet:
  in a graph: { like: plain, change: { lr=0.01: capturable=True } }
  already chosen:
    code: |
      optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
  options from elsewhere:
    code: |
      def build(**options):
          return torch.optim.AdamW(model.parameters(), **options)
  differentiable:
    code: |
      optimizer = torch.optim.Adam(model.parameters(), differentiable=True)
  complex parameters in another file:
    files:
      spectral.py: |
        import torch
        weight = torch.nn.Parameter(torch.ones(3, dtype=torch.cfloat))
    code: |
      from spectral import weight
      optimizer = torch.optim.Adam([weight])
  sparse gradients:
    code: |
      table = torch.nn.Embedding(9, 3, sparse=True)
      optimizer = torch.optim.Adam(table.parameters())
  another library's:
    code: |
      from transformers import AdamW
      optimizer = AdamW(model.parameters())
hidden:
  adapters: { like: plain, code: "from peft import LoraConfig", unless: { peft: shapes, LoraConfig: Ball } }
  a few tensors: { like: plain, change: { "model.parameters()": "[latent] + noises" }, unless: { noises: "list(model.parameters())" } }
