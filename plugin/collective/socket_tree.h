// An all-reduce between workers for few values, where the time goes to the hops and not the bytes.
//
// The values go up a binomial tree and the result comes down, so n workers take 2 log2(n) hops. A
// ring takes 2 (n - 1). XGBoost's communicator connects the workers along this same tree.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "collective/socket_mesh.h"
#include "runtime/portable.h"

namespace shardwood {

struct SocketTree {
  /// Every rank but 0 has a parent: itself without its lowest set bit.
  static int ParentOf(int rank) { return rank & (rank - 1); }
  /// In rising order, which is also that of the sizes of their full subtrees.
  static std::vector<int> ChildrenOf(int rank, int size);

  int parent_socket;               ///< -1 at the root.
  std::vector<int> child_sockets;  ///< In the order of `ChildrenOf`.
  SocketMesh& mesh;

  /// Combines the values of all workers, which must have equally many. Throws as
  /// `SocketMesh::SendAndReceive`.
  void AllReduce(Op op, std::span<std::int64_t> values) const;
};

}  // namespace shardwood
