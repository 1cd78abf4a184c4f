shows: ran("scaled_dot_product_attention")
prelude: |
  import math
  import torch
  from torch import nn
  q, k, v = torch.randn(3, 2, 2, 5, 4)
  padding = torch.tensor([1.0, 1.0, 1.0, 0.0, 0.0]).expand(5, 5)
fixes:
  einsum:
    code: |
      scores = torch.einsum("b h i d, b h j d -> b h i j", q, k) * 0.5
      result = torch.einsum("bhij,bhjd->bhid", scores.softmax(dim=-1), v)
    becomes: attention(q, k, v, scale=0.5)
  the steps' comments stay together:
    code: |
      # scores
      scores = q @ k.transpose(-1, -2) / 2

      # weights
      weights = scores.softmax(dim=-1)

      result = weights @ v
    becomes: "# scores\n# weights\nresult = "
  a head size that the module keeps:
    code: |
      class Head(nn.Module):
          def __init__(self, size):
              super().__init__()
              self.size = size
          def forward(self, q, k, v):
              scores = q @ k.transpose(-2, -1) * (self.size ** -0.5)
              return scores.softmax(dim=-1) @ v
      result = Head(4)(q, k, v)
    becomes: "scale=self.size ** -0.5"
  an added mask, and casts:
    code: |
      def attend(x, mask):
          q = k = v = x
          k = x.view(2, 5, 2, 4).transpose(1, 2)
          weights = torch.matmul(q, k.transpose(2, 3)) / 2
          if mask is not None:
              weights = weights + mask
          weights = torch.softmax(weights, dim=-1, dtype=torch.float32).to(q.dtype)
          return weights @ v
      result = attend(q, None), attend(q, (1 - padding) * -1e4), attend(q, padding.bool())
    becomes: attn_mask=mask.to(q.dtype) if mask is not None else None
  a softmax layer made in place:
    code: result = nn.Softmax(dim=-1)(q @ k.mT) @ v
    becomes: attention(q, k, v, scale=1.0)
  a bias added in place:
    code: |
      bias = torch.randn(5, 5)
      scores = q @ k.permute(0, 1, 3, 2)
      scores += bias
      result = scores.softmax(-1) @ v
    becomes: attn_mask=bias.to(q.dtype)
  causal, with a buffer and dropout:
    code: |
      class Attention(nn.Module):
          def __init__(self):
              super().__init__()
              self.drop = nn.Dropout(0.5)
              self.register_buffer("seen", torch.tril(torch.ones(8, 8)).view(1, 1, 8, 8))

          def forward(self, x):
              length = x.size(2)
              q, k, v = x.chunk(3, dim=-1)

              # attend
              att = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(k.size(-1)))
              att = att.masked_fill(self.seen[:, :, :length, :length] == 0, float("-inf"))
              att = att.softmax(dim=-1)  # rows sum to one
              att = self.drop(att)
              y = att @ v  # mix
              return y
      layer, x = Attention(), torch.randn(2, 2, 5, 12)
      result = layer(x), layer.eval()(x), layer.state_dict()
    becomes: |2
              q, k, v = x.chunk(3, dim=-1)

              # attend
              # rows sum to one
              y = nn.functional.scaled_dot_product_attention(
                  q, k, v, dropout_p=self.drop.p if self.drop.training else 0.0, is_causal=True
              )  # mix
  one expression without a scale:
    code: |
      result = torch.softmax(q @ k.mT, -1) @ v
    becomes: result = nn.functional.scaled_dot_product_attention(q, k, v, scale=1.0)
  optional mask of zeros and ones:
    code: |
      def attend(query, key, value, mask=None):
          size = query.size(-1)
          scores = torch.matmul(query, key.transpose(-2, -1)) / math.sqrt(size)
          if mask is not None:
              scores = scores.masked_fill(mask == 0, -math.inf)
          weights = nn.functional.softmax(scores, dim=-1)
          return torch.matmul(weights, value)
      result = attend(q, k, v), attend(q, k, v, padding)
    becomes: attn_mask=mask != 0 if mask is not None else None,
  in-place steps and a custom scale:
    code: |
      import torch.nn.functional as fn
      def attend(q, k, v, hidden, training):
          scores = torch.bmm(q, k.transpose(1, 2))
          scores *= 0.3
          scores.masked_fill_(hidden, float("-inf"))
          return torch.bmm(fn.dropout(scores.softmax(-1), 0.2, training), v)
      result = [attend(q[0], k[0], v[0], padding == 0, mode) for mode in (True, False)]
    becomes: q, k, v, attn_mask=~hidden, dropout_p=0.2 if training else 0.0, scale=0.3
  a cache keeps the explicit mask:
    code: |
      future = torch.ones(8, 8).triu(1).bool()
      def attend(x, past):
          n = x.size(-2)
          keys = torch.cat([past, x], dim=-2)
          scores = (x @ keys.transpose(-1, -2)).masked_fill(future[:n, :n], float("-inf"))
          return scores.softmax(-1) @ keys
      result = attend(q[:, :, :1], k)
    becomes: attn_mask=~future[:n, :n]
  a scale from the constructor:
    code: |
      class Head(nn.Module):
          def __init__(self, size):
              super().__init__()
              self.scale = size**-0.5
              self.attend = nn.Softmax(dim=-1)

          def forward(self, q, k, v):
              dots = self.scale * torch.matmul(q, k.transpose(-1, -2))
              out = self.attend(dots)
              out = torch.matmul(out, v)
              return out.flatten(1)
      result = Head(9)(q, k, v)
    becomes: out = nn.functional.scaled_dot_product_attention(q, k, v, scale=self.scale)
  a scale that a caller may choose:
    script: imports
    prelude: ""
    code: |
      class Attention(nn.Module):
          def __init__(self, dim, qk_scale=None):
              super().__init__()
              self.scale = qk_scale or dim**-0.5
          def forward(self, q, k, v):
              weights = (q @ k.transpose(-2, -1)) * self.scale
              weights = weights.softmax(dim=-1)
              return weights @ v
      result = Attention(4)(*torch.randn(3, 2, 2, 5, 4))
    becomes: scale=self.scale)
