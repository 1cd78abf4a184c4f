// CUDA's operators, computed by the CPU's kernels, and graphs that capture them.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/NativeFunctions.h>
#include <torch/library.h>

#include "arithmetic.h"
#include "random.h"

namespace gpu {
// A capture computes too, so that shapes and indices are right, and puts everything back at its end.
inline void undo_after_capture(const Tensor& host) {
  c10::Storage storage = host.storage();
  if (capture->undo.contains(storage.unsafeGetStorageImpl())) return;
  std::string before(static_cast<const char*>(storage.data()), storage.nbytes());
  capture->undo[storage.unsafeGetStorageImpl()] = [=] { memcpy(storage.mutable_data(), before.data(), before.size()); };
}

// What a capture has allocated holds nothing until the first replay.
inline void spoil_after_capture(const Tensor& host) {
  c10::Storage storage = host.storage();
  capture->undo[storage.unsafeGetStorageImpl()] = [=] { memset(storage.mutable_data(), 0xFF, storage.nbytes()); };
}

inline void launch_or_capture(c10::Stream stream, const char* call, const Kernel& kernel) {
  if (!is_capturing(stream)) return launch(stream, call, kernel);
  kernel.compute();
  capture->kernels.push_back(kernel);
}

inline Tensor& copy_(Tensor& to, const Tensor& from, bool non_blocking) {
  constexpr size_t kStagedBytes = 64 << 10;  // A larger copy from pageable memory holds up the host.
  const Tensor& outside = to.is_cuda() ? from : to;
  bool crosses = !outside.is_cuda(), is_pageable = crosses && !is_pinned(outside.storage().data());
  c10::Stream stream = current_stream((from.is_cuda() ? from : to).device());
  std::string memory = is_pageable ? "Pageable" : "Pinned";
  std::string name = !crosses ? "Memcpy DtoD (Device -> Device)"
      : to.is_cuda()          ? "Memcpy HtoD (" + memory + " -> Device)"
                              : "Memcpy DtoH (Device -> " + memory + ")";
  if (is_capturing(stream)) {
    TORCH_CHECK(!is_pageable, "Cannot copy between CPU and CUDA tensors during CUDA graph capture unless the CPU tensor is pinned.");
    undo_after_capture(on_host(to));
  }
  launch_or_capture(stream, "cudaMemcpyAsync", {name, [to = on_host(to), from = on_host(from)] { OnHost hidden; to.copy_(from); }});
  if ((crosses && !non_blocking) || (is_pageable && (!to.is_cuda() || outside.nbytes() > kStagedBytes))) synchronize(stream);
  return to;
}

// One call of an operator, with its tensors as the CPU's kernel sees them.
class Call {
 public:
  Call(const c10::OperatorHandle& op, const Stack& given) : op_(op) {
    const auto& name = op.schema().name();
    bool takes_host_indices = name == "aten::index" || name == "aten::_index_put_impl_" || name.find("ctc") != std::string::npos;
    std::optional<c10::Device> device;
    arguments_ = map_tensors(given, [&](const Tensor& tensor) {
      if (tensor.is_cuda() && !device) device = tensor.device();
      bool belongs = tensor.is_cuda() ? tensor.device() == *device : tensor.dim() == 0 || takes_host_indices;
      TORCH_CHECK(belongs, "Expected all tensors to be on the same device, but found at least two devices, ", tensor.device(), " among them! (in ", name, ")");
      bool is_mask = tensor.scalar_type() == at::kBool && tensor.dim() > 0;
      waits_ |= takes_host_indices && ((!tensor.is_cuda() && tensor.dim() > 0) || (name == "aten::index" && is_mask && !tensors_.empty()));
      OnHost hidden;
      // A number on the host is an argument of the launch, so a graph keeps its value.
      return tensors_.emplace_back(tensor, tensor.is_cuda() || !capture ? on_host(tensor) : tensor.clone()).second;
    });
    waits_ |= op.hasTag(at::Tag::data_dependent_output) || (op.hasTag(at::Tag::dynamic_output_shape) && !takes_host_indices);
    for (auto& argument : arguments_) {
      if (argument.isDevice()) device = device.value_or(argument.toDevice()), argument = c10::Device(c10::kCPU);
    }
    guard_.reset_device(c10::Device(c10::kCUDA, index_of(device.value_or(c10::kCUDA))));
    if (op.hasTag(at::Tag::nondeterministic_seeded)) choose_generator();
  }

