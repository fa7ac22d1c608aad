#include "collective/rendezvous.h"

#include "runtime/threads.h"

namespace shardwood {

void Rendezvous::Meet(int rank, std::function<void()> const& on_rank_0) {
  if (rank == 0) {
    Await([&] { return n_waiting_ == n_ranks_ - 1; });
    on_rank_0();
    n_waiting_ = 0;
    ++n_meetings_;
    WakeAll();
  } else {
    auto const meeting = n_meetings_.load();
    if (++n_waiting_ == n_ranks_ - 1) WakeAll();
    Await([&] { return n_meetings_ != meeting; });
  }
}

void Rendezvous::Abandon() {
  is_abandoned_ = true;
  WakeAll();
}

void Rendezvous::Await(std::function<bool()> const& done) {
  auto const is_over = [&] { return done() || is_abandoned_; };
  if (!SpinUntil(is_over)) {
    std::unique_lock lock{mutex_};
    changed_.wait(lock, is_over);
  }
  if (is_abandoned_) throw Abandoned{};
}

void Rendezvous::WakeAll() {
  // With the lock, no thread can be between its last look at the state and its sleep.
  std::scoped_lock const lock{mutex_};
  changed_.notify_all();
}

}  // namespace shardwood
