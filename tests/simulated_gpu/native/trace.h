// Gives torch's profiler the launches and kernels that CUPTI would, through Kineto's plug-in interface.
#pragma once

#include <kineto/ThreadUtil.h>
#include <kineto/libkineto.h>
#include <kineto/output_base.h>

#include <mutex>

namespace trace {
using libkineto::ActivityType;

// Times are seconds of the monotonic clock.
inline double now(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

class Session;
inline std::atomic<Session*> recording = nullptr;
inline thread_local std::vector<uint64_t> running_operators;

class Session : public libkineto::IActivityProfilerSession {
 public:
  ~Session() override { stop(); }

  // Returns the number that ties the call to its kernels.
  int add_call(const std::string& name, double start, double end) {
    int correlation = ++calls_;
    add(ActivityType::CUDA_RUNTIME, name, start, end, getpid(), libkineto::systemThreadId(false), correlation);
    return correlation;
  }

  void add_kernel(const std::string& name, double start, double end, c10::Stream stream, int correlation) {
    auto type = name.starts_with("Memcpy") ? ActivityType::GPU_MEMCPY : ActivityType::CONCURRENT_KERNEL;
    add(type, name, start, end, stream.device_index(), kDefaultStreamRow + stream.id(), correlation);
  }

  void start() override { recording = this; }
  void stop() override {
    Session* self = this;
    recording.compare_exchange_strong(self, nullptr);
  }
  void pushCorrelationId(uint64_t id) override { running_operators.push_back(id); }
  void popCorrelationId() override {
    if (!running_operators.empty()) running_operators.pop_back();
  }
  void processTrace(libkineto::ActivityLogger&) override {}
  void processTrace(libkineto::ActivityLogger& logger, libkineto::getLinkedActivityCallback find, int64_t, int64_t) override {
    for (size_t i = 0; i < operators_.size(); i++) {
      buffer_->activities[i]->linked = find(operators_[i]);
      buffer_->activities[i]->log(logger);
    }
  }
  std::vector<std::string> errors() override { return {}; }
  std::unique_ptr<libkineto::DeviceInfo> getDeviceInfo() override { return nullptr; }
  std::vector<libkineto::ResourceInfo> getResourceInfos() override { return {}; }
  std::unique_ptr<libkineto::CpuTraceBuffer> getTraceBuffer() override { return std::move(buffer_); }

 private:
  void add(ActivityType type, const std::string& name, double start, double end, int process, int row, int correlation) {
    std::lock_guard lock(mutex_);
    buffer_->emplace_activity(buffer_->span, type, name);
    auto& activity = *buffer_->activities.back();
    activity.startTime = epoch_ns_ + int64_t(start * 1e9);
    activity.endTime = epoch_ns_ + int64_t(end * 1e9);
    activity.device = process, activity.resource = activity.threadId = row, activity.id = correlation;
    activity.addMetadata("correlation", correlation);
    operators_.push_back(running_operators.empty() ? 0 : running_operators.back());
  }

  static constexpr int kDefaultStreamRow = 7;  // CUPTI numbers it so.
  const int64_t epoch_ns_ = std::chrono::system_clock::now().time_since_epoch().count() - int64_t(now() * 1e9);
  std::unique_ptr<libkineto::CpuTraceBuffer> buffer_ = std::make_unique<libkineto::CpuTraceBuffer>();
  std::vector<uint64_t> operators_;  // The operator that was running at each activity.
  std::atomic<int> calls_ = 0;
  std::mutex mutex_;
};

class Profiler : public libkineto::IActivityProfiler {
  using Types = std::set<ActivityType>;
  using NewSession = std::unique_ptr<libkineto::IActivityProfilerSession>;
  const std::string name_ = "Simulated GPU";
  const Types types_{ActivityType::CUDA_RUNTIME, ActivityType::CONCURRENT_KERNEL, ActivityType::GPU_MEMCPY};

 public:
  const std::string& name() const override { return name_; }
  const Types& availableActivities() const override { return types_; }
  NewSession configure(const Types& wanted, const libkineto::Config&) override {
    return wanted.contains(ActivityType::CONCURRENT_KERNEL) ? std::make_unique<Session>() : nullptr;
  }
  NewSession configure(int64_t, int64_t, const Types& wanted, const libkineto::Config& config) override {
    return configure(wanted, config);
  }
};

inline void install() {
  libkineto::api().registerProfilerFactory([] { return std::make_unique<Profiler>(); });
}
}  // namespace trace
