script: imports model
prelude: |
  from torch.distributions import Categorical, Normal
shows: not ran("aten::_is_all_true") and not ran("aten::all")
fixes:
  in the loop:
    code: |
      for x, y in batches:
          policy = Categorical(logits=model(x))  # over actions
          loss = -policy.log_prob(y).mean()
          optimizer.zero_grad()
          loss.backward()
          optimizer.step()
    becomes: Categorical(logits=model(x), validate_args=False)  # over actions
  a rollout in the same file:
    like: in the loop
    code: "def act(x):\n    return Categorical(logits=x).sample()"
    becomes: Categorical(logits=x, validate_args=False)
  by its full name:
    like: in the loop
    change: { "Categorical(logits=model(x))": "torch.distributions.normal.Normal(model(x)[:, 0], 1.0)" }
    becomes: 1.0, validate_args=False)
  in an agent's method:
    like: in the loop
    change:
      "Categorical(logits=model(x))": agent.policy(x)
      "for x, y in batches:": |-
        class Agent:
            def policy(self, x):
                return Categorical(model(x).softmax(-1))
        agent = Agent()
        for x, y in batches:
    becomes: softmax(-1), validate_args=False)
quiet:
  chosen already: { like: in the loop, change: { "model(x))": "model(x), validate_args=True)" } }
  chosen by position: { like: in the loop, change: { "logits=model(x)": "None, model(x), True" } }
  chosen for all:
    like: in the loop
    change: { "for x, y": "torch.distributions.Distribution.set_default_validate_args(False)\nfor x, y" }
  its error is caught:
    like: in the loop
    change:
      "    policy = Categorical(logits=model(x))": "    try: policy = Categorical(logits=model(x))\n    except ValueError: continue"
  outside the step: { script: imports model loop, code: "prior = Normal(0.0, 1.0)" }
