// Exclusive use of a matrix's shards for the length of a call.
#pragma once

#include <memory>
#include <mutex>

#include "api/matrix_view.h"
#include "data/layout/placement.h"
#include "runtime/threads.h"

namespace shardwood::api {

/// Locks the shards, and moves them to where `placement` wants them.
class LockedShards {
 public:
  /// Inside `RunCollectively`, this is a collective: the workers check that their matrices fit together.
  LockedShards(CallLimits limits, Placement const& placement, Footprint footprint,
               MatrixView matrix);

  [[nodiscard]] std::shared_ptr<ShardedMatrix> const& Matrix() const { return matrix_.shards; }
  [[nodiscard]] LayoutPtr const& Rows() const { return Matrix()->Rows(); }
  /// The fields on the shards, after uploading whichever have changed on the host.
  [[nodiscard]] Fields const& FreshFields() const;

 private:
  LimitScope limits_;
  MatrixView matrix_;
  std::unique_lock<std::recursive_mutex> lock_;
};

}  // namespace shardwood::api
