// Where a card's arithmetic differs from the CPU's, and what its kernels are called.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "memory.h"

namespace gpu {
using Stack = torch::jit::Stack;

inline c10::IValue map_tensors(const c10::IValue& value, const std::function<Tensor(const Tensor&)>& change) {
  if (value.isTensor()) return value.toTensor().defined() ? change(value.toTensor()) : value;
  if (!value.isList()) return value;
  auto list = value.toList().copy();
  for (size_t i = 0; i < list.size(); i++) list.set(i, map_tensors(list.get(i), change));
  return list;
}

inline Stack map_tensors(const Stack& values, const std::function<Tensor(const Tensor&)>& change) {
  Stack changed;
  for (auto& value : values) changed.push_back(map_tensors(value, change));
  return changed;
}

inline Stack on_cpu(const c10::OperatorHandle& op, Stack arguments) {
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &arguments);
  return arguments;
}

inline bool is_half(at::ScalarType type) { return type == at::kHalf || type == at::kBFloat16; }

// TF32 keeps 10 of float32's 23 bits.
inline Tensor rounded_to_tf32(const Tensor& tensor) {
  return tensor.view(at::kInt).add(1 << 12).bitwise_and_(-(1 << 13)).view(at::kFloat);
}

// How one call is computed. The script's settings are read at the launch, so a graph keeps them.
class Arithmetic {
 public:
  Arithmetic(const c10::OperatorHandle& op, const Stack& arguments) : op_(op) {
    static const std::set<std::string> products{"aten::mm", "aten::bmm", "aten::addmm", "aten::baddbmm"};
    const auto& name = op.schema().name();
    is_convolution_ = name == "aten::convolution" || name == "aten::convolution_backward";
    is_product_ = is_convolution_ || products.contains(name);
    is_softmax_ = name.ends_with("_softmax") || name.ends_with("_softmax_backward_data");
    if (!is_product_ && !is_softmax_) return;
    type_ = arguments[0].toTensor().scalar_type();
    auto& settings = at::globalContext();
    auto precision = settings.float32Precision(at::Float32Backend::CUDA, is_convolution_ ? at::Float32Op::CONV : at::Float32Op::MATMUL);
    uses_tf32_ = is_product_ && type_ == at::kFloat && precision == at::Float32Precision::TF32;
    if (is_convolution_ && settings.benchmarkCuDNN()) search_algorithms(arguments);
  }

  Stack compute(Stack arguments) const {
    if (op_.schema().is_mutable() || !(is_product_ || is_softmax_)) return on_cpu(op_, std::move(arguments));
    auto result_type = type_;
    if (is_softmax_) {  // The last argument may ask for another type than the input's.
      auto& last = arguments.back();
      result_type = last.isBool() ? (last.toBool() ? at::kFloat : type_) : last.toScalarType();
      last = last.isBool() ? c10::IValue(false) : c10::IValue(is_half(result_type) ? at::kFloat : result_type);
    }
    // Tensor cores sum in float32, which a CPU also does far sooner than it sums in 16 bits.
    arguments = map_tensors(arguments, [&](const Tensor& tensor) {
      TORCH_CHECK(is_softmax_ || tensor.scalar_type() == type_, "expected ", op_.schema().name(), "'s arguments to have the same dtype, but got ", type_, " and ", tensor.scalar_type());
      return is_half(tensor.scalar_type()) ? tensor.to(at::kFloat) : uses_tf32_ ? rounded_to_tf32(tensor) : tensor;
    });
    bool had_onednn = at::globalContext().userEnabledMkldnn();
    if (uses_other_algorithm_) at::globalContext().setUserEnabledMkldnn(false);
    auto restore = c10::make_scope_exit([&] { at::globalContext().setUserEnabledMkldnn(had_onednn); });
    return map_tensors(on_cpu(op_, std::move(arguments)), [&](const Tensor& tensor) { return tensor.to(result_type); });
  }

  // After the kernels in tests/data/traces.
  std::string kernel_name() const {
    std::string name = op_.schema().name().substr(std::string("aten::").size());
    if (name == "_local_scalar_dense") return "Memcpy DtoH (Device -> Pinned)";
    if (!is_product_) return "void at::native::vectorized_elementwise_kernel<4, at::native::" + name + ">";
    std::string types = is_half(type_) ? "bf16bf16_bf16f32" : uses_tf32_ ? "f32f32_tf32f32" : type_ == at::kDouble ? "f64f64_f64f64" : "f32f32_f32f32";
    return "sm90_xmma_" + std::string(!is_convolution_ ? "" : name == "convolution" ? "fprop_implicit_" : "wgrad_implicit_") + "gemm_" + types;
  }

 private:
  // cuDNN tries its algorithms once for each shape, with nearly all of the free memory. Which one
  // wins is a matter of luck, and they round differently.
  void search_algorithms(const Stack& arguments) {
    static std::map<std::string, bool> winners;
    auto shape = c10::str(op_.schema().name(), arguments[0].toTensor().sizes(), arguments[1].toTensor().sizes(), type_);
    if (!winners.contains(shape) && !capture) {
      Block(current_stream(), free_bytes(current_device) / 10 * 9);
      empty_cache(current_device);
      winners[shape] = int64_t(now() * 1e6) % 2;
    }
    uses_other_algorithm_ = winners[shape];
  }

  c10::OperatorHandle op_;
  at::ScalarType type_ = at::kFloat;
  bool is_product_, is_convolution_, is_softmax_, uses_tf32_ = false, uses_other_algorithm_ = false;
};
}  // namespace gpu
