# One entry for each rule in server/profine_ls/rules; docs/command-line.md describes the keys.
# Fixes are applied in this order, and suggestions without a profile keep it.

tensor_from_arrays:
  title: Stack the arrays with NumPy first
  kind: lint
  edit_class: exact
  explanation: >-
    Given a list of NumPy arrays, torch reads them one element at a time, through Python. Given one
    array, it copies memory. The constructor stays, so the tensor's dtype and device do too.
  example: |2
    -image = torch.tensor(planes)
    +image = torch.tensor(np.array(planes))
  limits: >-
    The fix is safe only for `torch.tensor` of `zeros`, `ones`, `rand` or `randn` arrays that the call itself
    writes out, with one dtype and constant sizes above 0. There is no fix for a filtered comprehension
    without `dtype=`, since an empty array is float64.

sdpa:
  title: Use scaled_dot_product_attention
  kind: lint
  edit_class: reordered_arithmetic
  min_torch: [2, 1]
  goals: [speed, memory]
  explanation: >-
    Attention written out by hand stores the whole score matrix and passes over it several times.
    PyTorch's fused kernels avoid both. The scale, the mask and dropout are carried over, and mask
    buffers stay, so checkpoints still load. On a CPU, attention with dropout is not fused.
  example: |2
    -scores = q @ k.transpose(-1, -2) / math.sqrt(q.shape[-1])
    -scores = scores.masked_fill(self.future[:length, :length], float("-inf"))
    -mixed = scores.softmax(dim=-1) @ v
    +mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
  limits: >-
    It reads `@`, `matmul`, `bmm` and `einsum`, with one mask that is filled in or added. `is_causal` is
    used only if the mask is provably triangular and there is no cache. There is no fix if the weights
    are used elsewhere, torch makes the scale, a finite fill may cover a whole row, or the script takes
    second derivatives. The fix needs proof if a mask is added, or the scale is not plainly a number.

native_gelu:
  title: Use F.gelu
  kind: lint
  edit_class: reordered_arithmetic
  min_torch: [1, 12]
  goals: [speed, memory]
  explanation: The formula runs up to eight kernels, and saves most of their results. The native one runs one.
  example: |2
    -return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    +return F.gelu(x, approximate="tanh")
  limits: >-
    Formulas are recognized by their values, so any spelling counts, over up to six statements.
    Custom autograd functions and scripted kernels are left alone.

native_silu:
  title: Use F.silu
  kind: lint
  edit_class: reordered_arithmetic
  min_torch: [1, 7]
  goals: [speed, memory]
  explanation: One kernel instead of two, and one saved tensor instead of two.
  example: |2
    -return x * torch.sigmoid(x)
    +return F.silu(x)

native_layer_norm:
  title: Use F.layer_norm
  kind: lint
  edit_class: reordered_arithmetic
  goals: [speed, memory]
  explanation: The native function makes one pass. The parameters stay, so checkpoints still load.
  example: |2
    -mean = x.mean(-1, keepdim=True)
    -var = x.var(-1, keepdim=True, unbiased=False)
    -return self.gain * (x - mean) / torch.sqrt(var + self.eps) + self.bias
    +return F.layer_norm(x, x.shape[-1:], self.gain, self.bias, eps=self.eps)
  limits: A form with the unbiased variance, or with epsilon outside the root, is another function, and is left.

native_rms_norm:
  title: Use F.rms_norm
  kind: lint
  edit_class: reordered_arithmetic
  goals: [speed, memory]
  min_torch: [2, 4]
  explanation: Recent releases of torch run it as one kernel on a GPU.
  example: |2
    -return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + self.eps)
    +return F.rms_norm(x, x.shape[-1:], eps=self.eps)

unused_attention_weights:
  title: Pass need_weights=False
  kind: lint
  edit_class: reordered_arithmetic
  goals: [speed, memory]
  explanation: By default nn.MultiheadAttention returns its weights, which keeps it from the fused kernels.
  example: |2
    -out, _ = self.attention(x, x, x)
    +out, _ = self.attention(x, x, x, need_weights=False)
  limits: >-
    The fix needs proof, since a hook in another file may read the weights. There is none beside forward
    hooks or second derivatives.

native_label_smoothing:
  title: Use cross_entropy's label smoothing
  kind: lint
  edit_class: reordered_arithmetic
  min_torch: [1, 10]
  explanation: One call replaces about eight operators and their backward passes.
  example: |2
    -log_p = F.log_softmax(logits, dim=-1)
    -nll = -log_p.gather(-1, target.unsqueeze(1)).squeeze(1)
    -return ((1 - smoothing) * nll - smoothing * log_p.mean(-1)).mean()
    +return F.cross_entropy(logits, target, label_smoothing=smoothing)
  limits: >-
    A form that spreads the smoothing over the wrong classes alone is another function, and is left. So
    is one that builds a one-hot tensor. The fix needs proof.

linear_cross_entropy:
  title: Fuse the output layer with the loss
  kind: step
  edit_class: reordered_arithmetic
  level: on_request
  goals: [speed, memory]
  min_torch: [2, 13]
  explanation: With a large vocabulary, the logits are the largest activation. The fused function never holds them all.
  example: |2
    -loss = F.cross_entropy(self.head(x), y)
    +loss = F.linear_cross_entropy(
    +    x, self.head.weight, y, linear_bias=self.head.bias, options=nn.LinearCrossEntropyOptions()
    +)
  limits: There is no fix if the logits are also returned or used.

hf_sdpa:
  title: Let transformers choose the attention
  kind: lint
  edit_class: reordered_arithmetic
  goals: [speed, memory]
  relieves: [compute, memory_bandwidth, launch]
  group: hf_attention
  explanation: Without the argument, transformers uses SDPA for each model that supports it.
  example: |2
    -model = AutoModel.from_pretrained(name, attn_implementation="eager")
    +model = AutoModel.from_pretrained(name)
  limits: >-
    It is quiet if the code asks for attention weights. The fix needs proof, since some models, such as
    Gemma 2, compute something that the fused path leaves out.

