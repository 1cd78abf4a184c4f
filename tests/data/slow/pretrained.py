import torch
from transformers import AutoModelForCausalLM, LlamaConfig

device = "cuda" if torch.cuda.is_available() else "cpu"
sizes = {"hidden_size": 64, "intermediate_size": 16, "num_hidden_layers": 1}
config = LlamaConfig(vocab_size=16, num_attention_heads=2, **sizes)
model = AutoModelForCausalLM.from_config(config, attn_implementation="eager", dtype=torch.bfloat16)
model = model.to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(100):
    ids = torch.randint(16, (4, 8)).to(device)
    model(ids, labels=ids).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
