// Everything that the devices hold of one DMatrix: its bins, its raw values and its fields.
#pragma once

#include <cstddef>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <shared_mutex>
#include <utility>
#include <vector>

#include "collective/communicator.h"
#include "data/bins/bins.h"
#include "data/fields.h"
#include "data/input/source.h"
#include "data/layout/placement.h"
#include "data/raw.h"

namespace shardwood {

/// Each part is loaded on first need. When the layout changes it is moved, and not loaded again.
///
/// Hold `Mutex` while using it. Boosters that share a matrix have it one at a time, and each begins
/// by calling `Place` with its own context and placement. The work that they queue only reads the
/// matrix, and so runs side by side. A change waits for all of that, and is complete on return.
class ShardedMatrix {
 public:
  ShardedMatrix() = default;
  ShardedMatrix(ShardedMatrix const&) = delete;
  ShardedMatrix& operator=(ShardedMatrix const&) = delete;
  ~ShardedMatrix();

  [[nodiscard]] std::recursive_mutex& Mutex() { return mutex_; }
  /// While the result is held, no part is changed or freed, so its holder may let go of `Mutex` and
  /// go on queueing work that reads them. It must not wait for `Mutex` meanwhile. After a failed
  /// change, the result holds nothing.
  [[nodiscard]] std::shared_lock<std::shared_mutex> Pin() {
    return is_settled_ ? std::shared_lock{pins_} : std::shared_lock<std::shared_mutex>{};
  }

  /// Null until the first `Place` or `Reshard`.
  [[nodiscard]] LayoutPtr const& Rows() const { return layout_; }
  /// Moves every part to `layout`. After a failure, the next call moves what is left.
  void Reshard(LayoutPtr const& layout);

  /// Hands the matrix to the streams of `context`, which copies nothing, and then reshards it as
  /// `placement` asks. Asking for the same again keeps the rows where they are, even from another
  /// context, and even if the free memory that decided their layout has changed since.
  void Place(ExecutionContext& context, Placement const& placement, HostFields const& host,
             std::size_t n_columns, Footprint footprint);

  /// Makes the default placement begin with the GPU that holds the first rows of `source`, if one
  /// does. This goes through the chunks once, but reads none.
  void StayWith(RowSource const& source);

  /// Says which rows of a distributed job are this worker's. See `GlobalRowMap::Agree`.
  void DeclareGlobalRows(std::vector<RowRun> runs);
  /// In a distributed job, call this before `Place`. It returns whether any worker's rows or fields
  /// have changed since the workers last agreed. If so, it has numbered the rows anew, and `Place`
  /// must be followed by `UpdateFields` and `AgreeOnFields`.
  bool AgreeOnRows(Communicator& comm, std::size_t n_rows, FieldHashes const& hashes);
  void AgreeOnFields(Communicator& comm, FieldHashes const& hashes);
  /// Outside a distributed job, call this before `Place`. It drops whatever was made together with
  /// the workers of an earlier job.
  void ForgetOtherWorkers();

  /// Of the fields in host memory. Its `Expire` needs no lock.
  [[nodiscard]] HashCache& HostHashes() { return host_hashes_; }
  [[nodiscard]] Fields const& CurrentFields() const { return fields_; }
  void UpdateFields(HostFields const& host, FieldHashes const& hashes);

  /// The feature values, for predicting on the shards round after round. Dense permanent bins
  /// are read where they lie.
  RawMatrix const& Raw(RowSource const& source);
  /// The bins for training. They are sketched with the current weights on first need, and again
  /// only if `max_bin`, the source's encoding or the job's workers change. Cuts that are `given`
  /// take the place of the source's own.
  BinnedMatrix const& Bins(Communicator& comm, RowSource const& source, int max_bin,
                           Cuts const& given = {});
  /// Whether `Bins` would return bins that are there already, and so not read the weights.
  [[nodiscard]] bool IsBinned(RowSource const& source, int max_bin) const;
  /// The bins that `Bins` last made, or null if they have been dropped.
  [[nodiscard]] BinnedMatrix const* LastBins() const { return bins_ ? &*bins_ : nullptr; }

