// Moves messages over the connections that XGBoost's communicator has made, and lets any worker
// interrupt all others.
//
// Each message begins with its size and a stamp, which says at what point of a call it was sent. In
// place of a message, a worker may send an alarm to all its neighbours. Each of them passes it on,
// and throws away what it receives until every neighbour's alarm has come. Then nothing is left on
// any connection, and the workers can talk again.
//
// XGBoost's own collectives can hang for ever when a worker dies. Its event loop marks a failed
// read as done before it stores the error, so the caller may go on to the next step, which the
// stopped loop never answers. That holds for 3.4 and 3.5. Shardwood's collectives do their waiting
// here, on the calling thread.
#pragma once

#include <poll.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <map>
#include <span>
#include <vector>

namespace shardwood {

/// The functions that wait throw `std::system_error` if a connection is lost, or if no byte moves
/// for the length of the timeout.
class SocketMesh {
 public:
  /// An alarm has come in place of a message. Answer it with `RaiseAlarm`.
  class Alarm : public std::exception {};
  /// A message has come with another stamp or size than expected. Go on with `RaiseAlarm`.
  class OutOfStep : public std::exception {};

  /// `sockets` may have repeats, and -1 for none. A negative timeout never ends.
  SocketMesh(std::span<int const> sockets, std::chrono::seconds timeout);

  /// Sends `out` and receives `in` at once. If all workers sent first, large messages would block
  /// each other. Either socket may be -1, for no message.
  void SendAndReceive(int to_socket, std::span<std::byte const> out, int from_socket,
                      std::span<std::byte> in);
  /// Returns when every neighbour has raised it too.
  void RaiseAlarm();

  /// Lowers the timeout to `most`, if it is longer.
  void LimitTimeout(std::chrono::seconds most) { timeout_ = std::min(timeout_, most); }

  // These two neither wait nor take anything off a connection, and any thread may call them.
  [[nodiscard]] bool AlarmIsWaiting() const;
  [[nodiscard]] bool NeighbourHasLeft() const;

  /// What messages are sent with, and expected with.
  std::uint64_t stamp = 0;

 private:
  struct Header {
    std::uint64_t stamp;
    std::uint64_t size;

    bool operator==(Header const&) const = default;
  };
  /// No message is this large, and no data is likely to end in these 16 bytes.
  static constexpr Header kAlarm{0x5D1F'3A97'C2E8'64B1, 0xF0A3'7C59'1BD6'E842};

  /// Where an interruption has left a connection.
  struct Neighbour {
    std::vector<std::byte> unsent;  ///< The rest of a message that has been begun.
    Header header{};                ///< Of the next message from it.
    std::size_t header_bytes = 0;   ///< How much of `header` has come.
    std::uint64_t unread = 0;       ///< The rest of the message whose header has come.
    bool has_raised_alarm = false;

    /// Takes what has come of the next header, and says whether that completes it.
    bool ReceiveHeader(int socket);
    void Discard(int socket);
  };

  void Poll(std::span<pollfd> sockets) const;

  std::map<int, Neighbour> neighbours_;  ///< By socket.
  std::chrono::seconds timeout_;
};

}  // namespace shardwood
