// How the C entry points report errors.
#pragma once

#include <exception>

#include "src/c_api/c_api_error.h"

namespace shardwood::adapter {

/// Runs the body of a C entry point, which reports errors as XGBoost's own do.
template <typename Body>
int Guarded(Body const& body) noexcept {
  try {
    body();
    return 0;
  } catch (std::exception const& error) {
    XGBAPISetLastError(error.what());
    return -1;
  }
}

}  // namespace shardwood::adapter
