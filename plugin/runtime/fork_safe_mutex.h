// A mutex for the state of the whole process, which a forked child never finds locked.
#pragma once

#include <mutex>

namespace shardwood {

/// A child has only the thread that forked, so a mutex that another thread held would stay locked
/// for ever. A fork therefore waits until no thread holds one of these. Hold it only briefly.
class ForkSafeMutex {
 public:
  void lock();    // NOLINT(readability-identifier-naming): std::scoped_lock wants these names.
  void unlock();  // NOLINT(readability-identifier-naming)

 private:
  std::mutex mutex_;
};

}  // namespace shardwood
