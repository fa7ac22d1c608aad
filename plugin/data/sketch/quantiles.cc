#include "data/sketch/quantiles.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

namespace shardwood {
namespace {

using Wide = __int128;
using Query = SortedFeatures::Query;

/// Where one feature's bins start, as positions in its cumulative weight.
class Spacing {
 public:
  explicit Spacing(QuantileRequest const& request) : request_{request} {}

  /// The edges of the heavy values, and even steps through the rest.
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
    std::int64_t skipped = 0;
    for (std::int64_t bin = 1; bin < n_light_bins_; ++bin) {
      auto const step = static_cast<std::int64_t>(Wide{light_} * bin / n_light_bins_);
      for (; next_heavy != heavy_.end() && next_heavy->first <= step + skipped; ++next_heavy) {
        skipped += next_heavy->second - next_heavy->first;
      }
      positions.insert(step + skipped);
    }
    return {positions.begin(), positions.end()};
  }

  /// Notes a value that spans these positions, and says whether that changes the spacing.
  bool Note(std::int64_t begin, std::int64_t end) {
    return Wide{end - begin} * n_light_bins_ >= Wide{light_} * 2 &&
           heavy_.emplace(begin, end).second;
  }

 private:
  QuantileRequest request_;
  std::map<std::int64_t, std::int64_t> heavy_;
  std::int64_t light_ = 0;
  std::int64_t n_light_bins_ = 0;
};

}  // namespace

std::vector<std::vector<std::uint32_t>> Quantiles(SortedFeatures const& sorted,
                                                  std::vector<QuantileRequest> const& requests) {
  // Taking the heavy values out makes others heavy. A few passes find all that matter.
  constexpr int kPasses = 4;
  std::vector<std::vector<std::uint32_t>> cuts(requests.size());
  std::vector<Spacing> spacings{requests.begin(), requests.end()};
  std::vector<std::size_t> open(requests.size());
  std::iota(open.begin(), open.end(), 0);
  for (int pass = 0; pass < kPasses && !open.empty(); ++pass) {
    std::vector<Query> positions;
    std::vector<std::size_t> owners;
    for (auto const index : std::exchange(open, {})) {
      cuts[index].clear();
      for (auto const position : spacings[index].Positions()) {
        positions.push_back({requests[index].feature, position});
        owners.push_back(index);
      }
    }
    auto const values = sorted.ValueAt(positions);
    std::vector<Query> edges;
    for (std::size_t i = 0; i < values.size(); ++i) {
      edges.push_back({positions[i].feature, values[i]});
      edges.push_back({positions[i].feature, values[i] + 1});
    }
    auto const below = sorted.WeightBelow(edges);
    for (std::size_t i = 0; i < values.size(); ++i) {
      auto const index = owners[i];
      if (cuts[index].empty() || cuts[index].back() != values[i]) cuts[index].push_back(values[i]);
      bool const changed = spacings[index].Note(below[2 * i], below[2 * i + 1]);
      if (changed && (open.empty() || open.back() != index)) open.push_back(index);
    }
  }
  return cuts;
}

}  // namespace shardwood
