// The gradients of one tree, which are some of the gradients of its round.
#pragma once

#include <cstddef>
#include <cstdint>

#include "data/gradient.h"
#include "runtime/portable.h"

namespace shardwood {

/// One device's gradients for one tree, laid out [target][row].
struct GradientView {
  GradientPair const* pairs;
  std::size_t pitch;  ///< Pairs from one target to the next.
  std::uint32_t n_targets;

  [[nodiscard]] SHARDWOOD_HD GradientPair const* Of(std::uint32_t target) const {
    return pairs + target * pitch;
  }

  bool operator==(GradientView const&) const = default;
};

/// The targets of one tree on all devices: `count` planes of `all`, from `first` on.
struct GradientSlice {
  Gradients const* all = nullptr;
  std::size_t first = 0;
  std::size_t count = 0;

  /// The rank's stream must be current.
  [[nodiscard]] GradientView On(int rank) const {
    return {all->On(rank, first), all->Rows()->RowsOn(rank), static_cast<std::uint32_t>(count)};
  }
};

}  // namespace shardwood
