import time

import torch
import transformers
from parts import PAUSE_S, tick


def collate(samples):
    tick()
    time.sleep(3 * PAUSE_S)  # slow
    ids = torch.tensor(samples)
    return {"input_ids": ids, "labels": ids}


config = transformers.GPT2Config(vocab_size=16, n_embd=8, n_layer=1, n_head=1)
arguments = transformers.TrainingArguments("out", use_cpu=True, save_steps=20, report_to=[])
model = transformers.GPT2LMHeadModel(config)
transformers.Trainer(model, arguments, collate, [[1, 2, 3]] * 4000).train()
