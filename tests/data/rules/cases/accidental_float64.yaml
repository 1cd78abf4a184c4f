script: imports model loop
fires:
  noise: { code: "    noise = torch.from_numpy(np.random.randn(4, 8))", at: noise }
  through a variable: { code: "    table = np.zeros((4, 8))\n    extra = torch.tensor(table * 2)", at: extra }
  in a dataset:
    script: imports dataset
    change: { "torch.randn(8, 8)": "np.ones((8, 8))", "self.rows[index]": "torch.as_tensor(self.rows[index])" }
    at: as_tensor
quiet:
  cast: "    noise = torch.from_numpy(np.random.randn(4, 8)).float()"
  cast later: "    noise = torch.tensor(np.ones(4))\n    x = x + noise.to(torch.float32)"
  a dtype: "    noise = torch.from_numpy(np.zeros(4, dtype=np.float32))"
  once: noise = torch.from_numpy(np.random.randn(4, 8))
