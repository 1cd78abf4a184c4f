script: imports
prelude: |
  def encode(length, padding):
      mask = (torch.arange(12) < length).long()
      ids = torch.randint(1, 16, (12,)) * mask
      return {"input_ids": ids, "attention_mask": mask, "labels": ids.masked_fill(mask == 0, -100)}
  rows, widths = [encode(n, padding="max_length") for n in (3, 5, 4, 2)], []
shows: max(widths) < 12
fixes:
  a loader:
    code: |
      model = nn.Embedding(16, 16)
      optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
      loader = DataLoader(rows, batch_size=2)
      for batch in loader:
          widths.append(batch["input_ids"].shape[1])
          F.cross_entropy(model(batch["input_ids"]).transpose(1, 2), batch["labels"]).backward()
          optimizer.step()
    becomes: collate_fn=pad_to_longest)
  its own collation:
    like: a loader
    change: { "batch_size=2": "batch_size=2, collate_fn=torch.utils.data.default_collate" }
    becomes: functools.partial(pad_to_longest, collate=torch.utils.data.default_collate)
  labels beyond the mask are kept:
    like: a loader
    change: { "mask == 0, -100": "torch.arange(12) > 8, -100" }
    shows: widths == [9, 9]
    becomes: pad_to_longest
  a trainer:
    code: |
      from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments
      sizes = dict(vocab_size=16, n_embd=8, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0)
      model = GPT2LMHeadModel(GPT2Config(**sizes, attn_pdrop=0, embd_pdrop=0, resid_pdrop=0))
      model.lm_head.register_forward_hook(lambda _, given, out: widths.append(out.shape[1]))
      args = TrainingArguments("out", max_steps=2, per_device_train_batch_size=2, learning_rate=1e-6, report_to=[])
      Trainer(model, args, train_dataset=rows).train()
    becomes: data_collator=pad_to_longest
quiet:
  no mask: { like: a loader, change: { '"attention_mask"': '"lengths"' } }
  little padding: { like: a loader, change: { "(3, 5, 4, 2)": "(12, 11, 12, 11)" } }
