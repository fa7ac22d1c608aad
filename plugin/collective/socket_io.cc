#include "collective/socket_io.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <limits>
#include <system_error>

#include "runtime/stats.h"

namespace shardwood {
namespace {

[[noreturn]] void FailWith(int code) { throw std::system_error{code, std::generic_category()}; }

/// The bytes that a `send` or a `recv` has moved, given what it returned.
std::size_t BytesMoved(ssize_t result) {
  if (result == 0) FailWith(ECONNRESET);
  if (result < 0 && errno != EAGAIN && errno != EINTR) FailWith(errno);
  return std::max<ssize_t>(result, 0);
}

}  // namespace

void SendAndReceive(int to_socket, std::span<std::byte const> out, int from_socket,
                    std::span<std::byte> in, std::chrono::seconds timeout) {
  auto const wait_ms = static_cast<int>(std::clamp<std::int64_t>(
      std::chrono::milliseconds{timeout}.count(), -1, std::numeric_limits<int>::max()));
  AddStat(Stat::kWorldBytes, std::ssize(out));
  while (!out.empty() || !in.empty()) {
    // `poll` passes over a negative descriptor.
    std::array sockets{pollfd{out.empty() ? -1 : to_socket, POLLOUT, 0},
                       pollfd{in.empty() ? -1 : from_socket, POLLIN, 0}};
    auto const n_ready = poll(sockets.data(), sockets.size(), wait_ms);
    if (n_ready == 0) FailWith(ETIMEDOUT);
    if (n_ready < 0 && errno != EINTR) FailWith(errno);
    if (sockets[0].revents != 0) {
      auto const sent = send(to_socket, out.data(), out.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      out = out.subspan(BytesMoved(sent));
    }
    if (sockets[1].revents != 0) {
      in = in.subspan(BytesMoved(recv(from_socket, in.data(), in.size(), MSG_DONTWAIT)));
    }
  }
}

}  // namespace shardwood
