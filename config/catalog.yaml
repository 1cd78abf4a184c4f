# One entry for each rule in server/profine_ls/rules. Without a profile, suggestions keep this order.
tensor_from_arrays:
  title: Stack the arrays with NumPy first
  edit_class: exact
  explanation: >-
    Given a list of NumPy arrays, torch reads them one element at a time, through Python. Given one
    array, it copies memory. The constructor stays, so the tensor's dtype and device do too.

sdpa:
  title: Use scaled_dot_product_attention
  edit_class: reordered_arithmetic
  explanation: >-
    Attention written out by hand stores the whole score matrix and passes over it several times.
    PyTorch's fused kernels avoid both. The scale, the mask and dropout are carried over, and mask
    buffers stay, so checkpoints still load. On a CPU, attention with dropout is not fused.

empty_cache_in_step:
  title: Remove empty_cache() from the step
  edit_class: exact
  needs_gpu: true
  explanation: >-
    Emptying the cache waits for the GPU and returns memory that the next step must ask the driver
    for again. PyTorch already empties it before reporting that memory has run out. If the call was
    keeping room for another process, compare the peak memory that the benchmark reports.

fused_adamw:
  title: Use the fused optimizer
  edit_class: reordered_arithmetic
  min_torch_on_cpu: [2, 4]
  explanation: >-
    With fused=True, Adam and AdamW update each parameter in one pass instead of about ten. On a CPU
    this needs torch 2.4. Loading an optimizer state that was saved without it turns it off again.

create_on_device:
  title: Create the tensor on its device
  edit_class: exact
  needs_gpu: true
  explanation: >-
    A tensor that is filled on the host and then moved costs a copy, and the copy waits for all the
    work queued on the GPU. Passing device= fills it where it is needed.
