// Exclusive use of a matrix's shards for the length of a call.
#pragma once

#include <memory>
#include <mutex>
#include <shared_mutex>

#include "api/matrix_view.h"
#include "data/layout/placement.h"

namespace shardwood::api {

/// Locks the shards, and moves them to where `placement` wants them, on the streams of `context`.
class LockedShards {
 public:
  /// The workers of a distributed job also check that their matrices fit together.
  LockedShards(Communicator& comm, ExecutionContext& context, Placement const& placement,
               Footprint footprint, MatrixView matrix);

  [[nodiscard]] std::shared_ptr<ShardedMatrix> const& Matrix() const { return matrix_.shards; }
  [[nodiscard]] LayoutPtr const& Rows() const { return Matrix()->Rows(); }
  /// The fields on the shards, after uploading whichever have changed on the host.
  [[nodiscard]] Fields const& FreshFields() const;
  /// Lets other boosters have the matrix. Work that is queued may go on reading it, but no function
  /// above may be called again.
  void Unlock() {
    lock_ = {};
    pin_ = {};
  }
  /// The same, but more such work may be queued until `Unlock`.
  void UnlockAndPin() {
    pin_ = Matrix()->Pin();
    if (pin_) lock_ = {};
  }

 private:
  bool is_distributed_;
  MatrixView matrix_;
  std::unique_lock<std::recursive_mutex> lock_;
  std::shared_lock<std::shared_mutex> pin_;
};

}  // namespace shardwood::api
