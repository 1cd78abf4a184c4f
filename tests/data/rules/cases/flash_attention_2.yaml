script: imports model loop pretrained
needs_gpu: true
needs_package: flash_attn
tolerance: reduced_precision
shows: model.config._attn_implementation == "flash_attention_2"
fixes:
  bfloat16:
    code: |
      model = AutoModel.from_pretrained("tiny", dtype=torch.bfloat16)
      result = model.to(device)(ids)[0]
    becomes: attn_implementation="flash_attention_2" if is_flash_attn_2_available() else None
  the choice stays as the fallback:
    code: |
      model = BertModel.from_pretrained("tiny", dtype="float16", attn_implementation="sdpa")
      result = model.to(device)(ids)[0]
    becomes: if is_flash_attn_2_available() else "sdpa"
  in a function:
    code: |
      def load():
          return transformers.AutoModel.from_pretrained("tiny", torch_dtype=torch.bfloat16)
      model = load()
      result = model.to(device)(ids)[0]
    becomes: from transformers.utils import is_flash_attn_2_available
declines:
  float32: { code: AutoModel.from_pretrained("tiny"), because: float16 or bfloat16 }
quiet:
  a tokenizer: transformers.AutoTokenizer.from_pretrained("tiny")
  already on: AutoModel.from_pretrained("tiny", attn_implementation="flash_attention_2")
  hidden arguments: AutoModel.from_pretrained("tiny", **options)
