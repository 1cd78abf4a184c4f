// A CUDA device for a CPU build of torch. Tensors really are on `cuda:0`, so autocast, autograd's
// device threads and the checks of devices are torch's own.
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/impl/alloc_cpu.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/utils/pybind.h>

#include "kernels.h"

namespace {
struct CUDAHooks : at::CUDAHooksInterface {  // Torch looks them up by this name.
  explicit CUDAHooks(at::CUDAHooksArgs) {}
  void init() const override {}
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return gpu::card.devices; }
  bool hasCUDA() const override { return gpu::card.devices; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
  int getNumGPUs() const override { return gpu::card.devices; }
  c10::DeviceIndex deviceCount() const override { return gpu::card.devices; }
  c10::DeviceIndex current_device() const override { return gpu::current_device; }
  c10::DeviceIndex getCurrentDevice() const override { return gpu::current_device; }
  void deviceSynchronize(c10::DeviceIndex device) const override { gpu::synchronize(device); }
  const at::Generator& getDefaultGenerator(c10::DeviceIndex device) const override { return gpu::default_generator(device); }
  at::Generator getNewGenerator(c10::DeviceIndex device) const override { return at::make_generator<gpu::Generator>(device); }
  bool isPinnedPtr(const void* data) const override { return gpu::is_pinned(data); }
  c10::Allocator* getPinnedMemoryAllocator() const override { return &gpu::pinned_allocator; }
  c10::Allocator* getCUDADeviceAllocator() const override { return &gpu::allocator; }
};
C10_REGISTER_GUARD_IMPL(CUDA, gpu::Guard);
}  // namespace

namespace at {
REGISTER_CUDA_HOOKS(CUDAHooks);
}

PYBIND11_MODULE(simulated_gpu_native, module) {
  namespace py = pybind11;
  using namespace gpu;
  using WithoutGil = py::call_guard<py::gil_scoped_release>;

  module.def("register_device", [](int devices) {
    card.devices = devices;
    c10::SetAllocator(c10::kCUDA, &allocator);
    register_operators();
  });
  module.def("initialize", [](int64_t capacity, double slowdown, bool launches_block, const std::string& shared_file) {
    card.capacity = capacity, card.slowdown = slowdown, card.launches_block = launches_block;
    shared_card.open(shared_file);
    pthread_atfork(nullptr, nullptr, [] { card.is_bad_fork = true, new (&state_mutex) std::recursive_mutex; });
  });
  module.def("trace_kernels", trace::install);
  module.def("is_bad_fork", [] { return card.is_bad_fork; });
  module.def("default_generator", [](int device) { return default_generator(device); });

  module.def("current_device", [] { return int(current_device); });
  module.def("exchange_device", [](int device) { return device < 0 ? -1 : int(Guard().exchangeDevice({c10::kCUDA, c10::DeviceIndex(device)}).index()); });
  module.def("current_stream", [](int device) { return current_streams[device]; });
  module.def("set_stream", [](int device, int64_t stream) { current_streams[device] = stream, current_device = device; });
  module.def("is_capturing", [] { return is_capturing(current_stream()); });
  module.def("synchronize", [] { synchronize(current_device); }, WithoutGil());
  module.def("keep_busy", [](double seconds) { launch_or_capture(current_stream(), "cudaLaunchKernel", {"spin_kernel(long)", [] {}, seconds}); }, WithoutGil());

  module.def("new_pool", Graph::new_pool);
  py::class_<Graph>(module, "Graph")
      .def(py::init())
      .def("begin", &Graph::begin)
      .def("end", &Graph::end)
      .def("replay", &Graph::replay, WithoutGil())
      .def("reset", &Graph::reset)
      .def("pool", &Graph::pool);
}
