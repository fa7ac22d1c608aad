#pragma once

#include <cstddef>
#include <mutex>
#include <optional>
#include <vector>

#include "data/bins/bins.h"
#include "data/fields.h"
#include "data/layout/placement.h"
#include "data/raw.h"
#include "data/input/source.h"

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

  /// Reshards as `placement` asks. The same request keeps the same layout, although the free memory
  /// that decided it has changed since.
  void Place(Placement const& placement, HostFields const& host, std::size_t n_columns,
             Footprint footprint);

  /// This process's rows among those of a distributed job. See `GlobalRowMap::Agree`.
  void DeclareRuns(std::vector<RowRun> runs);
  /// A collective, before `Place`. Numbers the rows, and says whether any process's rows or fields
  /// have changed since they last agreed. If so, `AgreeOnFields` must follow.
  bool AgreeOnRows(std::size_t n_rows, FieldHashes const& hashes);
  void AgreeOnFields(FieldHashes const& hashes);
  /// For use outside any distributed job. Forgets what was made together with other processes.
  void StandAlone();

  [[nodiscard]] Fields const& CurrentFields() const { return fields_; }
  void UpdateFields(HostFields const& host, FieldHashes const& hashes);

  /// The feature values, for predicting on the shards round after round.
  RawMatrix const& Raw(RowSource const& source);
  /// Sketches with the current weights on first need, and again only if `max_bin` changes.
  BinnedMatrix const& Bins(RowSource const& source, int max_bin);
  /// What `Bins` last made, if that is still there.
  [[nodiscard]] BinnedMatrix const* LastBins() const { return bins_ ? &*bins_ : nullptr; }

  /// Bins a source that will not be seen again. See `Sketch` for `given`.
  void Keep(RowSource const& source, int max_bin, Cuts const& given);
  /// What `Keep` made, or null. It moves, but stays until the end, and its summary never changes.
  [[nodiscard]] BinnedMatrix const* Kept() const { return kept_ ? &*kept_ : nullptr; }

 private:
  [[nodiscard]] bool HoldsMemory() const { return raw_ || bins_ || kept_ || fields_.version != 0; }
  void CheckFitsKept(RowSource const& source, int max_bin) const;
  void DropOtherVariant(RowSource const& source);

  std::recursive_mutex mutex_;
  LayoutPtr layout_;
  bool settled_ = false;  ///< Whether every part has reached `layout_`.
  struct Request {
    Placement placement;
    Footprint footprint;
    std::vector<std::uint32_t> queries;
    GlobalRowMap global_rows;
    std::vector<std::int64_t> switches;  ///< Those that change the devices behind a placement.

    bool operator==(Request const&) const = default;
  };
  std::optional<Request> request_;  ///< That `layout_` answers.
  std::vector<RowRun> declared_;
  GlobalRowMap global_rows_;
  struct Agreement {
    std::int64_t id = 0;  ///< The same in all processes that reached it together. 0: none.
    int rank = 0;
    int size = 0;
    FieldHashes hashes;
  } agreement_;
  Fields fields_;
  std::size_t variant_ = 0;
  std::optional<RawMatrix> raw_;
  std::optional<BinnedMatrix> bins_;
  int max_bin_ = 0;
  std::optional<BinnedMatrix> kept_;
  std::int64_t kept_hash_ = 0;  ///< Of its summary.
};

}  // namespace shardwood