flash_attention_2:
  title: Use FlashAttention 2
  kind: switch
  edit_class: reordered_arithmetic
  level: on_request
  goals: [speed, memory]
  relieves: [compute, memory_bandwidth]
  group: hf_attention
  needs_gpu: true
  min_compute_capability: 8
  needs_tool: flash_attn
  explanation: For Hugging Face models. It skips padding, which SDPA computes and then masks.
  example: |2
     model = AutoModel.from_pretrained(
         name,
         dtype=torch.bfloat16,
    +    attn_implementation="flash_attention_2" if is_flash_attn_2_available() else None,
     )
  limits: There is no fix unless the model is loaded in half precision.

anomaly_detection:
  title: Turn anomaly detection off
  kind: lint
  options:
    - {framework: lightning, option: detect_anomaly, off_values: [true], on_value: false}
  edit_class: exact
  relieves: [mode, host, launch, synchronization]
  turns_off: anomaly_detection
  explanation: It records a Python stack for each operator, and waits for each gradient to check it.
  example: |2
    -torch.autograd.set_detect_anomaly(True)
  limits: >-
    It also finds a `with` block, and the option of Lightning's Trainer. Behind a flag or a
    configuration key, it is found once a profile shows it on, and the fix turns that setting off. There
    is no fix if the file catches the errors of a backward pass.

cuda_launch_blocking:
  title: Remove CUDA_LAUNCH_BLOCKING
  kind: lint
  edit_class: exact
  relieves: [launch, synchronization]
  needs_gpu: true
  explanation: It makes the host wait for each kernel, so the two never work at the same time.
  example: |2
    -os.environ["CUDA_LAUNCH_BLOCKING"] = "1"
  limits: It is quiet behind a flag.

empty_cache_in_step:
  title: Remove empty_cache() from the step
  kind: lint
  options:
    - {framework: transformers, option: torch_empty_cache_steps, off_values: [1], on_value: null}
  edit_class: exact
  relieves: [launch, synchronization]
  needs_gpu: true
  explanation: >-
    Emptying the cache waits for the GPU and returns memory that the next step must ask the driver
    for again. PyTorch already empties it before reporting that memory has run out. If the call was
    keeping room for another process, compare the peak memory that the benchmark reports.
  example: |2
     optimizer.step()
    -torch.cuda.empty_cache()
  limits: >-
    It finds a call that runs whenever the backward pass beside it does. After a profile, it finds any
    call that ran in every step. There is no fix in a helper that is also called outside the step.

gc_in_step:
  title: Remove gc.collect() from the step
  kind: lint
  edit_class: exact
  explanation: A full collection takes tens of milliseconds with torch loaded. Tensors are freed without it.
  example: |2
     optimizer.step()
    -gc.collect()
  limits: It is found as `empty_cache_in_step` is. There is no fix if the script turns automatic collection off.

synchronize_in_step:
  title: Remove synchronize() from the step
  kind: step
  edit_class: exact
  relieves: [launch, synchronization]
  needs_gpu: true
  explanation: The host could be queueing the next step while it waits. Results are correct without it.
  example: |2
     optimizer.step()
    -torch.cuda.synchronize()
  limits: It is quiet beside a clock. There is no fix with streams, or with non-blocking copies to the host.

loss_keeps_graph:
  title: Detach the loss before keeping it
  kind: lint
  edit_class: exact
  goals: [speed, memory]
  explanation: A sum or a list of losses holds the graph of every step, until memory runs out.
  example: |2
    -total += loss
    +total += loss.detach()

item_in_step:
  title: Read the value only where it is used
  kind: step
  edit_class: exact
  relieves: [launch, synchronization]
  needs_gpu: true
  explanation: >-
    `.item()`, `.cpu()` and `float()` wait for all queued work. A value that is only summed, listed or
    logged now and then can stay on the GPU. Sums are kept in float64, so they come out the same.
  example: |2
    -total += loss.item()
    +total += loss.detach().double()
     if step % 50 == 0:
    -    print(total / (step + 1))
    +    print(float(total) / (step + 1))
  limits: >-
    It follows values into meters such as `AverageMeter`. With a small helper, `deferred_reads.py`, a tqdm
    bar is updated twice a second and at its end, and TensorBoard and wandb get the same values in the
    same order, up to 100 calls later. It is quiet if the step needs any value at once, as for a branch,
    a scheduler or a `print`.

eval_without_no_grad:
  title: Evaluate without gradients
  kind: lint
  edit_class: exact
  goals: [speed, memory]
  explanation: "`model.eval()` does not turn autograd off, so each layer still saves its activations."
  example: |2
     model.eval()
    -for x, y in loader:
    -    correct += (model(x).argmax(1) == y).sum().item()
    +with torch.no_grad():
    +    for x, y in loader:
    +        correct += (model(x).argmax(1) == y).sum().item()
  limits: It is quiet if the evaluation takes gradients, or its results may return to training.

forward_without_no_grad:
  title: Run a pass whose gradients are unused without them
  kind: step
  edit_class: reordered_arithmetic
  goals: [speed, memory]
  explanation: >-
    A GAN's generator makes fakes for the discriminator's update, and a target network gives targets.
    Detaching the result afterwards still records the graph. Not detaching it also runs a backward pass
    through the model, whose gradients are then zeroed.
  example: |2
    -fakes = generator(noise)
    +with torch.no_grad():
    +    fakes = generator(noise)
     critic_loss(fakes).backward()
     critic_optimizer.step()
     generator_optimizer.zero_grad()
  limits: It is quiet if the result is used again for the generator's own loss, or the model takes gradients itself.

