#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "data/bins/bins.h"
#include "data/gradient.h"
#include "runtime/buffer.h"
#include "tree/grow/pages.h"
#include "tree/grow/state.h"
#include "tree/grow/steps.h"

namespace shardwood {

/// Consecutive planes of gradients: the targets of one tree.
struct GradientSlice {
  Gradients const* all = nullptr;
  std::size_t first = 0;
  std::size_t count = 0;

  /// The rank's device must be current.
  [[nodiscard]] GradientView On(int rank) const {
    return {all->On(rank, first), all->Rows()->RowsOn(rank), static_cast<std::uint32_t>(count)};
  }
};

/// Whether a step begins by moving rows, and whether that is their first move.
enum class Routing : std::uint8_t { kNone, kFirst, kLater };

/// One device's memory for growing trees on one matrix. It grows as needed, and is kept from tree
/// to tree. The device must be current in every call.
class Workspace {
 public:
  Workspace(Stream& stream, int rank, BinnedMatrix const& bins, TreeParams const& params);

  /// Whether this was made for the same bins, and for parameters with the same feature tables.
  [[nodiscard]] bool Fits(BinnedMatrix const& bins, TreeParams const& params) const;

  /// Sets up `view` for a new tree, with zeros in `magnitudes`.
  void Begin(TreeParams const& params, GradientView gradients, bool is_sampled, RandomKey key);
  /// These keep what is there.
  void ReserveNodes(std::size_t n_nodes);
  void ReserveSlots(std::size_t n_slots, std::size_t most_slots);
  /// Queues zeroing `count` histograms.
  void ClearSlots(std::size_t first, std::size_t count);
  /// Scratch for searching this many nodes at once.
  void ReserveStep(std::size_t n_nodes);

  /// Queues moving the rows into the nodes of `routed`, and building the histograms of `built`.
  void Sweep(Routing routing, Jobs routed, Jobs built);
  /// Calls `work` for each shard, with its bins where kernels read them quickly.
  void ForEachShard(std::function<void(ShardView const&)> const& work);

  [[nodiscard]] std::size_t Rows() const { return positions_.Size(); }

  TreeView view{};
  std::size_t spare_bytes = 0;  ///< What the device had left before the first histogram.
  Buffer<std::int64_t> magnitudes;
  Buffer<std::byte> records;
  Buffer<Order> orders;
  Buffer<std::int64_t> packets;  ///< What the scattered exchange sends.
  Buffer<float> leaf_values;

 private:
  void DescribeFeatures(FeatureSummary const& summary);
  void DescribeInteractions();
  [[nodiscard]] bool WantsMarks() const;

  Stream& stream_;
  std::uint64_t bins_version_;
  Constraints constraints_;
  std::uint32_t max_cat_to_onehot_;
  bool is_only_device_;
  std::uint32_t most_bins_ = 0;  ///< Of one feature.

  Buffer<Feature> features_;
  Buffer<float> feature_weights_;
  Buffer<std::uint32_t> feature_groups_;
  std::vector<ShardView> shards_;
  Buffer<ShardView> shards_on_device_;
  Buffer<std::uint32_t> positions_;
  Buffer<std::uint32_t> lists_;
  std::optional<PageStream> pages_;  ///< For an overflow device.
  Buffer<Scale> scales_;
  Buffer<Rule> rules_;
  Buffer<RowRange> ranges_;
  Buffer<Sum> histograms_;
  Buffer<std::uint32_t> marks_;
  Buffer<Candidate> candidates_;
  Buffer<std::uint64_t> column_keys_;
  Buffer<SortedCategory> sorted_;
  Buffer<Sum> sorted_sums_;
};

}  // namespace shardwood
