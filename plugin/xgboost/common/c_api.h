// How the C entry points check their pointers and report errors.
#pragma once

#include <xgboost/c_api.h>
#include <xgboost/data.h>

#include <exception>
#include <memory>

#include "runtime/error.h"
#include "src/c_api/c_api_error.h"

namespace shardwood::adapter {

using MatrixPtr = std::shared_ptr<xgboost::DMatrix>;

template <typename... Pointers>
void CheckNotNull(Pointers... pointers) {
  if (((pointers == nullptr) || ...)) Fail("A Shardwood function was given a null pointer.");
}

template <typename T>
T& Deref(T* pointer) {
  CheckNotNull(pointer);
  return *pointer;
}

inline MatrixPtr const& MatrixOf(DMatrixHandle handle) {
  return Deref(static_cast<MatrixPtr*>(handle));
}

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
