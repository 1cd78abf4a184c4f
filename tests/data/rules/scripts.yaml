# Pieces of scripts that the cases of several rules start from.
imports: |
  import math
  import numpy as np
  import torch
  import torch.nn.functional as F
  from torch import nn
  from torch.utils.data import DataLoader, Dataset
  device = "cuda" if torch.cuda.is_available() else "cpu"
model: |
  model = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 2)).to(device)
  optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
  batches = [(torch.randn(4, 8).to(device), torch.randint(2, (4,)).to(device)) for _ in range(4)]
  dtypes = set()
  model[0].register_forward_hook(lambda layer, given, out: dtypes.add(out.dtype))
convnet: |
  model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Tanh(), nn.Flatten(), nn.Linear(16, 2)).to(device)
  optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
  batches = [(torch.randn(4, 3, 4, 4).to(device), torch.randint(2, (4,)).to(device))] * 2
dataset: |
  class Rows(Dataset):
      def __init__(self):
          self.rows = torch.randn(8, 8)
      def __len__(self):
          return 8
      def __getitem__(self, index):
          return self.rows[index], index % 2
loop: |
  for x, y in batches:
      # forward
      logits = model(x)
      loss = F.cross_entropy(logits, y)
      optimizer.zero_grad()
      loss.backward()
      optimizer.step()
function: |
  def train(network, optimizer, epochs):
      criterion = nn.CrossEntropyLoss()
      for epoch in range(epochs):
          for inputs, targets in batches:
              optimizer.zero_grad()
              loss = criterion(
                  network(inputs), targets
              )
              loss.backward()
              nn.utils.clip_grad_norm_(network.parameters(), 0.5)
              optimizer.step()
  train(model, optimizer, 2)
class: |
  class Coach:
      def __init__(self, net):
          self.net, self.opt = net, optimizer
      def run(self):
          rest = list(batches)
          while rest:
              x, y = rest.pop()
              out = self.net(x); self.loss = F.cross_entropy(out, y)
              self.loss.backward()
              self.opt.step()
              self.opt.zero_grad()
  Coach(model).run()
helper: |
  def step(model, x, y):
      loss = F.cross_entropy(model(x), y)
      optimizer.zero_grad()
      loss.backward()
      optimizer.step()
  for x, y in batches:
      step(model, x, y)
loaded: |
  def main():
      loader = DataLoader(Rows(), batch_size=4, shuffle=True)
      for x, y in loader:
          x, y = x.to(device), y.to(device)
          F.cross_entropy(model(x), y).backward()
          optimizer.step()
      return loader
  if __name__ == "__main__":
      loader = main()
lightning: |
  import lightning as L
  class Task(L.LightningModule):
      def __init__(self):
          super().__init__()
          self.net = nn.Linear(8, 2)
      def training_step(self, batch, index):
          loss = F.cross_entropy(self.net(batch[0]), batch[1])
          return loss
      def configure_optimizers(self):
          return torch.optim.SGD(self.parameters(), lr=0.1)
  model = Task()
  if __name__ == "__main__":
      loader = DataLoader(Rows(), batch_size=2)
      trainer = L.Trainer(max_epochs=1, barebones=True)
      trainer.fit(model, loader)
transformers: |
  from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments
  sizes = dict(vocab_size=16, n_embd=8, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0)
  model = GPT2LMHeadModel(GPT2Config(**sizes, attn_pdrop=0, embd_pdrop=0, resid_pdrop=0))
  rows = [{"input_ids": row, "labels": row} for row in torch.randint(16, (4, 6))]
  if __name__ == "__main__":
      args = TrainingArguments("out", max_steps=2, learning_rate=1e-6, report_to=[])
      trainer = Trainer(model, args, train_dataset=rows)
      trainer.train()
pretrained: |
  import transformers
  from transformers import AutoModel, BertConfig, BertModel
  sizes = dict(vocab_size=16, hidden_size=64, num_hidden_layers=1, num_attention_heads=2)
  BertModel(BertConfig(**sizes, intermediate_size=8)).save_pretrained("tiny")
  ids = torch.randint(16, (2, 5)).to(device)
process_group: |
  from torch.nn.parallel import DistributedDataParallel as DDP
  torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
