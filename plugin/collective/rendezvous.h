// Where the threads of a device group's ranks wait for each other. It orders threads, not streams:
// no rank waits here for the work that it has queued.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>

namespace shardwood {

class Rendezvous {
 public:
  /// Thrown at a rank that would otherwise wait for one that has failed.
  class Abandoned : public std::exception {};

  explicit Rendezvous(int n_ranks) : n_ranks_{n_ranks} {}

  /// Returns when all ranks have called it, and rank 0 has then run `on_rank_0`.
  void Meet(int rank, std::function<void()> const& on_rank_0);

  /// Makes every `Meet` that is waiting, and every later one, throw `Abandoned`.
  void Abandon();

 private:
  void Await(std::function<bool()> const& done);
  void WakeAll();

  int n_ranks_;
  std::atomic<int> n_waiting_{0};  ///< The ranks other than 0 that have reached this meeting.
  std::atomic<std::uint64_t> n_meetings_{0};
  std::atomic<bool> is_abandoned_{false};
  std::mutex mutex_;
  std::condition_variable changed_;
};

}  // namespace shardwood
