// CPU threads. Every parallel loop on the host goes through `RunThreads`.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <exception>
#include <functional>
#include <span>
#include <thread>

#include "runtime/portable.h"

namespace shardwood {

/// Sets how many threads the parallel loops of this thread get, until the end of the scope.
///
/// As in OpenMP, the count belongs to the calling thread and not to the execution context: a loop
/// inside another gets one thread, and the ranks of a device group share their caller's.
class ThreadScope {
 public:
  explicit ThreadScope(int n_threads);
  ThreadScope(ThreadScope const&) = delete;
  ThreadScope& operator=(ThreadScope const&) = delete;
  ~ThreadScope();

 private:
  int outer_;
};

/// Whether this process is a fork of the one that loaded the library. It has none of its threads.
bool IsForkedChild();

/// How many threads a parallel loop gets here.
int CpuThreads();

/// `errors` has an entry for each thread, which is null if that thread has thrown nothing.
void RethrowFirst(std::span<std::exception_ptr const> errors);

/// Calls `work(thread)` for each thread in [0, n_threads), and rethrows the first exception.
/// The calls must not wait for each other.
void RunThreads(int n_threads, std::function<void(int)> const& work);

/// Calls `work(begin, end)` on pieces of [0, n) of `grain` items, handed out as threads fall idle.
template <typename Work>
void ParallelRanges(std::size_t n, std::size_t grain, Work const& work) {
  auto const n_threads = std::min<std::size_t>(CpuThreads(), DivRoundUp(n, grain));
  std::atomic<std::size_t> next{0};
  auto const drain = [&](int) {
    for (auto begin = next.fetch_add(grain); begin < n; begin = next.fetch_add(grain)) {
      work(begin, std::min(n, begin + grain));
    }
  };
  if (n_threads <= 1) {
    drain(0);
  } else {
    RunThreads(static_cast<int>(n_threads), drain);
  }
}

template <typename Work>
void ParallelFor(std::size_t n, std::size_t grain, Work const& work) {
  ParallelRanges(n, grain, [&](std::size_t begin, std::size_t end) {
    for (auto i = begin; i < end; ++i) work(i);
  });
}

/// Polls `done` for a moment, and says whether it came true. Call this before going to sleep: the
/// steps of a tree follow each other faster than a sleeping thread wakes.
template <typename Done>
bool SpinUntil(Done const& done) {
  for (int spin = 0; spin < 200; ++spin) {
    if (done()) return true;
    std::this_thread::yield();
  }
  return false;
}

void ParallelCopy(void* to, void const* from, std::size_t bytes);

}  // namespace shardwood