distribution_validation:
  title: Do not validate a distribution's arguments
  kind: step
  edit_class: exact
  level: suggestion
  explanation: >-
    A distribution checks its parameters when it is built, and each sample in `log_prob`. Every check
    runs several operators and reads the result on the host. Without them, a NaN from a diverged model
    may pass on where it raised a ValueError.
  example: |2
    -policy = Categorical(logits=logits)
    +policy = Categorical(logits=logits, validate_args=False)
  limits: It is quiet inside a `try` block, and if the script chooses `validate_args` itself.

create_on_device:
  title: Create the tensor on its device
  kind: lint
  level: suggestion
  edit_class: exact
  needs_gpu: true
  explanation: >-
    A tensor that is filled on the host and then moved costs a copy, and the copy waits for all the
    work queued on the GPU. Passing device= fills it where it is needed.
  example: |2
    -where = torch.arange(length).to(ids.device)
    +where = torch.arange(length, device=ids.device)
  limits: >-
    It is quiet in a dataset. Random factories then draw other numbers from the same distribution. There
    is no fix with `generator=` or `requires_grad=True`. The fix is safe only where `zeros`, `ones`,
    `full` or `eye` of a common dtype is moved at once, by `.to()` with what the file only ever sets to
    a string or a `torch.device`.

zero_grad_to_none:
  title: Drop the gradients instead of zeroing them
  kind: lint
  edit_class: exact
  goals: [speed, memory]
  explanation: Zeroing writes every gradient, and the backward pass must then add to it.
  example: |2
    -optimizer.zero_grad(set_to_none=False)
    +optimizer.zero_grad(set_to_none=True)
  limits: There is no fix if a layer may sit a step out.

foreach_parameter_loop:
  title: Update the parameters together
  kind: step
  edit_class: reordered_arithmetic
  min_torch: [2, 1]
  explanation: Hand-written SGD and moving averages launch kernels for each parameter. Foreach launches a few.
  example: |2
    -for average, p in zip(ema.parameters(), model.parameters()):
    -    average.mul_(decay).add_(p, alpha=1 - decay)
    +updated = list(ema.parameters())
    +sources = list(model.parameters())
    +torch._foreach_mul_(updated, decay)
    +torch._foreach_add_(updated, sources, alpha=1 - decay)
  limits: >-
    It also rewrites averages that are kept by name, in a state dict or a dict of the script's own. The
    gain needs a GPU; on a CPU there is rarely any.

native_clipping:
  title: Clip the gradients together
  kind: step
  edit_class: reordered_arithmetic
  min_torch: [1, 7]
  explanation: torch's own calls clamp or scale all gradients with a few kernels.
  example: |2
    -for p in model.parameters():
    -    p.grad.data.clamp_(-1, 1)
    +torch.nn.utils.clip_grad_value_(model.parameters(), 1)
  limits: A loop that scales by a norm keeps the script's own factor. `parameter_sum` rewrites the norm.

parameter_sum:
  title: Sum over all parameters at once
  kind: step
  edit_class: reordered_arithmetic
  min_torch: [2, 1]
  explanation: >-
    An L1 or L2 penalty runs several operators for each parameter, forward and backward. A gradient norm
    often waits for the GPU each time, too.
  example: |2
    -penalty = sum(p.pow(2).sum() for p in model.parameters())
    +penalty = torch.cat([p.flatten() for p in model.parameters()]).square().sum()
  limits: It does not move the penalty into the optimizer's `weight_decay`, which would change the loss that is logged.

fused_adamw:
  title: Use the fused optimizer
  kind: switch
  is_main: true
  options:
    - {framework: transformers, option: optim, off_values: [adamw_torch], on_value: adamw_torch_fused}
  edit_class: reordered_arithmetic
  min_torch: [2, 0]
  level: suggestion
  group: optimizer
  relieves: [launch, host]
  min_torch_on_cpu: [2, 4]
  explanation: >-
    With fused=True, Adam and AdamW update each parameter in one pass instead of about ten. On a CPU
    this needs torch 2.4. Loading an optimizer state that was saved without it turns it off again.
  example: |2
    -optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4)
    +optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4, fused=True)
  limits: >-
    It also finds optimizers that a factory builds. It is quiet if an implementation was chosen, or with
    complex or sparse parameters. There is no fix if Lightning clips the gradients in a chosen
    precision, or, before torch 2.4, if the model is moved to its device afterwards.

foreach_adamw:
  title: Use the foreach optimizer
  kind: switch
  edit_class: reordered_arithmetic
  min_torch: [1, 12]
  level: on_request
  group: optimizer
  explanation: It updates all parameters with a few kernels, for some more memory.
  example: |2
    -optimizer = torch.optim.AdamW(model.parameters(), foreach=False)
    +optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
  limits: It is the default on a GPU, so there it is found only if it was turned off.

adamw_8bit:
  title: Use 8-bit AdamW
  kind: switch
  options:
    - {framework: transformers, option: optim, off_values: [adamw_torch, adamw_torch_fused], on_value: adamw_bnb_8bit, only_on: cuda}
  edit_class: changes_training
  level: on_request
  goals: [memory]
  group: optimizer
  needs_gpu: true
  needs_tool: bitsandbytes
  explanation: It quantizes the optimizer's state to a quarter. Saved optimizer states do not carry over.
  example: |2
    -optimizer = torch.optim.AdamW(model.parameters())
    +optimizer_class = torch.optim.AdamW
    +if torch.cuda.is_available():
    +    from bitsandbytes.optim import AdamW8bit as optimizer_class
    +optimizer = optimizer_class(model.parameters())

paged_adamw:
  title: Use paged AdamW
  kind: switch
  options:
    - {framework: transformers, option: optim, off_values: [adamw_torch, adamw_torch_fused], on_value: paged_adamw_32bit, only_on: cuda}
  edit_class: changes_training
  level: on_request
  goals: [memory]
  group: optimizer
  needs_gpu: true
  needs_tool: bitsandbytes
  explanation: Its state moves to the host when the GPU is full. Saved optimizer states do not carry over.
  example: |2
    -optimizer = torch.optim.AdamW(model.parameters())
    +optimizer_class = torch.optim.AdamW
    +if torch.cuda.is_available():
    +    from bitsandbytes.optim import PagedAdamW as optimizer_class
    +optimizer = optimizer_class(model.parameters())

