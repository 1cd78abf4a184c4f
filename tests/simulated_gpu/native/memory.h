// The device's memory, which is the host's. It is counted as torch's caching allocator counts it,
// but it never fragments.
#pragma once

#include <ATen/ATen.h>
#include <ATen/record_function.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/util/ThreadLocalDebugInfo.h>
#include <fcntl.h>

#include "streams.h"

namespace gpu {
using at::Tensor;

// Hides the CPU's operators and allocations from torch's profiler, and from autograd and autocast.
struct OnHost {
  at::DisableRecordFunctionGuard no_operators;
  c10::DebugInfoGuard no_allocations{std::make_shared<c10::ThreadLocalDebugInfo>()};
  at::AutoDispatchBelowADInplaceOrView no_autograd;
  c10::impl::ExcludeDispatchKeyGuard no_modes{c10::autocast_dispatch_keyset | c10::python_ks};
};

// Processes that name the same file share the cards. Each holds a read lock on as many bytes of it
// as it has reserved, which needs no right to write and ends with the process.
class SharedCard {
 public:
  void open(const std::string& path) { file_ = ::open(path.c_str(), O_RDONLY | O_CLOEXEC); }

  void declare(int device, int64_t bytes) {
    off_t start = device * kDeviceSpan + getpid() * kProcessSpan;
    if (bytes) lock(F_SETLK, F_RDLCK, start, start + bytes);
    lock(F_SETLK, F_UNLCK, start + bytes, start + kProcessSpan);
  }

  int64_t taken_by_others(int device) { return locked(device * kDeviceSpan, (device + 1) * kDeviceSpan); }

 private:
  struct flock lock(int command, short type, off_t start, off_t end) {
    struct flock range{.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = end - start};
    if (file_ < 0 || fcntl(file_, command, &range)) range.l_type = F_UNLCK;
    return range;
  }

  int64_t locked(off_t start, off_t end) {
    if (start >= end) return 0;
    auto found = lock(F_GETLK, F_WRLCK, start, end);
    if (found.l_type == F_UNLCK) return 0;
    return found.l_len + locked(start, found.l_start) + locked(found.l_start + found.l_len, end);
  }

  static constexpr off_t kProcessSpan = off_t(1) << 37, kDeviceSpan = kProcessSpan << 22;
  int file_ = -1;
};
inline SharedCard shared_card;

// What one stream has cached, or what some graphs keep for themselves.
struct Pool {
  int64_t allocated = 0, reserved = 0;
  int graphs = 0;
};

struct DeviceMemory {
  std::map<int64_t, Pool> pools;  // Streams have their own numbers, and graphs have negative ones.
  int64_t allocated = 0, reserved = 0, peak_allocated = 0, peak_reserved = 0, allocations = 0;
};
inline DeviceMemory* memories = new DeviceMemory[kMaxDevices];

inline int64_t free_bytes(int device) {
  return std::max<int64_t>(0, card.capacity - memories[device].reserved - shared_card.taken_by_others(device));
}

inline void empty_cache(int device) {
  std::lock_guard lock(state_mutex);
  auto& memory = memories[device];
  for (auto& [_, pool] : memory.pools) {
    if (!pool.graphs) memory.reserved -= std::exchange(pool.reserved, pool.allocated) - pool.allocated;
  }
  shared_card.declare(device, memory.reserved);
}

// The bytes of one allocation. They outlive it if a graph uses them.
struct Block {
  c10::Storage host;
  int device;
  int64_t pool, size;

  Block(c10::Stream stream, size_t bytes) : device(stream.device_index()), size((bytes + 511) / 512 * 512) {
    TORCH_CHECK(!card.is_bad_fork, "CUDA error: initialization error");
    std::lock_guard lock(state_mutex);
    pool = is_capturing(stream) ? capture->pool : stream.id();
    auto& memory = memories[device];
    auto& own = memory.pools[pool];
    auto missing = [&] { return own.allocated + size - own.reserved; };
    if (missing() > 0) {
      constexpr int64_t kSegment = 2 << 20;
      // Memory cannot be given back during a capture.
      if (missing() > free_bytes(device) && !capture) empty_cache(device);
      int64_t available = free_bytes(device);
      TORCH_CHECK_WITH(OutOfMemoryError, missing() <= available, "CUDA out of memory. Tried to allocate ", size >> 20,
                       " MiB. GPU ", device, " has a total capacity of ", card.capacity >> 20, " MiB of which ",
                       available >> 20, " MiB is free.");
      int64_t more = std::min(available, (missing() + kSegment - 1) / kSegment * kSegment);
      own.reserved += more, memory.reserved += more;
      shared_card.declare(device, memory.reserved);
    }
    own.allocated += size, memory.allocated += size, memory.allocations++;
    memory.peak_allocated = std::max(memory.peak_allocated, memory.allocated);
    memory.peak_reserved = std::max(memory.peak_reserved, memory.reserved);
    report(size);
  }

