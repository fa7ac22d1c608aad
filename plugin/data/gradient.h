// The gradients that an objective writes and that tree growth reads.
#pragma once

#include "data/layout/column.h"

namespace shardwood {

struct alignas(8) GradientPair {
  float grad;
  float hess;
};

/// Each output has a plane of its own, with one pair for each row.
using Gradients = Column<GradientPair>;

}  // namespace shardwood