pandas_row_access:
  title: Take the columns as arrays once
  kind: step
  edit_class: reordered_arithmetic
  explanation: Each `.iloc` or `.loc` goes through pandas' indexing, and a row becomes a new Series.
  example: |2
     def __init__(self, frame):
         self.frame = frame
    +    self.label_values = self.frame["label"].to_numpy()
     def __getitem__(self, index):
    -    return self.frame.iloc[index]["label"]
    +    return self.label_values[index]
  limits: >-
    There is no fix if the frame may change, a column is read only under a condition, or a row is used
    as a Series.

index_whole_batches:
  title: Index whole batches of tensors
  kind: step
  edit_class: reordered_arithmetic
  min_torch: [1, 10]
  relieves: [input]
  group: loading
  explanation: >-
    A loader takes one row at a time from each tensor, and then stacks the rows. Given the row numbers
    as its dataset, it hands a batch of them to the dataset at once. The order of the samples,
    the batch size and the random numbers stay the same.
  example: |2
    -loader = DataLoader(rows, batch_size=256, shuffle=True)
    +loader = DataLoader(range(len(rows)), batch_size=256, shuffle=True, collate_fn=rows.__getitem__)
  limits: >-
    It needs a TensorDataset, a dataset whose `__getitem__` only indexes and converts tensors, arrays or
    frames, or one that a profile showed to take a list of indices. It is quiet for batches under 8 and
    with a `collate_fn`. There is no fix if the code uses `loader.dataset` for more than its length.

dataset_on_device:
  title: Keep the dataset on the GPU
  kind: step
  edit_class: reordered_arithmetic
  level: suggestion
  prerequisites: [index_whole_batches]
  relieves: [input, synchronization]
  group: copying
  needs_gpu: true
  explanation: Each copy of a batch waits for the GPU. A small dataset can be copied once, and indexed there.
  example: |2
    -rows = TensorDataset(x, y)
    +rows = TensorDataset(x.to(device), y.to(device))
  limits: >-
    It needs a TensorDataset that only the training loader reads, without workers or pinning, and takes
    at most a quarter of the free memory.

preprocess_once:
  title: Compute the samples once
  kind: step
  edit_class: reordered_arithmetic
  min_torch: [1, 11]
  relieves: [input]
  group: loading
  explanation: >-
    If nothing in a sample is random, every epoch computes the same tensors. They can be computed
    before the training, and indexed a batch at a time.
  example: |2
    -loader = DataLoader(images, batch_size=64, shuffle=True)
    +samples = (images[index] for index in range(len(images)))
    +prepared = TensorDataset(*default_collate(list(samples)))
    +loader = DataLoader(range(len(prepared)), batch_size=64, shuffle=True, collate_fn=prepared.__getitem__)
  limits: >-
    The profile fetches a dozen samples twice and watches the random generators. There is no fix if
    preparing would take over 30 s or 1 GB. `optimize` tries it only if the training is long enough to
    win that time back.

decode_once:
  title: Decode the samples once
  kind: step
  edit_class: reordered_arithmetic
  relieves: [input]
  explanation: >-
    The statements of `__getitem__` before the first random one give the same result in every epoch.
    They run once, and the augmentation stays as random as it was.
  example: |2
     def __init__(self, paths):
         self.paths = paths
    +    self.prepared_samples = [self.prepare_sample(index) for index in range(len(self))]
    +def prepare_sample(self, index):
    +    image = resize(read_image(self.paths[index]), 64)
    +    return image
     def __getitem__(self, index):
    -    image = resize(read_image(self.paths[index]), 64)
    +    image = self.prepared_samples[index]
         return random_flip(image)
  limits: >-
    The limits of `preprocess_once` apply. There is no fix if a later statement changes the sample in
    place. It does not split a `Compose`.

pad_to_longest:
  title: Pad each batch only to its longest row
  kind: step
  edit_class: reordered_arithmetic
  min_torch: [1, 11]
  goals: [speed, memory]
  relieves: [compute, memory_bandwidth]
  explanation: >-
    A model computes the padding and then masks it. A small function drops the columns in which no row
    of the batch has a token or a label.
  example: |2
    -trainer = Trainer(model, args, train_dataset=rows)
    +trainer = Trainer(model, args, train_dataset=rows, data_collator=pad_to_longest)
  limits: >-
    It needs samples that are dicts with an `attention_mask`, padded on the right, and also edits a
    plain DataLoader. If padding is labelled, and so trained on, nothing is dropped. It is quiet if
    under 20% of the tokens are padding.

group_by_length:
  title: Batch rows of like length
  kind: switch
  options:
    - {framework: transformers, option: train_sampling_strategy, off_values: [random], on_value: group_by_length, unless: {packing: true}}
    - {framework: transformers, option: group_by_length, unless: {packing: true}}
  edit_class: changes_training
  level: on_request
  relieves: [compute, memory_bandwidth]
  group: lengths
  explanation: Less is padded, but the samples come in another order, and a batch is less mixed.
  example: |2
    -args = TrainingArguments("out")
    +args = TrainingArguments("out", train_sampling_strategy="group_by_length")
  limits: The profile tells the option's name, which transformers 5 changed. It is quiet if rows are packed.

sequence_packing:
  title: Pack short rows together
  kind: switch
  options:
    - {framework: transformers, option: packing}
  edit_class: changes_training
  level: on_request
  relieves: [compute, memory_bandwidth]
  group: lengths
  explanation: TRL joins rows into full sequences. Nothing is padded, but each update sees more samples.
  example: |2
    -args = SFTConfig("out")
    +args = SFTConfig("out", packing=True)
  limits: It applies only to a trainer whose configuration has that option.

