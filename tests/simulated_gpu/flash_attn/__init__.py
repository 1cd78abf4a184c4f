"""Stands in for FlashAttention's kernels, which only a real card can run."""

from itertools import pairwise

import torch


def flash_attn_func(q, k, v, dropout_p=0.0, softmax_scale=None, causal=False):
    if not q.is_cuda or q.dtype not in (torch.float16, torch.bfloat16):
        raise RuntimeError("FlashAttention only support fp16 and bf16 data type")
    with torch.profiler.record_function("flash_attn::_flash_attn_forward"):
        heads_first = (part.transpose(1, 2) for part in (q, k, v))
        options = {"is_causal": causal, "scale": softmax_scale, "enable_gqa": True}
        attend = torch.nn.functional.scaled_dot_product_attention
        return attend(*heads_first, dropout_p=dropout_p, **options).transpose(1, 2)


def flash_attn_varlen_func(
    q,
    k,
    v,
    cu_seqlens_q,
    cu_seqlens_k,
    max_seqlen_q,
    max_seqlen_k,
    dropout_p=0.0,
    softmax_scale=None,
    causal=False,
):
    spans = zip(pairwise(cu_seqlens_q.tolist()), pairwise(cu_seqlens_k.tolist()), strict=True)
    rows = (
        flash_attn_func(q[None, a:b], k[None, c:d], v[None, c:d], dropout_p, softmax_scale, causal)
        for (a, b), (c, d) in spans
    )
    return torch.cat([row[0] for row in rows])


def flash_attn_with_kvcache(*args, **kwargs):
    raise NotImplementedError("The simulated GPU has no attention with a cache.")