  ~Block() {
    std::lock_guard lock(state_mutex);
    memories[device].pools[pool].allocated -= size, memories[device].allocated -= size;
    report(-size);
    OnHost hidden;
    host = {};
  }

  void report(int64_t change) {
    auto& memory = memories[device];
    if (change) c10::reportMemoryUsageToProfiler(this, change, memory.allocated, memory.reserved, c10::Device(c10::kCUDA, device));
  }
};

inline void free_block(void* block) { delete static_cast<Block*>(block); }

inline c10::DataPtr pointer_to(std::unique_ptr<Block> block) {
  c10::Device device(c10::kCUDA, block->device);
  void* data = block->host.mutable_data();
  return {data, block.release(), free_block, device};
}

// Makes bytes that a CPU kernel has filled an allocation of the current device.
inline c10::DataPtr adopt(c10::Storage host) {
  auto block = std::make_unique<Block>(current_stream(), host.nbytes());
  block->host = std::move(host);
  return pointer_to(std::move(block));
}

inline struct DeviceAllocator : c10::DeviceAllocator {
  c10::DataPtr allocate(size_t bytes) override {
    auto block = std::make_unique<Block>(current_stream(), bytes);
    OnHost hidden;
    block->host = c10::Storage({}, bytes, c10::GetDefaultCPUAllocator(), true);
    return pointer_to(std::move(block));
  }
  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }
  bool initialized() override { return true; }
  void recordStream(const c10::DataPtr&, c10::Stream) override {}
  void emptyCache(c10::MempoolId_t = {}) override {
    for (int device = 0; device < card.devices; device++) empty_cache(device);
  }
  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex device) override {
    c10::CachingDeviceAllocator::DeviceStats stats;
    auto& memory = memories[device];
    stats.allocated_bytes[0] = {.current = memory.allocated, .peak = memory.peak_allocated};
    stats.reserved_bytes[0] = {.current = memory.reserved, .peak = memory.peak_reserved};
    stats.allocation[0].allocated = memory.allocations;
    return stats;
  }
  void resetAccumulatedStats(c10::DeviceIndex device) override { memories[device].allocations = 0; }
  void resetPeakStats(c10::DeviceIndex device) override {
    auto& memory = memories[device];
    memory.peak_allocated = memory.allocated, memory.peak_reserved = memory.reserved;
  }
  std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex device) override { return {free_bytes(device), card.capacity}; }
}& allocator = *new DeviceAllocator;

inline std::map<const char*, size_t>& pinned = *new std::map<const char*, size_t>;

inline bool is_pinned(const void* data) {
  std::lock_guard lock(state_mutex);
  auto after = pinned.upper_bound(static_cast<const char*>(data));
  return after != pinned.begin() && data <= std::prev(after)->first + std::prev(after)->second;
}

inline struct PinnedAllocator : c10::Allocator {
  static void release(void* data) {
    std::lock_guard lock(state_mutex);
    pinned.erase(static_cast<char*>(data));
    c10::free_cpu(data);
  }
  c10::DataPtr allocate(size_t bytes) override {
    void* data = c10::alloc_cpu(bytes + 1);
    std::lock_guard lock(state_mutex);
    pinned[static_cast<char*>(data)] = bytes;
    return {data, data, release, c10::kCPU};
  }
  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }
}& pinned_allocator = *new PinnedAllocator;

inline Tensor tensor_over(c10::Storage storage, c10::DispatchKey key, const Tensor& like) {
  Tensor result = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), c10::DispatchKeySet(key), like.dtype());
  result.unsafeGetTensorImpl()->set_sizes_and_strides(like.sizes(), like.strides(), like.storage_offset());
  result._set_conj(like.is_conj()), result._set_neg(like.is_neg());
  return result;
}

// The same bytes as a CPU tensor.
inline Tensor on_host(const Tensor& tensor) {
  if (!tensor.is_cuda()) return tensor;
  auto* block = tensor.storage().data_ptr().cast_context<Block>(free_block);
  return tensor_over(block ? block->host : c10::Storage({}, 0, c10::GetDefaultCPUAllocator(), true), c10::DispatchKey::CPU, tensor);
}

inline Tensor on_device(const Tensor& host) {
  c10::Storage storage({}, host.storage().nbytes(), adopt(host.storage()), &allocator, true);
  return tensor_over(std::move(storage), c10::DispatchKey::CUDA, host);
}
}  // namespace gpu
