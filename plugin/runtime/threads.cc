#include "runtime/threads.h"

#include <pthread.h>

#include <cstring>
#include <exception>
#include <thread>
#include <utility>
#include <vector>

namespace shardwood {
namespace {

thread_local int allowed_threads = 1;
bool forked = false;
[[maybe_unused]] int const kForkHandler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

}  // namespace

ThreadScope::ThreadScope(int n_threads) : outer_{std::exchange(allowed_threads, n_threads)} {}

ThreadScope::~ThreadScope() { allowed_threads = outer_; }

bool IsForkedChild() { return forked; }

// In a forked child, OpenMP would wait for ever for its parent's threads.
int CpuThreads() { return forked ? 1 : std::max(1, allowed_threads); }

void RethrowFirst(std::span<std::exception_ptr const> errors) {
  for (auto const& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

void RunThreads(int n_threads, std::function<void(int)> const& work) {
  std::vector<std::exception_ptr> errors(n_threads);
  auto const guarded = [&](int thread) {
    try {
      ThreadScope const no_nesting{1};
      work(thread);
    } catch (...) {
      errors[thread] = std::current_exception();
    }
  };
#ifdef __SANITIZE_THREAD__
  // ThreadSanitizer cannot see libgomp's barriers.
  std::vector<std::thread> threads;
  for (int thread = 0; thread < n_threads; ++thread) threads.emplace_back(guarded, thread);
  for (auto& thread : threads) thread.join();
#else
  // Always the whole team: libgomp ends and starts threads whenever the count changes.
#pragma omp parallel for schedule(static, 1) num_threads(CpuThreads())
  for (int thread = 0; thread < n_threads; ++thread) guarded(thread);
#endif
  RethrowFirst(errors);
}

void ParallelCopy(void* to, void const* from, std::size_t bytes) {
  ParallelRanges(bytes, std::size_t{1} << 18, [&](std::size_t begin, std::size_t end) {
    std::memcpy(static_cast<char*>(to) + begin, static_cast<char const*>(from) + begin,
                end - begin);
  });
}

}  // namespace shardwood
