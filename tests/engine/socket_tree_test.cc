// The all-reduce along a tree, with threads for workers and socket pairs for connections.
#include "collective/socket_tree.h"

#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <functional>
#include <system_error>
#include <thread>

namespace shardwood::test {
namespace {

/// Runs `work(rank, tree)` on each rank, which then closes its connections, as a worker does.
void OnTree(int size, std::function<void(int, SocketTree const&)> const& work) {
  std::vector<int> to_parent(size, -1);
  std::vector<std::vector<int>> to_children(size);
  for (int rank = 0; rank < size; ++rank) {
    for (auto const child : SocketTree::ChildrenOf(rank, size)) {
      std::array<int, 2> ends{};
      ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
      to_children[rank].push_back(ends[0]);
      to_parent[child] = ends[1];
    }
  }
  std::vector<std::jthread> workers(size);
  for (int rank = 0; rank < size; ++rank) {
    workers[rank] = std::jthread{[&, rank] {
      auto own = to_children[rank];
      if (rank > 0) own.push_back(to_parent[rank]);
      SocketMesh mesh{own, std::chrono::seconds{60}};
      work(rank, {to_parent[rank], to_children[rank], mesh});
      std::ranges::for_each(own, close);
    }};
  }
}

TEST(SocketTree, CombinesTheValuesOfAnyNumberOfWorkers) {
  for (int size = 1; size <= 17; ++size) {
    OnTree(size, [&](int rank, SocketTree const& tree) {
      std::vector<std::int64_t> sums{1 << rank, -rank};
      auto maxima = sums;
      tree.AllReduce(Op::kSum, sums);
      tree.AllReduce(Op::kMax, maxima);
      EXPECT_EQ(sums, (std::vector<std::int64_t>{(1 << size) - 1, -size * (size - 1) / 2}));
      EXPECT_EQ(maxima, (std::vector<std::int64_t>{1 << (size - 1), 0}));
    });
  }
}

TEST(SocketTree, HasLogarithmicDepthAndFanOut) {
  for (int rank = 0; rank < 512; ++rank) {
    int hops = 0;
    for (auto above = rank; above != 0; above = SocketTree::ParentOf(above)) ++hops;
    EXPECT_LE(hops + SocketTree::ChildrenOf(rank, 512).size(), 9U);
  }
}

TEST(SocketTree, AWorkerThatLeavesIsAnErrorOnAllOthers) {
  for (int leaver = 0; leaver < 7; ++leaver) {
    OnTree(7, [&](int rank, SocketTree const& tree) {
      std::vector<std::int64_t> values(5);
      tree.AllReduce(Op::kMax, values);
      if (rank == leaver) return;
      EXPECT_THROW(tree.AllReduce(Op::kMax, values), std::system_error);
    });
  }
}

}  // namespace
}  // namespace shardwood::test
