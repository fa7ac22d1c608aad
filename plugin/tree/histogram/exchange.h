// A rank's part in a step: it builds its histograms, adds them up with those of the other ranks,
// and searches them.
//
// Small histograms are all-reduced, and every device then searches all features. Large ones are
// reduce-scattered: each device gets the sums of only its share of the features, and searches
// those. That halves the bytes sent and divides the search. The devices then exchange their best
// splits.
#pragma once

#include <cstdint>
#include <vector>

#include "collective/group_rank.h"
#include "data/input/source.h"
#include "tree/grow/plan.h"
#include "tree/grow/workspace.h"

namespace shardwood {

class HistogramExchange {
 public:
  /// It lives for one batch of trees. Tells each workspace which features it searches.
  HistogramExchange(DeviceGroup const& group, Communicator const& comm, Tuning const& tuning,
                    Workspaces const& workspaces, Cuts const& cuts);

  /// Queues moving the rows into the nodes of `partitioned`, building the step's histograms, and
  /// adding them up. A large step goes in two halves, so that the first travels while the second is
  /// built.
  void Build(GroupRank& self, PartitionPass pass, SplitBatch partitioned, Step const& step) const;

  /// Queues finding the best split of each node that `batch` made. With `then_split`, it also makes
  /// all the splits that are worth it.
  void Search(GroupRank& self, SplitBatch batch, bool then_split) const;

 private:
  [[nodiscard]] bool IsScattered() const { return !first_bins_.empty(); }
  void ShareBestSplits(GroupRank& self, SplitBatch batch) const;

  Workspaces const& workspaces_;
  bool can_halve_;  ///< Whether a large exchange is cut in halves.
  std::size_t overlap_bytes_;
  /// Where each rank's share of the bins starts, and then the end. Empty unless it scatters.
  std::vector<std::uint32_t> first_bins_;
  /// The size of a packet, which is one rank's share of one target's histogram. Reduce-scatter
  /// needs equal sizes, so all are padded to the largest.
  std::size_t packet_cells_ = 0;
};

}  // namespace shardwood
