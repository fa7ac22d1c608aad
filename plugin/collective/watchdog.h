// Frees a worker whose thread is stuck inside CUDA.
//
// An NCCL kernel runs until its peers arrive, and some CUDA calls wait for running kernels. If a
// peer has failed, such a call returns only when another thread aborts the kernel. All of
// Shardwood's own waits notice a failure by themselves, so this is the last resort.
#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <memory>

#include "collective/transport.h"

namespace shardwood {

class Watchdog {
 public:
  using Seconds = std::chrono::duration<double>;

  /// There is trouble if `check` throws, or if `transport` queues nothing for the length of
  /// `timeout`. Unless the watchdog is stopped within `patience` after that, it aborts `transport`.
  Watchdog(Transport& transport, std::function<void()> check, Seconds timeout,
           Seconds patience = Seconds{5});
  Watchdog(Watchdog const&) = delete;
  Watchdog& operator=(Watchdog const&) = delete;
  ~Watchdog() { Stop(); }

  /// Returns the trouble for which it has aborted the transport, or null if it has not.
  std::exception_ptr Stop();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace shardwood
