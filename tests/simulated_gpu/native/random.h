// The device's random numbers. As on a real card, a seed gives others than it does on the host.
#pragma once

#include <ATen/CPUGeneratorImpl.h>

#include "memory.h"

namespace gpu {
struct Generator : c10::GeneratorImpl {
  static constexpr uint64_t kOtherStream = 0x5bd1e995;
  at::Generator host = at::detail::createCPUGenerator(c10::default_rng_seed_val ^ kOtherStream);

  explicit Generator(c10::DeviceIndex device) : GeneratorImpl({c10::kCUDA, device}, c10::DispatchKeySet(c10::DispatchKey::CUDA)) {}
  void set_current_seed(uint64_t seed) override { host.set_current_seed(seed ^ kOtherStream); }
  uint64_t current_seed() const override { return host.current_seed() ^ kOtherStream; }
  uint64_t seed() override { return host.seed() ^ kOtherStream; }
  void set_offset(uint64_t) override {}
  uint64_t get_offset() const override { return 0; }
  void set_state(const c10::TensorImpl& state) override { host.unsafeGetGeneratorImpl()->set_state(state); }
  c10::intrusive_ptr<c10::TensorImpl> get_state() const override { return host.unsafeGetGeneratorImpl()->get_state(); }
  Generator* clone_impl() const override {
    auto* copy = new Generator(device_.index());
    copy->host = host.clone();
    return copy;
  }
};

inline const at::Generator& default_generator(c10::DeviceIndex device) {
  static auto* generators = new at::Generator[kMaxDevices];
  if (device < 0) device = current_device;
  if (!generators[device].defined()) generators[device] = at::make_generator<Generator>(device);
  return generators[device];
}

inline at::Generator host_generator_of(const at::Generator& generator) {
  TORCH_CHECK(generator.device().is_cuda(), "Expected a 'cuda' device type for generator but found 'cpu'");
  return static_cast<Generator*>(generator.unsafeGetGeneratorImpl())->host;
}

// For a CPU kernel that takes no generator, the host's own holds the device's state for a while.
class BorrowedGenerator {
 public:
  explicit BorrowedGenerator(at::Generator device) : device_(std::move(device)) { swap(); }
  ~BorrowedGenerator() { swap(); }

 private:
  void swap() {
    at::Generator host = at::detail::getDefaultCPUGenerator();
    Tensor state = host.get_state();
    host.set_state(device_.get_state());
    device_.set_state(state);
  }
  at::Generator device_;
};
}  // namespace gpu