  Stack run() {
    c10::Stream stream = current_stream();
    if (waits_) synchronize(stream);
    Arithmetic arithmetic(op_, arguments_);
    auto compute = [arithmetic, arguments = arguments_, borrowed = borrowed_] {
      OnHost hidden;
      std::optional<BorrowedGenerator> swapped;
      if (borrowed) swapped.emplace(*borrowed);
      return arithmetic.compute(arguments);
    };
    if (is_capturing(stream)) return captured(arithmetic.kernel_name(), compute);
    Stack results;
    launch(stream, "cudaLaunchKernel", Kernel{trace::recording ? arithmetic.kernel_name() : "", [&] { results = compute(); }});
    return moved_to_device(results);
  }

 private:
  void choose_generator() {
    auto index = op_.schema().argumentIndexWithName("generator");
    bool is_given = index && arguments_[*index].isGenerator();
    generator_ = host_generator_of(is_given ? arguments_[*index].toGenerator() : default_generator(current_device));
    if (index) arguments_[*index] = *generator_;
    else borrowed_ = generator_;
  }

  Stack captured(const std::string& name, const std::function<Stack()>& compute) {
    for (auto& [given, alias] : tensors_) undo_after_capture(alias);
    if (generator_) {
      capture->undo.emplace(generator_->unsafeGetGeneratorImpl(), [generator = *generator_, state = generator_->get_state()]() mutable { generator.set_state(state); });
    }
    Stack results = moved_to_device(compute());
    std::vector<Tensor> outputs;
    map_tensors(results, [&](const Tensor& result) {
      outputs.push_back(on_host(result));
      if (!capture->undo.contains(outputs.back().storage().unsafeGetStorageImpl())) spoil_after_capture(outputs.back());
      return result;
    });
    capture->kernels.push_back({name, [=] {
      auto output = outputs.begin();
      map_tensors(compute(), [&](const Tensor& result) { OnHost hidden; return (output++)->copy_(result); });
    }});
    return results;
  }

  Stack moved_to_device(const Stack& results) {
    for (auto& [given, alias] : tensors_) {
      if (!given.is_cuda() || given.sizes() == alias.sizes()) continue;
      // The kernel has resized its output, and perhaps moved the bytes.
      if (given.storage().data() != alias.storage().data()) {
        given.storage().set_data_ptr_noswap(adopt(alias.storage()));
        given.storage().set_nbytes(alias.storage().nbytes());
      }
      given.unsafeGetTensorImpl()->set_sizes_and_strides(alias.sizes(), alias.strides(), alias.storage_offset());
    }
    return map_tensors(results, [&](const Tensor& result) {
      for (auto& [given, alias] : tensors_) {
        if (alias.is_same(result)) return given;
      }
      for (auto& [given, alias] : tensors_) {
        if (given.is_cuda() && alias.is_alias_of(result)) return tensor_over(given.storage(), c10::DispatchKey::CUDA, result);
      }
      return on_device(result);
    });
  }

