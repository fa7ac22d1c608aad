#pragma once

#include <sstream>
#include <stdexcept>

namespace shardwood {

/// Reaches Python as an `XGBoostError`.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Throws an `Error` made of `parts`. Give the value, the limit and the remedy.
template <typename... Parts>
[[noreturn]] void Fail(Parts const&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Error{message.str()};
}

}  // namespace shardwood