dataloader_workers:
  title: Load batches in worker processes
  kind: switch
  is_main: true
  hint: loader workers
  applies_to: [DataLoader]
  turned_on_by: [num_workers, dataloader_num_workers]
  options:
    - {framework: transformers, option: dataloader_num_workers, off_values: [0], on_value: 8}
  edit_class: reordered_arithmetic
  level: suggestion
  relieves: [input]
  group: loading
  explanation: >-
    Workers prepare the next batches while the model trains. The samples and their order stay; random
    augmentations come from the workers' own generators. Their number is what keeps up with the rest of
    the step and one more, up to 16. It is 8 if the samples could not be timed.
  example: |2
    -loader = DataLoader(dataset, batch_size=64)
    +loader = DataLoader(dataset, batch_size=64, num_workers=min(8, os.cpu_count() or 1))
  limits: >-
    It is quiet for tensors in memory. A script without a main guard, or with lambdas, gets workers
    only on platforms that fork. There is no fix if the dataset has device tensors, a cache, an open
    file or its own random generator, or is an iterable that does not divide itself among workers.

non_blocking:
  title: Copy batches from pinned memory, without blocking
  kind: switch
  options:
    - {framework: transformers, option: dataloader_pin_memory}
  edit_class: exact
  group: copying
  level: suggestion
  relieves: [input, launch, synchronization]
  needs_gpu: true
  explanation: An ordinary copy waits for all queued work. The two settings help only together.
  example: |2
    -loader = DataLoader(dataset)
    +loader = DataLoader(dataset, pin_memory=torch.cuda.is_available())
     for x, y in loader:
    -    x = x.to(device)
    +    x = x.to(device, non_blocking=True)
  limits: >-
    Only copies of the loader's batches change, never a copy back to the host. There is no fix for
    scripts that may use MPS.

persistent_workers:
  title: Keep the loader's workers between epochs
  kind: switch
  options:
    - {framework: transformers, option: dataloader_persistent_workers, unless: {dataloader_num_workers: 0}}
  edit_class: changes_training
  min_torch: [1, 7]
  level: on_request
  relieves: [input]
  explanation: >-
    It saves starting them again, which matters with short epochs. The loader then draws fewer random
    numbers, so later epochs are shuffled differently.
  example: |2
    -loader = DataLoader(dataset, num_workers=4)
    +loader = DataLoader(dataset, num_workers=4, persistent_workers=True)
  limits: There is no fix if the script changes its dataset between epochs.

tf32_matmul:
  title: Allow TF32 in matrix products
  kind: switch
  options:
    - {framework: transformers, option: tf32, off_values: [null], only_on: ampere}
  edit_class: reduced_precision
  min_torch: [1, 12]
  level: suggestion
  relieves: [compute]
  needs_gpu: true
  min_compute_capability: 8
  explanation: TF32 rounds the inputs of a product to 10 bits of mantissa. Everything else stays float32.
  example: |2
    +torch.set_float32_matmul_precision("high")
     for x, y in loader:
  limits: It is quiet for models of convolutions alone, which use TF32 by default.

bf16_mixed_precision:
  title: Run the forward pass in bfloat16
  kind: switch
  is_main: true
  hint: mixed precision
  turned_on_by: [autocast, GradScaler, amp, half, bfloat16, float16, bf16, fp16, precision, mixed_precision]
  options:
    - {framework: lightning, option: precision, off_values: [null, 32, '32', 32-true], on_value: bf16-mixed, only_on: ampere}
    - {framework: transformers, option: bf16, only_on: ampere}
    - {framework: accelerate, option: mixed_precision, off_values: [null, 'no'], on_value: bf16, only_on: ampere}
  edit_class: reduced_precision
  min_torch: [2, 1]
  level: suggestion
  goals: [speed, memory]
  group: autocast
  relieves: [compute, memory_bandwidth]
  needs_gpu: true
  min_compute_capability: 8
  explanation: >-
    Autocast runs products and convolutions in bfloat16, and halves the activations. Parameters stay
    float32. Its casts add kernels, so a step that is bound by launches can get slower. On a CPU or an
    older GPU the edited script runs as before.
  example: |2
    +use_bf16 = torch.cuda.is_available() and torch.cuda.get_device_capability()[0] >= 8
     for x, y in loader:
    -    loss = criterion(model(x), y)
    +    with torch.autocast("cuda", dtype=torch.bfloat16, enabled=use_bf16):
    +        loss = criterion(model(x), y)
         loss.backward()
  limits: >-
    It also turns on the project's own flag, such as `--amp`, or an autocast block that is switched off.
    Results that reach NumPy, a running sum or another model are cast back to float32. There is no fix
    for a loss that takes the output of `nn.Sigmoid`.

fp16_mixed_precision:
  title: Run the forward pass in float16
  kind: switch
  turned_on_by: [autocast, GradScaler, amp, half, bfloat16, float16, bf16, fp16, precision, mixed_precision]
  options:
    - {framework: lightning, option: precision, off_values: [null, 32, '32', 32-true], on_value: 16-mixed, only_on: cuda}
    - {framework: transformers, option: fp16, only_on: cuda}
    - {framework: accelerate, option: mixed_precision, off_values: [null, 'no'], on_value: fp16, only_on: cuda}
  edit_class: reduced_precision
  level: on_request
  goals: [speed, memory]
  group: autocast
  relieves: [compute, memory_bandwidth]
  needs_gpu: true
  min_compute_capability: 7
  min_torch: [2, 3]
  explanation: >-
    For GPUs without bfloat16, such as the T4 and V100. A scaler keeps small gradients from vanishing,
    and is undone before they are clipped. It skips the steps that overflow.
  example: |2
    +scaler = torch.amp.GradScaler("cuda", enabled=torch.cuda.is_available())
     for x, y in loader:
    -    loss = criterion(model(x), y)
    -    loss.backward()
    -    optimizer.step()
    +    with torch.autocast("cuda", dtype=torch.float16, enabled=scaler.is_enabled()):
    +        loss = criterion(model(x), y)
    +    scaler.scale(loss).backward()
    +    scaler.step(optimizer)
    +    scaler.update()
  limits: The limits of bfloat16 apply, and the step must have one plain optimizer.