  c10::OperatorHandle op_;
  Stack arguments_;
  std::vector<std::pair<Tensor, Tensor>> tensors_;  // As they were given, and on the host.
  std::optional<at::Generator> generator_, borrowed_;
  c10::OptionalDeviceGuard guard_;
  bool waits_ = false;  // The host needs a value, or a shape that depends on one.
};

inline void any_operator(const c10::OperatorHandle& op, Stack* stack) {
  Stack results = Call(op, torch::jit::pop(*stack, op.schema().arguments().size())).run();
  stack->insert(stack->end(), results.begin(), results.end());
}

inline Tensor empty(at::IntArrayRef size, std::optional<at::ScalarType> type, std::optional<at::Layout>, std::optional<at::Device> device,
                    std::optional<bool>, std::optional<at::MemoryFormat> format) {
  c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_generic(size, &allocator, c10::DispatchKeySet(c10::DispatchKey::CUDA), c10::dtype_or_default(type), format);
}

inline Tensor empty_strided(at::IntArrayRef size, at::IntArrayRef stride, std::optional<at::ScalarType> type, std::optional<at::Layout>,
                            std::optional<at::Device> device, std::optional<bool>) {
  c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_strided_generic(size, stride, &allocator, c10::DispatchKeySet(c10::DispatchKey::CUDA), c10::dtype_or_default(type));
}

inline const Tensor& resize_(const Tensor& tensor, at::IntArrayRef size, std::optional<at::MemoryFormat> format) {
  c10::DeviceGuard guard(tensor.device());
  return at::native::resize_(tensor, size, format);
}

inline Tensor& set_empty(Tensor& tensor) { return at::native::set_tensor_(tensor, at::empty({0}, tensor.options())); }

inline void record_stream(Tensor&, c10::Stream) {}

inline void register_operators() {
  auto& aten = *new torch::Library(torch::Library::IMPL, "aten", c10::DispatchKey::CUDA, __FILE__, __LINE__);
  std::set<std::string> own;
  auto add = [&](const char* name, auto kernel) { own.insert(std::string("aten::") + name), aten.impl(name, kernel); };
  add("copy_", TORCH_FN(copy_));
  // These launch nothing.
  add("empty.memory_format", TORCH_FN(empty));
  add("empty_strided", TORCH_FN(empty_strided));
  add("resize_", TORCH_FN(resize_));
  add("record_stream", TORCH_FN(record_stream));
  add("as_strided", TORCH_FN(at::native::as_strided_tensorimpl));
  add("view", static_cast<Tensor (*)(const Tensor&, at::IntArrayRef)>(at::native::view));
  add("_reshape_alias", TORCH_FN(at::native::_reshape_alias));
  add("unfold", TORCH_FN(at::native::unfold));
  add("view_as_real", TORCH_FN(at::native::view_as_real));
  add("view_as_complex", TORCH_FN(at::native::view_as_complex));
  add("is_set_to", TORCH_FN(at::native::is_set_to));
  add("set_", TORCH_FN(set_empty));
  add("set_.source_Tensor", TORCH_FN(at::native::set_tensor_));
  add("set_.source_Storage", static_cast<Tensor& (*)(Tensor&, at::Storage)>(at::native::set_));
  add("set_.source_Storage_storage_offset", TORCH_FN(at::native::set_storage_cpu_));
  auto& dispatcher = c10::Dispatcher::singleton();
  for (auto& name : dispatcher.getAllOpNames()) {
    auto op = *dispatcher.findOp(name);
    std::string full = c10::toString(name);
    bool is_convolution = full == "aten::convolution" || full == "aten::convolution_backward";
    if (full.starts_with("aten::") && !own.contains(full) && (op.hasKernelForDispatchKey(c10::DispatchKey::CPU) || is_convolution)) {
      aten.impl(full.c_str(), torch::CppFunction::makeFromBoxedFunction<&any_operator>());
    }
  }
}

class Graph {
 public:
  static int64_t new_pool() {
    static int64_t pools = 0;
    return --pools;
  }

  ~Graph() { reset(); }

  void begin(int64_t pool) {
    TORCH_CHECK(current_stream().id(), "CUDA graphs must be captured on a non-default stream.");
    TORCH_CHECK(!capture && !captured_, "This CUDAGraph instance already owns a captured graph, or a capture is under way.");
    device_ = current_device;
    captured_ = std::make_unique<Capture>(Capture{pool, {{device_, current_stream().id()}}});
    memories[device_].pools[pool].graphs++;
    capture = captured_.get();
  }

  void end() {
    OnHost hidden;
    for (auto& [_, undo] : std::exchange(std::exchange(capture, nullptr)->undo, {})) undo();
  }

  void replay() {
    TORCH_CHECK(captured_ && !capture, "Called CUDAGraph::replay without a preceding successful capture.");
    launch(current_stream({c10::kCUDA, device_}), "cudaGraphLaunch", captured_->kernels);
  }

  void reset() {
    if (captured_) memories[device_].pools[captured_->pool].graphs--;
    if (capture == captured_.get()) capture = nullptr;
    captured_ = nullptr;
  }

  int64_t pool() const { return captured_->pool; }

 private:
  std::unique_ptr<Capture> captured_;
  c10::DeviceIndex device_ = 0;
};
}  // namespace gpu
