// The one exception that Shardwood throws.
#pragma once

#include <cstdint>
#include <sstream>
#include <stdexcept>
#include <string>

namespace shardwood {

/// The errors that callers must tell apart. The numbers are those of shardwood/c_api.h.
enum class ErrorCode : std::uint8_t {
  kOther = 0,
  kWorkerLost = 1,    ///< Another worker has died or stalled.
  kWorkerFailed = 2,  ///< A worker has had an error, and has told all the others.
};

/// Reaches Python as an `XGBoostError`.
class Error : public std::runtime_error {
 public:
  explicit Error(std::string const& message, ErrorCode code = ErrorCode::kOther, int worker = -1)
      : std::runtime_error{message}, code{code}, worker{worker} {}

  ErrorCode code;
  int worker;  ///< With `kWorkerFailed`, the rank of that worker.
};

/// Throws an `Error` made of `parts`. Give the value, the limit and the remedy.
template <typename... Parts>
[[noreturn]] void Fail(Parts const&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Error{message.str()};
}

}  // namespace shardwood
