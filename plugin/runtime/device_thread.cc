#include "runtime/device_thread.h"

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "runtime/threads.h"

namespace shardwood {
namespace {

/// After a longer round, the time to wake up no longer matters.
constexpr std::chrono::milliseconds kGpuThreadsStayAwake{5};

class DeviceThread;

struct IdleThreads {
  std::mutex mutex;
  std::map<Device const*, std::vector<DeviceThread*>> of_device;
};

// Never destroyed. A forked child has none of its parent's threads, so it starts with a new one.
IdleThreads* idle = new IdleThreads;
[[maybe_unused]] int const kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { idle = new IdleThreads; });

/// Runs one task at a time. Never destroyed, so that exit has no thread to wait for.
class DeviceThread {
 public:
  /// An idle thread of `device`, or a new one. It becomes idle again when its task has run.
  static DeviceThread& Take(Device const& device) {
    std::scoped_lock const lock{idle->mutex};
    auto& threads = idle->of_device[&device];
    if (threads.empty()) return *new DeviceThread{device};
    auto& thread = *threads.back();
    threads.pop_back();
    return thread;
  }

  std::future<void> Start(std::function<void()> work) {
    std::scoped_lock const lock{mutex_};
    work_ = std::move(work);
    result_ = {};
    auto done = result_.get_future();
    has_task_ = true;
    started_.notify_one();
    return done;
  }

 private:
  explicit DeviceThread(Device const& device) : device_{device} {
    std::thread{[this] {
      while (true) ServeOneTask();
    }}.detach();
  }

  void ServeOneTask() {
    auto const has_task = [&] { return has_task_.load(); };
    // Between two tasks lies the GPU's work on a tree. Were this thread asleep by then, the GPU
    // would stand idle while it wakes.
    auto const bedtime = std::chrono::steady_clock::now() + kGpuThreadsStayAwake;
    while (!SpinUntil(has_task) && device_.IsGpu() && std::chrono::steady_clock::now() < bedtime) {
    }
    std::unique_lock lock{mutex_};
    started_.wait(lock, has_task);
    has_task_ = false;
    // The task takes locks of its own. Nobody can start another before `BecomeIdle`.
    lock.unlock();
    auto result = std::move(result_);
    std::exception_ptr error;
    try {
      std::exchange(work_, nullptr)();
    } catch (...) {
      error = std::current_exception();
    }
    // Before the caller learns the result, so that its next task finds this thread again.
    BecomeIdle();
    if (error) return result.set_exception(std::move(error));
    result.set_value();
  }

  void BecomeIdle() {
    std::scoped_lock const lock{idle->mutex};
    idle->of_device[&device_].push_back(this);
  }

  Device const& device_;
  std::mutex mutex_;
  std::condition_variable started_;
  std::atomic<bool> has_task_{false};
  std::function<void()> work_;
  std::promise<void> result_;
};

}  // namespace

std::future<void> PostTo(Device const& device, std::function<void()> work) {
  return DeviceThread::Take(device).Start([work = std::move(work), n_threads = CpuThreads()] {
    ThreadScope const threads{n_threads};
    work();
  });
}

}  // namespace shardwood
