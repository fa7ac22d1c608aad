#include "collective/socket_ring.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <limits>
#include <system_error>

namespace shardwood {
namespace {

[[noreturn]] void FailWith(int code) { throw std::system_error{code, std::generic_category()}; }

/// The bytes that a `send` or a `recv` has moved, given what it returned.
std::size_t BytesMoved(ssize_t result) {
  if (result == 0) FailWith(ECONNRESET);
  if (result < 0 && errno != EAGAIN && errno != EINTR) FailWith(errno);
  return std::max<ssize_t>(result, 0);
}

/// Sends and receives at once. If all workers sent first, large messages would block each other.
void Exchange(SocketRing const& ring, std::span<std::byte const> out, std::span<std::byte> in) {
  auto const wait_ms = static_cast<int>(std::clamp<std::int64_t>(
      std::chrono::milliseconds{ring.timeout}.count(), -1, std::numeric_limits<int>::max()));
  while (!out.empty() || !in.empty()) {
    // `poll` passes over a negative descriptor.
    std::array sockets{pollfd{out.empty() ? -1 : ring.next_socket, POLLOUT, 0},
                       pollfd{in.empty() ? -1 : ring.previous_socket, POLLIN, 0}};
    auto const n_ready = poll(sockets.data(), sockets.size(), wait_ms);
    if (n_ready == 0) FailWith(ETIMEDOUT);
    if (n_ready < 0 && errno != EINTR) FailWith(errno);
    if (sockets[0].revents != 0) {
      auto const sent = send(ring.next_socket, out.data(), out.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      out = out.subspan(BytesMoved(sent));
    }
    if (sockets[1].revents != 0) {
      in = in.subspan(BytesMoved(recv(ring.previous_socket, in.data(), in.size(), MSG_DONTWAIT)));
    }
  }
}

int RankBefore(SocketRing const& ring, int distance) {
  return (ring.rank + ring.size - distance) % ring.size;
}

/// Each worker starts with the bytes `part_of(its rank)`, and ends with those of every rank.
template <typename PartOf>
void PassAround(SocketRing const& ring, PartOf const& part_of) {
  for (int step = 0; step + 1 < ring.size; ++step) {
    Exchange(ring, std::as_bytes(part_of(RankBefore(ring, step))),
             std::as_writable_bytes(part_of(RankBefore(ring, step + 1))));
  }
}

}  // namespace

void SocketRing::AllReduce(Op op, std::span<std::int64_t> values) const {
  auto const part_of = [&](int owner) {
    auto const begin = values.size() * owner / size;
    return values.subspan(begin, values.size() * (owner + 1) / size - begin);
  };
  // Each part starts at the rank after its owner, and gathers all values on its way there.
  std::vector<std::int64_t> received;
  for (int step = 1; step < size; ++step) {
    auto const part = part_of(RankBefore(*this, step + 1));
    received.resize(part.size());
    Exchange(*this, std::as_bytes(part_of(RankBefore(*this, step))),
             std::as_writable_bytes(std::span{received}));
    for (std::size_t i = 0; i < part.size(); ++i) part[i] = Combine(op, part[i], received[i]);
  }
  PassAround(*this, part_of);
}

std::vector<std::vector<std::byte>> SocketRing::AllGather(std::span<std::byte const> own) const {
  std::vector<std::uint64_t> sizes(size, own.size());
  PassAround(*this, [&](int owner) { return std::span{&sizes[owner], 1}; });
  std::vector<std::vector<std::byte>> all(sizes.begin(), sizes.end());
  std::ranges::copy(own, all[rank].begin());
  PassAround(*this, [&](int owner) { return std::span{all[owner]}; });
  return all;
}

}  // namespace shardwood
