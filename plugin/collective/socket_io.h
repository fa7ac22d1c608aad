// Moves bytes over the connections that XGBoost's communicator has made.
//
// XGBoost's own collectives can hang for ever when a worker dies. Its event loop marks a failed
// read as done before it stores the error, so the caller may go on to the next step, which the
// stopped loop never answers. That holds for 3.4 and 3.5. Shardwood's collectives do their waiting
// here, on the calling thread.
#pragma once

#include <chrono>
#include <cstddef>
#include <span>

namespace shardwood {

/// Sends `out` and receives `in` at once. If all workers sent first, large messages would block
/// each other. Either may be empty. Throws `std::system_error` if a connection is lost, or if no
/// byte moves for the length of `timeout`. A negative one never ends.
void SendAndReceive(int to_socket, std::span<std::byte const> out, int from_socket,
                    std::span<std::byte> in, std::chrono::seconds timeout);

}  // namespace shardwood
