// Grows the trees of one round from its gradients.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "api/locked_shards.h"
#include "api/settings.h"
#include "api/user_gradients.h"
#include "collective/communicator.h"
#include "data/bins/bins.h"
#include "data/fields.h"
#include "data/gradient.h"
#include "runtime/random.h"
#include "tree/params.h"
#include "tree/tree.h"

namespace shardwood {
class Grower;
}

namespace shardwood::api {

/// [row][target] gradients in host memory.
struct HostGradients {
  GradientPair const* pairs = nullptr;
  std::size_t n_rows = 0;
  std::size_t n_targets = 0;  ///< 0 if there are none.
  std::size_t row_stride = 0;
  std::size_t target_stride = 0;
};

/// Gradients that XGBoost or the user has computed.
struct GivenGradients {
  HostGradients splits;
  HostGradients
      values;  ///< Empty unless the leaf values come from other gradients than the splits.
  GradientArrays const* arrays = nullptr;  ///< If set, they take the place of `splits`.
};

/// A round's gradients on the devices, with a plane for each target.
struct RoundGradients {
  Gradients splits;
  Gradients values;

  void Upload(GivenGradients const& given, LayoutPtr const& layout);
};

/// Which trees to grow, and where they go.
struct TreeRequest {
  TreeParams params;           ///< The learning rate is that of one tree.
  std::size_t n_groups = 1;    ///< XGBoost's output groups, or 1 with vector leaves.
  std::size_t n_parallel = 1;  ///< The trees of each group.
  RandomKey key;
  /// Receives each finished tree, while the devices grow the next. Calls may run side by side.
  std::function<void(std::size_t group, std::size_t index, Tree const& tree)> write;
};

/// Keeps its device memory from round to round.
class TreeBuilder {
 public:
  TreeBuilder();
  ~TreeBuilder();

  /// If `margins` is not null, each tree's leaves are added to it. If `shards` is not null, they
  /// are unlocked as soon as the rest of the work allows it.
  void Grow(Communicator& comm, TreeRequest const& request, Settings const& settings,
            BinnedMatrix const& bins, Fields const& fields, RoundGradients const& gradients,
            Column<float>* margins, LockedShards* shards = nullptr);

  /// The leaf that each row reached in the last tree, as XGBoost's updaters report it.
  [[nodiscard]] std::vector<int> LastLeaves() const;

  /// See `Grower::FreePages`.
  bool FreePages();

 private:
  std::unique_ptr<Grower> grower_;
  Gradients projected_;  ///< Absent unless `multi_projection_ratio` is below 1.
};

/// Those of Shardwood's own parameters that tree growth reads, for `Communicator::Agree`.
Facts DescribeTreeSettings(Settings const& settings);

/// Throws unless a tree can be grown on this matrix.
void CheckTrainable(Fields const& fields);

}  // namespace shardwood::api
