#include "collective/socket_mesh.h"

#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <limits>
#include <ranges>
#include <system_error>

#include "runtime/stats.h"

namespace shardwood {
namespace {

using ByteView = std::span<std::byte const>;

[[noreturn]] void FailWith(int code) { throw std::system_error{code, std::generic_category()}; }

/// The bytes that a `send` or a `recv` has moved, given what it returned.
std::size_t BytesMoved(ssize_t result) {
  if (result == 0) FailWith(ECONNRESET);
  if (result < 0 && errno != EAGAIN && errno != EINTR) FailWith(errno);
  return std::max<ssize_t>(result, 0);
}

std::size_t ReceiveSome(int socket, std::span<std::byte> in) {
  return in.empty() ? 0 : BytesMoved(recv(socket, in.data(), in.size(), MSG_DONTWAIT));
}

/// What is left to send of a message. Its two parts go in one system call, and so in one packet.
struct Outgoing {
  ByteView head;
  ByteView body;

  [[nodiscard]] bool IsSent() const { return head.empty() && body.empty(); }

  void SendSome(int socket) {
    std::array parts{iovec{const_cast<std::byte*>(head.data()), head.size()},
                     iovec{const_cast<std::byte*>(body.data()), body.size()}};
    msghdr const message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    auto const sent = BytesMoved(sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL));
    auto const of_head = std::min(sent, head.size());
    head = head.subspan(of_head);
    body = body.subspan(sent - of_head);
  }
};

}  // namespace

SocketMesh::SocketMesh(std::span<int const> sockets, std::chrono::seconds timeout)
    : timeout_{timeout} {
  for (auto const socket : sockets) {
    if (socket >= 0) neighbours_.try_emplace(socket);
  }
}

void SocketMesh::Poll(std::span<pollfd> sockets) const {
  auto const wait_ms = static_cast<int>(std::clamp<std::int64_t>(
      std::chrono::milliseconds{timeout_}.count(), -1, std::numeric_limits<int>::max()));
  auto const n_ready = poll(sockets.data(), sockets.size(), wait_ms);
  if (n_ready == 0) FailWith(ETIMEDOUT);
  if (n_ready < 0 && errno != EINTR) FailWith(errno);
}

bool SocketMesh::Neighbour::ReceiveHeader(int socket) {
  auto const bytes = std::as_writable_bytes(std::span{&header, 1});
  header_bytes += ReceiveSome(socket, bytes.subspan(header_bytes));
  if (header_bytes < bytes.size()) return false;
  header_bytes = 0;
  has_raised_alarm = header == kAlarm;
  unread = has_raised_alarm ? 0 : header.size;
  return true;
}

void SocketMesh::Neighbour::Discard(int socket) {
  if (unread == 0) {
    ReceiveHeader(socket);
    return;
  }
  std::vector<std::byte> waste(std::min<std::uint64_t>(unread, 1 << 16));
  unread -= ReceiveSome(socket, waste);
}

void SocketMesh::SendAndReceive(int to_socket, ByteView out, int from_socket,
                                std::span<std::byte> in) {
  AddStat(Stat::kWorldBytes, std::ssize(out));
  Header const header{stamp, out.size()};
  Outgoing outgoing{};
  if (to_socket >= 0) outgoing = {std::as_bytes(std::span{&header, 1}), out};
  bool awaits_header = from_socket >= 0;

  auto const receive_some = [&](Neighbour& from) {
    if (awaits_header) {
      if (!from.ReceiveHeader(from_socket)) return;
      awaits_header = false;
      if (from.header != Header{stamp, in.size()}) {
        if (!outgoing.IsSent()) {
          auto& unsent = neighbours_.at(to_socket).unsent;
          unsent.assign(outgoing.head.begin(), outgoing.head.end());
          unsent.insert(unsent.end(), outgoing.body.begin(), outgoing.body.end());
        }
        if (from.has_raised_alarm) throw Alarm{};
        throw OutOfStep{};
      }
    }
    in = in.subspan(ReceiveSome(from_socket, in));
    from.unread = in.size();
  };

  if (!outgoing.IsSent()) outgoing.SendSome(to_socket);  // A small message needs no waiting.
  while (!outgoing.IsSent() || awaits_header || !in.empty()) {
    // `poll` passes over a negative descriptor.
    std::array sockets{pollfd{outgoing.IsSent() ? -1 : to_socket, POLLOUT, 0},
                       pollfd{awaits_header || !in.empty() ? from_socket : -1, POLLIN, 0}};
    Poll(sockets);
    if (sockets[0].revents != 0) outgoing.SendSome(to_socket);
    if (sockets[1].revents != 0) receive_some(neighbours_.at(from_socket));
  }
}

void SocketMesh::RaiseAlarm() {
  std::map<int, Outgoing> outgoing;
  for (auto const& [socket, neighbour] : neighbours_) {
    outgoing[socket] = {neighbour.unsent, std::as_bytes(std::span{&kAlarm, 1})};
  }
  // All connections are served at once: any neighbour may be blocked in sending to this worker.
  while (true) {
    std::vector<pollfd> sockets;
    for (auto const& [socket, neighbour] : neighbours_) {
      if (!outgoing[socket].IsSent()) sockets.push_back({socket, POLLOUT, 0});
      if (!neighbour.has_raised_alarm) sockets.push_back({socket, POLLIN, 0});
    }
    if (sockets.empty()) break;
    Poll(sockets);
    for (auto const [socket, events, ready] : sockets) {
      if (ready != 0 && events == POLLOUT) outgoing[socket].SendSome(socket);
      if (ready != 0 && events == POLLIN) neighbours_.at(socket).Discard(socket);
    }
  }
  for (auto& neighbour : std::views::values(neighbours_)) neighbour = {};
}

bool SocketMesh::AlarmIsWaiting() const {
  // A neighbour sends nothing after its alarm until that is answered, so it is the last that came.
  return std::ranges::any_of(std::views::keys(neighbours_), [](int socket) {
    int n_waiting = 0;
    if (ioctl(socket, FIONREAD, &n_waiting) != 0 || n_waiting == 0) return false;
    std::vector<std::byte> waiting(n_waiting);
    auto const size = recv(socket, waiting.data(), waiting.size(), MSG_DONTWAIT | MSG_PEEK);
    return size >= static_cast<ssize_t>(sizeof(Header)) &&
           std::memcmp(waiting.data() + size - sizeof(Header), &kAlarm, sizeof(Header)) == 0;
  });
}

bool SocketMesh::NeighbourHasLeft() const {
  return std::ranges::any_of(std::views::keys(neighbours_), [](int socket) {
    pollfd closed{socket, POLLRDHUP, 0};
    return poll(&closed, 1, 0) > 0;
  });
}

}  // namespace shardwood