cudnn_benchmark:
  title: Let cuDNN time its algorithms
  kind: switch
  options:
    - {framework: lightning, option: benchmark, off_values: [null]}
  edit_class: reordered_arithmetic
  level: suggestion
  relieves: [compute]
  needs_gpu: true
  explanation: cuDNN tries its algorithms once for each shape, and keeps the fastest.
  example: |2
    +torch.backends.cudnn.benchmark = True
     for x, y in loader:
  limits: >-
    It is quiet without convolutions, or if the script sets this or determinism itself. It is marked as
    having no effect if the input's shape varies.

channels_last:
  title: Store the model channels last
  kind: switch
  is_main: true
  turned_on_by: [channels_last]
  edit_class: reordered_arithmetic
  min_torch: [1, 5]
  level: on_request
  relieves: [compute, memory_bandwidth]
  explanation: >-
    Convolutions on tensor cores, and on many CPUs, work in this layout and otherwise convert to it
    each time. Activations follow the layout of the weights.
  example: |2
    -model = ResNet()
    +model = ResNet().to(memory_format=torch.channels_last)
  limits: >-
    A `.view()` of an activation may raise in this layout, so it becomes `.reshape()`. There is no fix
    for a model with 3D convolutions.

gradient_checkpointing:
  title: Checkpoint the layers
  kind: switch
  turned_on_by: [checkpoint, checkpoint_sequential]
  options:
    - {framework: transformers, option: gradient_checkpointing, also: {gradient_checkpointing_kwargs: '{"use_reentrant": False}'}}
  edit_class: reordered_arithmetic
  min_torch: [2, 0]
  level: on_request
  goals: [memory]
  explanation: Each layer's activations are computed again in the backward pass, for about a third more time.
  example: |2
     for layer in self.layers:
    -    x = layer(x)
    +    x = checkpoint(layer, x, use_reentrant=False)
  limits: There is no fix with BatchNorm, whose statistics would be updated twice.

no_checkpointing:
  title: Stop checkpointing activations
  kind: switch
  options:
    - {framework: transformers, option: activation_checkpointing, off_values: [true], on_value: false}
    - {framework: transformers, option: gradient_checkpointing, off_values: [true], on_value: false}
  edit_class: reordered_arithmetic
  level: suggestion
  relieves: [mode, compute, memory_bandwidth, launch, host]
  turns_off: activation_checkpointing
  explanation: Where the activations fit in memory, computing them twice only costs about a third more time.
  example: |2
    -args = TrainingArguments("out", gradient_checkpointing=True)
    +args = TrainingArguments("out", gradient_checkpointing=False)
  limits: >-
    It also finds checkpointing that is on by default, as in TRL. It is marked as having no effect if
    the profile used over 40% of the memory, or over 20% if shapes vary.

activation_offloading:
  title: Keep activations on the host
  kind: switch
  # The pinned copies are contiguous, so a product with a transposed weight sums in another order.
  edit_class: reordered_arithmetic
  min_torch: [1, 10]
  level: on_request
  goals: [memory]
  needs_gpu: true
  explanation: Saved tensors are copied to the host and back, which frees the GPU but costs much time.
  example: |2
    -loss = criterion(model(x), y)
    +with torch.autograd.graph.save_on_cpu(pin_memory=torch.cuda.is_available()):
    +    loss = criterion(model(x), y)

larger_batch:
  title: Double the batch and halve the accumulation
  kind: step
  edit_class: changes_training
  level: on_request
  relieves: [launch, host]
  explanation: >-
    Each update sees as many samples, in fewer passes. BatchNorm's statistics change, and so does
    whatever is counted in batches.
  example: |2
    -batch_size, accumulation = 8, 4
    +batch_size, accumulation = 16, 2

ddp_no_sync:
  title: Average gradients only before the update
  kind: step
  edit_class: reordered_arithmetic
  min_torch: [1, 2]
  relieves: [communication]
  explanation: DDP averages gradients in each backward pass. While they accumulate, only the last needs it.
  example: |2
    -loss = criterion(model(x), y) / accumulation
    -loss.backward()
    +with nullcontext() if (step + 1) % accumulation == 0 else model.no_sync():
    +    loss = criterion(model(x), y) / accumulation
    +    loss.backward()

find_unused_parameters:
  title: Stop searching for unused parameters
  kind: switch
  options:
    - {framework: lightning, option: strategy, off_values: [ddp_find_unused_parameters_true], on_value: ddp}
    - {framework: transformers, option: ddp_find_unused_parameters, off_values: [true], on_value: false}
  edit_class: exact
  relieves: [communication, launch, host]
  explanation: The search walks the whole graph on every step, and adds a collective of its own.
  example: |2
    -model = DDP(model, find_unused_parameters=True)
    +model = DDP(model)
  limits: >-
    It applies only to a model of the project's own that calls no layer under a condition. A trial then
    shows whether it uses every layer.

compile_blocks:
  title: Compile the repeated blocks
  kind: switch
  turned_on_by: [compile, torch_compile, CUDAGraph, make_graphed_callables, graphed_step, graphed_gradients]
  edit_class: reordered_arithmetic
  level: suggestion
  group: compiler
  startup_s: 15
  may_outdo_others: true
  relieves: [launch, host, memory_bandwidth]
  min_torch: [2, 5]
  needs_tool: compiler
  explanation: Blocks of one class share their compiled code, so a deep model waits for one of them only.
  example: |2
    +for block in model.layers:
    +    block.compile()
     for x, y in loader:
  limits: It needs eight blocks or more. Evaluation compiles once more.

