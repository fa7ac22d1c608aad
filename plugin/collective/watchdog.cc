#include "collective/watchdog.h"

#include <condition_variable>
#include <mutex>
#include <utility>

#include "runtime/device_thread.h"
#include "runtime/error.h"

namespace shardwood {

/// The watching thread uses nothing else once `is_stopped` is set, so nobody waits for its end.
struct Watchdog::State {
  std::mutex mutex;
  std::condition_variable stopped;
  bool is_stopped = false;
  std::exception_ptr aborted_for;

  void Watch(Transport& transport, std::function<void()> const& check, Seconds timeout,
             Seconds patience) {
    using Clock = std::chrono::steady_clock;
    std::unique_lock lock{mutex};
    auto const stops_within = [&](Seconds time) {
      return stopped.wait_for(lock, time, [&] { return is_stopped; });
    };
    std::int64_t n_queued = -1;
    auto last_progress = Clock::now();
    while (!stops_within(Seconds{0.1})) {
      auto const count = transport.CountQueued();
      if (std::exchange(n_queued, count) != count) last_progress = Clock::now();
      try {
        check();
        if (Clock::now() - last_progress > timeout) {
          Fail("Shardwood timed out after ", timeout.count(), " s of waiting for a collective. ",
               "If the job is only slow, raise shard_timeout.");
        }
      } catch (std::exception const&) {
        if (stops_within(patience)) return;
        aborted_for = std::current_exception();
        return transport.Abort(aborted_for);
      }
    }
  }
};

Watchdog::Watchdog(Transport& transport, std::function<void()> check, Seconds timeout,
                   Seconds patience)
    : state_{std::make_shared<State>()} {
  PostTo(Device::Cpu(), [state = state_, &transport, check = std::move(check), timeout, patience] {
    state->Watch(transport, check, timeout, patience);
  });
}

std::exception_ptr Watchdog::Stop() {
  std::scoped_lock const lock{state_->mutex};
  state_->is_stopped = true;
  state_->stopped.notify_one();
  return std::exchange(state_->aborted_for, nullptr);  // The watching thread keeps no reference.
}

}  // namespace shardwood
