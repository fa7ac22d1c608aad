// A job of several workers, with a thread for each and socket pairs for connections.
#pragma once

#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "collective/communicator.h"
#include "collective/socket_tree.h"
#include "runtime/error.h"

namespace shardwood::test {

/// How the workers of a test are connected.
struct Network {
  int size;
  /// False: the communicator hides them, as a federated one would, and has collectives of its own.
  bool shows_sockets = true;
  std::chrono::seconds timeout{60};
};

class TestWorker final : public Communicator {
 public:
  /// `sockets` has one for each rank, and -1 for its own.
  TestWorker(Network network, int rank, std::vector<int> sockets)
      : network_{network}, rank_{rank}, sockets_{std::move(sockets)} {}
  ~TestWorker() override {
    for (auto const socket : sockets_) close(socket);
  }

  [[nodiscard]] int Rank() const override { return rank_; }
  [[nodiscard]] int Size() const override { return network_.size; }

 private:
  [[nodiscard]] std::optional<Sockets> FindSockets() const override {
    if (!network_.shows_sockets) return std::nullopt;
    Sockets sockets{sockets_[(rank_ + 1) % Size()],
                    sockets_[(rank_ + Size() - 1) % Size()],
                    sockets_[SocketTree::ParentOf(rank_)],
                    {},
                    network_.timeout};
    for (auto const child : SocketTree::ChildrenOf(rank_, Size())) {
      sockets.children.push_back(sockets_[child]);
    }
    return sockets;
  }

  void Reduce(Op op, std::span<std::int64_t> values) override {
    auto const all = Gather(std::as_bytes(values));
    std::ranges::fill(values, Identity(op));
    for (auto const& bytes : all) {
      ASSERT_EQ(bytes.size(), values.size_bytes());
      auto const* const theirs = reinterpret_cast<std::int64_t const*>(bytes.data());
      for (std::size_t i = 0; i < values.size(); ++i) values[i] = Combine(op, values[i], theirs[i]);
    }
  }

  /// Only for what fits in a socket's buffer.
  std::vector<Bytes> Gather(std::span<std::byte const> own) override {
    std::vector<Bytes> all(Size(), {own.begin(), own.end()});
    auto size = own.size();
    for (auto const socket : sockets_) {
      send(socket, &size, sizeof(size), MSG_NOSIGNAL);
      send(socket, own.data(), size, MSG_NOSIGNAL);
    }
    for (int rank = 0; rank < Size(); ++rank) {
      if (rank == rank_) continue;
      recv(sockets_[rank], &size, sizeof(size), MSG_WAITALL);
      all[rank].resize(size);
      if (size > 0) recv(sockets_[rank], all[rank].data(), size, MSG_WAITALL);
    }
    return all;
  }

  [[nodiscard]] std::string Name() const override { return "worker " + std::to_string(rank_); }

  Network network_;
  int rank_;
  std::vector<int> sockets_;
};

/// Runs `work` on each worker, which closes its connections when that returns.
inline void OnWorkers(Network network, std::function<void(Communicator&)> const& work) {
  std::vector sockets(network.size, std::vector(network.size, -1));
  for (int one = 0; one < network.size; ++one) {
    for (int other = 0; other < one; ++other) {
      std::array<int, 2> ends{};
      ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
      sockets[one][other] = ends[0];
      sockets[other][one] = ends[1];
    }
  }
  std::vector<std::jthread> threads(network.size);
  for (int rank = 0; rank < network.size; ++rank) {
    threads[rank] = std::jthread{[&, rank] {
      TestWorker worker{network, rank, sockets[rank]};
      EXPECT_NO_THROW(work(worker));
    }};
  }
}

/// What `work` throws.
inline Error ErrorOf(std::function<void()> const& work) {
  try {
    work();
  } catch (Error const& error) {
    return error;
  }
  return Error{"There was no error."};
}

}  // namespace shardwood::test
