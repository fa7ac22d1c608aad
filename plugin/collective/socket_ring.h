// Collectives between workers, over connections that XGBoost's communicator has made.
//
// XGBoost's own collectives can hang for ever when a worker dies. Its event loop marks a failed
// read as done before it stores the error, so the caller may go on to the next step, which the
// stopped loop never answers. That holds for 3.4 and 3.5. This ring does its waiting on the calling
// thread.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/portable.h"

namespace shardwood {

/// Each worker sends to the next rank, and receives from the previous one. The functions throw
/// `std::system_error` if a connection is lost, or if no byte moves for the length of `timeout`.
struct SocketRing {
  int rank;
  int size;
  int next_socket;
  int previous_socket;           ///< In a ring of two, it may be `next_socket`.
  std::chrono::seconds timeout;  ///< Negative: none.

  /// Combines the values of all workers, which must have equally many.
  void AllReduce(Op op, std::span<std::int64_t> values) const;
  /// Returns each worker's bytes, by rank.
  [[nodiscard]] std::vector<std::vector<std::byte>> AllGather(std::span<std::byte const> own) const;
};

}  // namespace shardwood
