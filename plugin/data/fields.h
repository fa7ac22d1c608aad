// The fields of a matrix: what it holds beside its features, such as labels and weights. XGBoost
// keeps them in its `MetaInfo`, and the shards have a copy.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "collective/communicator.h"
#include "data/layout/column.h"

namespace shardwood {

/// Views of XGBoost's vectors in host memory. Each is empty if it was not set.
struct HostFields {
  std::size_t n_rows = 0;
  std::span<float const> labels;   ///< [row][label]
  std::span<float const> weights;  ///< One a query if there are queries, and otherwise one a row.
  std::span<float const> lower_bounds;
  std::span<float const> upper_bounds;
  std::span<float const> base_margins;     ///< [row][output]
  std::span<std::uint32_t const> queries;  ///< Each query's first row, and then `n_rows`.
};

/// A hash of each field. XGBoost keeps no record of which field was set, so comparing hashes is how
/// we find out.
struct FieldHashes {
  std::size_t labels = 0;
  std::size_t weights = 0;
  std::size_t bounds = 0;
  std::size_t base_margins = 0;
  std::size_t queries = 0;

  static FieldHashes Of(HostFields const& host);
  bool operator==(FieldHashes const&) const = default;
};

/// The hashes of one matrix's fields, which are kept until `Expire`.
class HashCache {
 public:
  /// From now on, the program calls `Expire` before it sets any field of any matrix, as Python's
  /// setters do. Until it promises that, a change could go unseen, so every call must hash.
  static void TrustExpiry();

  /// Any thread may call this. Calls to the others must not overlap.
  void Expire() { is_current_ = false; }
  [[nodiscard]] bool IsCurrent() const { return is_current_; }
  FieldHashes const& Of(HostFields const& host);

 private:
  std::atomic<bool> is_current_{false};
  FieldHashes hashes_;
};

/// The fields on the shards. The column of a field that was not set is absent.
struct Fields {
  LayoutPtr layout;
  Column<float> labels;
  Column<float> weights;  ///< One a row. A query's weight is repeated for each of its rows.
  Column<float> lower_bounds;
  Column<float> upper_bounds;
  Column<float> base_margins;
  std::vector<std::uint32_t> queries;  ///< As in `HostFields`.
  std::vector<float> query_weights;    ///< Empty unless there are both queries and weights.
  bool own_weights_zero = false;       ///< This worker has weights, and all of them are 0.
  bool all_weights_zero = false;       ///< The same, for the rows of all workers.

  FieldHashes hashes;
  /// Changes whenever the values do, and is never used twice in a process, so that caches can be
  /// keyed on it. A change of layout keeps it. 0: nothing has been uploaded yet.
  std::uint64_t version = 0;

  /// Moves the rows to `to`, and uploads those fields of `host` that have changed.
  void Update(LayoutPtr const& to, HostFields const& host, FieldHashes const& host_hashes);
  /// Call it after `Update` in a distributed job. It checks that all workers have set the same
  /// fields, and starts a new version on each. A worker without rows gets empty columns of the
  /// others' widths, so that it takes the same path through the code as they do.
  void Agree(Communicator& comm);
  void Reshard(LayoutPtr const& to);
  void HandOver(StreamHandover& handover);
};

}  // namespace shardwood
