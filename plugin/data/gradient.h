#pragma once

#include "data/layout/column.h"

namespace shardwood {

struct alignas(8) GradientPair {
  float grad;
  float hess;
};

/// One pair a row in each plane, and one plane an output.
using Gradients = Column<GradientPair>;

}  // namespace shardwood
