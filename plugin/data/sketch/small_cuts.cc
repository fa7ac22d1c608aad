#include "data/sketch/small_cuts.h"

#include <algorithm>
#include <cmath>

namespace shardwood {
namespace {

/// A distinct value, as one step of the cumulative weight. The weights are floats, and are summed
/// in ascending order of value, so that they round exactly as XGBoost's do.
struct Step {
  std::size_t index;  ///< Among the distinct values.
  float weight;
  float top;  ///< The weight up to and including this value.
};
using Steps = std::vector<Step>;

/// The step nearest to a position in the cumulative weight, looking from `at` upwards.
std::size_t Nearest(Steps const& steps, std::size_t at, double position) {
  auto const twice_the_border = [&] {
    return steps[at].top + (steps[at + 1].top - steps[at + 1].weight);
  };
  while (at + 1 < steps.size() && 2 * position >= twice_the_border()) ++at;
  return at;
}

/// How many values XGBoost's quantile summary keeps: about two for each bin, or about four if the
/// feature has more than twice that many values.
std::size_t SummarySize(std::size_t n_values, std::size_t max_bin) {
  auto const size = [error = 1.0 / static_cast<double>(max_bin)](double per_bin) {
    return static_cast<std::size_t>(std::ceil(per_bin / error)) + 1;
  };
  return n_values <= 2 * size(2) ? size(2) : size(4);
}

/// Thins the steps out as XGBoost prunes its summary. It keeps the first and the last, and at most
/// `size - 2` that are evenly spaced in weight between them.
Steps Thinned(Steps const& steps, std::size_t size) {
  if (steps.size() <= size) return steps;
  Steps kept{steps.front()};
  auto const low = steps.front().top;
  auto const width = steps[steps.size() - 2].top - low;
  for (std::size_t k = 1, at = 1; k < size; ++k) {
    auto const offset = static_cast<float>(k) * width / static_cast<float>(size - 1);
    at = k + 1 < size ? Nearest(steps, at, offset + low) : steps.size() - 1;
    if (steps[at].index != kept.back().index) kept.push_back(steps[at]);
  }
  return kept;
}

}  // namespace

std::vector<std::size_t> SmallBinStarts(std::span<std::int64_t const> weight_below,
                                        std::size_t n_values, std::size_t max_bin) {
  Steps steps;
  float total = 0;
  for (std::size_t i = 0; i + 1 < weight_below.size(); ++i) {
    auto const weight = static_cast<float>(weight_below[i + 1] - weight_below[i]);
    steps.push_back({i, weight, total += weight});
  }
  steps = Thinned(steps, SummarySize(n_values, max_bin));

  std::vector<std::size_t> starts{0};
  for (std::size_t bin = 1, nearest = 0, last = 0; bin < max_bin; ++bin) {
    if (steps.size() > max_bin) {
      nearest =
          Nearest(steps, nearest, static_cast<double>(bin) * total / static_cast<double>(max_bin));
    }
    last = std::max(nearest, last + 1);  // No bin may be empty.
    if (last == steps.size()) break;
    starts.push_back(steps[last].index);
  }
  return starts;
}

}  // namespace shardwood
