shows: not warned("extremely slow")
prelude: |
  import torch
fixes:
  comprehension:
    code: |
      import numpy as np
      rng = np.random.default_rng(0)
      planes = [rng.random((4, 4), dtype=np.float32) + 1 for _ in range(3)]
      result = torch.tensor(planes)  # channels first
    becomes: "result = torch.tensor(np.array(planes))  # channels first"
  appended in a loop, to the legacy float constructor:
    code: |
      import numpy
      rows = []
      for index in range(3):
          rows.append(numpy.arange(4) * index)
      result = torch.Tensor(rows)
    becomes: torch.Tensor(numpy.array(rows))
  rebinds its own name:
    code: |
      import numpy as np
      def window(data):
          return np.asarray(data)[1:]
      rows = [window([1, 2, 3]) for _ in range(2)]
      rows = torch.as_tensor(rows, dtype=torch.float16)
      result = rows
    becomes: torch.as_tensor(np.array(rows), dtype=torch.float16)
  numpy is not imported yet:
    code: |
      result = torch.tensor(
          [
              row.numpy()  # one sample
              for row in torch.eye(3)
          ]
      )
    becomes: "import numpy as np\nimport torch\n"
  np means something else:
    code: |
      np = 3
      result = torch.tensor([row.numpy() for row in torch.eye(np)])
    becomes: torch.tensor(numpy.array([row.numpy() for row in torch.eye(np)]))
  literal with one dtype:
    code: |
      import numpy as np
      first, second = np.zeros(3), np.ones(3)
      result = torch.tensor([first, second])
    becomes: torch.tensor(np.array([first, second]))
  a tuple:
    code: |
      import numpy as np
      result = torch.tensor((np.zeros(3), np.ones(3)))
    becomes: torch.tensor(np.array((np.zeros(3), np.ones(3))))
  a list that stays empty:
    code: |
      import numpy as np
      def boxes(objects):
          rows = []
          for box in objects:
              rows.append(np.array(box, dtype=np.float32))
          return torch.tensor(rows)
      result = [boxes([[1, 2]]), boxes([])]
    becomes: torch.tensor(np.array(rows) if rows else rows)
declines:
  may be empty:
    code: |
      import numpy as np
      def boxes(objects):
          return torch.tensor([np.array(box) for box in objects if box])
    because: may be empty
quiet:
  list of numbers:
    code: |
      import numpy as np
      result = torch.tensor([np.random.rand() for _ in range(3)])
  already stacked:
    code: |
      import numpy as np
      result = torch.tensor(np.stack([np.zeros(3) for _ in range(3)]))
  unknown elements:
    code: |
      def collate(samples):
          return torch.tensor([sample[0] for sample in samples])
  reductions:
    code: |
      import numpy as np
      result = torch.tensor([np.zeros(3).mean() for _ in range(3)])
  extended with something else:
    code: |
      import numpy as np
      def build(more):
          rows = [np.zeros(3)]
          rows.extend(more)
          return torch.tensor(rows)
  silenced:
    code: |
      import numpy as np
      result = torch.tensor([np.zeros(3)])  # profine: ignore[tensor_from_arrays]
