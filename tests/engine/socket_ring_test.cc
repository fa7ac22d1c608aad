// The collectives between workers, with threads for workers and socket pairs for connections.
#include "collective/socket_ring.h"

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

/// Runs `work` on each rank, which closes its connections when that returns, as a worker does.
void OnRing(int size, std::function<void(SocketRing const&)> const& work) {
  std::vector<std::array<int, 2>> links(size);  // From a rank to the next.
  for (auto& link : links) ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, link.data()), 0);
  std::vector<std::jthread> workers;
  workers.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    std::array const own{links[rank][0], links[(rank + size - 1) % size][1]};
    workers.emplace_back([rank, size, own, &work] {
      SocketMesh mesh{own, std::chrono::seconds{60}};
      work({rank, size, own[0], own[1], mesh});
      std::ranges::for_each(own, close);
    });
  }
}

TEST(SocketRing, CombinesAnyNumberOfValues) {
  for (int const size : {1, 2, 3, 5}) {
    OnRing(size, [&](SocketRing const& ring) {
      // The last is more than a socket's buffer holds.
      for (std::int64_t const count : {0, 1, 2, 7, 200'003}) {
        std::vector<std::int64_t> sums;
        std::vector<std::int64_t> expected_sums;
        std::vector<std::int64_t> expected_maxima;
        for (std::int64_t i = 0; i < count; ++i) {
          sums.push_back((i + 1) << ring.rank);
          expected_sums.push_back((i + 1) * ((1 << size) - 1));
          expected_maxima.push_back((i + 1) << (size - 1));
        }
        auto maxima = sums;
        ring.AllReduce(Op::kSum, sums);
        ring.AllReduce(Op::kMax, maxima);
        EXPECT_TRUE(sums == expected_sums && maxima == expected_maxima) << size << ", " << count;
      }
    });
  }
}

TEST(SocketRing, GathersSharesOfAnySize) {
  auto const share_of = [](int rank) {
    return std::vector(std::size_t{300'000} * rank, static_cast<std::byte>(rank));
  };
  OnRing(4, [&](SocketRing const& ring) {
    auto const all = ring.AllGather(share_of(ring.rank));
    ASSERT_EQ(all.size(), 4U);
    for (int rank = 0; rank < 4; ++rank) EXPECT_TRUE(all[rank] == share_of(rank));
  });
}

TEST(SocketRing, SendsEachBlockToItsOwnWorker) {
  // Each byte of a block is its sender's rank.
  auto const size_of = [](int from, int to) { return std::size_t{100'000} * ((from + to) % 3); };
  for (int const size : {1, 2, 5}) {
    OnRing(size, [&](SocketRing const& ring) {
      std::vector<std::vector<std::byte>> blocks(size);
      std::vector<std::byte> expected;
      for (int other = 0; other < size; ++other) {
        blocks[other].assign(size_of(ring.rank, other), static_cast<std::byte>(ring.rank));
        expected.insert(expected.end(), size_of(other, ring.rank), static_cast<std::byte>(other));
      }
      auto arrived = ring.AllToAll(std::move(blocks));
      std::ranges::sort(arrived);
      EXPECT_TRUE(arrived == expected);
    });
  }
}

TEST(SocketRing, AWorkerThatLeavesIsAnErrorOnAllOthers) {
  for (int trial = 0; trial < 200; ++trial) {
    OnRing(4, [&](SocketRing const& ring) {
      std::vector<std::int64_t> values(1 + trial % 9);
      ring.AllReduce(Op::kSum, values);
      if (ring.rank == trial % 4) return;
      EXPECT_THROW(ring.AllReduce(Op::kSum, values), std::system_error);
    });
  }
}

TEST(SocketRing, AWorkerThatIsSilentIsAnErrorAtTheTimeout) {
  std::array<int, 2> link{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, link.data()), 0);
  SocketMesh mesh{std::array{link[0]}, std::chrono::seconds{0}};
  SocketRing const ring{0, 2, link[0], link[0], mesh};
  try {
    (void)ring.AllGather({});
    ADD_FAILURE() << "It did not throw.";
  } catch (std::system_error const& error) {
    EXPECT_EQ(error.code(), std::errc::timed_out);
  }
  for (int const socket : link) close(socket);
}

}  // namespace
}  // namespace shardwood::test
