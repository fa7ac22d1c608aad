// What reg:normal and its metric share.
#pragma once

#include <cstddef>

namespace shardwood {

/// A row has one label and two outputs: first the mean of a normal distribution, and then the
/// logarithm of its variance.
constexpr std::size_t kNormalOutputs = 2;

}  // namespace shardwood
