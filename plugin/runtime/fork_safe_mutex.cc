#include "runtime/fork_safe_mutex.h"

#include <pthread.h>

namespace shardwood {
namespace {

/// Each holder of a mutex is a reader of this, and a fork is its writer. It lets readers pass a
/// waiting writer, so a thread that holds one mutex can still take a second.
pthread_rwlock_t fork_gate = PTHREAD_RWLOCK_INITIALIZER;

[[maybe_unused]] int const kForkHandlers = pthread_atfork(
    [] { pthread_rwlock_wrlock(&fork_gate); }, [] { pthread_rwlock_unlock(&fork_gate); },
    [] { pthread_rwlock_init(&fork_gate, nullptr); });

}  // namespace

void ForkSafeMutex::lock() {
  pthread_rwlock_rdlock(&fork_gate);
  mutex_.lock();
}

void ForkSafeMutex::unlock() {
  mutex_.unlock();
  pthread_rwlock_unlock(&fork_gate);
}

}  // namespace shardwood
