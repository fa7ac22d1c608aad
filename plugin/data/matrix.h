#pragma once

#include <cstddef>
#include <mutex>
#include <optional>

#include "data/bins.h"
#include "data/fields.h"
#include "data/raw.h"
#include "data/source.h"

namespace shardwood {

/// All that the devices hold of one DMatrix. Each part is loaded on first need, and then only
/// moves. Hold `Mutex` while using it: boosters with different layouts take turns.
class ShardedMatrix {
 public:
  ShardedMatrix() = default;
  ShardedMatrix(ShardedMatrix const&) = delete;
  ShardedMatrix& operator=(ShardedMatrix const&) = delete;
  ~ShardedMatrix();

  [[nodiscard]] std::recursive_mutex& Mutex() { return mutex_; }

  /// Null until the first `Reshard`.
  [[nodiscard]] LayoutPtr const& Rows() const { return layout_; }
  /// Moves every part. After a failure, the next call moves what is left.
  void Reshard(LayoutPtr const& layout);

  [[nodiscard]] Fields const& CurrentFields() const { return fields_; }
  void UpdateFields(HostFields const& host, FieldHashes const& hashes);

  /// The feature values, for predicting on the shards round after round.
  RawMatrix const& Raw(RowSource const& source);
  /// Sketches with the current weights on first need, and again only if `max_bin` changes.
  BinnedMatrix const& Bins(RowSource const& source, int max_bin);

 private:
  void DropOtherVariant(RowSource const& source);

  std::recursive_mutex mutex_;
  LayoutPtr layout_;
  bool settled_ = false;  ///< Whether every part has reached `layout_`.
  Fields fields_;
  std::size_t variant_ = 0;
  std::optional<RawMatrix> raw_;
  std::optional<BinnedMatrix> bins_;
  int max_bin_ = 0;
};

}  // namespace shardwood