torch_compile:
  title: Compile the model
  kind: switch
  is_main: true
  hint: torch.compile
  turned_on_by: [compile, torch_compile, CUDAGraph, make_graphed_callables, graphed_step, graphed_gradients]
  options:
    - {framework: transformers, option: torch_compile}
  edit_class: reordered_arithmetic
  min_torch: [2, 0]
  level: suggestion
  group: compiler
  startup_s: 30
  may_outdo_others: true
  relieves: [launch, host, memory_bandwidth]
  needs_tool: compiler
  explanation: >-
    The compiler fuses small operators, after a wait on the first step. Only the training step calls
    the compiled model, so checkpoints keep their keys, and evaluation and generation do not compile
    again.
  example: |2
    +compiled_model = torch.compile(model)
     for x, y in loader:
    -    logits = model(x)
    +    logits = compiled_model(x)
  limits: >-
    It also edits Lightning's `fit`, turns on the project's own flag, and reaches models that are called
    through a method or a wrapper. There is no fix for DataParallel on several GPUs, or for a call whose
    second derivative is taken.

torch_compile_reduce_overhead:
  title: Compile the model, with CUDA graphs
  kind: switch
  turned_on_by: [compile, torch_compile, CUDAGraph, make_graphed_callables, graphed_step, graphed_gradients]
  options:
    - {framework: transformers, option: torch_compile, also: {torch_compile_mode: '"reduce-overhead"'}}
  edit_class: reordered_arithmetic
  min_torch: [2, 0]
  level: on_request
  group: compiler
  startup_s: 30
  may_outdo_others: true
  prerequisites: [create_on_device]
  relieves: [launch]
  needs_gpu: true
  needs_tool: compiler
  explanation: The forward and backward passes are replayed as graphs. It needs fixed shapes, and more memory.
  example: |2
    +compiled_model = torch.compile(model, mode="reduce-overhead")
  limits: There is no fix if the step calls a model more than once, since a replay overwrites its outputs.

torch_compile_max_autotune:
  title: Compile and tune the model, with CUDA graphs
  kind: switch
  turned_on_by: [compile, torch_compile, CUDAGraph, make_graphed_callables, graphed_step, graphed_gradients]
  options:
    - {framework: transformers, option: torch_compile, also: {torch_compile_mode: '"max-autotune"'}}
  edit_class: reordered_arithmetic
  min_torch: [2, 0]
  level: on_request
  group: compiler
  startup_s: 300
  may_outdo_others: true
  prerequisites: [create_on_device]
  relieves: [launch, compute]
  needs_gpu: true
  needs_tool: compiler
  explanation: It also times candidate kernels for each product, which takes minutes.
  example: |2
    +compiled_model = torch.compile(model, mode="max-autotune")

torch_compile_max_autotune_no_cudagraphs:
  title: Compile and tune the model
  kind: switch
  turned_on_by: [compile, torch_compile, CUDAGraph, make_graphed_callables, graphed_step, graphed_gradients]
  options:
    - {framework: transformers, option: torch_compile, also: {torch_compile_mode: '"max-autotune-no-cudagraphs"'}}
  edit_class: reordered_arithmetic
  min_torch: [2, 1]
  level: on_request
  group: compiler
  startup_s: 300
  may_outdo_others: true
  relieves: [compute]
  needs_gpu: true
  needs_tool: compiler
  explanation: The same tuning, for a model whose shapes vary or whose memory is tight.
  example: |2
    +compiled_model = torch.compile(model, mode="max-autotune-no-cudagraphs")

cuda_graph_step:
  title: Replay the step as a CUDA graph
  kind: step
  is_main: true
  edit_class: reordered_arithmetic
  min_torch: [2, 1]
  min_torch_on_cpu: [2, 4]
  level: suggestion
  group: replay
  prerequisites: [distribution_validation, create_on_device]
  may_outdo_others: true
  relieves: [launch, synchronization]
  needs_gpu: true
  explanation: >-
    The forward and backward passes become a function, which a small helper, `graphed_step.py`, captures
    after three calls and then replays with one launch. Adam and AdamW are captured too. Any other
    optimizer stays outside, as do schedulers, scalers and logging. Batches may be nested, and may come
    in up to eight shapes. On a CPU the function runs as written. It is marked as having no effect
    unless the profile is bound by launches.
  example: |2
    +@graphed_step
    +def train_step(model, x, y, optimizer):
    +    loss = criterion(model(x), y)
    +    optimizer.zero_grad()
    +    loss.backward()
    +    optimizer.step()
    +    return loss
    +
     for x, y in loader:
    -    loss = criterion(model(x), y)
    -    optimizer.zero_grad()
    -    loss.backward()
    -    optimizer.step()
    +    loss = train_step(model, x, y, optimizer)
  limits: >-
    There is no fix on several GPUs, or if the captured part branches on data, reads from the GPU, has
    side effects in Python, or uses a Python value that changes from step to step, such as a counter or
    a number from `random`.

constant_in_forward:
  title: Build the constant once
  kind: step
  edit_class: exact
  min_torch: [1, 12]
  group: replay
  explanation: >-
    Masks, position tables and schedules depend only on sizes and settings. A cached function builds
    them once for each of those, and stays out of checkpoints.
  example: |2
    +@functools.lru_cache(maxsize=16)
    +@torch.inference_mode(False)
    +def cached_mask(length, device):
    +    return torch.ones(length, length, device=device).triu(1).bool()
    +
    -mask = torch.ones(length, length, device=x.device).triu(1).bool()
    +mask = cached_mask(length, x.device)
  limits: >-
    It also finds any function that gave the same tensor for the same plain arguments in each step. It
    is quiet beside CUDA graphs and TorchScript, and if the result is changed in place.

