script: imports
prelude: "x = torch.randn(3, 2, 8)\nattention = nn.MultiheadAttention(8, 2)\n"
shows: ran("scaled_dot_product_attention")
fixes:
  thrown away: { code: "result, _ = attention(x, x, x)", becomes: "x, need_weights=False)" }
  indexed, in a module:
    code: |
      class Block(nn.Module):
          def __init__(self):
              super().__init__()
              self.mix = nn.MultiheadAttention(8, 2)
          def forward(self, x):
              return self.mix(x, x, x)[0]
      result = Block()(x)
    becomes: need_weights=False)[0]
  asked for, and never read:
    code: result, weights = attention(x, x, x, need_weights=True)
    becomes: x, need_weights=False)
declines:
  a hook: { like: thrown away, code: "\nattention.register_forward_hook(f)", because: hook }
quiet:
  read: "out, weights = attention(x, x, x)\nprint(weights)"
  already off: out, _ = attention(x, x, x, need_weights=False)
  another layer: "rnn = nn.LSTM(8, 8)\nout, _ = rnn(x)"
