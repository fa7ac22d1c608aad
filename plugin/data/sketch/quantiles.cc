#include "data/sketch/quantiles.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

namespace shardwood {
namespace {

using Wide = __int128;
using Lookup = SortedFeatures::Lookup;

/// Decides where one feature's bins start. Picture its values sorted along a line, each as long as
/// its weight: a position is a point on that line. A heavy value is one that gets a bin of its own,
/// and all other values are light.
class Spacing {
 public:
  explicit Spacing(QuantileRequest const& request) : request_{request} {}

  /// Both ends of each heavy value found so far, and even steps through the light weight.
  std::vector<std::int64_t> Positions() {
    std::set<std::int64_t> positions;
    light_ = request_.total;
    for (auto const& [begin, end] : heavy_) {
      positions.insert({begin, end});
      light_ -= end - begin;
    }
    positions.erase(0);
    positions.erase(request_.total);
    n_light_bins_ = static_cast<std::int64_t>(request_.n_bins - positions.size());
    auto next_heavy = heavy_.begin();
    std::int64_t skipped = 0;  // The weight of the heavy values before the current step.
    for (std::int64_t bin = 1; bin < n_light_bins_; ++bin) {
      auto const step = static_cast<std::int64_t>(Wide{light_} * bin / n_light_bins_);
      for (; next_heavy != heavy_.end() && next_heavy->first <= step + skipped; ++next_heavy) {
        skipped += next_heavy->second - next_heavy->first;
      }
      positions.insert(step + skipped);
    }
    return {positions.begin(), positions.end()};
  }

  /// Takes a value that spans these positions. If it weighs as much as two light bins, it becomes
  /// heavy. Returns whether that is new, in which case `Positions` has changed.
  bool AddIfHeavy(std::int64_t begin, std::int64_t end) {
    return Wide{end - begin} * n_light_bins_ >= Wide{light_} * 2 &&
           heavy_.emplace(begin, end).second;
  }

 private:
  QuantileRequest request_;
  std::map<std::int64_t, std::int64_t> heavy_;  ///< Where each heavy value begins and ends.
  std::int64_t light_ = 0;                      ///< The weight of the light values.
  std::int64_t n_light_bins_ = 0;
};

}  // namespace

std::vector<std::vector<std::uint32_t>> Quantiles(Communicator& comm, SortedFeatures const& sorted,
                                                  std::vector<QuantileRequest> const& requests) {
  // Once the heavy values are set apart, the light bins get smaller, which can make more values
  // heavy. A few passes find all that matter.
  constexpr int kPasses = 4;
  std::vector<std::vector<std::uint32_t>> cuts(requests.size());
  std::vector<Spacing> spacings{requests.begin(), requests.end()};
  std::vector<std::size_t> open(requests.size());  // The requests that need another pass.
  std::iota(open.begin(), open.end(), 0);
  for (int pass = 0; pass < kPasses && !open.empty(); ++pass) {
    std::vector<Lookup> positions;
    std::vector<std::size_t> owners;  // The request to which each position belongs.
    for (auto const index : std::exchange(open, {})) {
      cuts[index].clear();
      for (auto const position : spacings[index].Positions()) {
        positions.push_back({requests[index].feature, position});
        owners.push_back(index);
      }
    }
    auto const values = sorted.ValueAt(comm, positions);
    // A value spans the weight below it up to the weight below the next possible value.
    std::vector<Lookup> edges;
    for (std::size_t i = 0; i < values.size(); ++i) {
      edges.push_back({positions[i].feature, values[i]});
      edges.push_back({positions[i].feature, values[i] + 1});
    }
    auto const below = sorted.WeightBelow(comm, edges);
    for (std::size_t i = 0; i < values.size(); ++i) {
      auto const index = owners[i];
      if (cuts[index].empty() || cuts[index].back() != values[i]) cuts[index].push_back(values[i]);
      bool const changed = spacings[index].AddIfHeavy(below[2 * i], below[2 * i + 1]);
      if (changed && (open.empty() || open.back() != index)) open.push_back(index);
    }
  }
  return cuts;
}

}  // namespace shardwood
