// Making a step's histograms global.
//
// Narrow histograms are all-reduced, and every device searches all features. Wide ones are
// scattered: each device gets and searches only its share of the features, which halves the bytes
// and divides the search, and then the devices exchange their best splits.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "collective/device_group.h"
#include "data/input/source.h"
#include "tree/grow/plan.h"
#include "tree/grow/workspace.h"

namespace shardwood {

using Workspaces = std::vector<std::unique_ptr<Workspace>>;

class HistogramExchange {
 public:
  /// For one tree. Sets the features that each workspace searches.
  HistogramExchange(DeviceGroup& group, Workspaces const& spaces, Cuts const& cuts);

  /// Moves the rows and builds the step's histograms, after `before(workspace, stream)` on each
  /// device. Large steps go in two halves, so that the first is exchanged while the second is
  /// built.
  void Build(Step const& step, Routing routing,
             std::function<void(Workspace&, Stream&)> const& before);

  /// Searches the step's nodes. With `then_split`, also splits all that are worth it.
  void Search(Jobs jobs, bool then_split);

 private:
  [[nodiscard]] bool IsScattered() const { return !first_bins_.empty(); }
  void ShareBestSplits(Jobs jobs);

  DeviceGroup& group_;
  Workspaces const& spaces_;
  std::vector<std::uint32_t> first_bins_;  ///< Of each rank's features, and then the end.
  std::size_t packet_cells_ = 0;           ///< For one rank, slot and target.
};

}  // namespace shardwood
