#include "runtime/device_thread.h"

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "runtime/threads.h"

namespace shardwood {
namespace {

/// Never destroyed, so that neither exit nor a fork has a thread to wait for.
class DeviceThread {
 public:
  DeviceThread() {
    std::thread{[this] { Serve(); }}.detach();
  }

  void Post(std::packaged_task<void()> task) {
    {
      std::scoped_lock const lock{mutex_};
      tasks_.push_back(std::move(task));
      ++n_posted_;
    }
    posted_.notify_one();
  }

 private:
  [[noreturn]] void Serve() {
    for (std::size_t n_served = 0;; ++n_served) {
      // The steps of a tree follow each other faster than a sleeping thread wakes.
      for (int spin = 0; spin < 200 && n_posted_ == n_served; ++spin) std::this_thread::yield();
      std::unique_lock lock{mutex_};
      posted_.wait(lock, [&] { return !tasks_.empty(); });
      auto task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      task();
    }
  }

  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::packaged_task<void()>> tasks_;
  std::atomic<std::size_t> n_posted_{0};
};

DeviceThread& ThreadOf(Device const& device) {
  static std::mutex mutex;
  static auto* const threads = new std::map<Device const*, DeviceThread>;
  std::scoped_lock const lock{mutex};
  return (*threads)[&device];
}

}  // namespace

std::future<void> PostTo(Stream& stream, std::function<void()> work) {
  std::packaged_task<void()> task{[&stream, work = std::move(work), n_threads = CpuThreads()] {
    ThreadScope const threads{n_threads};
    StreamScope const scope{stream};
    work();
  }};
  auto done = task.get_future();
  if (IsForkedChild()) {
    task();
  } else {
    ThreadOf(stream.GetDevice()).Post(std::move(task));
  }
  return done;
}

}  // namespace shardwood
