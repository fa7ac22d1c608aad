// Exchanges margins and gradients with a custom objective, whose arrays may lie on a GPU.
#pragma once

#include <cstddef>

#include "data/gradient.h"
#include "data/input/table.h"

namespace shardwood::api {

/// The result of a custom objective, with a column for each target.
struct GradientArrays {
  Table grad;
  Table hess;
  Device* owner = nullptr;  ///< The GPU that holds both, or null for host memory.
};

/// Throws unless there is a gradient for each row of the matrix.
void CheckGradientRows(std::size_t gradient_rows, std::size_t matrix_rows);

/// Brings the arrays to the devices of `layout`. The caller may free them afterwards.
void ReadGradients(GradientArrays const& arrays, LayoutPtr const& layout, Gradients* out);

/// Copies [row][output] margins to `out`, which is on the GPU `owner`, or in host memory if that is
/// null. Returns when they have arrived.
void WriteMargins(Column<float> const& margins, Table const& out, Device* owner);

}  // namespace shardwood::api
