// Collectives between workers for many values, around the ring of XGBoost's connections.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "collective/socket_mesh.h"
#include "runtime/portable.h"

namespace shardwood {

/// Each worker sends to the next rank, and receives from the previous one. The functions throw
/// as `SocketMesh::SendAndReceive`.
struct SocketRing {
  int rank;
  int size;
  int next_socket;
  int previous_socket;  ///< In a ring of two, it may be `next_socket`.
  SocketMesh& mesh;

  /// Combines the values of all workers, which must have equally many.
  void AllReduce(Op op, std::span<std::int64_t> values) const;
  /// Returns each worker's bytes, by rank.
  [[nodiscard]] std::vector<std::vector<std::byte>> AllGather(std::span<std::byte const> own) const;
  /// Sends `for_rank[r]` to worker r. Returns all that has come for this one, joined in any order.
  [[nodiscard]] std::vector<std::byte> AllToAll(std::vector<std::vector<std::byte>> for_rank) const;
};

}  // namespace shardwood
