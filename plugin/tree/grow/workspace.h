// The memory in which one device grows trees.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "data/bins/bins.h"
#include "runtime/buffer.h"
#include "runtime/tuning.h"
#include "tree/grow/pages.h"
#include "tree/grow/repeated_steps.h"
#include "tree/grow/steps.h"
#include "tree/grow/tree_view.h"

namespace shardwood {

/// Whether a step begins by partitioning the rows. Before the first pass, all rows are at the root
/// and their positions are not set.
enum class PartitionPass : std::uint8_t { kNone, kFirst, kLater };

/// Whether an optimisation is used, given whether it is expected to pay.
inline bool IsChosen(Tuning::Choice choice, bool pays) {
  return choice == Tuning::Choice::kAuto ? pays : choice == Tuning::Choice::kWherePossible;
}

/// A workspace is made for one matrix, grows as needed, and is kept from tree to tree. Its stream
/// must be current in every call but `Fits` and `HasPages`.
class Workspace {
 public:
  /// All that a workspace is built from, beside the contents of the bins. The constructor sees no
  /// other parameter, so none can go stale in a workspace that is kept. The others, such as the
  /// learning rate, arrive with each tree and may change at no cost.
  struct Key {
    std::uint64_t bins_version;
    DeviceGroup const* group;  ///< Stands for the streams.
    bool is_distributed;
    Tuning tuning;
    Constraints constraints;
    std::uint32_t max_cat_to_onehot;
    std::uint32_t max_cat_threshold;

    static Key For(BinnedMatrix const& bins, TreeParams const& params, Tuning const& tuning,
                   bool is_distributed);
    bool operator==(Key const&) const = default;
  };

  Workspace(Stream& stream, int rank, BinnedMatrix const& bins, Key key);

  /// Whether it can grow a tree that has this key.
  [[nodiscard]] bool Fits(Key const& key) const { return key_ == key; }

  /// What one tree takes for each node of its widest step: a histogram, and scratch for the search.
  [[nodiscard]] std::size_t BytesPerSlot(std::size_t n_targets) const;

  /// Sets up `view` for new trees. `gradients` is the first tree's.
  void Begin(TreeParams const& params, GradientView gradients, bool is_sampled, TreeBatch trees);
  /// On a spill device, gives the pages the GPU memory that a tree with `n_slots` histograms leaves
  /// free. It must follow `Begin` on all devices, so that what they hold is known.
  void PreparePages(std::size_t n_slots);
  /// Makes room for this many nodes, and keeps those that are there.
  void ReserveNodes(std::size_t n_nodes);
  /// The same for histograms. It may take more room than asked, up to `most_slots`.
  void ReserveSlots(std::size_t n_slots, std::size_t most_slots);
  /// Queues zeroing `count` histograms.
  void ClearSlots(std::size_t first, std::size_t count);
  /// Makes scratch for searching this many nodes at once.
  void ReserveStep(std::size_t n_nodes);

  /// Queues moving the rows into the nodes of `partitioned`, and building the histograms of
  /// `built`. It is one call so that a spill device fetches each page once for both.
  void PartitionAndBuild(PartitionPass pass, SplitBatch partitioned, SplitBatch built);
  /// Calls `work` for each shard. On a spill device, the shard's bins are first copied to the GPU
  /// if that pays.
  void ForEachShard(std::function<void(ShardView const&)> const& work);

  [[nodiscard]] std::size_t Rows() const { return view.row_pitch; }
  [[nodiscard]] Tuning const& GetTuning() const { return key_.tuning; }
  [[nodiscard]] bool HasPages() const { return pages_.has_value(); }

  TreeView view{};
  std::size_t spare_bytes = 0;  ///< The device's free memory before it had any histogram.
  Buffer<std::byte> node_table;
  Buffer<SplitTask> tasks;
  Buffer<std::int64_t> packets;  ///< What `HistogramExchange` sends when it scatters.
  Buffer<float> leaf_values;
  RepeatedSteps repeated_steps;

 private:
  void DescribeFeatures(FeatureSummary const& summary);
  void DescribeInteractions();
  [[nodiscard]] bool WantsOccupancyBitmaps() const;

  Stream& stream_;
  Key key_;
  std::uint32_t most_bins_ = 0;  ///< The bins of the feature that has most.

  Buffer<Feature> features_;
  Buffer<std::uint32_t> table_starts_;
  Buffer<float> feature_weights_;
  Buffer<std::uint32_t> feature_interactions_;
  std::vector<ShardView> shards_;
  Buffer<ShardView> shards_on_device_;
  Buffer<std::uint32_t> positions_;
  Buffer<std::uint32_t> row_lists_;
  std::optional<PagePipeline> pages_;  ///< Only on a spill device.
  // What `pages_` was made for.
  std::uint32_t paged_targets_ = 0;
  std::size_t paged_growth_bytes_ = 0;
  Buffer<std::int64_t> magnitudes_;
  Buffer<FixedPointScale> scales_;
  Buffer<PartitionRule> partition_rules_;
  Buffer<RowRange> ranges_;
  Buffer<GradientSum> histograms_;
  Buffer<std::uint32_t> occupancy_;
  Buffer<SplitCandidate> candidates_;
  Buffer<std::uint64_t> column_keys_;
  Buffer<SortedCategory> sorted_;
  Buffer<GradientSum> sorted_sums_;
};

/// One for each rank of a group.
using Workspaces = std::vector<std::unique_ptr<Workspace>>;

}  // namespace shardwood
