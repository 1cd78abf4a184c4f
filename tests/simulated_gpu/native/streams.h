// Streams, events and graphs. A kernel computes at once, on the host. Its time is charged to its
// stream, which the host runs ahead of, and waits for where CUDA would.
#pragma once

#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <deque>
#include <map>
#include <set>
#include <thread>

#include "trace.h"

namespace gpu {
using trace::now;
constexpr int kMaxDevices = 8;
constexpr size_t kMaxPendingLaunches = 1024;  // A further launch waits, as it does on a real card.

inline struct {
  int devices = 0;
  int64_t capacity = 0;
  double slowdown = 1;  // The device's time for each second that a CPU kernel takes.
  bool launches_block = false;
  bool is_bad_fork = false;
} card;

inline std::recursive_mutex& state_mutex = *new std::recursive_mutex;
inline thread_local c10::DeviceIndex current_device = 0;
inline thread_local c10::StreamId current_streams[kMaxDevices] = {};

inline c10::Stream stream_of(c10::DeviceIndex device, c10::StreamId id) {
  return c10::Stream(c10::Stream::UNSAFE, c10::Device(c10::kCUDA, device), id);
}

inline c10::DeviceIndex index_of(c10::Device device) {
  auto index = device.has_index() ? device.index() : current_device;
  TORCH_CHECK(index < card.devices, "CUDA error: invalid device ordinal");
  return index;
}

inline c10::Stream current_stream(c10::Device device = c10::kCUDA) {
  return stream_of(index_of(device), current_streams[index_of(device)]);
}

struct Queue {
  double busy_until = 0;
  std::deque<double> pending;  // The times at which its launches end.
};

inline Queue& queue_of(c10::Stream stream) {
  static auto& queues = *new std::unordered_map<c10::Stream, Queue>;
  return queues[stream];
}

struct Kernel {
  std::string name;
  std::function<void()> compute;
  double extra_s = 0;  // Device time that takes the host none.
};

struct Capture {
  int64_t pool;
  std::set<std::pair<int, int64_t>> streams;  // The first, and those that have waited for it.
  std::vector<Kernel> kernels;
  std::map<void*, std::function<void()>> undo;  // Puts back a block of memory, by its address.
};
inline Capture* capture = nullptr;

inline bool is_capturing(c10::Stream stream) {
  return capture && capture->streams.contains({stream.device_index(), stream.id()});
}

inline void sleep_until(double moment) { std::this_thread::sleep_for(std::chrono::duration<double>(moment - now())); }

inline void wait_until(double moment, const char* call) {
  double start = now();
  sleep_until(moment);
  if (auto* session = trace::recording.load()) session->add_call(call, start, now());
}

inline double end_of(c10::Stream stream) {
  std::lock_guard lock(state_mutex);
  return std::max(queue_of(stream).busy_until, now());
}

inline void synchronize(c10::Stream stream) {
  TORCH_CHECK(!is_capturing(stream), "CUDA error: operation not permitted when stream is capturing");
  wait_until(end_of(stream), "cudaStreamSynchronize");
}

constexpr int kPooledStreams = 32;  // Torch hands these out in turn.
inline std::atomic<c10::StreamId> streams_made = 0;

inline void synchronize(c10::DeviceIndex device) {
  double end = 0;
  for (c10::StreamId id = 0; id <= kPooledStreams; id++) {
    TORCH_CHECK(!is_capturing(stream_of(device, id)), "CUDA error: operation not permitted when stream is capturing");
    end = std::max(end, end_of(stream_of(device, id)));
  }
  wait_until(end, "cudaDeviceSynchronize");
}

// One call of the runtime, which computes the kernels and queues their time.
inline void launch(c10::Stream stream, const char* call, c10::ArrayRef<Kernel> kernels) {
  TORCH_CHECK(!card.is_bad_fork, "CUDA error: initialization error");
  auto* session = trace::recording.load();
  double called = now(), has_room = 0;
  int correlation = session ? session->add_call(call, called, called + 2e-6) : 0;
  for (auto& kernel : kernels) {
    double began = now(CLOCK_THREAD_CPUTIME_ID);
    kernel.compute();
    double duration = card.slowdown * (now(CLOCK_THREAD_CPUTIME_ID) - began) + kernel.extra_s;
    std::lock_guard lock(state_mutex);
    auto& queue = queue_of(stream);
    double start = std::max(queue.busy_until, now());
    queue.busy_until = start + duration;
    if (session) session->add_kernel(kernel.name, start, queue.busy_until, stream, correlation);
  }
  {
    std::lock_guard lock(state_mutex);
    auto& queue = queue_of(stream);
    queue.pending.push_back(queue.busy_until);
    if (queue.pending.size() > kMaxPendingLaunches) has_room = queue.pending.front(), queue.pending.pop_front();
    if (card.launches_block) has_room = queue.busy_until;
  }
  if (has_room > now()) wait_until(has_room, call);
}

struct Event {
  double moment = 0;
  Capture* capture = nullptr;
};

struct Guard : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return c10::kCUDA; }
  c10::DeviceIndex deviceCount() const noexcept override { return card.devices; }
  c10::Device getDevice() const override { return {c10::kCUDA, current_device}; }
  void setDevice(c10::Device device) const override { current_device = index_of(device); }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    if (device.has_index()) current_device = device.index();
  }
  c10::Device exchangeDevice(c10::Device device) const override {
    return {c10::kCUDA, std::exchange(current_device, index_of(device))};
  }

  c10::Stream getStream(c10::Device device) const override { return current_stream(device); }
  c10::Stream getDefaultStream(c10::Device device) const override { return stream_of(index_of(device), 0); }
  c10::Stream getNewStream(c10::Device device, int) const override { return stream_of(index_of(device), 1 + streams_made++ % kPooledStreams); }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool) const override { return getNewStream(device, 0); }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    return stream_of(stream.device_index(), std::exchange(current_streams[stream.device_index()], stream.id()));
  }
  bool queryStream(const c10::Stream& stream) const override { return end_of(stream) <= now(); }
  bool isStreamCapturing(const c10::Stream& stream) const override { return is_capturing(stream); }
  void synchronizeStream(const c10::Stream& stream) const override { synchronize(stream); }
  void synchronizeDevice(const c10::DeviceIndex device) const override { synchronize(device); }

  void record(void** event, const c10::Stream& stream, const c10::DeviceIndex, const c10::EventFlag) const override {
    if (!*event) *event = new Event;
    *static_cast<Event*>(*event) = {end_of(stream), is_capturing(stream) ? capture : nullptr};
  }
  void block(void* recorded, const c10::Stream& stream) const override {
    auto* event = static_cast<Event*>(recorded);
    std::lock_guard lock(state_mutex);
    if (event && capture && event->capture == capture) {
      TORCH_CHECK(stream.id(), "CUDA error: operation would make the legacy stream depend on a capturing blocking stream");
      capture->streams.emplace(stream.device_index(), stream.id());
    } else if (event) {
      queue_of(stream).busy_until = std::max(queue_of(stream).busy_until, event->moment);
    }
  }
  bool queryEvent(void* event) const override { return !event || static_cast<Event*>(event)->moment <= now(); }
  void synchronizeEvent(void* recorded) const override {
    auto* event = static_cast<Event*>(recorded);
    TORCH_CHECK(!event || !event->capture, "CUDA error: operation not permitted on an event last recorded in a capturing stream");
    if (event) wait_until(event->moment, "cudaEventSynchronize");
  }
  double elapsedTime(void* start, void* end, const c10::DeviceIndex) const override {
    TORCH_CHECK(queryEvent(start) && queryEvent(end), "CUDA error: device not ready");
    return 1000 * (static_cast<Event*>(end)->moment - static_cast<Event*>(start)->moment);
  }
  void destroyEvent(void* event, const c10::DeviceIndex) const noexcept override { delete static_cast<Event*>(event); }
};
}  // namespace gpu