declines:
  weights are returned:
    code: |
      def attend(q, k, v):
          weights = torch.softmax(q @ k.mT, dim=-1)
          return weights @ v, weights
    because: "`weights` is also used"
  weights are kept for later:
    code: |
      def attend(self, q, k, v):
          weights = torch.softmax(q @ k.mT, dim=-1)
          self.last = weights
          return weights @ v
    because: "`weights` is also used"
  weights are used after a branch:
    code: |
      def attend(q, k, v, enabled):
          weights = None
          if enabled:
              weights = torch.softmax(q @ k.mT, dim=-1)
              v = weights @ v
          return v, weights
    because: "`weights` is also used"
  learned temperature:
    code: |
      class Head(nn.Module):
          def __init__(self):
              self.temperature = nn.Parameter(torch.ones(1))

          def forward(self, q, k, v):
              return (q @ k.mT * self.temperature).softmax(-1) @ v
    because: may be a tensor
  a finite fill with rows that may be fully masked:
    code: |
      def attend(q, k, v, mask):
          return (q @ k.mT).masked_fill(mask == 0, -1e9).softmax(-1) @ v
    because: fully masked row
  a fill that does not hide:
    code: |
      def attend(q, k, v, mask):
          return (q @ k.mT).masked_fill(mask, 0).softmax(-1) @ v
    because: known to hide
  the query changes in between:
    code: |
      def attend(q, k, v):
          weights = torch.softmax(q @ k.mT, dim=-1)
          q = q * 2
          return weights @ v + q
    because: "`q` changes"
  second derivatives:
    code: |
      out = torch.softmax(q @ k.mT, dim=-1) @ v
      torch.autograd.grad(out.sum(), q, create_graph=True)
    because: second derivative
quiet:
  einsum with heads last: |
    scores = torch.einsum("bihd,bjhd->bhij", q, k)
    result = torch.einsum("bhij,bjhd->bihd", scores.softmax(-1), v)
  scaled after the mask is added: result = ((q @ k.mT + mask) * 0.5).softmax(-1) @ v
  dimensions of unknown rank: result = (q @ k.transpose(2, 3)).softmax(-1) @ v
  softmax over another axis:
    code: |
      result = torch.softmax(q @ k.mT, dim=1) @ v
  something else between the products:
    code: |
      result = torch.softmax(torch.tanh(q @ k.mT), dim=-1) @ v
  a mask after the softmax:
    code: |
      result = torch.softmax(q @ k.mT, dim=-1).masked_fill(padding == 0, 0) @ v
  a classifier:
    code: |
      result = torch.softmax(q @ k.mT, dim=-1).argmax(-1)
  a fallback for old versions:
    code: |
      def attend(q, k, v):
          if hasattr(nn.functional, "scaled_dot_product_attention"):
              return nn.functional.scaled_dot_product_attention(q, k, v, scale=1.0)
          return torch.softmax(q @ k.mT, dim=-1) @ v