  /// For a ShardedDMatrix: bins a source that cannot be read again, so that these bins are all that
  /// remains of its features. See `Sketch` for `given`.
  void BinPermanently(Communicator& comm, RowSource const& source, int max_bin, Cuts const& given);
  /// What `BinPermanently` made, or null. These bins move with the layout, but they are never
  /// dropped, and their summary never changes.
  [[nodiscard]] BinnedMatrix const* PermanentBins() const {
    return permanent_bins_ ? &*permanent_bins_ : nullptr;
  }

  /// For a ShardedDMatrix that keeps its values, in three steps: this, `Place`, and `Keep`. The
  /// values follow the layout, unless some rows would be streamed with them on the devices. They
  /// then lie in host memory.
  void PlanToKeep(std::size_t bytes_per_row) { value_bytes_ = bytes_per_row; }
  /// Where `Place` wants the values.
  [[nodiscard]] LayoutPtr ValueRows() const { return ValueRowsFor(layout_); }
  void Keep(RawMatrix values);
  /// What `Keep` was given, or null.
  [[nodiscard]] RawMatrix const* KeptValues() const { return kept_ ? &*kept_ : nullptr; }
  [[nodiscard]] std::size_t ValueBytesPerRow() const { return value_bytes_; }
  [[nodiscard]] bool ValuesAreOnHost() const { return values_on_host_; }

 private:
  /// The arguments of `Place` that decide a layout, apart from the free memory.
  struct Request {
    Placement placement;
    AllowedDevices devices;
    Footprint footprint;
    std::vector<std::uint32_t> queries;
    GlobalRowMap global_rows;

    bool operator==(Request const&) const = default;
  };
  /// What the workers of a distributed job last agreed on.
  struct Agreement {
    std::int64_t id = 0;  ///< From `Communicator::NewSharedId`. 0: there is no agreement.
    int rank = 0;         ///< This worker's rank at the time.
    int size = 0;         ///< The number of workers at the time.
    FieldHashes hashes;
  };

  [[nodiscard]] bool HoldsMemory() const {
    return raw_ || bins_ || permanent_bins_ || kept_ || fields_.version != 0;
  }
  [[nodiscard]] LayoutPtr ValueRowsFor(LayoutPtr const& layout) const;
  void HandOver(ExecutionContext& context);
  /// Waits for each `Pin` to end, and makes the matrix's streams wait for those that had it before.
  /// Must precede changing or freeing any part.
  void AwaitReaders();
  /// Runs `write`, which writes to the parts or makes new ones, and waits for the devices.
  void Change(std::function<void()> const& write);
  /// Hands the memory that the matrix has freed back to the system.
  void Trim() const noexcept;
  void CheckPermanentBinsFit(RowSource const& source, int max_bin) const;
  void DropIfEncodingChanged(RowSource const& source);

  std::recursive_mutex mutex_;
  std::shared_mutex pins_;
  LayoutPtr layout_;
  bool all_moved_ = false;               ///< Whether every part has reached `layout_`.
  std::optional<Request> request_;       ///< The one for which `Place` chose `layout_`.
  bool is_settled_ = false;              ///< Whether no write may still be queued.
  std::set<ExecutionContext*> readers_;  ///< Those whose streams may still be reading.
  std::optional<int> home_gpu_;          ///< See `StayWith`.

  std::vector<RowRun> declared_runs_;
  GlobalRowMap global_rows_;
  Agreement agreement_;

  HashCache host_hashes_;
  Fields fields_;
  std::size_t encoding_hash_ = 0;  ///< Of the source from which `raw_` and `bins_` were read.
  std::optional<RawMatrix> raw_;
  std::optional<BinnedMatrix> bins_;
  int max_bin_ = 0;
  std::optional<BinnedMatrix> permanent_bins_;
  std::int64_t permanent_hash_ = 0;  ///< Of their summary, for comparing it between workers.
  std::optional<RawMatrix> kept_;
  std::size_t value_bytes_ = 0;  ///< What each row of `kept_` takes. 0: the matrix keeps no values.
  bool values_on_host_ = false;
};

}  // namespace shardwood
