#include "runtime/fork_safe_mutex.h"

#include <pthread.h>

#include <atomic>
#include <thread>

namespace shardwood {
namespace {

/// How many of these mutexes are held or awaited, or `kForking`. A fork that is only waiting stops
/// nobody, so a thread that holds one mutex can still take a second.
std::atomic<int> n_held{0};
constexpr int kForking = -1;

void BeginFork() {
  for (int none = 0; !n_held.compare_exchange_weak(none, kForking); none = 0) {
    std::this_thread::yield();
  }
}

void EndFork() { n_held = 0; }

[[maybe_unused]] int const kForkHandlers = pthread_atfork(BeginFork, EndFork, EndFork);

}  // namespace

void ForkSafeMutex::lock() {
  for (int n = n_held; n == kForking || !n_held.compare_exchange_weak(n, n + 1); n = n_held) {
    std::this_thread::yield();
  }
  mutex_.lock();
}

void ForkSafeMutex::unlock() {
  mutex_.unlock();
  --n_held;
}

}  // namespace shardwood
