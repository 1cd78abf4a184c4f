script: imports dataset
fires:
  a row: { change: { "self.rows[index]": "self.frame.iloc[index]" }, at: iloc }
  a cell: { change: { "self.rows[index]": "self.frame.loc[index, 'x'], self.frame.loc[index, 'y']" }, at: .loc }
  in a helper:
    change: { "self.rows[index]": "read(self.frame, index)" }
    code: "def read(frame, at):\n    return frame['path'].iloc[at]"
    at: iloc
quiet:
  once: { change: { "torch.randn(8, 8)": "frame.iloc[:, 1:].to_numpy()" } }
  outside a dataset: print(frame.iloc[0])
  an array: {}
