#include "runtime/warnings.h"

#include <atomic>
#include <mutex>
#include <utility>

#include "runtime/fork_safe_mutex.h"

namespace shardwood {
namespace {

struct Queue {
  ForkSafeMutex mutex;
  std::vector<std::string> messages;
  std::atomic<bool> is_empty{true};  ///< Spares every call of a predictor the lock.
};

// Never destroyed: Python may call the engine after the static destructors have run.
Queue& Warnings() {
  static auto* const queue = new Queue;
  return *queue;
}

}  // namespace

void QueueWarning(std::string message) {
  auto& queue = Warnings();
  std::scoped_lock const lock{queue.mutex};
  queue.messages.push_back(std::move(message));
  queue.is_empty = false;
}

std::vector<std::string> TakeWarnings() {
  auto& queue = Warnings();
  if (queue.is_empty) return {};
  std::scoped_lock const lock{queue.mutex};
  queue.is_empty = true;
  return std::exchange(queue.messages, {});
}

}  // namespace shardwood
