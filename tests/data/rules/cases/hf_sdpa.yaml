script: imports pretrained
shows: ran("scaled_dot_product_attention")
fixes:
  an auto class:
    code: |
      model = AutoModel.from_pretrained("tiny", attn_implementation="eager")
      result = model.to(device)(ids)[0]
    becomes: AutoModel.from_pretrained("tiny")
  one argument a line:
    code: |
      model = transformers.BertModel.from_pretrained(
          "tiny",
          attn_implementation="eager",  # why
          local_files_only=True,
      )
      result = model.to(device)(ids)[0]
    becomes: "\"tiny\",\n    local_files_only"
  from a configuration:
    code: |
      config = BertConfig(**sizes)
      result = AutoModel.from_config(config, attn_implementation='eager').eval().to(device)(ids)[0]
    becomes: from_config(config)
quiet:
  weights are read: { like: an auto class, change: { (ids): "(ids, output_attentions=True)" } }
  left to the library: AutoModel.from_pretrained("tiny")
  a setting: AutoModel.from_pretrained("tiny", attn_implementation=args.attention)