ddp:
  title: Use DistributedDataParallel
  kind: switch
  advice_only: true
  needs_gpu: true
  explanation: >-
    With a process for each GPU, nothing is copied but gradients, and the GPUs do not share one
    interpreter. Start the script with `torchrun --nproc-per-node N`.
  example: |2
    -model = nn.DataParallel(model.cuda())
    -loader = DataLoader(dataset, batch_size=256, shuffle=True)
    +dist.init_process_group()
    +torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    +model = DistributedDataParallel(model.cuda())
    +loader = DataLoader(dataset, 256 // dist.get_world_size(), sampler=DistributedSampler(dataset))

fsdp:
  title: Shard the model with FSDP
  kind: switch
  advice_only: true
  level: on_request
  goals: [memory]
  needs_gpu: true
  explanation: Each rank keeps only its share of the state, and gathers a layer when it needs it.
  example: |2
    -model = DistributedDataParallel(model)
    +for layer in model.layers:
    +    fully_shard(layer)
    +fully_shard(model)

cat_in_loop:
  title: Join the parts once
  kind: step
  advice_only: true
  explanation: Each pass copies all the earlier ones, so the time grows with the square of their number.
  example: |2
    -for x in loader:
    -    outputs = torch.cat([outputs, model(x)])
    +outputs = torch.cat([model(x) for x in loader])
  limits: It is quiet if each pass uses the whole tensor, as generation does.

boolean_mask_sync:
  title: Keep the shape fixed
  kind: step
  advice_only: true
  level: suggestion
  relieves: [synchronization]
  needs_gpu: true
  explanation: The host must learn how many elements match before it can go on. CUDA graphs cannot hold this.
  example: |2
    -loss = losses[targets != 0].mean()
    +loss = (losses * (targets != 0)).sum() / (targets != 0).sum()

tensor_branch_sync:
  title: Decide on the device
  kind: step
  advice_only: true
  level: suggestion
  relieves: [synchronization]
  needs_gpu: true
  explanation: An `if` on a tensor is a hidden `.item()`, and it breaks a compiled graph in two.
  example: |2
    -if x.norm() > 1:
    -    x = x / x.norm()
    +x = x / x.norm().clamp(min=1)

element_loop:
  title: Work on the whole tensor
  kind: step
  advice_only: true
  explanation: Each index costs several operators and their gradients, whatever the size of the data.
  example: |2
    -for i in range(len(x)):
    -    out[i] = x[i] @ w[i]
    +out = (x * w).sum(-1)
  limits: It is quiet if a pass needs the result of the one before.

unaligned_vocabulary:
  title: Pad the vocabulary
  kind: step
  advice_only: true
  level: suggestion
  needs_gpu: true
  explanation: >-
    Tensor cores are fastest on widths that are multiples of 8, or better 64. Padding changes the
    checkpoint's shapes, so it is for a new training.
  example: |2
    -vocab_size = 50257
    +vocab_size = 50304

accidental_float64:
  title: Use float32
  kind: step
  advice_only: true
  explanation: Float64 doubles the memory traffic, and most GPUs compute it 30 to 60 times more slowly.
  example: |2
    -noise = torch.from_numpy(np.random.randn(64, 100))
    +noise = torch.from_numpy(np.random.randn(64, 100)).float()

fill_at_once:
  title: Build the tensor at once
  kind: transformation
  edit_class: reordered_arithmetic
  explanation: >-
    Each index into a tensor costs several operators. The loop fills nested lists instead, or a NumPy
    array that shares the tensor's memory.
  example: |2
     ids = torch.zeros(len(batch), 40, dtype=torch.long)
    +ids_lists = ids.tolist()
     for row, sentence in enumerate(batch):
         for column, word in enumerate(sentence):
    -        ids[row][column] = vocabulary[word]
    +        ids_lists[row][column] = vocabulary[word]
    +ids = ids.new_tensor(ids_lists)

join_once:
  title: Join the parts once
  kind: transformation
  edit_class: reordered_arithmetic
  explanation: Each pass copies all the earlier parts, so the time grows with the square of their number.
  example: |2
    +table_parts = [table]
     for block in blocks:
    -    table = torch.cat((table, block))
    +    table_parts.append(block)
    +table = torch.cat(table_parts)
  limits: The loop may use the tensor, array or data frame for nothing else.

batch_rows:
  title: Compute all rows at once
  kind: transformation
  edit_class: reordered_arithmetic
  explanation: A loop over rows runs each operator once for each row, and `torch.vmap` once for all.
  example: |2
    -terms = torch.stack([score(a, b) for a, b in zip(users, items)])
    +terms = torch.vmap(lambda a, b: score(a, b))(users, items)
  limits: The rows' results must be stacked, joined or added up.

cache_results:
  title: Cache the function's results
  kind: transformation
  edit_class: reordered_arithmetic
  explanation: The function is called with the same numbers again and again.
  example: |2
    +@functools.lru_cache(maxsize=128)
     def position_table(length, width):
  limits: >-
    Half of the calls must repeat an earlier one. The function may read only its arguments and
    constants, and call only torch, NumPy, SciPy and `math`.

trim_padding:
  title: Drop the columns that hold only padding
  kind: transformation
  edit_class: reordered_arithmetic
  explanation: Every layer works on columns that the mask then hides.
  example: |2
     def forward(self, tokens):
    +    length = int((tokens != 0).any(0).cumsum(0).argmax()) + 1
    +    tokens = tokens[:, :length]
  limits: On a GPU, reading the length makes the host wait once in each call.

compile_function:
  title: Compile the function
  kind: transformation
  edit_class: reordered_arithmetic
  startup_s: 15
  needs_tool: compiler
  explanation: The compiler fuses the small operators of a function outside the model, such as a loss.
  example: |2
    +@torch.compile
     def box_loss(predicted, target):
  limits: It is tried last, and only if the training is long enough to pay for its trial.
