# Categories of GPU kernels and CPU operators. `patterns` are regular expressions, searched without
# regard to case. The first category that matches wins, and a project's own come before these.
communication:
  bound: communication
  patterns: [nccl, "c10d", "gloo"]
transfer:
  bound: input
  patterns: ["Memcpy (HtoD|DtoH)"]
attention:
  bound: compute
  patterns: [flash, fmha, sdpa, attention]
normalization:
  bound: memory_bandwidth
  patterns: ["(layer|batch|group|instance|rms)_?norm", "bn_(fw|bw)", GammaBeta]
convolution:
  bound: compute
  patterns: ["conv(?!ert)", fprop, dgrad, wgrad, winograd]
recurrent:
  bound: compute
  patterns: [lstm, "gru(_|$)", rnn]
matmul:
  bound: compute
  patterns: [gemm, gemv, nvjet, cublas, cutlass, "::(add|b|badd)?b?mm$", matmul, "::linear$", einsum]
optimizer:
  bound: memory_bandwidth
  patterns: [multi_tensor, _foreach_, _fused_adam, _fused_sgd]
softmax:
  bound: memory_bandwidth
  patterns: [softmax, cross_entropy, nll_loss]
indexing:
  bound: memory_bandwidth
  patterns: [embedding, index, gather, scatter, sort]
reduction:
  bound: memory_bandwidth
  patterns: [reduce, triton_red, triton_per, pool, "::(sum|mean|max|min|argmax|var|std)$"]
copy:
  bound: memory_bandwidth
  patterns: [memcpy, memset, copy, nchwToNhwc, nhwcToNchw, "::(clone|contiguous|cat|stack|to|reshape)$"]
compiled:
  bound: compute
  patterns: [CompiledFunction, CompiledFxGraph]
elementwise:
  bound: memory_bandwidth
  patterns: [elementwise, triton_poi, cpp_fused, "^aten::"]
